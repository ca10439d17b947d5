"""Names that stand for a combination of parts and stages, and the choice where no --algo is given.
What the user sets wins."""

import dataclasses
from typing import Any

from tutelage.config.settings import ADVERSARIAL, EstimateSettings, Settings, TrunkSettings
from tutelage.core import registry
from tutelage.core.errors import InputError
from tutelage.plant.model import ModelSettings
from tutelage.run import action_bounds, action_units, cameras, in_a_model, plan
from tutelage.run.cloning import choice, flow_preset
from tutelage.run.improving import preset, quality
from tutelage.run.improving.common import (
    FROM_A_GOOD_START,
    TRIAL_EPISODES,
    after,
    cloning_loss,
    has_no_start,
    laid_under,
    off_policy,
    rows_of,
    takes_replay,
)
from tutelage.run.resources import Resources
from tutelage.store.checkpoints import Checkpoint
from tutelage.system import files

CAMERA_BATCH = 32

WORTH_GUARDING = 1000
"""The steps of data from which the clone that GAIL starts with may be good. Without rewards,
nothing shows whether it is, and guarding a poor one costs a short run several percent."""


def expand(settings: Settings, resources: Resources) -> Settings:
    """The settings with a choice made and a preset spelt out, as config.yaml then holds them."""
    settings = _with_action_units(settings, resources)
    if resources.recordings is not None and resources.eval_env is None:
        settings = cameras.with_held_out(settings, resources.recordings)
    if settings.guard.get("careful") and settings.tuning.episodes is None:
        # Trials of half-trained clones are not for a real machine.
        settings = dataclasses.replace(
            settings, tuning=dataclasses.replace(settings.tuning, episodes=0)
        )
    if settings.offline and settings.algo in (None, *ADVERSARIAL):
        raise InputError("`offline` is for an off-policy learner. Name one, such as --algo sac.")
    if settings.algo is None:
        settings, reason = _choose(settings, resources)
        resources.display.note(f"No --algo was given. {reason}")
    if settings.algo in ADVERSARIAL:
        return _adversarial(settings, resources)
    if settings.algo == "qc" and resources.eval_env is not None:
        return preset.of_a_flow(settings, resources)
    spec = plan.learner_of(settings).spec
    if spec.runs_from_log and settings.env.id is None and settings.data.sources:
        settings = dataclasses.replace(settings, offline=True)
        resources.display.note(_from_a_log(settings))
    if plan.clones_by_flow(settings):
        settings = flow_preset.sized(settings, resources)
        resources.display.note(flow_preset.described(settings))
    if spec.regime == "model":
        return in_a_model.sized(settings, resources.plant_model(), resources.display)
    if settings.model != ModelSettings() or settings.estimate != EstimateSettings():
        raise InputError(
            "In training, the settings model.* and estimate.* are for --algo model. Leave them "
            "out, or give them to `tutelage evaluate RUN --data LOG`."
        )
    if settings.algo == "dagger" and resources.recordings is not None:
        return after(settings, "bc", resources)
    return settings


def _from_a_log(settings: Settings) -> str:
    text = f"There is no environment, so {plan.name_of(settings)} learns from the log alone."
    if not registry.is_ours("learner", settings.algo):
        return text
    return (
        f"{text} Nothing constrains it to the logged actions, so it is a baseline. For a policy to "
        "use, prefer --algo iql or cql."
    )


def _with_action_units(settings: Settings, resources: Resources) -> Settings:
    """Settled once, so that every stage, a resume and a later comparison read the data alike."""
    demos, stepper = resources.recordings, resources.eval_env
    if settings.action_units or demos is None or stepper is None:
        return settings
    codec = action_bounds.as_stated(settings, resources.spaces.actions)
    env = settings.env if settings.action_bounds is None else None
    units = action_units.settle(demos.dataset, codec, env, resources.display, "--action-units ")
    return dataclasses.replace(settings, action_units=units)


def _choose(settings: Settings, resources: Resources) -> tuple[Settings, str]:
    def just(algo: str, why: str) -> tuple[Settings, str]:
        return dataclasses.replace(settings, algo=algo), f"Choosing {algo}, since {why}."

    stepper, demos = resources.eval_env, resources.recordings
    if settings.expert:
        return just("dagger", "there is an expert to ask")
    improves = stepper is not None and settings.rewards.get("env", {}).get("weight") != 0
    if settings.init is not None and Checkpoint.find(files.as_path(settings.init)).flow_size:
        if improves:
            return just("qc", "the policy to start from is a flow, and there is an environment")
        if demos is not None:
            return just("flow", "that trained the policy to start from")
    if demos is None:
        if stepper is None:
            raise InputError("There is nothing to learn from. Give --data, --env or both.")
        if plan.form_of(settings).is_recurrent:
            return just("ppo", "there is only an environment, and the policy is recurrent")
        if takes_replay(settings, stepper):
            return just("sac", "there is only an environment, and its actions are continuous")
        return just("ppo", "there is only an environment, and ppo takes any kind of action")
    if (form := plan.form_of(settings)).chunk > 1 or form.head == "flow":
        return just("bc", "only cloning trains chunks and a flow head")
    if stepper is None and not demos.streams and in_a_model.suits(demos.dataset):
        return just(
            "model",
            "the log is of a continuous process and there is no environment. Its policy has "
            "memory, to cope with dead time and unmeasured loads. For a plain one, pass --algo iql",
        )
    from_log = demos.has_actions and not form.is_recurrent
    unevenness = quality.unevenness(demos.dataset) if from_log else None
    measured = demos.has_actions and not settings.learner  # The user has a learner in mind.
    person = choice.like_a_person(demos, resources) if measured else None
    if person is not None and not (unevenness and quality.many_fail(demos.dataset)):
        unevenness = None  # People's returns differ with their starts and their pace.
        if why := choice.why_flow(settings, person, resources):
            return _flow_instead(
                settings, why, improves, filmed=resources.spaces.observations.has_images
            )
    if stepper is None:
        if unevenness:
            return just("iql", f"{unevenness}, and there is no environment")
        return just("bc", "there are demonstrations to clone, and no environment")
    if not improves:
        return just("gail", "the environment's reward is not to be used")
    if not demos.has_actions:
        return just("gail", "the demonstrations have no actions to clone")
    start = f"Learning from the log first, since {unevenness}" if unevenness else "Cloning first"
    start = start if has_no_start(settings) else "Starting as the settings say"
    return preset.of_a_plain_clone(settings, "iql" if unevenness else "bc", resources), (
        f"{start}; then improving, since there is an environment with a reward. If it has none, "
        "set rewards.env.weight=0. To stop at the clone, pass --algo bc."
    )


def _flow_instead(
    settings: Settings, why: str, improves: bool, filmed: bool
) -> tuple[Settings, str]:
    remembers = "It remembers its chunk, so reset() it between episodes."
    if improves and filmed:
        remembers += " Improving it is slow on cameras. To do so afterwards, train with --init RUN."
    if not improves or filmed:
        reason = f"Choosing flow, since {why}. {remembers}"
        return dataclasses.replace(settings, algo="flow"), reason
    return dataclasses.replace(settings, algo="qc"), (
        f"Cloning with flow first, since {why}; then improving with qc, since there is an "
        f"environment. To stop at the clone, pass --algo flow. {remembers}"
    )


def _adversarial(settings: Settings, resources: Resources) -> Settings:
    name, stepper = settings.algo, resources.eval_env
    if stepper is None:
        raise InputError(f"{name} learns online. Pass --env, or use --algo bc.")
    if (demos := resources.recordings) is None:
        raise InputError(f"{name} imitates demonstrations. Give them with --data.")
    replays = takes_replay(settings, stepper)
    algo = "ppo" if not replays else "sac" if name == "airl" else "td3"  # AIRL needs probabilities.
    cloned = demos.has_actions and has_no_start(settings)
    started = cloned or settings.stages or settings.init
    parts: dict[str, Any] = {"rewards": {name: {}, "env": {"weight": 0}}}
    if demos.has_actions:
        parts["losses"] = {"cloning": cloning_loss(stepper)}
    if replays:
        parts["learner"] = off_policy(stepper) | (FROM_A_GOOD_START if started else {})
    is_open = algo == "td3" and not started and settings.trunk == TrunkSettings()
    if is_open and cameras.cameras_of(demos, resources.spaces.observations):
        # The critics teach an encoder sooner than the actor does, so there is one for both.
        settings = dataclasses.replace(settings, trunk=TrunkSettings(encoder="resnet", shared=True))
        parts["learner"]["batch_size"] = CAMERA_BATCH
    if started and algo == "td3" and rows_of(demos) >= WORTH_GUARDING:
        parts["guard"] = {"episodes": TRIAL_EPISODES, "by": "likeness"}
    envs = settings.envs or (8 if replays else None)
    settings = laid_under(settings, parts, algo=algo, envs=envs)
    return after(settings, "bc", resources) if cloned else settings
