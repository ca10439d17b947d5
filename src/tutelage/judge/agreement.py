"""Judging a policy by how closely it follows logged actions."""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import numpy as np
from jaxtyping import Array, Float

from tutelage.core import tree
from tutelage.core.batch import Action, Batch
from tutelage.maths.losses import imitation
from tutelage.nets.actor import Actor
from tutelage.nets.normalizer import Normalizer

Score = Callable[[Actor, Batch], dict[str, Float[Array, " rows"]]]


def closeness(actor: Actor, batch: Batch) -> dict[str, Float[Array, " rows"]]:
    return imitation(actor(batch.obs, batch.mask), batch.action, "squared_error")


class Agreement:
    """The means of a score over a table, taken a chunk at a time so that images fit in memory."""

    def __init__(self, table: Batch, score: Score = closeness) -> None:
        self._columns = table.obs, tuple(table.action), table.mask

        def measure(normalizer: Normalizer, actor: Actor, columns: Any) -> Any:
            obs, action, mask = columns
            return score(actor, Batch(normalizer(obs), Action(*action), mask))

        self._measure = jax.jit(measure)
        self._baseline = {}
        if branches := list(table.action.discrete.T):
            shares = [np.bincount(choices).max() / len(choices) for choices in branches]
            self._baseline = {"commonest_accuracy": float(np.mean(shares))}

    def __call__(self, normalizer: Normalizer, actor: Actor) -> dict[str, float]:
        scores = tree.in_chunks(partial(self._measure, normalizer, actor), self._columns)
        return {name: float(s.mean(dtype=float)) for name, s in scores.items()} | self._baseline
