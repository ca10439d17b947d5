"""Critics in training."""

from collections.abc import Callable
from typing import Any, NamedTuple

import equinox as eqx
import jax
from jaxtyping import Array, Float

from tutelage.core.batch import Action, Batch
from tutelage.maths.losses import squared_error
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
    batch: Batch, action: Action | None, target: Float[Array, " rows"]
) -> Callable[[Critics], tuple[Array, Metrics]]:
    """The usual loss of critics: each one's squared error from a fixed target."""

    def loss(critics: Critics) -> tuple[Array, Metrics]:
        values = critics(batch.inputs, action)
        error = jax.vmap(lambda each: batch.mean(squared_error(each, target)))(values).mean()
        return error, {"critic/loss": error, "critic/value_mean": values.mean()}

    return loss
