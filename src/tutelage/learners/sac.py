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
from tutelage.parts.actor_critic import Playing, begin
from tutelage.parts.optimize import Adam, Metrics, follow
from tutelage.parts.setup import Setup
from tutelage.parts.tick import Learning, Tick
from tutelage.parts.valuing import Valuing, cautious


class SACState(NamedTuple):
    learning: Learning
    valuing: Valuing
    target_critics: Critics
    log_temperature: Float[Array, ""]
    temperature_moments: Any


@dataclass(frozen=True)
class SAC(Playing):
    explorer: ClassVar[str] = "sample"

    temperature: Positive = 0.2
    """The first weight of entropy (α)."""
    learn_temperature: bool = True
    target_entropy: float | None = None
    """None: minus the number of dimensions."""

    def init(self, setup: Setup) -> SACState:
        setup.require_bounded_continuous("SAC")
        learning, valuing = begin(self, setup, squashed=True)
        log_alpha: Any = np.array(np.log(self.temperature), np.float32)
        return SACState(learning, valuing, valuing.critics, log_alpha, Adam.begin(log_alpha))

    def update(self, state: SACState, batch: Batch, tick: Tick) -> tuple[SACState, Metrics]:
        next_key, pair_key, action_key = jax.random.split(tick.key, 3)
        alpha = jnp.exp(state.log_temperature)

        # The soft value of the next state: Q̄(s′, a′) − α log π(a′|s′).
        next_action, next_log_prob = state.learning.actor(batch.next_obs).sample(next_key)
        next_q = cautious(state.target_critics(batch.next_obs, next_action.continuous), pair_key)
        next_value = next_q - alpha * next_log_prob
        target = td_target(batch.reward, batch.terminated, next_value, self.discount, batch.span)
        adam, critic_adam = self.optimizers(tick)
        valuing, metrics = state.valuing.regress(
            critic_adam, batch.obs, batch.action.continuous, target
        )

        def actor_loss(actor: Actor) -> tuple[Array, Metrics]:
            action, log_prob = actor(batch.obs).sample(action_key)
            values = valuing.critics(batch.obs, action.continuous)
            q = values.min(axis=0) if self.critics <= 2 else values.mean(axis=0)
            value = jnp.mean(alpha * log_prob - q)
            return value, {"policy/loss": value, "policy/entropy": -log_prob.mean()}

        learning, more = tick.improve(adam, actor_loss, valuing.lend_trunk(state.learning), batch)
        valuing = valuing.take_trunk(learning)

        # α rises while the entropy is below its target, and falls while it is above.
        dimensions = batch.action.continuous.shape[1]
        wanted = -dimensions if self.target_entropy is None else self.target_entropy
        excess = self.learn_temperature * (more["policy/entropy"] - wanted)
        log_alpha, moments, _ = adam.descend(
            lambda log_alpha: (log_alpha * excess, {}),
            state.log_temperature,
            state.temperature_moments,
        )

        targets = follow(state.target_critics, valuing.critics, self.target_rate)
        state = SACState(learning, valuing, targets, log_alpha, moments)
        return state, metrics | more | {"policy/temperature": alpha}

    def networks(self, state: SACState) -> Networks:
        return Networks(state.learning.actor, state.valuing.critics)
