"""TD3 (Fujimoto et al., 2018), and DDPG (Lillicrap et al., 2016) as the same without its three
additions: a second critic, noise on the target's action, and a delayed actor."""

from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import jax
from jaxtyping import Array

from tutelage.learners.actor_critic import OffPolicyActorCritic, first_states, minimum_q, smoothed
from tutelage.learning import Networks, Spec, polyak_update, regression, td_target, when
from tutelage.learning.types import (
    Actor,
    ActorState,
    Batch,
    Critics,
    CriticState,
    Ensemble,
    Metrics,
    Setup,
    Size,
    UpdateContext,
    Weight,
)


class TD3State(NamedTuple):
    actor_state: ActorState
    critic_state: CriticState
    target_actor: Actor
    target_critics: Critics


@dataclass(frozen=True)
class TD3(OffPolicyActorCritic):
    spec: ClassVar[Spec] = Spec("off-policy", actions="bounded", explorer="gaussian")

    target_noise: Weight = 0.2
    """The standard deviation of the smoothing noise on the target policy's action."""
    target_noise_clip: Weight = 0.5
    """The bound to which the smoothing noise on the target policy's action is clipped."""
    policy_delay: Size = 2
    """How many updates the critics make for each update of the actor and the target networks."""

    def init(self, setup: Setup) -> TD3State:
        actor_state, critic_state = first_states(self, setup, squashed=False)
        return TD3State(
            actor_state, critic_state, actor_state.actor, critic_state.network(actor_state)
        )

    def update(
        self, state: TD3State, batch: Batch, context: UpdateContext
    ) -> tuple[TD3State, Metrics]:
        noise_key, pair_key = jax.random.split(context.key)
        next_action = state.target_actor(batch.next_inputs).centre
        next_action = smoothed(next_action, self.target_noise, self.target_noise_clip, noise_key)
        next_value = minimum_q(state.target_critics(batch.next_inputs, next_action), pair_key)
        target = td_target(batch.reward, batch.terminated, next_value, self.discount, batch.span)
        _, adam = self.optimizers(context)
        critic_state, actor_state, metrics = state.critic_state.update(
            adam, regression(batch, batch.action, target), state.actor_state
        )
        state = state._replace(actor_state=actor_state, critic_state=critic_state)

        if self.policy_delay == 1:
            state, more = self._update_actor(state, batch, context)
        else:
            due = (context.updates + 1) % self.policy_delay == 0
            state, more = when(due, lambda state: self._update_actor(state, batch, context), state)
        return state, metrics | more

    def _update_actor(
        self, state: TD3State, batch: Batch, context: UpdateContext
    ) -> tuple[TD3State, Metrics]:
        critics = state.critic_state.network(state.actor_state)

        def loss(actor: Actor) -> tuple[Array, Metrics]:
            value = -critics(batch.inputs, actor(batch.inputs).centre, first=1).mean()
            return value, {"policy/loss": value}

        adam, _ = self.optimizers(context)
        actor_state, metrics = context.update_actor(adam, loss, state.actor_state, batch, critics)
        critics = state.critic_state.network(actor_state)
        target_actor = polyak_update(state.target_actor, actor_state.actor, self.target_rate)
        target_critics = polyak_update(state.target_critics, critics, self.target_rate)
        return TD3State(actor_state, state.critic_state, target_actor, target_critics), metrics

    def networks(self, state: TD3State) -> Networks:
        return Networks(state.actor_state.actor, state.critic_state.network(state.actor_state))


@dataclass(frozen=True)
class DDPG(TD3):
    spec: ClassVar[Spec] = Spec("off-policy", actions="bounded", explorer="ou")

    critics: Ensemble = 1
    target_noise: Weight = 0.0
    policy_delay: Size = 1
