"""The driver that learns from recordings alone."""

from typing import Any

import jax
import numpy as np

from tutelage.judge.agreement import Agreement
from tutelage.nets.blueprint import Blueprint
from tutelage.nets.normalizer import Statistics
from tutelage.nets.policy import Trained
from tutelage.parts.interfaces import Learner
from tutelage.run.demonstrations import Demonstrations
from tutelage.run.ticker import Draws, Ticker

BLOCK = 250
"""Updates whose batches are drawn together, from the seed and the block's number alone.
So the number of updates made is all the random state that there is to save."""


class OfflineDriver:
    """A step is one update."""

    env_steps = 0

    def __init__(
        self,
        learner: Learner[Any],
        ticker: Ticker,
        blueprint: Blueprint,
        statistics: Statistics,
        demonstrations: Demonstrations,
        seed: int,
    ) -> None:
        self._learner, self._ticker, self._blueprint = learner, ticker, blueprint
        self._demonstrations, self._seed = demonstrations, seed
        self._statistics, self._normalizer = statistics, jax.device_put(statistics.normalizer())
        held_out = demonstrations.held_out
        self._agreement = None if held_out is None else Agreement(held_out, learner.score)
        self._block = -1

    @property
    def updates(self) -> int:
        return self._ticker.updates

    @property
    def steps(self) -> int:
        return self._ticker.updates

    def advance(self, until: int) -> None:
        while self.updates < until:
            block, start = divmod(self.updates, BLOCK)
            if block != self._block:
                self._demonstrations.turn_over(block * BLOCK)
                rng = np.random.default_rng([self._seed, 4, block])
                shape = (BLOCK, self._learner.batch_size)
                rows = rng.integers(self._demonstrations.rows, size=shape)
                self._block, self._draws = block, jax.device_put(Draws.of(rows, rng))
            span = range(start, min(BLOCK, start + until - self.updates))
            with self._ticker.undone_on_failure():
                self._ticker.run(self._demonstrations.table, self._normalizer, self._draws, span)

    def take_metrics(self) -> dict[str, float]:
        metrics = self._ticker.take_metrics()
        if self._agreement is not None:
            held_out = self._agreement(self._normalizer, self.trained().actor)
            metrics |= {f"held_out/{name}": value for name, value in held_out.items()}
        return metrics

    def trained(self) -> Trained:
        return Trained(self._blueprint, self._statistics, self._learner.actor(self._ticker.state))

    @property
    def state(self) -> dict[str, Any]:
        return {
            "learner": self._ticker.state,
            "updates": np.array(self.updates),
            "demonstrations": self._demonstrations.state,
        }

    @state.setter
    def state(self, state: dict[str, Any]) -> None:
        self._ticker.state, self._ticker.updates = state["learner"], int(state["updates"])
        self._demonstrations.state = state["demonstrations"]
