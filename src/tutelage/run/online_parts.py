"""Putting together the driver of a learner that plays."""

import dataclasses
from typing import Any, NamedTuple

from tutelage.core import fields, files
from tutelage.core.errors import InputError
from tutelage.envs.stepper import Stepper
from tutelage.nets.blueprint import Blueprint
from tutelage.nets.normalizer import Statistics
from tutelage.parts.interfaces import FromReplay
from tutelage.run import plan
from tutelage.run.behaviour import Behaviour
from tutelage.run.collector import Collector, Helpers, blank_rows
from tutelage.run.commons import Commons
from tutelage.run.demonstrations import OWN, Library
from tutelage.run.experience import Experience
from tutelage.run.expert import Expert, ExpertSettings, is_run
from tutelage.run.feeds import ReplayFeed, RolloutFeed
from tutelage.run.guard import Guard, GuardSettings
from tutelage.run.online import OnlineDriver
from tutelage.run.replay import Replay, default_capacity
from tutelage.run.settings import Settings
from tutelage.run.tether import Tether, TetherSettings
from tutelage.run.ticker import Ticker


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


def assemble(
    settings: Settings,
    ticker: Ticker,
    blueprint: Blueprint,
    statistics: Statistics,
    library: Library,
    commons: Commons,
    origins: Origins,
) -> Playing:
    learner: Any = ticker.learner
    stepper = commons.played_in(settings.envs or learner.default_envs)
    steps, envs = settings.steps or 0, stepper.count
    explorer, explore = plan.make_explorer(settings, learner)
    if getattr(explorer, "wants_layer_norm", False) and not ticker.networks.actor.body.norms:
        commons.display.warn("Parameter noise works poorly without learner.layer_norm=true.")
    behaviour = Behaviour(explorer, ticker, envs)
    settled: dict[str, Any] = {"envs": envs, "explore": explore}

    feed: RolloutFeed | ReplayFeed
    if isinstance(learner, FromReplay):
        row = blank_rows(blueprint, 1)._replace(log_prob=None)
        size, warmup = learner.buffer_size or default_capacity(row), learner.warmup_steps
        warmup = plan.default_warmup(steps) if warmup is None else warmup
        settled["learner"] = settings.learner | {"buffer_size": size, "warmup_steps": warmup}
        learner = dataclasses.replace(learner, warmup_steps=warmup)
        shown = library[OWN] if learner.demo_share != 0 and OWN in library else None
        replay = Replay(row, min(size, origins.env_steps + steps), shown.rows if shown else 0)
        if origins.replay is not None and not settings.expert:
            replay.state = origins.replay
        feed = ReplayFeed(learner, ticker, behaviour, replay, envs, shown)
    else:
        feed = RolloutFeed(learner, ticker, envs)

    helpers = Helpers(
        _guard(settings, ticker, library, envs, settled),
        _tether(settings, settled),
        _expert(settings, stepper, blueprint, settled),
    )
    experience = Experience(files.as_path(settings.out), stepper) if settings.record else None
    driver = OnlineDriver(
        ticker,
        blueprint,
        statistics,
        library,
        settings.seed,
        behaviour,
        Collector(stepper, blueprint, behaviour, steps, experience, helpers),
        feed,
        running_statistics=settings.statistics == "running",
        random_warmup=origins.from_scratch,
    )
    return Playing(driver, experience, dataclasses.replace(settings, **settled))


def _guard(
    settings: Settings, ticker: Ticker, library: Library, envs: int, settled: dict[str, Any]
) -> Guard | None:
    if not (guarding := fields.build(GuardSettings, settings.guard, "guard.")).episodes:
        if settings.guard and "episodes" not in settings.guard:
            raise InputError("There is no guard until it has trials. Set guard.episodes=8.")
        return None
    if settings.statistics == "running":
        raise InputError(
            "A guard protects a policy that is good already, under statistics that stay as they "
            "are. Start from --init or from an earlier stage, and leave `statistics` out."
        )
    if guarding.by == "length" and OWN not in library:
        raise InputError("guard.by=length compares with demonstrations. Give them with --data.")
    if settings.expert:
        raise InputError("A guard's trials cannot be mixed with an expert's help. Leave one out.")
    settled["guard"] = vars(guarding)
    rate = library[OWN].recordings.ending_rate if OWN in library else 0.0
    return Guard(guarding, ticker, envs, settings.steps or 0, rate)


def _tether(settings: Settings, settled: dict[str, Any]) -> Tether | None:
    if (tethering := fields.build(TetherSettings, settings.tether, "tether.")).level is None:
        if settings.tether and "level" not in settings.tether:
            raise InputError("There is no tether until it has a return to hold. Set tether.level.")
        return None
    settled["tether"] = vars(tethering)
    return Tether(tethering)


def _expert(
    settings: Settings, stepper: Stepper, blueprint: Blueprint, settled: dict[str, Any]
) -> Expert | None:
    if not settings.expert:
        return None
    asking = fields.build(ExpertSettings, settings.expert, "expert.")
    name = files.as_path(asking.name).absolute() if is_run(asking.name) else asking.name
    settled["expert"] = vars(asking) | {"name": name}
    return Expert(asking, stepper, blueprint.actions, settings.trunk.name)
