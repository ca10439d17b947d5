"""Measuring a Dataset, in blocks so that neither short episodes nor images cost much."""

from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int, Shaped

from tutelage.core import tree
from tutelage.core.spaces import is_image_shape
from tutelage.core.tree import Tree
from tutelage.data.dataset import Dataset

BLOCK_BYTES = 2**20
"""Small enough to stay in the processor's cache."""

FOLD = 64
"""Rows that are laid side by side, since NumPy is slow to reduce an array of narrow rows."""


class Range(NamedTuple):
    """The least and greatest value in each column of one leaf. An image counts as one column."""

    label: str
    shape: tuple[int, ...]
    image: bool
    low: Float[np.ndarray, " columns"]
    high: Float[np.ndarray, " columns"]

    def name(self, column: int) -> str:
        if self.image or not self.shape:
            return self.label
        return f"{self.label}[{', '.join(map(str, np.unravel_index(column, self.shape)))}]"


class Survey:
    """Each measure is taken once, when it is first asked for."""

    def __init__(self, dataset: Dataset) -> None:
        self.dataset = dataset
        self.lengths: Int[np.ndarray, " episodes"] = np.array([len(e) for e in dataset])
        self.terminated: Bool[np.ndarray, " episodes"] = np.array([e.terminated for e in dataset])
        self.truncated: Bool[np.ndarray, " episodes"] = np.array([e.truncated for e in dataset])

    @property
    def first_hand(self) -> bool:
        """Whether a recorder took the values and both end flags straight from an environment."""
        formats = set(self.dataset.format.split("+"))
        recorders = {"tutelage", "minari", "unity_demo"}
        return formats <= recorders and self.dataset.action_units == "env"

    @cached_property
    def observations(self) -> list[Range]:
        return _ranges("observation", (e.observations for e in self.dataset))

    @cached_property
    def actions(self) -> list[Range]:
        return _ranges("action", (e.actions for e in self.dataset if e.actions is not None))

    @cached_property
    def rewards(self) -> list[Range]:
        return _ranges("reward", (e.rewards for e in self.dataset if e.rewards is not None))


def blocks(values: Iterable[Tree]) -> Iterator[Tree]:
    """The same rows, with small arrays joined. Large ones are not copied."""
    held: list[Tree] = []
    size = 0
    for value in values:
        held.append(value)
        plain = isinstance(value, np.ndarray)
        size += value.nbytes if plain else sum(leaf.nbytes for leaf in tree.leaves(value))
        if size >= BLOCK_BYTES:
            large = size >= 2 * BLOCK_BYTES or len(held) == 1
            if large and held[:-1]:
                yield tree.concatenate(held[:-1])
            yield value if large else tree.concatenate(held)
            held, size = [], 0
    if held:
        yield tree.concatenate(held)


def _ranges(name: str, values: Iterable[Tree]) -> list[Range]:
    ranges: dict[str, Range] = {}
    for rows in blocks(values):
        for place, leaf in tree.walk(rows):
            label, shape = tree.label(name, place), leaf.shape[1:]
            image = is_image_shape(shape, leaf.dtype)
            low, high = (_reduced(extreme, leaf, image) for extreme in (np.minimum, np.maximum))
            if (before := ranges.get(label)) is not None:
                low, high = np.minimum(low, before.low), np.maximum(high, before.high)
            ranges[label] = Range(label, shape, image, low, high)
    return list(ranges.values())


def _reduced(
    extreme: np.ufunc, leaf: Shaped[np.ndarray, "rows ..."], whole: bool
) -> Float[np.ndarray, " columns"]:
    if whole:
        return np.array([extreme.reduce(leaf, axis=None)], float)
    rows = leaf.reshape(len(leaf), leaf[0].size)
    if rows.size and (folded := len(rows) - len(rows) % FOLD):
        wide = extreme.reduce(rows[:folded].reshape(folded // FOLD, -1))
        rows = np.concatenate([wide.reshape(FOLD, -1), rows[folded:]])
    return np.array(extreme.reduce(rows), float)
