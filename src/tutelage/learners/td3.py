"""TD3 (Fujimoto et al., 2018), and DDPG (Lillicrap et al., 2016) as the same without its three
additions: a second critic, noise on the target's action, and a delayed actor."""

from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import jax
from jaxtyping import Array

from tutelage.core.batch import Batch
from tutelage.core.fields import Size, Weight
from tutelage.maths.returns import td_target
from tutelage.nets.actor import Actor
from tutelage.nets.critics import Critics, Ensemble
from tutelage.nets.trained import Networks
from tutelage.parts.actor_critic import OffPolicyActorCritic, begin, smoothed
from tutelage.parts.context import ActorState, UpdateContext
from tutelage.parts.critic_state import CriticState, minimum_q
from tutelage.parts.optimize import Metrics, polyak_update, when
from tutelage.parts.setup import Setup


class TD3State(NamedTuple):
    actor_state: ActorState
    critic_state: CriticState
    target_actor: Actor
    target_critics: Critics


@dataclass(frozen=True)
class TD3(OffPolicyActorCritic):
    explorer: ClassVar[str] = "gaussian"

    target_noise: Weight = 0.2
    """The deviation of the noise on the target's action."""
    target_noise_clip: Weight = 0.5
    """The most that this noise may be."""
    policy_delay: Size = 2
    """The critics' updates for each one of the actor and the targets."""

    def init(self, setup: Setup) -> TD3State:
        setup.require_bounded_continuous(type(self).__name__)
        actor_state, critic_state = begin(self, setup, squashed=False)
        return TD3State(actor_state, critic_state, actor_state.actor, critic_state.critics)

    def update(
        self, state: TD3State, batch: Batch, context: UpdateContext
    ) -> tuple[TD3State, Metrics]:
        noise_key, pair_key = jax.random.split(context.key)
        next_action = state.target_actor(batch.next_obs).centre
        next_action = smoothed(next_action, self.target_noise, self.target_noise_clip, noise_key)
        next_value = minimum_q(state.target_critics(batch.next_obs, next_action), pair_key)
        target = td_target(batch.reward, batch.terminated, next_value, self.discount, batch.span)
        _, adam = self.optimizers(context)
        critic_state, metrics = state.critic_state.regress(
            adam, batch.obs, batch.action.continuous, target
        )
        state = state._replace(
            actor_state=critic_state.lend_trunk(state.actor_state), critic_state=critic_state
        )

        if self.policy_delay == 1:
            state, more = self._update_actor(state, batch, context)
        else:
            due = (context.updates + 1) % self.policy_delay == 0
            state, more = when(due, lambda state: self._update_actor(state, batch, context), state)
        return state, metrics | more

    def _update_actor(
        self, state: TD3State, batch: Batch, context: UpdateContext
    ) -> tuple[TD3State, Metrics]:
        def loss(actor: Actor) -> tuple[Array, Metrics]:
            value = -state.critic_state.critics(batch.obs, actor(batch.obs).centre, first=1).mean()
            return value, {"policy/loss": value}

        adam, _ = self.optimizers(context)
        actor_state, metrics = context.update_actor(adam, loss, state.actor_state, batch)
        critic_state = state.critic_state.take_trunk(actor_state)
        target_actor = polyak_update(state.target_actor, actor_state.actor, self.target_rate)
        target_critics = polyak_update(state.target_critics, critic_state.critics, self.target_rate)
        return TD3State(actor_state, critic_state, target_actor, target_critics), metrics

    def networks(self, state: TD3State) -> Networks:
        return Networks(state.actor_state.actor, state.critic_state.critics)


@dataclass(frozen=True)
class DDPG(TD3):
    explorer: ClassVar[str] = "ou"

    critics: Ensemble = 1
    target_noise: Weight = 0.0
    policy_delay: Size = 1
