"""Fitted Q evaluation of any number of policies on one log, with one compiled program."""

import math
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Float, Int

from tutelage.core import tree
from tutelage.core.batch import Action, Batch
from tutelage.core.tree import Tree
from tutelage.learners.fqe import FQE
from tutelage.nets.blueprint import Blueprint
from tutelage.nets.critics import Critics, action_vector
from tutelage.nets.normalizer import Normalizer, Statistics
from tutelage.parts.setup import Setup
from tutelage.run.display import Display
from tutelage.run.ticker import Draws, Material, Ticker

BLOCK = 250
CHUNK_NUMBERS = 2**21

SIZE = 5.0
"""What a typical reward for ever is scaled to, which the networks learn most readily."""


class Fit(NamedTuple):
    critics: Critics
    normalizer: Normalizer
    branches: tuple[int, ...]
    scale: float

    def values(self, obs: Tree, action: Action) -> Float[np.ndarray, "critics rows"]:
        rows = len(action.discrete)
        chunk = min(
            rows, max(1, CHUNK_NUMBERS // sum(leaf[0].size + 64 for leaf in tree.leaves(obs)))
        )
        pieces = []
        for start in range(0, rows, chunk):
            places = np.arange(start, start + chunk) % rows  # So that one shape is compiled.
            taken = tree.take(obs, places), Action(*tree.take(action, places))
            pieces.append(_values(self.critics, self.normalizer, *taken, self.branches))
        return np.concatenate(pieces, axis=1, dtype=float)[:, :rows] / self.scale


@jax.jit(static_argnums=4)
def _values(
    critics: Critics, normalizer: Normalizer, obs: Tree, action: Action, branches: tuple[int, ...]
) -> jax.Array:
    return critics(normalizer(obs), action_vector(action, branches))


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
        typical = float(np.sqrt(np.mean(np.square(table.reward, dtype=float)))) or 1.0
        self._scale, self._seed = SIZE * (1 - discount) / typical, seed
        reward = (self._scale * table.reward).astype(np.float32)
        low, high = min(0.0, float(reward.min())), max(0.0, float(reward.max()))
        learner = FQE(discount, (low / (1 - discount), high / (1 - discount)))
        # Errors shrink by 1 − τ (1 − γ) with each update, and the rate is high for half of them.
        self._updates = updates or max(2000, math.ceil(8 / (learner.target_rate * (1 - discount))))

        rng = np.random.default_rng([seed, 10])
        shares = rng.exponential(size=(episodes, learner.critics))
        self.weights = (shares / shares.mean(axis=0)).astype(np.float32)
        """Each critic's weight for each episode (Rubin's Bayesian bootstrap)."""
        self._table = jax.device_put(table._replace(reward=reward, weights=self.weights[episode]))
        self._normalizer = Statistics.empty(blueprint.observations).add(table.obs).normalizer()
        standard = Blueprint(blueprint.observations, blueprint.actions)
        self._ticker = Ticker(learner, learner.init(Setup(standard, rng)), (), self._updates, True)
        self._first, self._branches = self._ticker.saved, blueprint.actions.branches

    def fit(self, next_action: Action, display: Display) -> Fit:
        """For the policy that answers the table's next observations with these actions."""
        ticker, rng = self._ticker, np.random.default_rng([self._seed, 11])
        ticker.saved = self._first
        table = self._table._replace(next_action=jax.tree.map(jnp.asarray, next_action))
        material, shape = Material(table, {}, self._normalizer), (BLOCK, ticker.learner.batch_size)
        with display.progress(0, self._updates):
            while (left := self._updates - ticker.updates) > 0:
                draws = Draws.of(rng.integers(len(table.reward), size=shape), rng)
                ticker.run(material, draws, range(min(left, BLOCK)))
                display.advance(ticker.updates, {})
        assert ticker.networks.critics is not None
        return Fit(ticker.networks.critics, self._normalizer, self._branches, self._scale)
