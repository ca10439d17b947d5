"""The network that chooses actions: trunk, hidden layers, head."""

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float

from tutelage.core.actions import ActionCodec
from tutelage.core.tree import Tree
from tutelage.maths.distributions import Distribution, by_branch
from tutelage.nets.layers import MLP, Dense, Layers, parameter
from tutelage.nets.trunk import StandardTrunk, UserTrunk

LOG_STD_RANGE = (-5.0, 2.0)


class Actor(eqx.Module):
    """Maps standardised observations, and masks if any, to a distribution over actions."""

    trunk: StandardTrunk | UserTrunk
    body: MLP
    head: Dense
    """The continuous locations, then the logits of every branch."""
    log_std: Float[Array, " dims"]
    bounded: tuple[bool, ...] = eqx.field(static=True)
    branches: tuple[int, ...] = eqx.field(static=True)

    def __init__(
        self,
        trunk: StandardTrunk | UserTrunk,
        layers: Layers,
        codec: ActionCodec,
        rng: np.random.Generator,
    ):
        self.trunk = trunk
        self.body = MLP(trunk.width, layers, rng)
        # Small, so that a new policy starts central and undecided.
        self.head = Dense(self.body.width, codec.dimensions + sum(codec.branches), rng, gain=0.01)
        self.log_std = parameter(np.full(codec.dimensions, -0.5))
        self.bounded, self.branches = tuple(codec.bounded.tolist()), codec.branches

    def __call__(self, obs: Tree, mask: Bool[Array, "rows choices"] | None = None) -> Distribution:
        out = self.head(self.body(self.trunk(obs)))
        location, logits = out[:, : len(self.bounded)], out[:, len(self.bounded) :]
        log_std = jnp.broadcast_to(jnp.clip(self.log_std, *LOG_STD_RANGE), location.shape)
        return Distribution(location, log_std, by_branch(logits, self.branches, mask), self.bounded)
