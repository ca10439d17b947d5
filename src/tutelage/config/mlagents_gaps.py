"""What an ML-Agents trainer file asks for and does not get, the most important first.

The run warns of whatever the file asks for and does not get, the most important first. Keys that
cannot change what is learned are ignored without a warning: `keep_checkpoints` (none is deleted),
`save_replay_buffer` (it is always saved), `threaded`, the limits on restarts, `results_dir`,
`torch_settings` and `debug`. [Coming from another tool](../migrating.md#ml-agents) lists where the
same settings behave differently.
"""

from collections.abc import Iterator, Mapping
from typing import Any

from tutelage.config import mlagents_file as theirs
from tutelage.config.mlagents_game import OURS
from tutelage.core.errors import InputError
from tutelage.envs.unity.behaviors import Behavior

CHECKPOINT_FLAGS = {
    "initialize_from": "--init",
    "resume": "`tutelage resume`",
    "load_model": "`tutelage resume`",
    "inference": "`tutelage evaluate`",
    "run_id": "--out",
    "force": "--force",
}


def of_teams(given: theirs.Behavior, algo: Any) -> Iterator[str]:
    """Training something else in their place is a wrong result, unless `algo` asks for it."""
    missing = {
        "trainer_type poca": (given.trainer_type == "poca", "no credit for its share in a group"),
        "self_play": (given.self_play is not None, "no earlier policies as its opponents"),
    }
    if not (asked := {name: lack for name, (used, lack) in missing.items() if used}):
        return
    names, lacks = " and ".join(asked), " and ".join(asked.values())
    if algo is None:
        raise InputError(
            f"It asks for {names}, which Tutelage does not have. To train plain PPO instead, in "
            f"which an agent has {lacks}, pass --algo ppo."
        )
    yield f"With this --algo there is no {names}: an agent has {lacks}."


def of_parameters(values: Mapping[str, Any]) -> Iterator[str]:
    """For an environment that is not a Unity game."""
    if values.get("environment_parameters"):
        yield (
            "environment_parameters are left out, with any curriculum and randomisation, since "
            "only a Unity game takes them. Pass fixed values as env.kwargs."
        )


def of_network(network: theirs.Network, game: Behavior | None) -> Iterator[str]:
    if game is not None and game.has_buffers:
        yield (
            "A BufferSensor is read as one long vector, without attention, so the order of its "
            "entries matters. Sort them in the game, such as by distance."
        )
    if game is not None and game.has_goals and network.goal_conditioning_type != "none":
        yield "The goal signal is read like any other observation, and not by a hypernetwork."
    sees = game is None or game.has_images or game.has_small_pictures
    if sees and network.vis_encode_type != "simple":
        yield (
            f"vis_encode_type {network.vis_encode_type} is left out. Images go through the "
            "standard trunk, which reads one of under 16 pixels a side as a vector."
        )


def of_rewards(given: theirs.Behavior, flags: Mapping[str, Any]) -> Iterator[str]:
    weighted, cloning = given.reward_signals.weighted, given.behavioral_cloning
    if len(gammas := {signal.gamma for signal in weighted.values()}) > 1:
        name, first = next(iter(weighted.items()))
        others = " and ".join(map(str, sorted(gammas - {first.gamma})))
        yield f"All rewards share one discount, {name}'s gamma of {first.gamma}, and not {others}."
    if (gail := given.reward_signals.gail) is not None and gail.strength:
        name, flagged = gail.name, flags.get("rewards")
        if not (isinstance(flagged, Mapping) and "absorbing" in flagged.get(name, {})):
            yield (
                "gail does not reward an agent for merely staying alive, as ML-Agents' does. For "
                f"that, set rewards.{name}.absorbing=false."
            )
    if cloning is not None and (cloning.num_epoch or cloning.samples_per_update):
        yield (
            "behavioral_cloning makes one step after each of the actor's, not passes over the "
            "demonstrations, so num_epoch and samples_per_update do not apply."
        )


def of_a_preset(gail: theirs.GAIL, algo: str) -> Iterator[str]:
    if gail.strength != 1:
        yield (
            f"gail's strength of {gail.strength:g} is left out, since --algo {algo} uses no other "
            f"reward to weigh it against. To scale it, set rewards.{algo}.weight."
        )
    if gail.use_vail and algo != "vail":
        yield f"use_vail is left out, since --algo {algo} has no bottleneck. Use --algo vail."


def of_trainer(given: theirs.Behavior) -> Iterator[str]:
    numbers = given.hyperparameters
    if isinstance(numbers, theirs.PPO):
        if numbers.shared_critic:
            yield "shared_critic is left out: the critic has hidden layers of its own."
        return
    if numbers.learning_rate_schedule == "linear":
        yield "learning_rate_schedule linear leaves the critics' rate constant."
    own_pace = numbers.reward_signal_steps_per_update not in (None, numbers.steps_per_update)
    if own_pace and given.reward_signals.weighted.keys() - {"extrinsic"}:
        yield "reward_signal_steps_per_update is left out: rewards are updated whenever SAC is."


def of_the_rest(given: theirs.Behavior, values: Mapping[str, Any], in_game: bool) -> Iterator[str]:
    if given.network_settings.deterministic:
        yield "deterministic is left out: training explores, and an evaluated policy is greedy."
    stated = _stated(values, "checkpoint_settings")
    if asked := [f"{key} (use {flag})" for key, flag in CHECKPOINT_FLAGS.items() if key in stated]:
        yield f"Of checkpoint_settings, these are left out: {', '.join(asked)}."
    of_game = [
        f"{part}.{key}" for part in OURS for key in _stated(values, part) if key in OURS[part]
    ]
    if of_game and not in_game:
        yield f"These are for a Unity game, and are left out: {', '.join(of_game)}."


def _stated(values: Mapping[str, Any], section: str) -> list[str]:
    """The keys that ask for something."""
    given = theirs.section(values, section)
    return [key for key, value in given.items() if value is not None and value is not False]
