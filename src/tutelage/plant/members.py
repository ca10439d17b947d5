"""One model of a plant: a valve that may stick, a small network, and linear dynamics.

With the stem's position v, the signals z and the affected ones among them y:

    w(t) = v(t) + network(v(t), z(t))
    y(t+1) = Σₖ own[k] y(t−k) + Σₖ effect[k] w(t−k) + what the action does not change

That is a Hammerstein model whose linear part is ARX (Ljung, System Identification, 1999). The
network gives a valve its curve, or a gain that depends on a flow. Signals are standardised, and
actions span −1 to 1 in the log. All functions take NumPy's arrays or JAX's, with any leading axes.
"""

from types import ModuleType
from typing import Any, NamedTuple

from jaxtyping import Float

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


class Stiction(NamedTuple):
    """The stem stays until the action is more than `band` away, and then stops `short` of it. That
    is the usual model of two parameters, and with both equal it is backlash."""

    band: Float[Any, "*each actions"]
    short: Float[Any, "*each actions"]

    def __call__(
        self, stem: Float[Any, "*each actions"], action: Float[Any, "*each actions"], xp: ModuleType
    ) -> Float[Any, "*each actions"]:
        gap = action - stem
        return xp.where(xp.abs(gap) > self.band, action - xp.sign(gap) * self.short, stem)


class Member(NamedTuple):
    stiction: Stiction
    network: Network
    own: Float[Any, "*each lags affected affected"]
    effect: Float[Any, "*each lags affected actions"]
