"""Building the driver of an online stage."""

from typing import Any, NamedTuple

from tutelage.buffers.datasets import OWN, Datasets
from tutelage.buffers.demonstrations import Demonstrations
from tutelage.buffers.replay import Replay
from tutelage.collect.behaviour import BehaviourPolicy
from tutelage.collect.expert import Expert
from tutelage.collect.guard import Guard
from tutelage.collect.likeness import Likeness
from tutelage.collect.local import CollectorSettings, blank_rows
from tutelage.collect.statistics import EpisodeStatistics
from tutelage.collect.success_bonus import SuccessBonus
from tutelage.collect.tether import Tether
from tutelage.maths.reward_units import RewardMeter, RewardUnits
from tutelage.nets.blueprint import Blueprint
from tutelage.nets.normalizer import Statistics
from tutelage.parts.updater import Updater
from tutelage.run import plan
from tutelage.run.online_settings import Online, active_slots
from tutelage.run.resources import Resources
from tutelage.store.experience import Experience
from tutelage.system.display import Display
from tutelage.training import reward_check
from tutelage.training.online import OnlineDriver
from tutelage.training.reward_check import RewardCheck
from tutelage.training.samplers import ReplaySampler, RolloutSampler


class Origins(NamedTuple):
    """What came before the stage."""

    env_steps: int
    replay: dict[str, Any] | None
    from_scratch: bool
    reward_units: RewardUnits | None
    """The units in which the critics have learned, if they are handed over."""


def assemble(
    online: Online,
    updater: Updater,
    blueprint: Blueprint,
    statistics: Statistics,
    datasets: Datasets,
    resources: Resources,
    origins: Origins,
) -> tuple[OnlineDriver, Experience | None]:
    settings, learner, explorer, guarding, tethering, asking = online
    env, steps, copies = resources.eval_env, settings.steps or 0, settings.envs or 1
    assert env is not None
    each = copies * env.agents  # The slots in one process.
    envs, actor = each * max(1, settings.workers), updater.networks.actor
    if getattr(explorer, "wants_layer_norm", False) and not actor.body.norms:
        resources.display.warn("Parameter noise works poorly without learner.layer_norm=true.")
    behaviour = BehaviourPolicy(explorer, actor, blueprint.step, each, updater.actor_leaves)

    off_policy = learner.spec.regime == "off-policy"
    measured = plan.measures_rewards(settings, learner)
    meter = RewardMeter(learner.discount, off_policy, measured)
    if measured and origins.reward_units is not None:
        meter.adopt(origins.reward_units)
    bonus = None
    if settings.success_bonus and not asking:
        bonus = SuccessBonus(settings.success_bonus, learner.discount)
    sampler: RolloutSampler | ReplaySampler
    if off_policy:
        shown = datasets.get(OWN) if learner.demo_share != 0 else None
        replay = _replay(online, blueprint, shown, origins)
        if shown is not None and shown.host.reward is not None:
            meter.add(shown.host.reward, shown.host.terminated)
        adapted = None if settings.workers else behaviour
        sampler = ReplaySampler(learner, updater, adapted, replay, envs, shown, meter, bonus)
    else:
        sampler = RolloutSampler(learner, updater, envs, blueprint.step, meter)

    likeness = None
    if guarding and guarding.by == "likeness":
        demos = datasets[OWN]
        likeness = Likeness(blueprint.observations, demos.host.obs, demos.recordings.ending_rate)
    active = active_slots(settings, env, copies)
    guard = Guard(guarding, updater, statistics, active, steps, likeness) if guarding else None
    expert = Expert(asking, env, each, blueprint.actions, settings.trunk.name) if asking else None
    random_steps = learner.warmup_steps if off_policy and origins.from_scratch else 0
    collecting = CollectorSettings(
        blueprint, expert, steps, random_steps, guard is not None, settings.record
    )
    collector = resources.collector(copies, behaviour, collecting)
    experience = Experience(env, each, origins.env_steps) if settings.record else None
    tether = Tether(tethering, steps) if tethering else None
    episodes = EpisodeStatistics(collector, guard, tether, experience, steps, resources.curriculum)
    running = settings.statistics == "running"
    driver = OnlineDriver(
        updater, blueprint, statistics, datasets, settings.seed,
        behaviour, episodes, sampler, running, getattr(learner, "actor_hold", 0),
        meter, bonus, _reward_check(online, updater, datasets, resources.display),
    )  # fmt: skip
    return driver, experience


def _reward_check(
    online: Online, updater: Updater, datasets: Datasets, display: Display
) -> RewardCheck | None:
    """Only where recorded rewards must match the environment's: in replay, or for a tether."""
    replayed = plan.demo_share_of(online.learner) != 0 and updater.rewards.env_weight
    if OWN not in datasets or online.expert or not (replayed or online.tether):
        return None
    shown = datasets[OWN].transitions(10 * reward_check.ROWS)
    return shown and RewardCheck(shown, display.warn)


def _replay(
    online: Online, blueprint: Blueprint, shown: Demonstrations | None, origins: Origins
) -> Replay:
    row = blank_rows(blueprint, 1)._replace(log_prob=None)
    capacity = min(online.learner.buffer_size, origins.env_steps + (online.settings.steps or 0))
    replay = Replay(row, capacity, blueprint.step, shown.size if shown else 0)
    if origins.replay is not None and online.expert is None:
        replay.state = origins.replay
    return replay
