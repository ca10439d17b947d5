"""The inputs of `policy.head=move`, which chooses an action's change, as a PID may.

Its head starts out repeating the last action, so a policy holds still until it has learned better.
"""

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from tutelage.nets.layers import Dense, parameter

PACE = 0.1
"""Moves are a small part of an action's range, so the head's other inputs are scaled down."""

MOVE_GAIN, CHANGE_GAIN = 5.0, 0.3
"""For past moves, and for the standardised changes between a window's many frames."""

FLOOR = 0.03
"""Added to each variance in whitening, so that no direction is stretched without bound."""


class Lens(eqx.Module):
    """A fixed linear map of a policy's features, which optimisers leave alone.

    Past actions are nearly equal, and so are a measurement and its setpoint. It turns the first
    into moves and whitens the second, so that the differences that matter are of size 1.
    """

    weight: Float[Array, "features features"]
    dims: int = eqx.field(static=True)

    @classmethod
    def of(cls, trunk_width: int, past_actions: int, dims: int) -> "Lens":
        weight = np.eye(trunk_width + past_actions)
        earlier = np.arange(trunk_width, len(weight) - dims)
        weight[earlier, earlier], weight[earlier + dims, earlier] = -MOVE_GAIN, MOVE_GAIN
        return cls(parameter(weight), dims)

    def whitening(self, observations: Float[np.ndarray, "rows width"], window: int) -> "Lens":
        """For a trunk that passes on a window of such standardised observations."""
        weight, width = np.array(self.weight), observations.shape[1]
        variances, axes = np.linalg.eigh(observations.T @ observations / len(observations))
        start, stop = (window - 1) * width, window * width
        weight[:start, :start] = CHANGE_GAIN * np.eye(start)
        weight[start:stop, start:stop] = axes / np.sqrt(variances + FLOOR) @ axes.T
        return Lens(parameter(weight), self.dims)

    def __call__(self, features: Float[Array, "rows features"]) -> Float[Array, "rows features"]:
        return features @ self.weight

    def for_head(
        self, hidden: Float[Array, "rows hidden"], seen: Float[Array, "rows features"]
    ) -> Float[Array, "rows hidden+features"]:
        """The head also sees the features, and so holds a linear controller. The last action comes
        last."""
        return jnp.hstack([PACE * hidden, PACE * seen[:, : -self.dims], seen[:, -self.dims :]])

    def holding(self, head: Dense) -> Dense:
        weight = np.array(head.weight)
        weight[-self.dims :] = np.eye(self.dims)
        held: Dense = eqx.tree_at(lambda head: head.weight, head, parameter(weight))
        return held
