"""Checking values against a space, and giving them its exact shapes."""

import operator
from collections.abc import Mapping
from functools import cached_property
from typing import Any

import numpy as np
from gymnasium import spaces

from tutelage.core import frames, tree
from tutelage.core.errors import InputError
from tutelage.core.spaces import Space, choices, fold, is_image, pick, summary, unfold, with_shape
from tutelage.core.tree import Tree


def squeezed(shape: frames.Shape) -> list[int]:
    """Without the axes of size 1, in which two shapes may differ and still fit each other."""
    return [size for size in shape if size != 1]


class Layout:
    """A space taken apart once, so that values can be matched to it quickly and often.

    `recorded` has, by a leaf's number, the shape that a camera's frames have before resizing. Such
    frames are resized as they are split, so that all else sees only the shapes of `space`.
    """

    def __init__(
        self, space: Space, name: str, recorded: Mapping[int, frames.Shape] | None = None
    ) -> None:
        self.space, self.name, self.recorded = space, name, dict(recorded or {})
        self.parts = unfold(space)
        self.leaves: list[Space] = tree.leaves(self.parts)
        self._images = list(map(is_image, self.leaves))
        self.has_images = any(self._images)
        self.labels = [tree.label(name, place) for place, _ in tree.walk(self.parts)]

    @cached_property
    def outer(self) -> "Layout":
        """As users and environments know it: with the cameras' own frames."""
        return Layout(self.with_shapes(self.recorded), self.name) if self.recorded else self

    def with_shapes(self, shapes: Mapping[int, frames.Shape]) -> Space:
        leaves = enumerate(self.leaves)
        changed = [with_shape(leaf, shapes[n]) if n in shapes else leaf for n, leaf in leaves]
        return fold(tree.rebuild(self.parts, changed))

    def split(self, values: Tree) -> list[np.ndarray]:
        """The leaves of many values, each shaped (rows, *shape). Axes of size 1 may differ."""
        if self.parts is self.space:
            return [self._shaped(values, 0)]
        picked = pick(self.parts, values, self.name)
        return [self._shaped(leaf, number) for number, leaf in enumerate(picked)]

    def split_many(self, values: Tree) -> list[np.ndarray]:
        """As `split`, for a user's batch, which must have as many rows in every leaf."""
        remedy = "Give every array a first axis with the same number of rows, at least one."
        leaves: list[Any] = pick(self.parts, values, self.name)
        rows = {operator.length_hint(leaf) for leaf in leaves}
        if len(rows) > 1 or 0 in rows:
            counts = " and ".join(map(str, sorted(rows)))
            raise InputError(f"A batch of {self.name}s has {counts} rows. {remedy}")
        try:
            return self.split(values)
        except InputError as error:
            raise InputError(f"{error} This applies to each row of the batch. {remedy}") from None

    def split_one(self, value: Tree) -> list[np.ndarray]:
        """The leaves of a single value, as one row."""
        picked = pick(self.parts, value, self.name)
        return [self._shaped([leaf], number) for number, leaf in enumerate(picked)]

    def join(self, leaves: list[Any]) -> Tree:
        return leaves[0] if self.parts is self.space else tree.rebuild(self.parts, leaves)

    def check_choices(self, leaves: list[np.ndarray]) -> None:
        """Refuse values that a discrete space does not have."""
        for values, space, label in zip(leaves, self.leaves, self.labels, strict=True):
            if isinstance(space, spaces.Box):
                continue
            start, count = choices(space)
            flat = values.reshape(len(values), -1)
            wrong = (flat < start) | (flat >= start + count) | (flat != flat // 1)
            if wrong.any():
                raise InputError(f"{label} holds {flat[wrong][0]}, which is not in {space}.")

    def for_network(self, leaves: list[np.ndarray]) -> Tree:
        return self.join(self.typed(leaves))

    def typed(self, leaves: list[np.ndarray]) -> list[np.ndarray]:
        """Observations in the types that networks take: bytes, 32-bit integers and floats."""
        cast = []
        for number, (values, space) in enumerate(zip(leaves, self.leaves, strict=True)):
            if self._images[number]:
                cast.append(_pixels(values, space, self.labels[number]))
            elif isinstance(space, spaces.Discrete | spaces.MultiDiscrete):
                cast.append(values.astype(np.int32, copy=False))
            else:
                cast.append(values.astype(np.float32, copy=False))
        return cast

    def _shaped(self, leaf: Any, number: int) -> np.ndarray:
        space, label = self.leaves[number], self.labels[number]
        try:
            array = np.asarray(leaf)
        except ValueError:
            array = np.empty(0, object)
        if array.dtype.kind not in "biuf":
            raise InputError(f"{label} must be one array of numbers, to fit {summary(space)}.")
        found, shape = array.shape[1:], space.shape or ()
        if found == shape:
            return array
        if squeezed(found) == squeezed(shape):
            return array.reshape(len(array), *shape)
        if number in self.recorded:
            given = _pixels(self.outer._shaped(array, number), self.outer.leaves[number], label)
            return frames.resized(given, shape, whole=np.dtype(space.dtype).kind != "f")
        moved = len(shape) == 3 and sorted(found) == sorted(shape)
        raise InputError(
            f"{label} has the shape {found}, but {summary(space)} needs {shape}."
            + (" The channel axis differs: move it with numpy.moveaxis." if moved else "")
        )


def _pixels(values: np.ndarray, space: Any, label: str) -> np.ndarray:
    """Refuse pixels on another scale than the space's, which a cast would silently ruin."""
    if space.dtype != np.uint8:
        if values.dtype == np.uint8 and space.high.max() <= 1 < values.max():
            raise InputError(
                f"{label} holds bytes, but {summary(space)} needs them divided by 255."
            )
        return values.astype(np.float32, copy=False)
    if values.dtype == np.uint8:
        return values
    pixels: np.ndarray = np.clip(values, 0, 255).astype(np.uint8)
    if not np.array_equal(pixels, values):
        raise InputError(
            f"{label} holds values from {values.min():.4g} to {values.max():.4g}, but "
            f"{summary(space)} needs whole numbers from 0 to 255."
        )
    return pixels
