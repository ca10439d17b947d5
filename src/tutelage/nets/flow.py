"""A flow-matching head (Lipman et al., 2023): a velocity that carries noise to an action."""

from collections.abc import Callable

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, PRNGKeyArray

from tutelage.core.batch import Action
from tutelage.nets.layers import MLP, Dense, Layers

STEPS = 10
"""Of Euler's method."""


def matching_error(
    velocity: Callable[[Array, Array, Array], Array],
    hidden: Float[Array, "rows width"],
    target: Float[Array, "rows dims"],
    key: PRNGKeyArray,
    latest: float = 1.0,
) -> Float[Array, " rows"]:
    """‖v(xₜ, t) − (x₁ − x₀)‖², at a random point of the line from noise x₀ to the target x₁."""
    noise_key, time_key = jax.random.split(key)
    noise = jax.random.normal(noise_key, target.shape)
    time = latest * jax.random.uniform(time_key, (len(target), 1))
    found = velocity(hidden, noise + time * (target - noise), time)
    return jnp.mean((found - (target - noise)) ** 2, axis=1)


class Flow(eqx.Module):
    """The small head of `policy.head=flow`, for the continuous actions alone."""

    body: MLP
    head: Dense

    def __init__(self, features: int, dimensions: int, rng: np.random.Generator):
        width = max(128, 2 * dimensions)
        self.body = MLP(features + dimensions + 1, Layers((width, width), "relu"), rng)
        self.head = Dense(width, dimensions, rng, gain=0.1)

    def velocity(
        self,
        hidden: Float[Array, "rows width"],
        x: Float[Array, "rows dims"],
        time: Float[Array, "rows 1"],
    ) -> Float[Array, "rows dims"]:
        return self.head(self.body(jnp.concatenate([hidden, x, time], axis=1)))

    @property
    def noise_width(self) -> int:
        return len(self.head.bias)

    def error(
        self, hidden: Float[Array, "rows width"], action: Action, key: PRNGKeyArray
    ) -> Float[Array, " rows"]:
        return matching_error(self.velocity, hidden, action.continuous, key)

    def __call__(
        self, hidden: Float[Array, "rows width"], noise: Float[Array, "rows dims"]
    ) -> Float[Array, "rows dims"]:
        """An action, not yet clipped."""

        def step(number: Array, x: Array) -> Array:
            return x + self.velocity(hidden, x, jnp.full((len(x), 1), number / STEPS)) / STEPS

        action: Array = jax.lax.fori_loop(0, STEPS, step, noise)
        return action
