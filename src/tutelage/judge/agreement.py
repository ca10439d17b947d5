"""Judging a policy by how closely it follows logged actions."""

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import jax
import numpy as np
from jaxtyping import Array, Float, Int

from tutelage.core import tree
from tutelage.core.batch import Action, Batch
from tutelage.nets.actor import Actor
from tutelage.nets.normalizer import Normalizer
from tutelage.parts.learner import closeness
from tutelage.parts.table import Table, gather, standardize
from tutelage.parts.updater import COMPILER_OPTIONS

Score = Callable[[Actor, Batch], dict[str, Float[Array, " rows"]]]

NUMBERS = 2**21
"""About so many go through the networks at a time, so that images fit in memory."""


class Scored(NamedTuple):
    scores: dict[str, Float[np.ndarray, " rows"]]
    logged: Action


class Scorer:
    """A score for each of some rows of a table on the host. A recurrent policy is unrolled through
    them, so for one they must be whole episodes."""

    def __init__(self, score: Score = closeness) -> None:
        def measure(normalizer: Normalizer, actor: Actor, batch: Batch, recurrent: bool) -> Any:
            batch = standardize(batch, normalizer)
            return score(actor, batch), actor.remember(batch.inputs)[-1] if recurrent else None

        self._measure = jax.jit(measure, static_argnums=3, compiler_options=COMPILER_OPTIONS)

    def __call__(
        self, table: Table, rows: Int[np.ndarray, " rows"], normalizer: Normalizer, actor: Actor
    ) -> Scored:
        memory, recurrent = None, _is_recurrent(table)

        def scored(rows: Int[np.ndarray, " rows"]) -> Any:
            nonlocal memory
            steps = table.rows(rows)
            history = steps.history
            if recurrent and history is not None and table.links is not None:
                restarts = table.links.previous[rows] == 0
                if not restarts[0]:  # The episode began in the chunk before.
                    history.memory[0], restarts[0] = memory, True
                history = history._replace(restarts=restarts[None])
            batch = Batch(steps.obs, steps.action, steps.mask, history=history)
            scores, memory = self._measure(normalizer, actor, batch, recurrent)
            return scores | _holding_still(table, rows, steps.action)

        first = table.rows(rows[:1])
        width = sum(leaf.size for leaf in jax.tree.leaves((first.inputs, first.action, first.mask)))
        scores = tree.in_chunks(scored, rows, NUMBERS // max(width, 1))
        return Scored(scores, gather(table.steps.action, rows))


def means(parts: Iterable[Scored]) -> dict[str, float]:
    """With what a policy would score that ignores its observations."""
    scores, (continuous, discrete) = jax.tree.map(lambda *each: np.concatenate(each), *parts)
    found = {name: float(values.mean(dtype=float)) for name, values in scores.items()}
    if discrete.shape[1]:
        shares = [np.bincount(choices).max() / len(choices) for choices in discrete.T]
        found["commonest_accuracy"] = float(np.mean(shares))
    if continuous.shape[1]:
        found["action_variance"] = float(continuous.var(axis=0, dtype=float).mean())
    return found


def all_rows(table: Table) -> Int[np.ndarray, " rows"]:
    every = np.arange(len(table.steps.action.discrete))
    return every if _is_recurrent(table) else table.drawn(every[: table.count])


class Agreement:
    """The means of a score over a table on the host, or over some of its `rows`."""

    def __init__(
        self, table: Table, score: Score = closeness, rows: Int[np.ndarray, " rows"] | None = None
    ) -> None:
        self._table, self._scorer = table, Scorer(score)
        self._rows = all_rows(table) if rows is None else rows

    def __call__(self, normalizer: Normalizer, actor: Actor) -> dict[str, float]:
        return means([self._scorer(self._table, self._rows, normalizer, actor)])


def _is_recurrent(table: Table) -> bool:
    return table.policy is not None and table.policy.form.is_recurrent


def _holding_still(
    table: Table, rows: Int[np.ndarray, " rows"], chunks: Action
) -> dict[str, Float[np.ndarray, " rows"]]:
    """The squared error of keeping to the action before a chunk for all of it."""
    continuous = table.steps.action.continuous
    if table.links is None or chunks.continuous.shape[1] == continuous.shape[1]:
        return {}
    before = continuous[rows + table.links.previous[rows]]
    ahead = chunks.continuous.reshape(len(rows), -1, continuous.shape[1])
    return {"still_error": ((ahead - before[:, None]) ** 2).mean(axis=(1, 2))}
