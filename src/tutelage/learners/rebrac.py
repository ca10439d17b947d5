"""ReBRAC (Tarasov et al., 2023): TD3 with a penalty for leaving the logged action, both in the
actor's loss and in the critics' target. TD3+BC (Fujimoto and Gu, 2021) has only the first."""

from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array

from tutelage.learners.actor_critic import OfflineActorCritic, first_states, minimum_q, smoothed
from tutelage.learning import (
    Networks,
    Spec,
    averaged,
    polyak_update,
    regression,
    squared_error,
    td_target,
    when,
)
from tutelage.learning.types import (
    Actor,
    ActorState,
    Batch,
    Critics,
    CriticState,
    Metrics,
    Setup,
    Size,
    UpdateContext,
    Weight,
)


class ReBRACState(NamedTuple):
    actor_state: ActorState
    average: Actor
    critic_state: CriticState
    target_actor: Actor
    target_critics: Critics


@dataclass(frozen=True)
class ReBRAC(OfflineActorCritic):
    spec: ClassVar[Spec] = Spec("offline", ["reward", "next_obs", "next_action"], "bounded")

    actor_penalty: Weight = 0.4
    """The weight of the mean squared distance from the logged action in the actor's loss."""
    critic_penalty: Weight = 0.2
    """The weight of the mean squared distance from the logged action in the critics' target."""
    target_noise: Weight = 0.2
    """The standard deviation of the smoothing noise on the target policy's action."""
    target_noise_clip: Weight = 0.5
    """The bound to which the smoothing noise on the target policy's action is clipped."""
    policy_delay: Size = 2
    """How many updates the critics make for each update of the actor and the target networks."""
    critic_layer_norm: bool = True

    def init(self, setup: Setup) -> ReBRACState:
        actor_state, critic_state = first_states(self, setup, squashed=False)
        actor, critics = actor_state.actor, critic_state.network(actor_state)
        return ReBRACState(actor_state, actor, critic_state, actor, critics)

    def update(
        self, state: ReBRACState, batch: Batch, context: UpdateContext
    ) -> tuple[ReBRACState, Metrics]:
        assert batch.next_action is not None
        noise_key, pair_key = jax.random.split(context.key)
        next_action = state.target_actor(batch.next_inputs).centre
        next_action = smoothed(next_action, self.target_noise, self.target_noise_clip, noise_key)
        next_value = minimum_q(state.target_critics(batch.next_inputs, next_action), pair_key)
        strayed = squared_error(next_action, batch.next_action.continuous).mean(axis=1)
        next_value -= self.critic_penalty * strayed
        target = td_target(batch.reward, batch.terminated, next_value, self.discount)
        _, adam = self.optimizers(context)
        critic_state, actor_state, metrics = state.critic_state.update(
            adam, regression(batch, batch.action, target), state.actor_state
        )
        state = state._replace(actor_state=actor_state, critic_state=critic_state)
        due = (context.updates + 1) % self.policy_delay == 0
        state, more = when(due, lambda state: self._update_actor(state, batch, context), state)
        return state, metrics | more

    def _update_actor(
        self, state: ReBRACState, batch: Batch, context: UpdateContext
    ) -> tuple[ReBRACState, Metrics]:
        critics = state.critic_state.network(state.actor_state)

        def loss(actor: Actor) -> tuple[Array, Metrics]:
            action = actor(batch.inputs).centre
            q = critics(batch.inputs, action, first=2).min(axis=0)
            error = squared_error(action, batch.action.continuous).mean()
            size = jax.lax.stop_gradient(jnp.abs(q).mean()) + 1e-6
            value = self.actor_penalty * error - q.mean() / size
            return value, {"policy/loss": value, "policy/squared_error": error}

        adam, _ = self.optimizers(context)
        actor_state, metrics = context.update_actor(adam, loss, state.actor_state, batch, critics)
        critics = state.critic_state.network(actor_state)
        return ReBRACState(
            actor_state,
            averaged(state.average, actor_state.actor, context.updates // self.policy_delay),
            state.critic_state,
            polyak_update(state.target_actor, actor_state.actor, self.target_rate),
            polyak_update(state.target_critics, critics, self.target_rate),
        ), metrics

    def networks(self, state: ReBRACState) -> Networks:
        return Networks(state.average, state.critic_state.network(state.actor_state))


@dataclass(frozen=True)
class TD3BC(ReBRAC):
    critic_penalty: Weight = 0.0
    critic_layer_norm: bool = False
