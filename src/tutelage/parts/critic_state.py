"""Critics in training."""

from collections.abc import Callable
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray

from tutelage.core.batch import Batch
from tutelage.maths.losses import squared_error
from tutelage.nets.actor import Actor
from tutelage.nets.critics import Critics
from tutelage.parts.context import ActorState
from tutelage.parts.optimize import Adam, Metrics


class CriticState(NamedTuple):
    """A shared trunk belongs to the actor. The critics' updates train it there."""

    critics: Critics
    opt_state: Any

    @classmethod
    def init(cls, critics: Critics, shared: bool) -> "CriticState":
        return cls(critics.with_trunk(None) if shared else critics, Adam.init(critics))

    def network(self, actor_state: ActorState) -> Critics:
        """The critics, on the actor's trunk if they have none of their own."""
        own = self.critics
        return own.with_trunk(actor_state.actor.trunk) if own.trunk is None else own

    def update(
        self, adam: Adam, loss: Callable[[Critics], tuple[Array, Metrics]], actor_state: ActorState
    ) -> tuple["CriticState", ActorState, Metrics]:
        critics, opt_state, metrics = adam.gradient_step(
            loss, self.network(actor_state), self.opt_state
        )
        if self.critics.trunk is None:
            actor_state = eqx.tree_at(lambda state: state.actor.trunk, actor_state, critics.trunk)
            critics = critics.with_trunk(None)
        return CriticState(critics, opt_state), actor_state, metrics


def regression(
    batch: Batch,
    action: Float[Array, "rows dims"] | None,
    target: Float[Array, " rows"],
    choices: Float[Array, "rows branches widest"] | None = None,
) -> Callable[[Critics], tuple[Array, Metrics]]:
    """The usual loss of critics: each one's squared error from a fixed target. `choices` are
    one-hot, for critics with an output for each."""

    def loss(critics: Critics) -> tuple[Array, Metrics]:
        values = critics.expected(batch.inputs, action, choices)
        error = jax.vmap(lambda each: batch.mean(squared_error(each, target)))(values).mean()
        return error, {"critic/loss": error, "critic/value_mean": values.mean()}

    return loss


def minimum_q(values: Float[Array, "critics rows"], key: PRNGKeyArray) -> Float[Array, " rows"]:
    """The lower of two critics (Fujimoto et al., 2018). From a larger ensemble, whose minimum
    would be too low, two are drawn at random (Chen et al., 2021)."""
    if len(values) > 2:
        values = values[jax.random.choice(key, len(values), (2,), replace=False)]
    return jnp.min(values, axis=0)


def double_q_value(online: Actor, target: Actor, batch: Batch) -> Float[Array, " rows"]:
    """Q̄(s′, argmax Q(s′, ·)), where only allowed actions may be the best."""
    best = online(batch.next_inputs, batch.next_mask).mode().discrete
    return target.q_values(batch.next_inputs, best)
