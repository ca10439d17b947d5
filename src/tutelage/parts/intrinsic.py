"""What the rewards for novelty share. They read no demonstrations.

Their errors are on the scale of ML-Agents' own, so that the weights of a trainer file carry over.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import equinox as eqx
import jax.numpy as jnp
from jaxtyping import Array, Float

from tutelage.core.fields import Positive
from tutelage.core.tree import Tree
from tutelage.nets.layers import MLP, Activation, Hidden, Layers
from tutelage.nets.trunk import StandardTrunk
from tutelage.parts.rewarding import RewardConditions, RewardSetup


@dataclass(frozen=True)
class Intrinsic:
    learning_rate: Positive = 3e-4
    """The learning rate of the network whose prediction error is the reward."""
    hidden: Hidden = (128, 128)
    """The widths of the layers that encode an observation. The error is summed over the last."""
    activation: Activation = "silu"
    """The activation function of the layers that encode an observation."""
    max_error: Positive | None = None
    """The value to which the prediction error is clipped before it becomes a reward. None sets no
    limit."""

    @property
    def needs(self) -> None:
        return None

    def settled(self, given: RewardConditions) -> Self:
        return self

    def encoder(self, setup: RewardSetup) -> "Encoder":
        blueprint, layers = setup.blueprint, Layers(self.hidden, self.activation)
        trunk = StandardTrunk(blueprint.observations, setup.rng, blueprint.pixel_ranges)
        return Encoder(trunk, MLP(trunk.width, layers, setup.rng))

    def reward(self, error: Float[Array, " rows"], opt_state: Any) -> Float[Array, " rows"]:
        """The error above its mean. A reward that is always positive would pay for staying alive,
        and so for avoiding a goal. An untrained network finds everything new, and pays nothing."""
        if self.max_error is not None:
            error = jnp.minimum(error, self.max_error)
        return jnp.where(opt_state.count > 0, error - error.mean(), 0)


class Encoder(eqx.Module):
    trunk: StandardTrunk
    body: MLP

    def __call__(self, obs: Tree) -> Float[Array, "rows width"]:
        return self.body(self.trunk(obs))


class PredictorState(NamedTuple):
    net: Any
    opt_state: Any
    target: Encoder | None = None
    """What is predicted, where that never changes."""
