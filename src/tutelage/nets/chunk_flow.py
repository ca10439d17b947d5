"""The network of `--algo flow`, which draws a whole chunk of continuous and discrete actions."""

import math
from dataclasses import dataclass
from typing import Annotated

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, PRNGKeyArray
from msgspec import Meta

from tutelage.core.batch import Action
from tutelage.core.fields import Size
from tutelage.nets.critics import action_vector
from tutelage.nets.flow import matching_error
from tutelage.nets.layers import Dense, parameter, rms_norm

STEPS = 5
"""Of Euler's method."""

FREQUENCIES = math.pi / 2 * np.arange(1, 9, dtype=np.float32)[None]


@dataclass(frozen=True)
class FlowSize:
    width: Size
    blocks: Annotated[int, Meta(ge=0, le=32)]


class Prior(eqx.Module):
    """A linear guess at the chunk, and the size of its errors. It is fitted before training, and
    optimisers leave it alone."""

    weight: Float[Array, "features numbers"]
    bias: Float[Array, " numbers"]
    scale: Float[Array, " numbers"]

    def guess(self, features: Float[Array, "rows features"]) -> Float[Array, "rows numbers"]:
        return features @ self.weight + self.bias[None]


class ChunkFlow(eqx.Module):
    """A residual MLP that carries noise to what the prior leaves of a chunk.

    A chunk's numbers are its continuous actions, followed by each of its choices one-hot. So
    choices are drawn together with one another and with the motion.
    """

    prior: Prior
    first: Dense
    blocks: tuple[tuple[Dense, Dense], ...]
    last: Dense
    branches: tuple[int, ...] = eqx.field(static=True)

    def __init__(
        self,
        features: int,
        dimensions: int,
        branches: tuple[int, ...],
        size: FlowSize,
        rng: np.random.Generator,
    ):
        numbers, width = dimensions + sum(branches), size.width
        blank = np.zeros((features, numbers)), np.zeros(numbers), np.ones(numbers)
        self.prior = Prior(*map(parameter, blank))
        self.first = Dense(features + numbers + 2 * FREQUENCIES.size, width, rng)
        self.blocks = tuple(
            (Dense(width, width, rng), Dense(width, width, rng, gain=0.1))
            for _ in range(size.blocks)
        )
        self.last = Dense(width, numbers, rng, gain=0.01)
        self.branches = branches

    @property
    def size(self) -> FlowSize:
        return FlowSize(len(self.first.bias), len(self.blocks))

    @property
    def noise_width(self) -> int:
        return len(self.last.bias)

    def velocity(
        self,
        features: Float[Array, "rows features"],
        x: Float[Array, "rows numbers"],
        time: Float[Array, "rows 1"],
    ) -> Float[Array, "rows numbers"]:
        """The network predicts where the flow ends (Li and He, 2025). To predict the velocity
        itself it would have to pass the noise on, which may be wider than its layers."""
        clock = time * FREQUENCIES
        hidden = self.first.plain(jnp.hstack([features, x, jnp.sin(clock), jnp.cos(clock)]))
        for inner, outer in self.blocks:
            hidden = hidden + outer.plain(jax.nn.silu(inner.plain(rms_norm(hidden))))
        return (self.last.plain(rms_norm(hidden)) - x) / (1 - time)

    def residual(
        self, features: Float[Array, "rows features"], chunk: Action
    ) -> Float[Array, "rows numbers"]:
        """What the prior leaves of a chunk, in units of its usual error."""
        numbers = action_vector(chunk, self.branches)
        return (numbers - self.prior.guess(features)) / self.prior.scale[None]

    def error(
        self, features: Float[Array, "rows features"], chunk: Action, key: PRNGKeyArray
    ) -> Float[Array, " rows"]:
        """Only up to the time at which the last of Euler's steps begins."""
        left = self.residual(features, chunk)
        return matching_error(self.velocity, features, left, key, latest=1 - 1 / STEPS)

    def __call__(
        self, features: Float[Array, "rows features"], noise: Float[Array, "rows numbers"]
    ) -> Float[Array, "rows numbers"]:
        """The continuous actions, not yet clipped, and then a score for every choice."""

        def step(x: Array, time: Array) -> tuple[Array, None]:
            return x + self.velocity(features, x, jnp.full((len(x), 1), time)) / STEPS, None

        left, _ = jax.lax.scan(step, noise, jnp.arange(STEPS) / STEPS)
        return self.prior.guess(features) + self.prior.scale[None] * left
