"""Judging a policy by how closely it follows logged actions."""

from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from jaxtyping import Array, Float, Int

from tutelage.core import tree
from tutelage.core.batch import Batch
from tutelage.maths.losses import imitation
from tutelage.nets.actor import Actor
from tutelage.nets.normalizer import Normalizer
from tutelage.parts.table import Table, standardize

Score = Callable[[Actor, Batch], dict[str, Float[Array, " rows"]]]

NUMBERS = 2**21
"""About so many go through the networks at a time, so that images fit in memory."""


def closeness(actor: Actor, batch: Batch) -> dict[str, Float[Array, " rows"]]:
    return imitation(actor(batch.inputs, batch.mask), batch.action, "squared_error")


class Agreement:
    """The means of a score over a table on the host, or over some of its `rows`. A recurrent policy
    is unrolled through them, so for one they must be whole episodes."""

    def __init__(
        self, table: Table, score: Score = closeness, rows: Int[np.ndarray, " rows"] | None = None
    ) -> None:
        self._recurrent = table.policy is not None and table.policy.form.is_recurrent
        if rows is None:
            every = np.arange(len(table.steps.action.discrete))
            rows = every if self._recurrent else table.drawn(every[: table.count])
        self._table, self._rows = table, rows

        def measure(normalizer: Normalizer, actor: Actor, batch: Batch) -> Any:
            batch = standardize(batch, normalizer)
            memory = actor.remember(batch.inputs)[-1] if self._recurrent else None
            return score(actor, batch), memory

        self._measure = jax.jit(measure)
        self._baseline = {}
        if branches := list(table.steps.action.discrete[rows].T):
            shares = [np.bincount(choices).max() / len(choices) for choices in branches]
            self._baseline = {"commonest_accuracy": float(np.mean(shares))}

    def __call__(self, normalizer: Normalizer, actor: Actor) -> dict[str, float]:
        table, memory = self._table, None

        def scored(rows: Int[np.ndarray, " rows"]) -> Any:
            nonlocal memory
            steps = table.rows(rows)
            history = steps.history
            if self._recurrent and history is not None and table.links is not None:
                restarts = table.links.previous[rows] == 0
                if not restarts[0]:  # The episode began in the chunk before.
                    history.memory[0], restarts[0] = memory, True
                history = history._replace(restarts=restarts[None])
            batch = Batch(steps.obs, steps.action, steps.mask, history=history)
            scores, memory = self._measure(normalizer, actor, batch)
            return scores

        first = table.rows(self._rows[:1])
        width = sum(leaf.size for leaf in jax.tree.leaves((first.inputs, first.action, first.mask)))
        scores = tree.in_chunks(scored, self._rows, NUMBERS // max(width, 1))
        return {name: float(s.mean(dtype=float)) for name, s in scores.items()} | self._baseline
