"""Soft actor-critic with a learned temperature (Haarnoja et al., 2018, arXiv:1812.05905).

Discrete choices are not sampled: their expected value and their entropy are summed exactly
(Christodoulou, 2019, arXiv:1910.07207). Mixed actions have one temperature for each kind.
"""

from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, PRNGKeyArray

from tutelage import InputError
from tutelage.learners.actor_critic import OffPolicyActorCritic, first_states, minimum_q
from tutelage.learning import Adam, Networks, Spec, polyak_update, regression, td_target
from tutelage.learning.types import (
    Actor,
    ActorState,
    Batch,
    Critics,
    CriticState,
    Distribution,
    Fraction,
    Inputs,
    Metrics,
    Positive,
    Setup,
    UpdateContext,
)


class SACState(NamedTuple):
    actor_state: ActorState
    critic_state: CriticState
    target_critics: Critics
    log_temperature: Float[Array, "*kinds"]
    temperature_opt_state: Any


@dataclass(frozen=True)
class SAC(OffPolicyActorCritic):
    spec: ClassVar[Spec] = Spec("off-policy", actions="mixed", unrolls=True)

    temperature: Positive = 0.2
    """The weight that the entropy bonus starts with (α)."""
    learn_temperature: bool = True
    """Whether the temperature is tuned to hold the policy's entropy at its target."""
    target_entropy: float | None = None
    """The entropy of continuous actions that a learned temperature aims for. None takes minus the
    number of their dimensions."""
    discrete_entropy: Fraction = 0.2
    """The entropy of discrete choices that a learned temperature aims for, as a share of the
    highest that their masks allow."""

    def init(self, setup: Setup) -> SACState:
        if setup.policy.is_recurrent and self.n_steps > 1:
            raise InputError(
                "SAC trains a recurrent policy on single steps. Set learner.n_steps=1."
            )
        actor_state, critic_state = first_states(self, setup, setup.dimensions > 0, per_choice=True)
        kinds = (2,) if setup.dimensions and setup.branches else ()
        log_alpha: Any = np.full(kinds, np.log(self.temperature), np.float32)
        targets = critic_state.network(actor_state)
        return SACState(actor_state, critic_state, targets, log_alpha, Adam.init(log_alpha))

    def update(
        self, state: SACState, batch: Batch, context: UpdateContext
    ) -> tuple[SACState, Metrics]:
        next_key, pair_key, action_key = jax.random.split(context.key, 3)
        alpha = jnp.exp(state.log_temperature).reshape(1, -1)

        # The soft value of the next state: Q̄(s′, a′) − α log π(a′|s′).
        actor, targets = state.actor_state.actor, state.target_critics
        then = actor(_next_inputs(actor, batch), batch.next_mask)
        values, entropy = _tried(then, targets, _next_inputs(targets, batch), next_key)
        next_value = minimum_q(values, pair_key) + jnp.sum(alpha * entropy, axis=1)
        target = td_target(batch.reward, batch.terminated, next_value, self.discount, batch.span)
        adam, critic_adam = self.optimizers(context)
        critic_state, actor_state, metrics = state.critic_state.update(
            critic_adam, regression(batch, batch.action, target), state.actor_state
        )
        critics = critic_state.network(actor_state)

        def actor_loss(actor: Actor) -> tuple[Array, Metrics]:
            policy = actor(batch.inputs, batch.mask)
            values, entropy = _tried(policy, critics, batch.inputs, action_key)
            q = values.min(axis=0) if self.critics <= 2 else values.mean(axis=0)
            value = -batch.mean(jnp.sum(alpha * entropy, axis=1) + q)
            entropies = jax.vmap(batch.mean, 1)(entropy)
            excess = entropies - self._wanted(policy, batch)
            return value, {
                "policy/loss": value,
                "policy/entropy": entropies.sum(),
                "excess": excess,
            }

        actor_state, more = context.update_actor(adam, actor_loss, actor_state, batch, critics)

        # α rises while the entropy is below its target, and falls while it is above.
        excess = self.learn_temperature * more.pop("excess").reshape(state.log_temperature.shape)
        log_alpha, opt_state, _ = adam.gradient_step(
            lambda log_alpha: (jnp.sum(log_alpha * excess), {}),
            state.log_temperature,
            state.temperature_opt_state,
        )

        targets = polyak_update(targets, critic_state.network(actor_state), self.target_rate)
        more["policy/temperature"] = alpha[0, 0]
        if alpha.size > 1:
            more["policy/discrete_temperature"] = alpha[0, 1]
        return SACState(actor_state, critic_state, targets, log_alpha, opt_state), metrics | more

    def networks(self, state: SACState) -> Networks:
        """Only critics of the usual form are kept with the policy."""
        actor = state.actor_state.actor
        usual = not actor.branches and actor.memory is None
        return Networks(actor, state.critic_state.network(state.actor_state) if usual else None)

    def _wanted(self, policy: Distribution, batch: Batch) -> Float[Array, " kinds"]:
        dimensions = batch.action.continuous.shape[1]
        continuous = -dimensions if self.target_entropy is None else self.target_entropy
        discrete = self.discrete_entropy * batch.mean(policy.uniform_entropy())
        return _of_each_kind(policy, jnp.float32(continuous), discrete)


def _tried(
    policy: Distribution, critics: Critics, inputs: Inputs, key: PRNGKeyArray
) -> tuple[Float[Array, "critics rows"], Float[Array, "rows kinds"]]:
    """What the policy's actions are worth, and their entropy."""
    action, log_prob = policy.sample(key)
    values = critics.expected(inputs, action.continuous, jnp.exp(policy.log_probs))
    continuous = policy.discrete_log_prob(action.discrete) - log_prob
    return values, _of_each_kind(policy, continuous, policy.discrete_entropy())


def _of_each_kind(policy: Distribution, continuous: Array, discrete: Array) -> Array:
    kinds = [continuous] * bool(policy.location.size) + [discrete] * bool(policy.logits.size)
    return jnp.stack(kinds, axis=-1)


def _next_inputs(network: Actor | Critics, batch: Batch) -> Inputs:
    """A recurrent network goes on from its own state after each step."""
    if network.memory is None:
        return batch.next_inputs
    return batch.next_inputs._replace(memory=network.remember(batch.inputs))
