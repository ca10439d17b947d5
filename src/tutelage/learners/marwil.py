"""MARWIL (Wang et al., 2018), for any action space: cloning in which a step counts for
exp(β A / c), where A is its logged return less V(s), and c the running root mean square of A."""

from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from tutelage.learning import Adam, Layers, Networks, Offline, Spec, averaged, imitation, regression
from tutelage.learning.types import (
    Activation,
    Actor,
    ActorState,
    Batch,
    Count,
    CriticState,
    Fraction,
    Hidden,
    Metrics,
    Objective,
    Positive,
    Setup,
    UpdateContext,
    Weight,
)

MEMORY = 100
"""About how many batches c remembers."""


class MARWILState(NamedTuple):
    actor_state: ActorState
    average: Actor
    critic_state: CriticState
    squared_advantage: Any


@dataclass(frozen=True)
class MARWIL(Offline):
    spec: ClassVar[Spec] = Spec("offline", ["reward", "return_to_go"])

    discount: Fraction = 0.95
    beta: Weight = 2.0
    """How strongly actions are weighted by their advantage. 0 gives plain cloning."""
    max_weight: Positive = 20.0
    """The largest weight that a step's advantage can give it in the policy's loss."""
    objective: Objective = "squared_error"
    """The loss with which continuous actions are cloned. Discrete ones use cross-entropy."""
    learning_rate: Positive = 3e-3
    """The learning rate of the optimiser."""
    anneal_updates: Count = 3000
    """After t updates, learning rates are divided by 1 + t / `anneal_updates`."""
    hidden: Hidden = (64, 64)
    """The widths of the policy's hidden layers."""
    activation: Activation = "relu"
    """The activation function of the policy's hidden layers."""
    layer_norm: bool = False
    """Whether the policy's hidden layers use LayerNorm."""

    def init(self, setup: Setup) -> MARWILState:
        layers = Layers(self.hidden, self.activation, self.layer_norm)
        actor_state = setup.actor_state(layers)
        critic_state = setup.critic_state(actor_state.actor, layers, count=1, of_actions=False)
        return MARWILState(actor_state, actor_state.actor, critic_state, np.zeros((), np.float32))

    def update(
        self, state: MARWILState, batch: Batch, context: UpdateContext
    ) -> tuple[MARWILState, Metrics]:
        adam = Adam(self.learning_rate * context.annealed(self.anneal_updates))
        advantage = (
            batch.return_to_go - state.critic_state.network(state.actor_state)(batch.inputs)[0]
        )
        share = jnp.maximum(1 / (context.updates + 1), 1 / MEMORY)
        squared = state.squared_advantage + share * (
            jnp.mean(advantage**2) - state.squared_advantage
        )
        weights = jnp.exp(self.beta * advantage / (jnp.sqrt(squared) + 1e-8))
        weights = jnp.minimum(weights, self.max_weight)
        critic_state, actor_state, metrics = state.critic_state.update(
            adam, regression(batch, None, batch.return_to_go), state.actor_state
        )

        def loss(actor: Actor) -> tuple[Array, Metrics]:
            rows = imitation(actor(batch.inputs, batch.mask), batch.action, self.objective)["loss"]
            value = jnp.mean(weights * rows)
            return value, {"policy/loss": value, "policy/weight_mean": weights.mean()}

        actor_state, more = context.update_actor(
            adam, loss, actor_state, batch, critic_state.network(actor_state)
        )
        average = averaged(state.average, actor_state.actor, context.updates)
        return MARWILState(actor_state, average, critic_state, squared), metrics | more

    def networks(self, state: MARWILState) -> Networks:
        return Networks(state.average)
