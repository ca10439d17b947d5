"""Episodes as one Arrow table with a row for each step, and the way back."""

from collections.abc import Iterator, Sequence
from itertools import pairwise

import numpy as np
import pyarrow as pa
from jaxtyping import Bool, Int

from tutelage.core import tree
from tutelage.core.episode import Episode
from tutelage.core.spaces import Space, unfold
from tutelage.core.tree import Tree
from tutelage.data.formats.own.columns import (
    Shape,
    column_name,
    filled_rows,
    from_column,
    to_column,
)
from tutelage.data.formats.own.header import Header


def column_names(header: Header) -> list[str]:
    seen, done = header.spaces()
    return [
        *("step", "reward", "terminated", "truncated"),
        *("log_prob", "action_mask", "final_action_mask"),
        *_shapes("observation", seen),
        *_shapes("final_observation", seen),
        *(() if done is None else _shapes("action", done)),
    ]


def to_table(episodes: Sequence[Episode], first: int) -> pa.Table:
    lengths = np.array([len(episode) for episode in episodes])
    step = _step_numbers(lengths)
    last = step == np.repeat(lengths - 1, lengths)
    final = last & np.repeat([e.has_final_observation for e in episodes], lengths)
    masked = np.repeat([e.action_masks is not None for e in episodes], lengths)
    columns = {"episode": first + np.repeat(np.arange(len(episodes)), lengths), "step": step}

    def add(root: str, parts: Sequence[Tree], filled: Bool[np.ndarray, " rows"]) -> None:
        for place, leaf in tree.walk(tree.concatenate(parts)):
            columns[column_name(root, place)] = to_column(leaf, filled)

    def add_numbers(name: str, parts: Sequence[np.ndarray | None]) -> None:
        filled = np.repeat([part is not None for part in parts], lengths)
        add(name, [np.empty(0, np.float64), *(p for p in parts if p is not None)], filled)

    masks = [(e.action_masks, len(e)) for e in episodes if e.action_masks is not None]
    masks = masks or [(np.empty((0, 0), bool), 0)]
    every = np.ones(len(step), bool)

    add("observation", [tree.take(e.observations, slice(len(e))) for e in episodes], every)
    if episodes[0].actions is not None:
        add("action", [e.actions for e in episodes], every)
    add_numbers("reward", [e.rewards for e in episodes])
    columns["terminated"] = last & np.repeat([e.terminated for e in episodes], lengths)
    columns["truncated"] = last & np.repeat([e.truncated for e in episodes], lengths)
    add_numbers("log_prob", [e.log_probs for e in episodes])
    add("action_mask", [rows[:steps] for rows, steps in masks], masked)
    finals = [tree.take(e.observations, slice(len(e), None)) for e in episodes]
    add("final_observation", finals, final)
    add("final_action_mask", [rows[steps:] for rows, steps in masks], final & masked)
    return pa.table(columns)


def from_table(table: pa.Table, header: Header) -> list[Episode]:
    """Raises ValueError where the rows are not laid out as `to_table` lays them."""
    rows = _Rows(table)
    seen, done = header.spaces()
    observations = rows.structured("observation", seen, with_final=True)
    none = [None] * len(observations)
    actions = none if done is None else rows.structured("action", done, with_final=False)
    rewards = rows.optional("reward", (), header.reward_dtype)
    log_probs = rows.optional("log_prob", (), header.log_prob_dtype)
    masks = rows.with_final("action_mask", (-1,), rows.optional("action_mask", (-1,), "bool"))
    ends = rows.at_ends("terminated"), rows.at_ends("truncated")
    fields = zip(observations, actions, rewards, *ends, masks, log_probs, strict=True)
    return [
        Episode(o, a, r, terminated=ended, truncated=cut, action_masks=m, log_probs=p)
        for o, a, r, ended, cut, m, p in fields
    ]


class _Rows:
    """A table whose columns are decoded whole, and then handed out an episode at a time."""

    def __init__(self, table: pa.Table) -> None:
        self.table = table
        step = self.required("step", ())
        self.starts = np.flatnonzero(step == 0)
        self.lengths = np.diff(self.starts, append=len(step))
        self.lasts = self.starts + self.lengths - 1
        if not np.array_equal(step, _step_numbers(self.lengths)):
            raise ValueError("its steps are out of order")

    def required(self, name: str, shape: Shape) -> np.ndarray:
        if self.table[name].null_count:
            raise ValueError(f"its column {name!r} has gaps")
        return from_column(self.table[name], shape)

    def at_ends(self, name: str) -> list[bool]:
        return list(map(bool, self.required(name, ())[self.lasts].tolist()))

    def optional(self, name: str, shape: Shape, dtype: str) -> list[np.ndarray | None]:
        """A column that each episode fills wholly or not at all."""
        if self.table[name].null_count == len(self.table):
            return [None] * len(self.starts)
        filled = filled_rows(self.table[name])
        present = filled[self.starts]
        if not np.array_equal(filled, np.repeat(present, self.lengths)):
            raise ValueError(f"its column {name!r} has gaps")
        values = from_column(self.table[name], shape).astype(dtype)
        parts = _split(values, self.lengths[present])
        return [next(parts) if has else None for has in present.tolist()]

    def with_final(
        self, name: str, shape: Shape, parts: Sequence[np.ndarray | None]
    ) -> list[np.ndarray | None]:
        """Each episode's rows, followed by its final one if that was kept."""
        column = self.table[f"final_{name}"]
        kept = filled_rows(column)[self.lasts]
        if kept.sum() != len(column) - column.null_count:
            raise ValueError(f"its column 'final_{name}' has a value inside an episode")
        finals = iter(from_column(column, shape)[:, None])
        tails = ([next(finals)] if has else [] for has in kept.tolist())
        return [
            None if part is None else np.concatenate([part, *tail])
            for part, tail in zip(parts, tails, strict=True)
        ]

    def structured(self, root: str, space: Space, with_final: bool) -> list[Tree]:
        leaves = []
        for name, shape in _shapes(root, space).items():
            parts = list(_split(self.required(name, shape), self.lengths))
            leaves.append(
                self.with_final(name, shape, parts) if with_final else [p.copy() for p in parts]
            )
        structure = unfold(space)
        if structure is space:
            return leaves[0]
        return [tree.rebuild(structure, parts) for parts in zip(*leaves, strict=True)]


def _shapes(root: str, space: Space) -> dict[str, Shape]:
    return {column_name(root, place): leaf.shape for place, leaf in tree.walk(unfold(space))}


def _step_numbers(lengths: Int[np.ndarray, " episodes"]) -> Int[np.ndarray, " rows"]:
    numbers: np.ndarray = np.arange(lengths.sum()) - np.repeat(lengths.cumsum() - lengths, lengths)
    return numbers


def _split(values: np.ndarray, lengths: Int[np.ndarray, " episodes"]) -> Iterator[np.ndarray]:
    return (values[start:end] for start, end in pairwise([0, *lengths.cumsum().tolist()]))
