"""Critics in training, and their share in the actor's trunk."""

from collections.abc import Callable
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray

from tutelage.core.batch import Batch
from tutelage.core.tree import Tree
from tutelage.maths.losses import squared_error
from tutelage.nets.actor import Actor
from tutelage.nets.critics import Critics
from tutelage.parts.context import ActorState
from tutelage.parts.optimize import Adam, Metrics


class CriticState(NamedTuple):
    """A shared trunk is held twice. Whichever side steps next takes the other's copy first."""

    critics: Critics
    opt_state: Any

    @classmethod
    def begin(cls, critics: Critics) -> "CriticState":
        return cls(critics, Adam.begin(critics))

    def regress(
        self,
        adam: Adam,
        obs: Tree,
        action: Float[Array, "rows dims"] | None,
        target: Float[Array, " rows"],
    ) -> tuple["CriticState", Metrics]:
        """One step of every critic towards a fixed target."""

        def loss(critics: Critics) -> tuple[Array, Metrics]:
            values = critics(obs, action)
            error = jax.vmap(squared_error, (0, None))(values, target).mean()
            return error, {"critic/loss": error, "critic/value_mean": values.mean()}

        return self.step(adam, loss)

    def step(
        self, adam: Adam, loss: Callable[[Critics], tuple[Array, Metrics]]
    ) -> tuple["CriticState", Metrics]:
        critics, opt_state, metrics = adam.gradient_step(loss, self.critics, self.opt_state)
        return CriticState(critics, opt_state), metrics

    def lend_trunk(self, actor_state: ActorState) -> ActorState:
        if not self.critics.shared:
            return actor_state
        lent: ActorState = eqx.tree_at(lambda to: to.actor.trunk, actor_state, self.critics.trunk)
        return lent

    def take_trunk(self, actor_state: ActorState) -> "CriticState":
        if not self.critics.shared:
            return self
        taken: CriticState = eqx.tree_at(lambda to: to.critics.trunk, self, actor_state.actor.trunk)
        return taken


def minimum_q(values: Float[Array, "critics rows"], key: PRNGKeyArray) -> Float[Array, " rows"]:
    """The lower of two critics (Fujimoto et al., 2018). From a larger ensemble, whose minimum
    would be too low, two are drawn at random (Chen et al., 2021)."""
    if len(values) > 2:
        values = values[jax.random.choice(key, len(values), (2,), replace=False)]
    return jnp.min(values, axis=0)


def double_q_value(online: Actor, target: Actor, batch: Batch) -> Float[Array, " rows"]:
    """Q̄(s′, argmax Q(s′, ·)), where only allowed actions may be the best."""
    best = online(batch.next_obs, batch.next_mask).mode().discrete
    return target.q_values(batch.next_obs, best)
