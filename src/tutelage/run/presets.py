"""Names that stand for a combination of parts and stages, and the choice where no --algo is given.
What the user sets wins."""

import dataclasses
import itertools
import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from tutelage.buffers.recordings import Recordings
from tutelage.config.settings import Settings, combine
from tutelage.core.errors import InputError
from tutelage.data.checks.fit import check_fit
from tutelage.data.dataset import Dataset, facts
from tutelage.data.table import all_rewards
from tutelage.envs.rules import rules_of
from tutelage.envs.stepper import Stepper
from tutelage.learners.bc import BC
from tutelage.run import action_bounds, action_units, plan
from tutelage.run.cloning import choice, flow_preset
from tutelage.run.losses import IMAGE_BATCH
from tutelage.run.resources import Resources
from tutelage.store.checkpoints import Checkpoint
from tutelage.system import files

MAX_CLONE_UPDATES = 10_000

ENDING = 5
"""The steps whose rewards tell how an episode began or ended."""

NARROW = 20
"""The most numbers in an observation and an action for which the usual critics are enough."""

WORTH_GUARDING = 1000
"""The steps of data from which a clone may be good. One of fewer has little to lose, and learns
twice as fast if it is not held back."""

OFF_POLICY = {
    "discount": 0.99,
    "n_steps": 3,
    "critic_learning_rate": 1e-3,
    "anneal": True,
    "target_rate": 0.02,
    "updates_per_step": 0.5,
    "critic_layer_norm": True,
}
FROM_A_GOOD_START = {"learning_rate": 3e-4, "warmup_steps": 1000, "actor_hold": 1000}
TRIAL_EPISODES = 8


def expand(settings: Settings, resources: Resources) -> Settings:
    """The settings with a choice made and a preset spelt out, as config.yaml then holds them."""
    settings = _with_action_units(settings, resources)
    if settings.algo is None:
        settings, reason = _choose(settings, resources)
        resources.display.note(f"No --algo was given. {reason}")
    if settings.algo in plan.ADVERSARIAL:
        return _adversarial(settings, resources)
    if (spec := plan.spec_of(settings.algo)) is not None and spec.draws_chunks:
        settings = flow_preset.sized(settings, resources)
        resources.display.note(flow_preset.described(settings))
    if settings.algo == "dagger" and resources.recordings is not None:
        return _after(settings, "bc", resources)
    return settings


def _with_action_units(settings: Settings, resources: Resources) -> Settings:
    """Settled once, so that every stage, a resume and a later comparison read the data alike."""
    demos, stepper = resources.recordings, resources.eval_env
    if settings.action_units or demos is None or stepper is None:
        return settings
    check_fit(demos.dataset, stepper.observations, stepper.actions, stepper.name)
    codec = action_bounds.as_stated(settings, stepper.actions)
    env = settings.env if settings.action_bounds is None else None
    units = action_units.settle(demos.dataset, codec, env, resources.display, "--action-units ")
    return dataclasses.replace(settings, action_units=units)


def _choose(settings: Settings, resources: Resources) -> tuple[Settings, str]:
    def just(algo: str, why: str) -> tuple[Settings, str]:
        return dataclasses.replace(settings, algo=algo), f"Choosing {algo}, since {why}."

    stepper, demos = resources.eval_env, resources.recordings
    if settings.expert:
        return just("dagger", "there is an expert to ask")
    if demos is None:
        if stepper is None:
            raise InputError("There is nothing to learn from. Give --data, --env or both.")
        if plan.form_of(settings).is_recurrent:
            return just("ppo", "there is only an environment, and the policy is recurrent")
        if _takes_replay(settings, stepper):
            return just("sac", "there is only an environment, and its actions are continuous")
        return just("ppo", "there is only an environment, and it takes any kind of action")
    if settings.init is not None and Checkpoint.find(files.as_path(settings.init)).flow_size:
        return just("flow", "that trained the policy to start from")
    if (form := plan.form_of(settings)).chunk > 1 or form.head == "flow":
        return just("bc", "only cloning trains chunks and a flow head")
    unevenness = _unevenness(demos.dataset) if demos.has_actions and not form.is_recurrent else None
    measured = demos.has_actions and not settings.learner  # Those are some learner's settings.
    person = choice.like_a_person(demos, resources) if measured else None
    if person is not None and not (unevenness and _many_fail(demos.dataset)):
        unevenness = None  # People's returns differ with their starts and their pace.
        if why := choice.why_flow(settings, person, resources):
            return _flow_instead(*just("flow", why), resources)
    if stepper is None:
        if unevenness:
            return just("iql", f"{unevenness}, and there is no environment")
        return just("bc", "there are demonstrations to clone, and no environment")
    if settings.rewards.get("env", {}).get("weight") == 0:
        return just("gail", "the environment's reward is not to be used")
    if not demos.has_actions:
        return just("gail", "the demonstrations have no actions to clone")
    start = f"Learning from the log first, since {unevenness}" if unevenness else "Cloning first"
    start = start if _has_no_start(settings) else "Starting as the settings say"
    return _improving(settings, "iql" if unevenness else "bc", stepper, demos, resources), (
        f"{start}; then improving, since there is an environment with a reward. If it has none, "
        "set rewards.env.weight=0. To stop at the clone, pass --algo bc."
    )


def _flow_instead(settings: Settings, reason: str, resources: Resources) -> tuple[Settings, str]:
    """With an environment, `steps` were meant as its steps, and would be far too many updates."""
    usual = flow_preset.sized(dataclasses.replace(settings, steps=None), resources)
    if plan.form_of(usual).chunk > 1:
        reason += " It remembers its chunk, so reset() it between episodes."
    if resources.eval_env is None:
        return settings, reason
    if (settings.steps or 0) > (usual.steps or 0):
        settings = dataclasses.replace(settings, steps=usual.steps)
    return settings, f"{reason} It is not improved online, so --steps only limits its updates."


def _unevenness(dataset: Dataset) -> str | None:
    """Why a log is of mixed quality, if it is, and is large enough for critics to learn from."""
    if (returns := dataset.returns) is None or not 20 <= len(dataset) < dataset.steps / 2:
        return None
    if dataset.steps < 5000:
        return None
    mean, best = returns.mean(), np.sort(returns)[-max(2, len(returns) // 50) :].mean()
    if not _far_above(best, mean, dataset):
        return None
    return f"its returns are uneven ({mean:.4g} on average, and {best:.4g} at best)"


def _many_fail(dataset: Dataset) -> bool:
    """Whether over a quarter of the episodes end less than a quarter of the way from the usual
    first rewards to the best last ones."""
    rewards = [episode.rewards for episode in dataset if episode.rewards is not None]
    first = np.median([each[:ENDING].mean() for each in rewards])
    last = np.array([each[-ENDING:].mean() for each in rewards])
    return bool(np.mean(last - first < (last.max() - first) / 4) > 1 / 4)


def _better_part(dataset: Dataset) -> Dataset | None:
    """The episodes above the mean, if they earn much more. Imitating the failures too would hold
    a learner at their level."""
    if (returns := dataset.returns) is None or dataset.steps < 2 * len(dataset):
        return None
    above = returns > returns.mean()
    if not above.any() or not _far_above(returns[above].mean(), returns.mean(), dataset):
        return None
    return Dataset(itertools.compress(dataset, above), **facts(dataset))


def _far_above(best: float, mean: float, dataset: Dataset) -> bool:
    """Where every step is rewarded, luck in the start explains a gap that is small beside what the
    worst and the best reward would add up to."""
    rewards = all_rewards(dataset)
    reach = np.ptp(np.append(rewards, 0)) * max(map(len, dataset)) * np.mean(rewards != 0)
    return bool(best - mean > max(0.3 * abs(best), 0.3 * abs(mean), 0.1 * reach))


def _improving(
    settings: Settings, first: str, stepper: Stepper, demos: Recordings, resources: Resources
) -> Settings:
    """A log of mixed quality is learned from, but not imitated."""
    steps = settings.steps or plan.ENV_STEPS
    rewarded = demos.dataset.returns is not None and bool(all_rewards(demos.dataset).any())
    started = settings.stages != [] or settings.init is not None
    parts: dict[str, Any] = {"guard": {"episodes": TRIAL_EPISODES * started}, "rewards": {}}
    better = None if demos.streams else _better_part(demos.dataset)
    flawed = better is not None and first == "bc"
    weak = _has_no_start(settings) and (flawed or _rows(demos) < WORTH_GUARDING)
    imitated = {"data": {"source": better, "thin": demos.settings.thin}} if better else {}
    if first == "bc":
        cloning = _cloning(stepper) | imitated | ({"weight": 1.0} if weak else {})
        parts["losses"] = {"cloning": cloning | {"fade_steps": 0 if rewarded else steps}}
    if first == "bc" and rewarded:
        level = _level(better or demos.dataset, demos.ending_rate, rules_of(stepper).time_limit)
        parts["tether"] = {"level": level, "release_steps": max(1, round(0.15 * steps))}
    if _takes_replay(settings, stepper):
        linked = rewarded and any(len(e) > 1 or e.has_final_observation for e in demos.dataset)
        learner = _off_policy(stepper) | {"demo_share": (0.1 if first == "bc" else 0.5) * linked}
        if started:
            learner |= FROM_A_GOOD_START | {"actor_hold": min(1000 if weak else 6000, steps // 10)}
        if started and first == "bc":
            learner |= {"learning_rate": 1e-3, "policy_delay": 2 if weak else 1}
        if first == "bc" and rewarded and _has_dense_reward(demos):
            learner["discount"] = 0.98
        parts["learner"] = learner | ({"activation": "tanh"} if _has_no_start(settings) else {})
        parts["rewards"] = {"env": {"weight": _scale(demos.dataset, first)}} if rewarded else {}
        parts["rewards"] |= {"gail": imitated} if "tether" in parts else {}
        parts["explore"] = {} if "name" in settings.explore else {"name": "gaussian", "sigma": 0.15}
    elif started:
        parts["learner"] = {"actor_hold": min(120, steps // 250)}  # Three rollouts, or a tenth.
    algo = "td3" if _takes_replay(settings, stepper) else "ppo"
    return _after(_laid_under(settings, parts, algo=algo), first, resources)


def _has_dense_reward(demos: Recordings) -> bool:
    """With no goal and no rare prize to look ahead to, critics learn sooner by a short horizon."""
    sizes = np.abs(all_rewards(demos.dataset))
    return not demos.ending_rate and bool(sizes.mean() > 0.1 * sizes.max())


def _scale(dataset: Dataset, first: str) -> float:
    """The weight at which the demonstrations earn about 1 a step, as from a discriminator. A rare
    reward is held to what critics can soon reach, and IQL's critics keep their own scale."""
    sizes = np.abs(all_rewards(dataset))
    if first == "iql":
        return plan.usual_scale(dataset)
    return float(f"{min(1 / sizes.mean(), 100 / sizes.max()):.3g}")


def _level(dataset: Dataset, ending_rate: float, time_limit: int | None) -> float:
    """A little under the return of those imitated, since training episodes have noise.
    Fragments of episodes stand for whole ones that earn at their rate."""
    returns = dataset.returns
    assert returns is not None
    mean = float(returns.mean())
    if dataset.steps < 2 * len(dataset):
        whole = min(time_limit or math.inf, 1 / (ending_rate or 1e-3))
        mean *= whole * len(dataset) / dataset.steps
    return float(f"{mean - 0.15 * abs(mean):.4g}")


def _adversarial(settings: Settings, resources: Resources) -> Settings:
    name, stepper = settings.algo, resources.eval_env
    if stepper is None:
        raise InputError(f"{name} learns online. Pass --env, or use --algo bc.")
    if (demos := resources.recordings) is None:
        raise InputError(f"{name} imitates demonstrations. Give them with --data.")
    replays = _takes_replay(settings, stepper)
    algo = "ppo" if not replays else "sac" if name == "airl" else "td3"  # AIRL needs probabilities.
    cloned = demos.has_actions and _has_no_start(settings)
    started = cloned or settings.stages or settings.init
    parts: dict[str, Any] = {"rewards": {name: {}, "env": {"weight": 0}}}
    if demos.has_actions:
        parts["losses"] = {"cloning": _cloning(stepper)}
    if replays:
        parts["learner"] = _off_policy(stepper) | (FROM_A_GOOD_START if started else {})
    if started and algo == "td3" and _rows(demos) >= WORTH_GUARDING:
        parts["guard"] = {"episodes": TRIAL_EPISODES, "by": "likeness"}
    envs = settings.envs or (8 if replays else None)
    settings = _laid_under(settings, parts, algo=algo, envs=envs)
    return _after(settings, "bc", resources) if cloned else settings


def _after(settings: Settings, first: str, resources: Resources) -> Settings:
    """With an earlier stage whose actor suits the last, unless the run has another start."""
    demos, stepper = resources.recordings, resources.eval_env
    if not _has_no_start(settings) or demos is None or stepper is None:
        return settings
    last = plan.make_learner(settings, None)
    shared = ["hidden", "activation", "layer_norm"]
    shared += ["critic_hidden", "critics"] * (
        first == "iql" and "critics" in plan.field_names(last)
    )
    stage: dict[str, Any] = {"algo": first, "learner": {key: getattr(last, key) for key in shared}}
    if first == "bc":
        form, images = plan.form_of(settings), stepper.observations.has_images
        batch_size = BC.spec.defaults(form, stepper.actions).get("batch_size", BC.batch_size)
        usual = plan.default_updates(_rows(demos), batch_size, images, form)
        stage["steps"] = min(usual, MAX_CLONE_UPDATES)
    return dataclasses.replace(settings, stages=[stage])


def _has_no_start(settings: Settings) -> bool:
    return settings.stages is None and settings.init is None


def _laid_under(settings: Settings, parts: Mapping[str, Any], **values: Any) -> Settings:
    merged = combine(parts, {section: getattr(settings, section) for section in parts})
    return dataclasses.replace(settings, **merged, **values)


def _off_policy(stepper: Stepper) -> dict[str, Any]:
    width = sum(math.prod(leaf.shape or ()) for leaf in stepper.observations.leaves)
    wide = width + stepper.actions.dimensions > NARROW
    return OFF_POLICY | ({"critic_hidden": (128, 128)} if wide else {})


def _cloning(stepper: Stepper) -> dict[str, Any]:
    return {"batch_size": IMAGE_BATCH if stepper.observations.has_images else 128}


def _takes_replay(settings: Settings, stepper: Stepper) -> bool:
    """Whether TD3 and SAC, which need fewer steps than PPO, can train this policy."""
    bounded = not stepper.actions.branches and bool(stepper.actions.bounded.all())
    return bounded and not plan.form_of(settings).is_recurrent


def _rows(demos: Recordings) -> int:
    return demos.dataset.steps // demos.settings.thin
