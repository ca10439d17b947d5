"""Putting together the driver of a learner that plays."""

import dataclasses
from typing import Any, NamedTuple

from tutelage.buffers.demonstrations import OWN, Datasets
from tutelage.buffers.replay import Replay, default_capacity
from tutelage.collect.behaviour import BehaviourPolicy
from tutelage.collect.expert import Expert, ExpertSettings, is_run
from tutelage.collect.guard import Guard, GuardSettings
from tutelage.collect.likeness import Likeness
from tutelage.collect.local import CollectorSettings, blank_rows
from tutelage.collect.statistics import EpisodeStatistics
from tutelage.collect.tether import Tether, TetherSettings
from tutelage.config.settings import Settings
from tutelage.core import fields
from tutelage.core.errors import InputError
from tutelage.maths.reward_units import RewardMeter, RewardUnits
from tutelage.nets.blueprint import Blueprint
from tutelage.nets.normalizer import Statistics
from tutelage.parts.interfaces import OffPolicy
from tutelage.parts.updater import Updater
from tutelage.run import plan
from tutelage.run.resources import Resources
from tutelage.store.experience import Experience
from tutelage.system import files
from tutelage.training.feeds import ReplayFeed, RolloutFeed
from tutelage.training.online import OnlineDriver


class Playing(NamedTuple):
    driver: OnlineDriver
    experience: Experience | None
    settings: Settings
    """With what was decided here filled in."""


class Origins(NamedTuple):
    """What came before the stage."""

    env_steps: int
    replay: dict[str, Any] | None
    from_scratch: bool
    reward_units: RewardUnits | None
    """Those of critics that are handed over."""


def assemble(
    settings: Settings,
    updater: Updater,
    blueprint: Blueprint,
    statistics: Statistics,
    datasets: Datasets,
    resources: Resources,
    origins: Origins,
) -> Playing:
    learner: Any = updater.learner
    eval_env, steps = resources.eval_env, settings.steps or 0
    assert eval_env is not None
    each = eval_env.count if eval_env.is_vector else settings.envs or learner.default_envs
    envs = each * max(1, settings.workers)
    explorer, explore = plan.make_explorer(settings, learner)
    if getattr(explorer, "wants_layer_norm", False) and not updater.networks.actor.body.norms:
        resources.display.warn("Parameter noise works poorly without learner.layer_norm=true.")
    behaviour = BehaviourPolicy(explorer, updater.networks.actor, each, updater.actor_leaves)
    settings, warmup = dataclasses.replace(settings, envs=each, explore=explore), 0

    measured = not (settings.rewards or settings.expert)
    meter = RewardMeter(learner.discount, isinstance(learner, OffPolicy), measured)
    if measured and origins.reward_units is not None:
        meter.adopt(origins.reward_units)

    feed: RolloutFeed | ReplayFeed
    if isinstance(learner, OffPolicy):
        row = blank_rows(blueprint, 1)._replace(log_prob=None)
        size = learner.buffer_size or default_capacity(row)
        warmup = (
            plan.default_warmup(steps) if learner.warmup_steps is None else learner.warmup_steps
        )
        settled = settings.learner | {"buffer_size": size, "warmup_steps": warmup}
        settings = dataclasses.replace(settings, learner=settled)
        learner = dataclasses.replace(learner, warmup_steps=warmup)
        shown = datasets[OWN] if learner.demo_share != 0 and OWN in datasets else None
        replay = Replay(row, min(size, origins.env_steps + steps), shown.rows if shown else 0)
        if origins.replay is not None and not settings.expert:
            replay.state = origins.replay
        if shown is not None and shown.host.reward is not None:
            meter.add(shown.host.reward, shown.host.terminated)
        adapted = None if settings.workers else behaviour
        feed = ReplayFeed(learner, updater, adapted, replay, envs, shown, meter)
    else:
        feed = RolloutFeed(learner, updater, envs, meter)

    guarding, tethering, asking = (
        _guarding(settings, datasets),
        _tethering(settings),
        _asking(settings),
    )
    likeness = None
    if guarding and guarding.by == "likeness":
        demos = datasets[OWN]
        likeness = Likeness(blueprint.observations, demos.host.obs, demos.recordings.ending_rate)
    guard = Guard(guarding, updater, envs, steps, likeness) if guarding else None
    trunk = settings.trunk.name
    expert = Expert(asking, eval_env, each, blueprint.actions, trunk) if asking else None
    random_steps = warmup if origins.from_scratch else 0
    casting = CollectorSettings(
        blueprint, expert, steps, random_steps, guard is not None, settings.record
    )
    collector, experience = resources.collector(each, behaviour, casting), None
    if settings.record:
        experience = Experience(eval_env, each, origins.env_steps)
    episodes = EpisodeStatistics(
        collector, guard, Tether(tethering) if tethering else None, experience
    )
    running = settings.statistics == "running"
    driver = OnlineDriver(
        updater,
        blueprint,
        statistics,
        datasets,
        settings.seed,
        behaviour,
        episodes,
        feed,
        running,
        meter,
    )
    helpers = {"guard": guarding, "tether": tethering, "expert": asking}
    in_full: dict[str, Any] = {
        name: vars(helper) for name, helper in helpers.items() if helper is not None
    }
    return Playing(driver, experience, dataclasses.replace(settings, **in_full))


def _guarding(settings: Settings, datasets: Datasets) -> GuardSettings | None:
    if not (guarding := fields.build(GuardSettings, settings.guard, "guard.")).episodes:
        if settings.guard and "episodes" not in settings.guard:
            raise InputError("There is no guard until it has trials. Set guard.episodes=8.")
        return None
    if settings.statistics == "running":
        raise InputError(
            "A guard protects a policy that is good already, under statistics that stay as they "
            "are. Start from --init or from an earlier stage, and leave `statistics` out."
        )
    if guarding.by == "likeness" and OWN not in datasets:
        raise InputError("guard.by=likeness compares with demonstrations. Give them with --data.")
    if settings.expert:
        raise InputError("A guard's trials cannot be mixed with an expert's help. Leave one out.")
    return guarding


def _tethering(settings: Settings) -> TetherSettings | None:
    if (tethering := fields.build(TetherSettings, settings.tether, "tether.")).level is not None:
        return tethering
    if settings.tether and "level" not in settings.tether:
        raise InputError("There is no tether until it has a return to hold. Set tether.level.")
    return None


def _asking(settings: Settings) -> ExpertSettings | None:
    if not settings.expert:
        return None
    asking = fields.build(ExpertSettings, settings.expert, "expert.")
    if not is_run(asking.name):
        return asking
    return dataclasses.replace(asking, name=files.as_path(asking.name).absolute())
