"""How like the demonstrations some episodes are, for a guard that may read no reward.

Their length alone cannot tell a runner from one who only stays upright. What they see can.
"""

import numpy as np

from tutelage.core.conform import Layout
from tutelage.core.tree import Tree
from tutelage.nets.normalizer import Statistics


class Likeness:
    def __init__(self, layout: Layout, shown: Tree, ending_rate: float) -> None:
        self._seen = self._nothing = Statistics.empty(layout)
        self._shown, self._ending_rate = self._nothing.add(shown), ending_rate

    def score(self, length: int) -> float:
        """Best for an episode that ends when the demonstrations do, or never if they never do."""
        return -abs(length - 1 / self._ending_rate) if self._ending_rate else length

    def forget(self) -> None:
        self._seen = self._nothing

    def watch(self, obs: Tree) -> None:
        self._seen = self._seen.add(obs)

    def distance(self) -> float:
        """Between what was watched and what was shown, images apart: the root mean square, over
        the numbers, of the Fréchet distance between their Gaussians, in shown deviations."""
        squares = [
            np.square([seen.mean - shown.mean, seen.variance**0.5 - shown.variance**0.5]).sum(0)
            / shown.scale**2
            for seen, shown in zip(self._seen.moments, self._shown.moments, strict=True)
            if seen is not None and shown is not None
        ]
        return float(np.concatenate(squares, axis=None).mean() ** 0.5) if squares else 0.0
