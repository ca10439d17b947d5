"""Networks that value states, or states with actions."""

from typing import Annotated, TypeAlias

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float
from msgspec import Meta

from tutelage.core.batch import Action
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
        return self.judge(self.trunk(obs), action, first)

    def judge(
        self,
        features: Float[Array, "rows width"],
        action: Float[Array, "*critics rows dims"] | None,
        first: int | None = None,
    ) -> Float[Array, "critics rows"]:
        """From the trunk's features. Each critic may be given actions of its own."""
        values = []
        for number, (body, head) in enumerate(zip(self.bodies[:first], self.heads, strict=False)):
            own = [] if action is None else [action[number] if action.ndim == 3 else action]
            values.append(head(body(jnp.concatenate([features, *own], axis=1)))[:, 0])
        return jnp.stack(values)


def action_vector(action: Action, branches: tuple[int, ...]) -> Float[Array, "rows dims"]:
    """The continuous part, then each branch's choice as a one-hot."""
    choices = zip(action.discrete.T, branches, strict=True)
    return jnp.concatenate(
        [action.continuous, *(jax.nn.one_hot(*pair) for pair in choices)], axis=1
    )
