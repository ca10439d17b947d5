"""Actions between the environment's form and the policy's. This is the only place that scales."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
from gymnasium import spaces
from jaxtyping import Bool, Float

from tutelage.core.batch import Action
from tutelage.core.conform import Layout
from tutelage.core.errors import InputError
from tutelage.core.spaces import Space, choices, fold
from tutelage.core.tree import Tree

NO_BOUND = 1e15
"""Environments write "no bound" as infinity, or as the largest float."""


class ActionCodec:
    """Lays any action space out as one continuous vector and a row of discrete branches.

    A dimension with two bounds maps to [-1, 1]. Any other is measured from `centre` in units
    of `scale`, which may be given as the statistics of demonstrations.
    """

    def __init__(self, space: Space, centre: Any = 0.0, scale: Any = 1.0) -> None:
        self.space, self.layout = space, Layout(space, "action")
        boxes = [leaf for leaf in self.layout.leaves if isinstance(leaf, spaces.Box)]
        others = [choices(leaf) for leaf in self.layout.leaves if not isinstance(leaf, spaces.Box)]
        self.low = np.concatenate([np.zeros(0), *(box.low.ravel() for box in boxes)])
        self.high = np.concatenate([np.zeros(0), *(box.high.ravel() for box in boxes)])
        self.bounded = (self.low > -NO_BOUND) & (self.high < NO_BOUND)
        low, high = np.where(self.bounded, self.low, 0), np.where(self.bounded, self.high, 0)
        self.centre = np.where(self.bounded, (low + high) / 2, centre)
        self.scale = np.where(self.bounded, (high - low) / 2, scale)
        self.starts = np.concatenate([np.zeros(0, np.int64), *(start for start, _ in others)])
        self.branches = tuple(int(n) for _, counts in others for n in counts)
        self.offsets = np.cumsum((0, *self.branches))[:-1]
        self._one_vector = (
            isinstance(space, spaces.Box) and len(space.shape) == 1 and space.dtype.kind == "f"
        )
        if self.dimensions + len(self.branches) == 0:
            raise InputError(f"The action space {space} is empty, so there is nothing to learn.")

    @property
    def dimensions(self) -> int:
        return len(self.low)

    @property
    def log_stretch(self) -> float:
        """What a log-density loses as its axes are stretched into the environment's units."""
        return float(np.log(self.scale[self.scale > 0]).sum())

    def separate(self, actions: Tree) -> Action:
        """Rows of actions side by side, still in their own units."""
        leaves = self.layout.split(actions)
        self.layout.check_choices(leaves)
        rows = len(leaves[0])
        continuous, discrete = [np.zeros((rows, 0))], [np.zeros((rows, 0))]
        for leaf, space in zip(leaves, self.layout.leaves, strict=True):
            kind = continuous if isinstance(space, spaces.Box) else discrete
            kind.append(leaf.reshape(rows, math.prod(leaf.shape[1:])))
        return Action(np.hstack(continuous), np.hstack(discrete).astype(np.int64))

    def encode(self, actions: Tree, normalized: bool = False) -> Action:
        """Rows of actions in the policy's units, clipped to the bounds."""
        continuous, discrete = self.separate(actions)
        if normalized:
            continuous = self.centre + self.scale * continuous
        offset = np.clip(continuous, self.low, self.high) - self.centre
        inner = offset / np.where(self.scale > 0, self.scale, 1)
        return Action(inner.astype(np.float32), (discrete - self.starts).astype(np.int32))

    def decode(self, action: Action) -> Tree:
        """Rows of the policy's actions as the environment takes them."""
        if isinstance(self.space, spaces.Discrete):  # The two usual cases, at a third of the cost.
            return (np.asarray(action.discrete)[:, 0] + self.starts).astype(self.space.dtype)
        continuous = self.centre + self.scale * np.asarray(action.continuous)
        if self._one_vector:
            return np.minimum(np.maximum(continuous, self.low), self.high).astype(self.space.dtype)
        return self.assemble(Action(continuous, np.asarray(action.discrete) + self.starts))

    def assemble(self, action: Action) -> Tree:
        """The reverse of `separate`, clipped to the bounds."""
        continuous = np.minimum(np.maximum(action.continuous, self.low), self.high)
        discrete, leaves = action.discrete, []
        for space in self.layout.leaves:
            shape = space.shape or ()
            size = math.prod(shape)
            if isinstance(space, spaces.Box):
                values, continuous = continuous[:, :size], continuous[:, size:]
                values = values if space.dtype.kind == "f" else np.rint(values)
            else:
                values, discrete = discrete[:, :size], discrete[:, size:]
            leaves.append(values.reshape(len(values), *shape).astype(space.dtype))
        return self.layout.join(leaves)

    def flatten_mask(self, mask: Any) -> Bool[np.ndarray, " choices"]:
        """One mask, given flat or branch by branch, with all its choices side by side."""

        def pieces(part: Any) -> list[Any]:
            if isinstance(part, Mapping):
                return [piece for key in sorted(part) for piece in pieces(part[key])]
            if isinstance(part, tuple | list):
                return [piece for item in part for piece in pieces(item)]
            return [] if part is None else [np.ravel(part)]

        flat = np.concatenate([np.zeros(0), *pieces(mask)]).astype(bool)
        self.check_mask_width(len(flat))
        return flat

    def check_mask_width(self, width: int) -> None:
        if width != sum(self.branches):
            raise InputError(
                f"An action mask has {width} entries, but {self.space} has "
                f"{sum(self.branches)} choices. Give one per choice, true for allowed."
            )

    def dead_ends(self, masks: Bool[np.ndarray, "rows choices"]) -> Bool[np.ndarray, " rows"]:
        """The rows in which some branch has no choice left."""
        open_branches = np.logical_or.reduceat(masks, self.offsets, axis=1)
        return np.asarray(~open_branches.all(axis=1))


def with_bounds(
    space: Space, low: Float[np.ndarray, " dimensions"], high: Float[np.ndarray, " dimensions"]
) -> Space:
    """The same space, with other bounds on its continuous dimensions."""
    layout = Layout(space, "action")
    leaves: list[Space] = []
    for leaf in layout.leaves:
        if isinstance(leaf, spaces.Box):
            size, dtype = math.prod(leaf.shape), leaf.dtype.type
            least, most = (end[:size].reshape(leaf.shape).astype(dtype) for end in (low, high))
            leaves.append(spaces.Box(least, most, leaf.shape, dtype))
            low, high = low[size:], high[size:]
        else:
            leaves.append(leaf)
    return fold(layout.join(leaves))
