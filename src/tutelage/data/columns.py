"""The names of the numbers in a vector, by which the columns of two recordings are matched.

Where the numbers of a vector have names, as in a table, `Dataset.columns` holds them:
`{"observations": ("speed", "gap")}`. They are matched by name between recordings, and between a run
and any log that it later reads, whatever their order, case and punctuation. Different names are
refused unless `by_name` is false. Names that only number the columns, such as `obs_0` and `obs_1`,
match any others.
"""

import dataclasses
import math
import re
from collections.abc import Mapping, Sequence
from typing import TypeAlias

import numpy as np
from gymnasium import spaces

from tutelage.core import tree
from tutelage.core.episode import Episode
from tutelage.core.errors import InputError
from tutelage.core.spaces import Space, fold, unfold
from tutelage.core.tree import Tree
from tutelage.core.words import mid_sentence, some_of

Columns: TypeAlias = dict[str, tuple[str, ...]]
"""By the label of each named vector, such as observations or observations['arm']."""

Orders: TypeAlias = dict[str, list[int]]

FIELDS = ("observations", "actions")


def checked(given: Mapping[str, Sequence[str]], episode: Episode, name: str) -> Columns:
    """Names of a field that the episode lacks are dropped, as when actions are left out."""
    present = [field for field in FIELDS if getattr(episode, field) is not None]
    sizes = {
        tree.label(field, place): math.prod(leaf.shape[1:])
        for field in (present if given else ())
        for place, leaf in tree.walk(getattr(episode, field))
    }
    absent = tuple(field for field in FIELDS if field not in present)
    columns = {key: tuple(names) for key, names in given.items() if not key.startswith(absent)}
    for key, names in columns.items():
        if sizes.get(key) != len(names) or not all(isinstance(each, str) for each in names):
            has = ", ".join(f"{size} in {label}" for label, size in sizes.items())
            raise InputError(
                f"{name} has the column names {list(names)[:8]} for {key}. Give one name for each "
                f"number of a vector; it has {has}."
            )
    return columns


def orders(have: Columns, wanted: Columns, name: str, owner: str) -> Orders:
    """Which column goes to each place, for the vectors that are named in another order.

    Numbers such as obs_0 and obs_1 are places and not names, so they match anything.
    """
    found = {}
    for key in sorted(have.keys() & wanted.keys()):
        mine, theirs = (list(map(_plain, side[key])) for side in (have, wanted))
        if mine == theirs:
            continue
        if sorted(mine) == sorted(theirs) and len(set(mine)) == len(mine):
            places = {column: place for place, column in enumerate(mine)}
            found[key] = [places[column] for column in theirs]
        elif len(mine) == len(theirs) and not (_are_places(mine) or _are_places(theirs)):
            raise InputError(
                f"{name} has its {key} in the columns {some_of(have[key], 8)}, but "
                f"{mid_sentence(owner)} in {some_of(wanted[key], 8)}. Columns are matched by name, "
                "so give them the same names. If they do stand in the same order, set "
                "data.options.by_name=false."
            )
    return found


def reordered(episode: Episode, orders: Orders) -> Episode:
    def of(field: str) -> Tree:
        values = getattr(episode, field)
        leaves = [
            leaf if (order := orders.get(tree.label(field, place))) is None else _take(leaf, order)
            for place, leaf in tree.walk(values)
        ]
        return tree.rebuild(values, leaves)

    if episode.action_masks is not None and any(key.startswith("actions") for key in orders):
        raise InputError(
            "The recordings have action masks, so their action columns cannot be reordered. Save "
            "those columns in the same order in all of them."
        )
    return dataclasses.replace(episode, **{field: of(field) for field in FIELDS})


def reordered_space(space: Space, field: str, orders: Orders) -> Space:
    def of(leaf: Space, order: list[int] | None) -> Space:
        if order is not None and isinstance(leaf, spaces.Box):
            low, high = (_take(end[None], order)[0] for end in (leaf.low, leaf.high))
            return spaces.Box(low, high, leaf.shape, leaf.dtype.type)
        if order is not None and isinstance(leaf, spaces.MultiDiscrete):
            counts, starts = (_take(each[None], order)[0] for each in (leaf.nvec, leaf.start))
            return spaces.MultiDiscrete(counts, start=starts)
        return leaf

    parts = unfold(space)
    leaves = [of(leaf, orders.get(tree.label(field, place))) for place, leaf in tree.walk(parts)]
    return fold(tree.rebuild(parts, leaves))


def _take(rows: np.ndarray, order: list[int]) -> np.ndarray:
    return rows.reshape(len(rows), -1)[:, order].reshape(rows.shape)


def _plain(column: str) -> str:
    """Case, spaces and punctuation differ from one export to the next. A sign is kept."""
    return "".join(re.findall(r"[^\W_]+|[+-](?=$|\w$)", column.casefold()))


def _are_places(columns: Sequence[str]) -> bool:
    stems = {column.rstrip("0123456789") for column in columns}
    return len(stems) == 1 and (all(column[-1:].isdigit() for column in columns) or stems == {""})
