"""The driver that learns from recordings alone."""

from typing import Any

import jax
import numpy as np

from tutelage.judge.agreement import Agreement, closeness
from tutelage.nets.blueprint import Blueprint
from tutelage.nets.normalizer import Statistics
from tutelage.nets.trained import Trained
from tutelage.parts.interfaces import Learner
from tutelage.run.demonstrations import BLOCK, OWN, Library
from tutelage.run.plan import reward_units_of
from tutelage.run.ticker import Draws, Material, Ticker


class OfflineDriver:
    """A step is one update. A block's batches are drawn from the seed and the block's number
    alone, so the count of updates is all the random state that there is to save."""

    env_steps = 0

    def __init__(
        self,
        learner: Learner[Any],
        ticker: Ticker,
        blueprint: Blueprint,
        statistics: Statistics,
        library: Library,
        seed: int,
    ) -> None:
        self._batch_size, self._ticker, self._blueprint = learner.batch_size, ticker, blueprint
        self._library, self._seed = library, seed
        self._statistics, self._normalizer = statistics, jax.device_put(statistics.normalizer())
        held_out, score = library[OWN].held_out, getattr(learner, "score", closeness)
        self._agreement = None if held_out is None else Agreement(held_out, score)
        self._block, self._reward_units = -1, reward_units_of(learner)

    @property
    def updates(self) -> int:
        return self._ticker.updates

    steps = updates

    def advance(self, until: int) -> None:
        while self.updates < until:
            block, start = divmod(self.updates, BLOCK)
            if block != self._block:
                rng = np.random.default_rng([self._seed, 4, block])
                rows = rng.integers(self._library[OWN].rows, size=(BLOCK, self._batch_size))
                self._block, self._draws = block, jax.device_put(Draws.of(rows, rng))
            tables = self._library.tables(self.updates)
            span = range(start, min(BLOCK, start + until - self.updates))
            with self._ticker.undone_on_failure():
                self._ticker.run(Material(tables[OWN], tables, self._normalizer), self._draws, span)

    def take_metrics(self) -> dict[str, float]:
        metrics = self._ticker.take_metrics()
        if "critic/value_mean" in metrics:
            metrics["critic/value_mean"] = self._reward_units.value_of(metrics["critic/value_mean"])
        if self._agreement is not None:
            held_out = self._agreement(self._normalizer, self._ticker.networks.actor)
            metrics |= {f"held_out/{name}": value for name, value in held_out.items()}
        return metrics

    def trained(self) -> Trained:
        return Trained(self._blueprint, self._statistics, self._ticker.networks, self._reward_units)

    @property
    def state(self) -> dict[str, Any]:
        return self._ticker.saved | {"demonstrations": self._library.state}

    @state.setter
    def state(self, state: dict[str, Any]) -> None:
        self._ticker.saved, self._library.state = state, state["demonstrations"]
