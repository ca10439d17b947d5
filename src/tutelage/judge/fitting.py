"""Fitted Q evaluation of any number of policies on one log, with one compiled program."""

import math
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Float, Int

from tutelage.buffers.datasets import BLOCK
from tutelage.core import tree
from tutelage.core.batch import Action, Batch
from tutelage.core.tree import Tree
from tutelage.learners.fqe import FQE
from tutelage.maths.statistics import typical_size, value_bounds
from tutelage.nets.blueprint import Blueprint
from tutelage.nets.critics import Critics
from tutelage.nets.normalizer import Normalizer, Statistics
from tutelage.parts.setup import Setup
from tutelage.parts.table import Table
from tutelage.parts.updater import BatchSource, Indices, Updater
from tutelage.system.display import Display

SIZE = 1.5
"""Rewards are scaled so that a typical discounted return has this size, which is easy to learn."""


class Fit(NamedTuple):
    critics: Critics
    normalizer: Normalizer
    scale: float

    def values(self, obs: Tree, action: Action) -> Float[np.ndarray, "critics rows"]:
        values = partial(_values, self.critics, self.normalizer)
        by_row: np.ndarray = tree.in_chunks(values, (obs, tuple(action)))
        return np.asarray(by_row.T / self.scale, float)


@jax.jit
def _values(
    critics: Critics, normalizer: Normalizer, columns: Tree
) -> Float[jax.Array, "rows critics"]:
    obs, action = columns
    return critics(normalizer(obs), Action(*action)).T


class Fitter:
    """`table` holds the steps that can be bootstrapped from, and `episode` says whose each is."""

    def __init__(
        self,
        table: Batch,
        episode: Int[np.ndarray, " rows"],
        episodes: int,
        blueprint: Blueprint,
        discount: float,
        updates: int | None,
        seed: int,
    ) -> None:
        self._scale, self._seed = SIZE * (1 - discount) / typical_size(table.reward), seed
        reward = (self._scale * table.reward).astype(np.float32)
        learner = FQE(discount=discount, bounds=value_bounds(reward, discount))
        images = blueprint.observations.has_images
        # Errors shrink by 1 − τ (1 − γ) with each update, and the rate is high for half of them.
        horizon = math.ceil(8 / (learner.target_rate * (1 - discount)))
        # Critics that fit poorly miss what an action changes, and give any policy the log's value.
        self._updates = updates or max(2000, horizon, 0 if images else min(len(reward), 10_000))

        rng = np.random.default_rng([seed, 10])
        shares = rng.exponential(size=(episodes, learner.critics))
        self.weights = (shares / shares.mean(axis=0)).astype(np.float32)
        """Each critic's weight for each episode (Rubin's Bayesian bootstrap)."""
        self._table = jax.device_put(table._replace(reward=reward, weights=self.weights[episode]))
        self._normalizer = Statistics.empty(blueprint.observations).add(table.obs).normalizer()
        standard = Blueprint(blueprint.observations, blueprint.actions)
        state = learner.init(Setup(standard, rng))
        self._updater = Updater(learner, state, (), self._updates, looped=not images)
        self._first = self._updater.saved

    def fit(self, next_action: Action, display: Display) -> Fit:
        """For the policy that answers the table's next observations with these actions."""
        updater, rng = self._updater, np.random.default_rng([self._seed, 11])
        updater.saved = self._first
        table = self._table._replace(next_action=jax.tree.map(jnp.asarray, next_action))
        source = BatchSource(Table(table), {}, self._normalizer)
        shape = BLOCK, updater.learner.batch_size
        with display.progress(0, self._updates):
            while (left := self._updates - updater.updates) > 0:
                indices = Indices.of(rng.integers(len(table.reward), size=shape), rng)
                updater.run(source, indices, range(min(left, BLOCK)))
                display.advance(updater.updates, {})
        assert updater.networks.critics is not None
        return Fit(updater.networks.critics, self._normalizer, self._scale)
