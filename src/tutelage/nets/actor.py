"""The network that chooses actions: trunk, hidden layers, head."""

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int

from tutelage.core.actions import ActionCodec
from tutelage.core.tree import Tree
from tutelage.maths.distributions import Distribution, by_branch, chosen
from tutelage.nets.layers import MLP, Dense, Layers, parameter
from tutelage.nets.trunk import Trunk, UserTrunk

LOG_STD_RANGE = (-5.0, 2.0)


class Actor(eqx.Module):
    """Maps standardised observations, and masks if any, to a distribution over actions."""

    trunk: Trunk
    body: MLP
    head: Dense
    """The continuous locations, then the logits of every branch."""
    log_std: Float[Array, " dims"]
    spread: Dense | None
    """For squashed noise, whose size depends on the state: what is added to `log_std`."""
    bounded: tuple[bool, ...] = eqx.field(static=True)
    branches: tuple[int, ...] = eqx.field(static=True)

    def __init__(
        self,
        trunk: Trunk,
        layers: Layers,
        codec: ActionCodec,
        rng: np.random.Generator,
    ):
        self.trunk = trunk
        self.body = MLP(trunk.width, layers, rng)
        # Small, so that a new policy starts central and undecided.
        self.head = Dense(self.body.width, codec.dimensions + sum(codec.branches), rng, gain=0.01)
        self.log_std = parameter(np.full(codec.dimensions, -0.5))
        self.spread = None
        self.bounded, self.branches = tuple(codec.bounded.tolist()), codec.branches

    def __call__(self, obs: Tree, mask: Bool[Array, "rows choices"] | None = None) -> Distribution:
        hidden = self.body(self.trunk(obs))
        out = self.head(hidden)
        location, scores = out[:, : len(self.bounded)], out[:, len(self.bounded) :]
        log_std = self.log_std[None] + (0 if self.spread is None else self.spread(hidden))
        return Distribution(
            location,
            jnp.broadcast_to(jnp.clip(log_std, *LOG_STD_RANGE), location.shape),
            by_branch(scores, self.branches, mask),
            self.bounded,
            squashed=self.spread is not None,
        )

    def features(self, obs: Tree) -> Float[Array, "rows features"]:
        """The output of a user's trunk. The standard one passes vectors through unchanged, so its
        features are those of the last hidden layer."""
        return self.trunk(obs) if isinstance(self.trunk, UserTrunk) else self.body(self.trunk(obs))

    @property
    def feature_width(self) -> int:
        return self.trunk.width if isinstance(self.trunk, UserTrunk) else self.body.width

    def q_values(self, obs: Tree, choice: Int[Array, "rows branches"]) -> Float[Array, " rows"]:
        """Reading the scores as values: their mean over the branches."""
        return chosen(self(obs).logits, choice).mean(axis=-1)

    def with_squashed_noise(self, squashed: bool, rng: np.random.Generator) -> "Actor":
        """The same greedy policy, with the kind of noise that a learner needs."""
        if squashed == (self.spread is not None):
            return self
        spread = Dense(self.body.width, len(self.bounded), rng, gain=0.01) if squashed else None
        changed: Actor = eqx.tree_at(lambda a: a.spread, self, spread, is_leaf=lambda x: x is None)
        return changed
