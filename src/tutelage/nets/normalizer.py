"""Standardising the vectors of an observation, once, before any network sees them."""

import functools
from collections.abc import Iterable
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jaxtyping import Float

from tutelage.core import tree
from tutelage.core.batch import History, Inputs
from tutelage.core.conform import Layout
from tutelage.core.form import is_vector
from tutelage.core.tree import Tree
from tutelage.maths.statistics import Moments

CLIP = 10.0
"""Standard deviations beyond which a value counts as no larger."""


class Normalizer(NamedTuple):
    """For each leaf of the observation: its mean and scale, or None to leave it as it is."""

    shifts: tuple[Float[np.ndarray, "2 *shape"] | None, ...]

    def __call__(self, obs: Inputs) -> Inputs:
        if isinstance(obs, History):
            return obs.with_frames(self(obs.frames))
        leaves = [
            x if shift is None else jnp.clip((x - shift[:1]) / shift[1:], -CLIP, CLIP)
            for x, shift in zip(tree.leaves(obs), self.shifts, strict=True)
        ]
        return tree.rebuild(obs, leaves)


class Statistics(NamedTuple):
    """The moments of every vector in the observations seen so far."""

    moments: tuple[Moments | None, ...]

    @classmethod
    def empty(cls, layout: Layout, off: bool = False) -> "Statistics":
        shapes = [s.shape if is_vector(s) and not off else None for s in layout.leaves]
        return cls(tuple(None if shape is None else Moments.empty(shape) for shape in shapes))

    def add(self, obs: Tree) -> "Statistics":
        return self.add_blocks([leaf] for leaf in tree.leaves(obs))

    def add_blocks(self, leaves: Iterable[Iterable[np.ndarray]]) -> "Statistics":
        """From the rows of each leaf, which come a block at a time."""
        pairs = zip(self.moments, leaves, strict=True)
        return Statistics(tuple(m and functools.reduce(Moments.add, rows, m) for m, rows in pairs))

    @property
    def seen(self) -> float:
        """How many observations they have counted."""
        return max((float(m.seen) for m in self.moments if m is not None), default=0.0)

    def normalizer(self) -> Normalizer:
        return Normalizer(
            tuple(
                None if m is None else np.array([m.mean, m.scale], np.float32) for m in self.moments
            )
        )
