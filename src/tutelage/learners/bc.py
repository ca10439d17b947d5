"""Behaviour cloning: supervised learning of the demonstrated action."""

from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import jax
from jaxtyping import Array, Float, PRNGKeyArray

from tutelage.learning import Adam, Layers, Learner, Networks, Spec, averaged, imitation
from tutelage.learning.types import (
    Activation,
    Actor,
    ActorState,
    Batch,
    Count,
    Fraction,
    Hidden,
    Metrics,
    Objective,
    Positive,
    Setup,
    UpdateContext,
    Weight,
)


class BCState(NamedTuple):
    actor_state: ActorState
    average: Actor


@dataclass(frozen=True)
class BC(Learner):
    spec: ClassVar[Spec] = Spec(
        "cloning", unrolls=True, plans=True, stops_early=True, memory_defaults={"batch_size": 1024}
    )

    objective: Objective = "squared_error"
    """The loss with which continuous actions are cloned. Discrete ones use cross-entropy."""
    smoothing: Fraction = 0.0
    """The share of each demonstrated choice that is spread over all allowed ones (label smoothing).
    The best choice stays the same, and a policy that samples still tries the others."""
    learning_rate: Positive = 3e-3
    """The learning rate of the optimiser."""
    anneal_updates: Count = 3000
    """After t updates, learning rates are divided by 1 + t / `anneal_updates`."""
    weight_decay: Weight = 0.03
    """The strength of the optimiser's weight decay."""
    hidden: Hidden = (64, 64)
    """The widths of the policy's hidden layers."""
    activation: Activation = "tanh"
    """The activation function of the policy's hidden layers."""
    layer_norm: bool = False
    """Whether the policy's hidden layers use LayerNorm."""

    def init(self, setup: Setup) -> BCState:
        actor_state = setup.actor_state(Layers(self.hidden, self.activation, self.layer_norm))
        return BCState(actor_state, actor_state.actor)

    def update(
        self, state: BCState, batch: Batch, context: UpdateContext
    ) -> tuple[BCState, Metrics]:
        def loss(actor: Actor) -> tuple[Array, Metrics]:
            scores = self.score(actor, batch, context.key)
            means = {name: batch.mean(rows) for name, rows in scores.items()}
            return means["loss"], {f"policy/{name}": mean for name, mean in means.items()}

        rate = self.learning_rate * context.annealed(self.anneal_updates)
        actor_state, metrics = context.update_actor(
            Adam(rate, self.weight_decay), loss, state.actor_state, batch
        )
        average = averaged(state.average, actor_state.actor, context.updates)
        return BCState(actor_state, average), metrics | {"learning_rate": rate}

    def score(
        self, actor: Actor, batch: Batch, key: PRNGKeyArray | None = None
    ) -> dict[str, Float[Array, " rows"]]:
        """The loss of each row, with other measures. Held-out episodes are judged by it too."""
        hidden = actor.hidden(batch.inputs)
        policy = actor.distribution(hidden, batch.mask)
        rows = imitation(policy, batch.action, self.objective, self.smoothing)
        if actor.flow is None:
            return rows
        key = jax.random.key(0) if key is None else key
        error = actor.flow.error(hidden, batch.action, key)
        return rows | {"loss": rows["loss"] + error, "flow_error": error}

    def networks(self, state: BCState) -> Networks:
        return Networks(state.average)
