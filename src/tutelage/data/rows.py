"""Cutting flat rows of steps into Episodes."""

from typing import Any

import numpy as np
from jaxtyping import Bool

from tutelage.core import tree
from tutelage.core.episode import Episode, as_arrays, as_column, check_finite, count_rows
from tutelage.core.errors import InputError
from tutelage.core.tree import Tree
from tutelage.core.words import Where


class Unflagged(Episode):
    """An episode whose rows ran out with no flag to say why, which is taken for a truncation."""


class BrokenOff(Unflagged):
    """One that was cut because the following row does not continue it."""


def cut_episodes(
    observations: Tree,
    actions: Tree,
    *,
    rewards: Any = None,
    terminated: Any = None,
    truncated: Any = None,
    last_rows: Bool[np.ndarray, " rows"] | None = None,
    next_observations: Tree = None,
    action_masks: Any = None,
    log_probs: Any = None,
    where: Where = "Row {}".format,
) -> list[Episode]:
    """Check N rows of steps and split them into episodes.

    An episode ends at either flag, at the last row, at `last_rows` (where a file's ids change) and,
    with `next_observations`, wherever a row's is not the following row's observation. An end with
    no flag is a truncation.
    Without `next_observations` no episode has a final observation: the following row belongs
    to another episode.
    """
    observations = as_arrays(observations, "observations")
    actions = None if actions is None else as_arrays(actions, "actions")
    rows = count_rows(observations) if actions is None else count_rows(actions, "actions")
    if (seen := count_rows(observations)) != rows:
        raise InputError(
            f"There are {seen} observations for {rows} actions. Give one of each per step."
        )
    if rows == 0:
        return []
    rewards = None if rewards is None else as_column(rewards, rows, "rewards")
    log_probs = None if log_probs is None else as_column(log_probs, rows, "log_probs")
    if action_masks is not None:
        action_masks = as_arrays(action_masks, "action_masks")
        if (count := count_rows(action_masks, "action_masks")) != rows:
            raise InputError(f"There are {count} action masks for {rows} actions. Give one each.")
    check_finite(observations, "observations", where)
    check_finite(actions, "actions", where)
    check_finite(rewards, "rewards", where)
    terminated = _flags(terminated, rows, "terminated", where)
    truncated = _flags(truncated, rows, "truncated", where)

    flagged = terminated | truncated
    ends = flagged.copy() if last_rows is None else flagged | last_rows
    ends[-1] = True
    known = ends.copy()
    if next_observations is not None:
        next_observations = as_arrays(next_observations, "next_observations")
        if _shapes(next_observations) != _shapes(observations):
            raise InputError(
                f"The next observations have the shapes {_shapes(next_observations)}, and the "
                f"observations {_shapes(observations)}. They must agree."
            )
        check_finite(next_observations, "next_observations", where)
        ends[:-1] |= chain_breaks(observations, next_observations)

    episodes, start = [], 0
    for last in np.flatnonzero(ends).tolist():
        steps = slice(start, last + 1)
        kept = tree.take(observations, steps)
        if next_observations is not None:
            kept = tree.concatenate([kept, tree.take(next_observations, slice(last, last + 1))])
        elif last == start and actions is None and rewards is None:
            start = last + 1
            continue  # A lone state is no step.
        kind = Episode if flagged[last] else Unflagged if known[last] else BrokenOff
        episodes.append(
            kind(
                kept,
                tree.take(actions, steps),
                rewards=tree.take(rewards, steps),
                terminated=bool(terminated[last]),
                truncated=bool(truncated[last] or not terminated[last]),
                action_masks=tree.take(action_masks, steps),
                log_probs=tree.take(log_probs, steps),
            )
        )
        start = last + 1
    return episodes


def chain_breaks(observations: Tree, next_observations: Tree) -> Bool[np.ndarray, " rows-1"]:
    """Which rows are not continued by the following one, allowing for float32 rounding."""
    breaks = np.zeros(count_rows(observations) - 1, bool)
    for seen, then in zip(tree.leaves(observations), tree.leaves(next_observations), strict=True):
        differs = seen[1:] != then[:-1]
        if seen.dtype.kind == "f" and differs.any():
            differs = ~np.isclose(seen[1:], then[:-1], rtol=2e-7, atol=1e-9)
        breaks |= differs.any(axis=tuple(range(1, differs.ndim)))
    return breaks


def row_shapes(values: Tree) -> Tree:
    return tree.apply(lambda leaf: None if leaf is None else list(leaf.shape[1:]), values)


def _shapes(values: Tree) -> Tree:
    return tree.apply(lambda leaf: list(leaf.shape), values)


def _flags(values: Any, rows: int, name: str, where: Where) -> Bool[np.ndarray, " rows"]:
    if values is None:
        return np.zeros(rows, bool)
    column = as_column(values, rows, name)
    if len(odd := np.flatnonzero((column != 0) & (column != 1))):
        raise InputError(
            f"{where(int(odd[0]))}: the flag `{name}` is {column[odd[0]]}. "
            "Use 0 and 1, or booleans."
        )
    return column.astype(bool)
