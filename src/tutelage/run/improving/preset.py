"""The settings of the stage that improves on a clone. What the user sets wins."""

import dataclasses
from typing import Any

from tutelage.buffers.recordings import Recordings
from tutelage.config.settings import OF_A_STAGE, Settings
from tutelage.data.dataset import has_next_observations
from tutelage.envs.rules import rules_of
from tutelage.envs.stepper import Stepper
from tutelage.learners.sac import SAC
from tutelage.run import plan
from tutelage.run.cloning import flow_preset
from tutelage.run.improving import common, demonstrations, quality
from tutelage.run.resources import Resources

SUCCESS_BONUS = 1.25

SMOOTHING = 0.6
"""The label smoothing of a clone's discrete actions, which leaves it entropy to explore with."""

TRIALS_SHARE = 0.15

ROUND_SHARE, FEWEST_ON_TRIAL = 0.04, 4
"""A short run of long episodes has shorter rounds, or its trials would leave little to learn in."""

UPDATES = 100_000
"""The updates that a run aims for, at a rate of between 0.5 and 1 for each step."""

STEPS_FOR_A_WEIGHT = 200
"""The cloning loss weighs 1 for each so many demonstrated steps, but from 1 to 10."""


def of_a_plain_clone(settings: Settings, first: str, resources: Resources) -> Settings:
    """`first` learns from the data. A log of mixed quality, which iql takes, is not imitated."""
    stepper, demos = resources.eval_env, resources.recordings
    assert stepper is not None and demos is not None
    steps, replays = settings.steps or plan.ENV_STEPS, common.takes_replay(settings, stepper)
    started = settings.stages != [] or settings.init is not None
    length = demonstrations.episode_length(demos.ending_rate, rules_of(stepper).time_limit)
    episodes = min(max(round(ROUND_SHARE * steps / length), FEWEST_ON_TRIAL), common.TRIAL_EPISODES)
    parts: dict[str, Any] = {"guard": {"episodes": episodes * started}, "rewards": {}}
    if started and not settings.guard.get("careful"):  # A careful run advances only by its trials.
        parts["guard"]["share"] = TRIALS_SHARE
    if first == "bc":
        parts |= _imitation(demos, stepper, steps, replays)
    algo = "ppo"
    if replays:
        # Whoever sets action noise, or what SAC lacks, has TD3 in mind.
        algo = (
            "td3"
            if settings.explore or settings.learner.keys() - set(plan.field_names(SAC))
            else "sac"
        )
        parts["learner"] = _off_policy(first, stepper, demos, steps, started)
        if common.has_no_start(settings):  # Its clones fall less often than those of the others.
            parts["learner"]["activation"] = "elu"
        if demonstrations.is_rewarded(demos.dataset):
            # IQL's critics keep their own scale.
            weight = plan.usual_scale if first == "iql" else demonstrations.reward_weight
            parts["rewards"]["env"] = {"weight": weight(demos.dataset)}
    elif started:
        parts["learner"] = {"actor_hold": min(120, steps // 250)}  # Three rollouts, or a tenth.
    # By the statistics of a steady demonstrator, all that a learner must recover from looks alike.
    if started and settings.statistics is None and not settings.guard.get("careful"):
        settings = dataclasses.replace(settings, statistics="running")
    settings = common.laid_under(_with_bonus(settings), parts, algo=algo)
    return common.after(settings, first, resources, **_smoothed(stepper) if first == "bc" else {})


def of_a_flow(settings: Settings, resources: Resources) -> Settings:
    """`qc`, after a stage that clones the data unless the run has another start."""
    demos = resources.recordings
    parts: dict[str, Any] = {"guard": {"episodes": common.TRIAL_EPISODES}}
    if demos is not None and demonstrations.is_rewarded(demos.dataset):
        parts["learner"] = {"demo_share": None}
        parts["rewards"] = {"env": {"weight": plan.usual_scale(demos.dataset)}}
    settings = common.laid_under(_with_bonus(settings), parts, algo="qc")
    if demos is None or not common.has_no_start(settings):
        return settings
    unset = {
        key: getattr(Settings(algo="flow"), key) for key in (*OF_A_STAGE, "own_steps", "record")
    }
    alone = dataclasses.replace(settings, **unset)
    flow = flow_preset.sized(alone, resources, for_critics=True)
    stage = {"algo": "flow", "steps": flow.steps, "learner": flow.learner}
    sized = {key: getattr(flow, key) for key in ("policy", "trunk", "tuning")}
    return dataclasses.replace(settings, **sized, stages=[stage])


def _with_bonus(settings: Settings) -> Settings:
    given = settings.success_bonus
    return dataclasses.replace(settings, success_bonus=SUCCESS_BONUS if given is None else given)


def _imitation(demos: Recordings, stepper: Stepper, steps: int, replays: bool) -> dict[str, Any]:
    """On a tether, or fading over the run where the demonstrations show no level to reach."""
    better = None if demos.streams else quality.better_part(demos.dataset)
    imitated = {"data": {"source": better, "thin": demos.settings.thin}} if better else {}
    cloning = common.cloning_loss(stepper) | imitated | _smoothed(stepper)
    cloning["weight"] = min(10.0, max(1.0, common.rows_of(demos) / STEPS_FOR_A_WEIGHT))
    if not demonstrations.is_rewarded(demos.dataset):
        return {"losses": {"cloning": cloning | {"fade_steps": steps}}}
    level = demonstrations.level(
        demos.dataset, better or demos.dataset, demos.ending_rate, rules_of(stepper).time_limit
    )
    if not replays:  # A few rollouts cannot outweigh a cloning loss, so a mistake would stay.
        level = {"level": round(level["level"] - level["error"], 10)}
    return {
        "losses": {"cloning": cloning},
        "tether": level | {"release_steps": max(1, round(0.15 * steps))},
        "rewards": {"gail": imitated} if replays else {},
    }


def _smoothed(stepper: Stepper) -> dict[str, Any]:
    return {"smoothing": SMOOTHING} if stepper.actions.branches else {}


def _off_policy(
    first: str, stepper: Stepper, demos: Recordings, steps: int, started: bool
) -> dict[str, Any]:
    dataset, rewarded = demos.dataset, demonstrations.is_rewarded(demos.dataset)
    linked = rewarded and has_next_observations(dataset)
    learner = common.off_policy(stepper) | {
        "n_steps": 1,
        "target_rate": 0.01,
        "updates_per_step": min(1.0, max(0.5, round(UPDATES / steps, 2))),
        "demo_share": 0.5 * (linked and first == "iql"),
    }
    if started:
        hold = min(1000 if first == "bc" else 6000, steps // 10)
        learner |= common.FROM_A_GOOD_START | {
            "actor_hold": hold,
            "warmup_steps": plan.default_warmup(steps),
        }
    if first == "bc":
        learner["learning_rate"] = 1e-3
    if first == "bc" and rewarded:
        learner |= demonstrations.lookahead(dataset, demos.ending_rate)
    return learner
