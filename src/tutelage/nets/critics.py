"""Networks that value states, or states with continuous actions."""

from typing import Annotated, TypeAlias

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float
from msgspec import Meta

from tutelage.core.tree import Tree
from tutelage.nets.layers import MLP, Dense, Layers
from tutelage.nets.trunk import Trunk

Ensemble: TypeAlias = Annotated[int, Meta(ge=1, le=64)]


class Critics(eqx.Module):
    """An ensemble on one trunk. Actions join the trunk's features."""

    trunk: Trunk
    bodies: tuple[MLP, ...]
    heads: tuple[Dense, ...]
    shared: bool = eqx.field(static=True)
    """Whether the trunk is also the actor's."""

    def __init__(
        self,
        trunk: Trunk,
        shared: bool,
        action_width: int,
        layers: Layers,
        count: int,
        rng: np.random.Generator,
    ):
        self.trunk, self.shared = trunk, shared
        self.bodies = tuple(MLP(trunk.width + action_width, layers, rng) for _ in range(count))
        self.heads = tuple(Dense(body.width, 1, rng, gain=0.3) for body in self.bodies)

    def __call__(
        self, obs: Tree, action: Float[Array, "rows dims"] | None = None, first: int | None = None
    ) -> Float[Array, "critics rows"]:
        """The values of all critics, or of the `first` few."""
        x = self.trunk(obs)
        x = x if action is None else jnp.concatenate([x, action], axis=1)
        members = zip(self.bodies[:first], self.heads[:first], strict=True)
        return jnp.stack([head(body(x))[:, 0] for body, head in members])
