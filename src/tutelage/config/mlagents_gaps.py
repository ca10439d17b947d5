"""Sentences on what an ML-Agents trainer file asks for and does not get."""

from collections.abc import Iterator, Mapping
from typing import Any

from tutelage.config import mlagents_file as theirs

HONOURED = ("env_settings.num_envs", "env_settings.seed")

INSTEAD = {
    "env_settings": "The environment is the one that --env names.",
    "engine_settings": "Set up Unity in your Gymnasium wrapper.",
    "checkpoint_settings": "Use --out, --init, --force and `tutelage resume`.",
    "torch_settings": "JAX chooses the device.",
}


def of_trainer(given: theirs.Behavior) -> Iterator[str]:
    numbers = given.hyperparameters
    if given.trainer_type == "poca":
        yield "trainer_type poca becomes ppo: one agent learns, with no credit from its group."
    if isinstance(numbers, theirs.PPO):
        schedules = {"beta": numbers.beta_schedule, "epsilon": numbers.epsilon_schedule}
        usual = numbers.learning_rate_schedule
        if falling := [name for name, own in schedules.items() if (own or usual) == "linear"]:
            yield f"The linear schedule of {' and '.join(falling)} becomes a constant one."
        if numbers.beta:
            yield (
                "beta weighs the sum of the continuous actions' entropies, not their mean. To "
                "match, divide learner.entropy_weight by their number."
            )
        if numbers.shared_critic:
            yield "shared_critic is left out: the critic has hidden layers of its own."
        return
    yield (
        "SAC here takes bounded continuous actions only. For discrete ones pass --algo ppo or "
        "--algo dqn, which keep this file's network, rewards and cloning."
    )
    if numbers.learning_rate_schedule == "linear":
        yield "learning_rate_schedule linear leaves the critics' rate constant."
    if numbers.save_replay_buffer is False:
        yield "save_replay_buffer false is left out: every checkpoint that can resume holds replay."
    own_pace = numbers.reward_signal_steps_per_update not in (None, numbers.steps_per_update)
    if own_pace and given.reward_signals.gail:
        yield "reward_signal_steps_per_update is left out: gail makes one update for each of SAC's."


def of_the_rest(given: theirs.Behavior, values: Mapping[str, Any]) -> Iterator[str]:
    signals, cloning = given.reward_signals, given.behavioral_cloning
    if given.network_settings.memory is not None:
        yield (
            "network_settings.memory is left out: the policy is not recurrent. To show it the "
            "last steps, add FrameStackObservation to env.wrappers."
        )
    for name in ("curiosity", "rnd"):
        if getattr(signals, name) is not None:
            yield f"reward_signals.{name} is left out: there is no such reward here."
    if signals.gail is not None:
        name = "vail" if signals.gail.use_vail else "gail"
        yield (
            f"reward_signals.gail becomes rewards.{name}, which always standardises its inputs, "
            "takes its penalty on the logit, and gives no reward for merely staying alive. For "
            f"ML-Agents' reward, set rewards.{name}.absorbing=false."
        )
    if cloning is not None:
        yield (
            "behavioral_cloning makes one step after each of the actor's, not passes over the "
            "demonstrations, so num_epoch and samples_per_update do not apply."
        )
    if given.self_play is not None:
        yield "self_play is left out: any opponent must be a part of the environment."
    if values.get("environment_parameters"):
        yield (
            "environment_parameters are left out, with any curriculum and randomisation. Pass "
            "fixed values as env.kwargs."
        )
    for section, remedy in INSTEAD.items():
        keys = _stated(theirs.section(values, section), section + ".")
        if keys := [key for key in keys if key not in HONOURED]:
            yield f"Left out: {', '.join(keys)}. {remedy}"
    if idle := list(_idle(given)) + _stated({"debug": values.get("debug")}):
        yield f"These have no counterpart, and are left out: {', '.join(idle)}."


def _idle(given: theirs.Behavior) -> Iterator[str]:
    odd = ("vis_encode_type", "goal_conditioning_type", "deterministic")
    yield from _stated(_picked(given.network_settings, *odd), "network_settings.")
    extrinsic, gail = given.reward_signals.extrinsic, given.reward_signals.gail
    if extrinsic is not None:
        yield from _stated(_picked(extrinsic, "network_settings"), "reward_signals.extrinsic.")
    if gail is not None and gail.network_settings is not None:
        yield from _stated(_picked(gail, "encoding_size"), "reward_signals.gail.")
        network = _picked(gail.network_settings, "memory", *odd)
        yield from _stated(network, "reward_signals.gail.network_settings.")
    yield from _stated(_picked(given, "time_horizon", "threaded", "framework"))


def _picked(section: object, *names: str) -> dict[str, Any]:
    return {name: getattr(section, name) for name in names}


def _stated(values: Mapping[str, Any], prefix: str = "") -> list[str]:
    """The keys that ask for something."""
    return [
        prefix + key for key, value in values.items() if value is not None and value is not False
    ]
