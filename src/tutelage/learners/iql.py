"""Implicit Q-learning (Kostrikov, Nair and Levine, 2022), for any action space.

No action outside the log is ever valued. V is an upper expectile of Q over the logged actions,
which stands in for the maximum, and the policy clones the actions in proportion to exp(β (Q − V)).
"""

from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import jax.numpy as jnp
from jaxtyping import Array

from tutelage.learners.actor_critic import (
    OfflineActorCritic,
    expectile_error,
    first_states,
    minimum_q,
)
from tutelage.learning import (
    Networks,
    Spec,
    averaged,
    imitation,
    polyak_update,
    regression,
    td_target,
)
from tutelage.learning.types import (
    Actor,
    ActorState,
    Batch,
    Critics,
    CriticState,
    Fraction,
    Metrics,
    Objective,
    Positive,
    Setup,
    UpdateContext,
    Weight,
)


class IQLState(NamedTuple):
    actor_state: ActorState
    average: Actor
    critic_state: CriticState
    target_critics: Critics
    value_state: CriticState


@dataclass(frozen=True)
class IQL(OfflineActorCritic):
    spec: ClassVar[Spec] = Spec(
        "offline",
        # Uneven weights add noise to a continuous mean, but a rare best choice needs them to win.
        discrete_defaults={
            "beta": 10.0,
            "discount": 0.98,
            "critic_activation": "tanh",
            "critic_layer_norm": False,
        },
    )

    discount: Fraction = 0.99
    critic_layer_norm: bool = True
    expectile: Fraction = 0.8
    """The expectile of Q that V learns. Near 1 it is the value of the best logged action, and 0.5
    gives their mean."""
    beta: Weight = 0.7
    """How strongly actions are weighted by their advantage, which is first divided by its root mean
    square in the batch. 0 gives plain cloning."""
    max_weight: Positive = 100.0
    """The largest weight that a step's advantage can give it in the policy's loss."""
    objective: Objective = "squared_error"
    """The loss with which continuous actions are cloned. Discrete ones use cross-entropy."""

    def init(self, setup: Setup) -> IQLState:
        actor_state, critic_state = first_states(self, setup, squashed=False)
        actor, targets = actor_state.actor, critic_state.network(actor_state)
        value_state = setup.critic_state(actor, self.critic_layers, count=1, of_actions=False)
        return IQLState(actor_state, actor, critic_state, targets, value_state)

    def update(
        self, state: IQLState, batch: Batch, context: UpdateContext
    ) -> tuple[IQLState, Metrics]:
        adam, critic_adam = self.optimizers(context)
        q = minimum_q(state.target_critics(batch.inputs, batch.action), context.key)

        def value_loss(value: Critics) -> tuple[Array, Metrics]:
            advantage = q - value(batch.inputs)[0]
            loss = expectile_error(advantage, self.expectile).mean()
            return loss, {"value/loss": loss, "advantage": advantage}

        value_state, actor_state, metrics = state.value_state.update(
            critic_adam, value_loss, state.actor_state
        )

        next_value = value_state.network(actor_state)(batch.next_inputs)[0]
        target = td_target(batch.reward, batch.terminated, next_value, self.discount)
        critic_state, actor_state, more = state.critic_state.update(
            critic_adam, regression(batch, batch.action, target), actor_state
        )
        advantage = metrics.pop("advantage")
        advantage /= jnp.sqrt(jnp.mean(advantage**2)) + 1e-8
        weights = jnp.minimum(jnp.exp(self.beta * advantage), self.max_weight)
        metrics |= more | {"policy/weight_mean": weights.mean()}

        def actor_loss(actor: Actor) -> tuple[Array, Metrics]:
            rows = imitation(actor(batch.inputs, batch.mask), batch.action, self.objective)["loss"]
            loss = jnp.mean(weights * rows)
            return loss, {"policy/loss": loss}

        critics = critic_state.network(actor_state)
        actor_state, more = context.update_actor(adam, actor_loss, actor_state, batch, critics)
        average = averaged(state.average, actor_state.actor, context.updates)
        targets = polyak_update(
            state.target_critics, critic_state.network(actor_state), self.target_rate
        )
        return IQLState(actor_state, average, critic_state, targets, value_state), metrics | more

    def networks(self, state: IQLState) -> Networks:
        return Networks(state.average, state.critic_state.network(state.actor_state))
