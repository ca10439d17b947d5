"""Putting together the driver of a learner that plays."""

import dataclasses
from typing import Any, NamedTuple

from tutelage.core import files
from tutelage.envs.stepper import Stepper
from tutelage.nets.blueprint import Blueprint
from tutelage.nets.normalizer import Statistics
from tutelage.parts.interfaces import FromReplay
from tutelage.run import plan
from tutelage.run.behaviour import Behaviour
from tutelage.run.collector import Collector, blank_rows
from tutelage.run.demonstrations import Library
from tutelage.run.display import Display
from tutelage.run.experience import Experience
from tutelage.run.feeds import ReplayFeed, RolloutFeed
from tutelage.run.online import OnlineDriver
from tutelage.run.replay import Replay, default_capacity
from tutelage.run.settings import Settings
from tutelage.run.ticker import Ticker


class Playing(NamedTuple):
    driver: OnlineDriver
    experience: Experience | None
    settings: Settings
    """With what was decided here filled in."""


def assemble(
    settings: Settings,
    ticker: Ticker,
    blueprint: Blueprint,
    statistics: Statistics,
    library: Library,
    stepper: Stepper,
    display: Display,
) -> Playing:
    learner: Any = ticker.learner
    steps, envs = settings.steps or 0, stepper.count
    explorer, explore = plan.make_explorer(settings, learner)
    if getattr(explorer, "wants_layer_norm", False) and not ticker.networks.actor.body.norms:
        display.warn("Parameter noise works poorly without learner.layer_norm=true.")
    behaviour = Behaviour(explorer, ticker, envs)

    feed: RolloutFeed | ReplayFeed
    chosen = {}
    if isinstance(learner, FromReplay):
        row = blank_rows(blueprint, 1)._replace(log_prob=None)
        size, warmup = learner.buffer_size or default_capacity(row), learner.warmup_steps
        warmup = plan.default_warmup(steps) if warmup is None else warmup
        chosen = {"buffer_size": size, "warmup_steps": warmup}
        learner = dataclasses.replace(learner, warmup_steps=warmup)
        feed = ReplayFeed(learner, ticker, behaviour, Replay(row, min(size, steps)), envs)
    else:
        feed = RolloutFeed(learner, ticker, envs)

    experience = Experience(files.as_path(settings.out), stepper) if settings.record else None
    driver = OnlineDriver(
        ticker,
        blueprint,
        statistics,
        library,
        settings.seed,
        behaviour,
        Collector(stepper, blueprint, behaviour, experience, steps),
        feed,
        running_statistics=settings.statistics == "running",
        random_warmup=settings.init is None and not settings.clone_updates,
    )
    settled = dataclasses.replace(
        settings, envs=envs, explore=explore, learner=settings.learner | chosen
    )
    return Playing(driver, experience, settled)
