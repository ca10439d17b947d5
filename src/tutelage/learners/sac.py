"""Soft actor-critic with a learned temperature (Haarnoja et al., 2018, arXiv:1812.05905)."""

from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from tutelage.core.batch import Batch
from tutelage.core.fields import Positive
from tutelage.maths.returns import td_target
from tutelage.nets.actor import Actor
from tutelage.nets.critics import Critics
from tutelage.nets.trained import Networks
from tutelage.parts.actor_critic import OffPolicyActorCritic, first_states
from tutelage.parts.context import ActorState, UpdateContext
from tutelage.parts.critic_state import CriticState, minimum_q, regression
from tutelage.parts.optimize import Adam, Metrics, polyak_update
from tutelage.parts.setup import Setup
from tutelage.parts.spec import Spec


class SACState(NamedTuple):
    actor_state: ActorState
    critic_state: CriticState
    target_critics: Critics
    log_temperature: Float[Array, ""]
    temperature_opt_state: Any


@dataclass(frozen=True)
class SAC(OffPolicyActorCritic):
    spec: ClassVar[Spec] = Spec("off-policy", actions="bounded", envs=4)

    temperature: Positive = 0.2
    """The weight that the entropy bonus starts with (α)."""
    learn_temperature: bool = True
    """Whether the temperature is tuned to hold the policy's entropy at `target_entropy`."""
    target_entropy: float | None = None
    """The entropy that a learned temperature aims for. None takes minus the number of the action's
    dimensions."""

    def init(self, setup: Setup) -> SACState:
        actor_state, critic_state = first_states(self, setup, squashed=True)
        log_alpha: Any = np.array(np.log(self.temperature), np.float32)
        targets = critic_state.network(actor_state)
        return SACState(actor_state, critic_state, targets, log_alpha, Adam.init(log_alpha))

    def update(
        self, state: SACState, batch: Batch, context: UpdateContext
    ) -> tuple[SACState, Metrics]:
        next_key, pair_key, action_key = jax.random.split(context.key, 3)
        alpha = jnp.exp(state.log_temperature)

        # The soft value of the next state: Q̄(s′, a′) − α log π(a′|s′).
        next_action, next_log_prob = state.actor_state.actor(batch.next_inputs).sample(next_key)
        next_q = minimum_q(
            state.target_critics(batch.next_inputs, next_action.continuous), pair_key
        )
        next_value = next_q - alpha * next_log_prob
        target = td_target(batch.reward, batch.terminated, next_value, self.discount, batch.span)
        adam, critic_adam = self.optimizers(context)
        critic_state, actor_state, metrics = state.critic_state.update(
            critic_adam, regression(batch, batch.action.continuous, target), state.actor_state
        )
        critics = critic_state.network(actor_state)

        def actor_loss(actor: Actor) -> tuple[Array, Metrics]:
            action, log_prob = actor(batch.inputs).sample(action_key)
            values = critics(batch.inputs, action.continuous)
            q = values.min(axis=0) if self.critics <= 2 else values.mean(axis=0)
            value = jnp.mean(alpha * log_prob - q)
            return value, {"policy/loss": value, "policy/entropy": -log_prob.mean()}

        actor_state, more = context.update_actor(adam, actor_loss, actor_state, batch)

        # α rises while the entropy is below its target, and falls while it is above.
        dimensions = batch.action.continuous.shape[1]
        wanted = -dimensions if self.target_entropy is None else self.target_entropy
        excess = self.learn_temperature * (more["policy/entropy"] - wanted)
        log_alpha, opt_state, _ = adam.gradient_step(
            lambda log_alpha: (log_alpha * excess, {}),
            state.log_temperature,
            state.temperature_opt_state,
        )

        critics = critic_state.network(actor_state)
        targets = polyak_update(state.target_critics, critics, self.target_rate)
        state = SACState(actor_state, critic_state, targets, log_alpha, opt_state)
        return state, metrics | more | {"policy/temperature": alpha}

    def networks(self, state: SACState) -> Networks:
        return Networks(state.actor_state.actor, state.critic_state.network(state.actor_state))
