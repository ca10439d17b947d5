"""One model of a plant: a valve that may stick or be slow, a small network, and linear dynamics.

With the stem's position v, the signals z and the affected ones among them y:

    w(t) = v(t) + network(v(t), z(t))
    y(t+1) = Σₖ own[k] y(t−k) + Σₖ effect[k] w(t−k) + what the action does not change

That is a Hammerstein model whose linear part is ARX (Ljung, System Identification, 1999). The
network gives a valve its curve, or a gain that depends on a flow. Signals are standardised, and
actions span −1 to 1 in the log. All functions take NumPy's arrays or JAX's, with any leading axes.
"""

from collections.abc import Callable
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float

UNLIMITED = 1e6

UNITS = 5
"""Of each action's network."""


class Network(NamedTuple):
    of_stem: Float[Any, "*each actions units"]
    of_signals: Float[Any, "*each actions units signals"]
    bias: Float[Any, "*each actions units"]
    out: Float[Any, "*each actions units"]

    def hidden(
        self,
        stem: Float[Any, "*each actions"],
        signals: Float[Any, "*each signals"],
        xp: ModuleType,
    ) -> Float[Any, "*each actions units"]:
        mixed = xp.einsum("...aus,...s->...au", self.of_signals, signals)
        return xp.tanh(xp.einsum("...au,...a->...au", self.of_stem, stem) + mixed + self.bias)

    def __call__(
        self,
        stem: Float[Any, "*each actions"],
        signals: Float[Any, "*each signals"],
        xp: ModuleType,
    ) -> Float[Any, "*each actions"]:
        return stem + xp.einsum("...au,...au->...a", self.hidden(stem, signals, xp), self.out)


class Valve(NamedTuple):
    """The stem stays until the action is more than `band` away, and then aims `short` of it. That
    is the usual model of stiction, and with both equal it is backlash. It travels at most `speed`
    in a step."""

    band: Float[Any, "*each actions"]
    short: Float[Any, "*each actions"]
    speed: Float[Any, "*each actions"]

    @classmethod
    def ideal(cls, shape: tuple[int, ...]) -> "Valve":
        return cls(np.zeros(shape), np.zeros(shape), np.full(shape, UNLIMITED))

    @property
    def is_ideal(self) -> bool:
        return not self.band.any() and bool((self.speed == UNLIMITED).all())

    def __call__(
        self,
        stem: Float[Any, "*each actions"],
        action: Float[Any, "*each actions"],
        xp: ModuleType,
        fixed: Callable[[Any], Any] = lambda value: value,
    ) -> Float[Any, "*each actions"]:
        """For gradients, `fixed` stops them. They then pass the stiction as if there were none."""
        gap = action - stem
        held_back = xp.where(xp.abs(gap) > self.band, xp.sign(gap) * self.short, gap)
        return stem + xp.minimum(xp.maximum(gap - fixed(held_back), -self.speed), self.speed)


class Member(NamedTuple):
    valve: Valve
    network: Network
    own: Float[Any, "*each lags affected affected"]
    effect: Float[Any, "*each lags affected actions"]
