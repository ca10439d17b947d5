"""How like the demonstrations some episodes are, for a guard that may read no reward.

Their length alone cannot tell a runner from one who only stays upright. What they see can.
"""

import numpy as np

from tutelage.core import frames, tree
from tutelage.core.conform import Layout
from tutelage.core.spaces import is_image
from tutelage.core.tree import Tree
from tutelage.maths.statistics import Moments
from tutelage.nets.normalizer import Statistics

CELLS = 8
"""An image is compared by its means over so many cells on each side."""


class Likeness:
    def __init__(self, layout: Layout, shown: Tree, ending_rate: float) -> None:
        leaves = enumerate(layout.leaves)
        self._coarse = {n: _coarse(leaf.shape or ()) for n, leaf in leaves if is_image(leaf)}
        moments = enumerate(Statistics.empty(layout).moments)
        self._seen = self._nothing = Statistics(
            tuple(Moments.empty(self._coarse[n]) if n in self._coarse else m for n, m in moments)
        )
        self._shown, self._ending_rate = self._nothing.add(self._compared(shown)), ending_rate

    def score(self, length: int) -> float:
        """Best for an episode that ends when the demonstrations do, or never if they never do."""
        return -abs(length - 1 / self._ending_rate) if self._ending_rate else length

    def forget(self) -> None:
        self._seen = self._nothing

    def watch(self, obs: Tree) -> None:
        self._seen = self._seen.add(self._compared(obs))

    def distance(self) -> float:
        """Between what was watched and what was shown: the root mean square, over the numbers, of
        the Fréchet distance between their Gaussians, in shown deviations.

        Each image weighs as much as all the vectors. Its cells share one deviation, since most of
        them hardly change."""
        vectors, parts = [], []
        for n, (seen, shown) in enumerate(
            zip(self._seen.moments, self._shown.moments, strict=True)
        ):
            if seen is not None and shown is not None:
                gaps = seen.mean - shown.mean, seen.variance**0.5 - shown.variance**0.5
                squares = np.square(gaps).sum(axis=0)
                if n in self._coarse:
                    parts.append(squares.mean() / (shown.variance.mean() or 1))
                else:
                    vectors.append(squares / shown.scale**2)
        parts += [np.concatenate(vectors, axis=None).mean()] if vectors else []
        return float(np.mean(parts) ** 0.5) if parts else 0.0

    def _compared(self, obs: Tree) -> Tree:
        return tuple(
            frames.resized(x, self._coarse[n]) if n in self._coarse else x
            for n, x in enumerate(tree.leaves(obs))
        )


def _coarse(shape: frames.Shape) -> frames.Shape:
    if frames.is_channels_first(shape):
        return shape[0], CELLS, CELLS
    return CELLS, CELLS, *shape[2:]
