"""Judging a policy by how closely it follows logged actions."""

from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from jaxtyping import Array, Float

from tutelage.core import tree
from tutelage.core.batch import Batch
from tutelage.maths.losses import imitation
from tutelage.nets.actor import Actor
from tutelage.nets.normalizer import Normalizer

Score = Callable[[Actor, Batch], dict[str, Float[Array, " rows"]]]

_CHUNK_NUMBERS = 2**21


def closeness(actor: Actor, batch: Batch) -> dict[str, Float[Array, " rows"]]:
    return imitation(actor(batch.obs, batch.mask), batch.action, "squared_error")


class Agreement:
    """The means of a score over a table, taken a chunk at a time so that images fit in memory."""

    def __init__(self, table: Batch, score: Score = closeness) -> None:
        self._table, self._rows = table, len(table.action.discrete)
        row_size = sum(leaf[0].size for leaf in tree.leaves(table.obs))
        self._chunk = min(self._rows, 4096, max(1, _CHUNK_NUMBERS // max(row_size, 1)))

        def measure(normalizer: Normalizer, actor: Actor, batch: Batch) -> Any:
            return score(actor, batch._replace(obs=normalizer(batch.obs)))

        self._measure = jax.jit(measure)
        self._baseline = {}
        if branches := list(table.action.discrete.T):
            shares = [np.bincount(choices).max() / self._rows for choices in branches]
            self._baseline = {"commonest_accuracy": float(np.mean(shares))}

    def __call__(self, normalizer: Normalizer, actor: Actor) -> dict[str, float]:
        means: dict[str, float] = {}
        for start in range(0, self._rows, self._chunk):
            # The last chunk wraps around, so that one shape is compiled, and is then trimmed.
            rows = np.arange(start, start + self._chunk) % self._rows
            batch = jax.tree.map(lambda column, rows=rows: column[rows], self._table)
            for name, values in self._measure(normalizer, actor, batch).items():
                total = np.asarray(values)[: self._rows - start].sum(dtype=np.float64)
                means[name] = means.get(name, 0.0) + float(total) / self._rows
        return means | self._baseline
