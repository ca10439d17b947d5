"""Cloning before the first step is played."""

import dataclasses

from tutelage.learners.bc import BC
from tutelage.nets.actor import Actor
from tutelage.nets.normalizer import Statistics
from tutelage.parts.setup import Setup
from tutelage.run import plan
from tutelage.run.demonstrations import BLOCK, Library
from tutelage.run.display import Display
from tutelage.run.offline import OfflineDriver
from tutelage.run.ticker import Ticker


def clone(
    actor: Actor,
    setup: Setup,
    statistics: Statistics,
    library: Library,
    updates: int,
    display: Display,
) -> Actor:
    """An Actor with the same layers, after so many updates of `bc` on the run's data."""
    learner, blueprint = BC(), setup.blueprint
    state = learner.init(dataclasses.replace(setup, losses=(), start=actor))
    ticker = Ticker(learner, state, (), updates, looped=not plan.has_images(blueprint))
    seed = int(setup.rng.integers(2**32))
    driver = OfflineDriver(learner, ticker, blueprint, statistics, library.standing(), seed)
    with display.progress(0, updates):
        while driver.updates < updates:
            driver.advance(min(driver.updates + BLOCK, updates))
            display.advance(driver.updates, {})
    return ticker.networks.actor
