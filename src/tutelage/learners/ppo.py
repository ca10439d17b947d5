"""Proximal policy optimisation (Schulman et al., 2017), with the clipped objective and GAE.

The critic learns standardised returns, so that its settings hold at any scale of reward, and has
an optimiser of its own, so that its loss needs no weight. A recurrent actor is unrolled from
the states that were stored as it acted, and the critic sees those states.
"""

from dataclasses import dataclass
from typing import ClassVar, Literal, NamedTuple

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Bool, Float

from tutelage.learners.pg import standardized
from tutelage.learning import (
    Adam,
    Layers,
    Networks,
    OnPolicy,
    Spec,
    discounted_sums,
    regression,
    td_target,
)
from tutelage.learning.types import (
    Activation,
    Actor,
    ActorState,
    Batch,
    CriticState,
    Distribution,
    Fraction,
    Hidden,
    Inputs,
    Metrics,
    Natural,
    Positive,
    Setup,
    Size,
    UpdateContext,
    Weight,
)

MEMORY = 20
"""About how many rollouts the scale of returns remembers."""


class ReturnScale(NamedTuple):
    rollouts: Float[Array, ""]
    mean: Float[Array, ""]
    variance: Float[Array, ""]

    @property
    def spread(self) -> Float[Array, ""]:
        return jnp.sqrt(self.variance) + 1e-3 * jnp.abs(self.mean) + 1e-6

    def after(self, returns: Float[Array, " rows"]) -> "ReturnScale":
        share = jnp.maximum(1 / (self.rollouts + 1), 1 / MEMORY)
        shift = returns.mean() - self.mean
        variance = (1 - share) * (self.variance + share * shift**2) + share * returns.var()
        return ReturnScale(self.rollouts + 1, self.mean + share * shift, variance)


class PPOState(NamedTuple):
    actor_state: ActorState
    critic_state: CriticState
    scale: ReturnScale


def generalized_advantages(
    reward: Float[Array, "time envs"],
    value: Float[Array, "time envs"],
    next_value: Float[Array, "time envs"],
    terminated: Bool[Array, "time envs"],
    truncated: Bool[Array, "time envs"],
    discount: float,
    smoothing: float,
) -> Float[Array, "time envs"]:
    """GAE (Schulman et al., 2016): the TD errors to come, discounted by γλ."""
    errors = td_target(reward, terminated, next_value, discount) - value
    return discounted_sums(errors, terminated | truncated, discount * smoothing)


def clipped_objective(
    ratio: Float[Array, "*rows"], advantage: Float[Array, "*#rows"], clip: ArrayLike
) -> Float[Array, "*rows"]:
    """min(ρÂ, clip(ρ, 1 − ε, 1 + ε) Â)."""
    return jnp.minimum(ratio * advantage, jnp.clip(ratio, 1 - clip, 1 + clip) * advantage)


@dataclass(frozen=True)
class PPO(OnPolicy):
    spec: ClassVar[Spec] = Spec("on-policy", unrolls=True)

    epochs: Size = 10
    learning_rate: Positive = 1e-3
    """The learning rate of the optimiser."""
    anneal: bool = True
    """Whether the learning rate falls linearly to 0 over the run."""
    actor_hold: Natural = 0
    """For how many updates at the start only the critics learn. This protects a policy that starts
    good."""
    gae_lambda: Fraction = 0.95
    """The λ of generalised advantage estimation: 0 takes one step's TD error, 1 whole returns."""
    clip: Positive = 0.2
    """How far from 1 the probability ratio may go before the objective clips it (ε)."""
    final_clip: Positive | None = None
    """What `clip` moves to, linearly over the run. None keeps it constant."""
    ratio: Literal["joint", "each"] = "joint"
    """Whether the probability ratio of the whole action is clipped, or that of each dimension and
    branch apart, as in ML-Agents. With `each`, the objective and the entropy of the continuous
    dimensions are means over them."""
    entropy_weight: Weight = 0.0
    """The weight of the entropy bonus in the policy's loss."""
    final_entropy_weight: Weight | None = None
    """What `entropy_weight` moves to, linearly over the run. None keeps it constant."""
    initial_noise: Positive | None = None
    """The standard deviation with which a new policy's continuous actions start, in units of half
    their range. None takes 0.6."""
    max_gradient_norm: Positive = 0.5
    """The global norm to which gradients are clipped."""
    hidden: Hidden = (64, 64)
    """The widths of the policy's hidden layers."""
    activation: Activation = "tanh"
    """The activation function of the policy's hidden layers."""
    layer_norm: bool = False
    """Whether the policy's hidden layers use LayerNorm."""
    critic_hidden: Hidden | None = None
    """The widths of a critic's hidden layers. None takes the actor's."""
    critic_activation: Activation = "tanh"
    """The activation function of a critic's hidden layers."""
    critic_layer_norm: bool = False
    """Whether a critic's hidden layers use LayerNorm."""

    def init(self, setup: Setup) -> PPOState:
        actor_state = setup.actor_state(Layers(self.hidden, self.activation, self.layer_norm))
        if self.initial_noise is not None and setup.start is None:
            log_std = jnp.full_like(actor_state.actor.log_std, np.log(self.initial_noise))
            actor_state = eqx.tree_at(lambda state: state.actor.log_std, actor_state, log_std)
        hidden = self.hidden if self.critic_hidden is None else self.critic_hidden
        layers = Layers(hidden, self.critic_activation, self.critic_layer_norm)
        critic_state = setup.critic_state(actor_state.actor, layers, count=1, of_actions=False)
        return PPOState(actor_state, critic_state, ReturnScale(*np.zeros(3, np.float32)))

    def prepare(
        self, state: PPOState, rollout: Batch, envs: int
    ) -> tuple[PPOState, dict[str, Array]]:
        critic = state.critic_state.network(state.actor_state)

        def value_of(obs: Inputs) -> Float[Array, " rows"]:
            return state.scale.mean + state.scale.spread * critic(obs)[0]

        value = value_of(rollout.inputs)
        columns = (
            rollout.reward,
            value,
            value_of(rollout.next_inputs),
            rollout.terminated,
            rollout.truncated,
        )
        reward, now, then, terminated, truncated = (column.reshape(-1, envs) for column in columns)
        advantage = generalized_advantages(
            reward, now, then, terminated, truncated, self.discount, self.gae_lambda
        ).ravel()
        scale = state.scale.after(value + advantage)
        target = (value + advantage - scale.mean) / scale.spread
        found = {"advantage": standardized(advantage), "value_target": target}
        if self.ratio == "each":  # The collector has kept only their sum.
            history = rollout.history
            inputs = rollout.obs if history is None else history._replace(restarts=None)
            policy = state.actor_state.actor(inputs, rollout.mask)
            found["log_prob"] = policy.log_prob_of_each(rollout.action)
        return state._replace(scale=scale), found

    def update(
        self, state: PPOState, batch: Batch, context: UpdateContext
    ) -> tuple[PPOState, Metrics]:
        clip = _scheduled(self.clip, self.final_clip, context.progress)
        bonus = _scheduled(self.entropy_weight, self.final_entropy_weight, context.progress)

        def loss(actor: Actor) -> tuple[Array, Metrics]:
            log_prob, advantage, entropy = self._terms(actor(batch.inputs, batch.mask), batch)
            log_ratio = jnp.minimum(log_prob - batch.log_prob, 20)
            ratio = jnp.exp(log_ratio)
            value = -clipped_objective(ratio, advantage, clip).mean() - bonus * entropy
            return value, {
                "policy/loss": value,
                "policy/entropy": entropy,
                "policy/kl": jnp.mean(ratio - 1 - log_ratio),
                "policy/clipped": jnp.mean(jnp.abs(ratio - 1) > clip),
            }

        rate = self.learning_rate * (1 - self.anneal * context.progress)
        adam, critic_adam = (
            Adam(its_rate, max_gradient_norm=self.max_gradient_norm)
            for its_rate in (rate * context.follows(self.actor_hold), rate)
        )
        critic = state.critic_state.network(state.actor_state)
        actor_state, metrics = context.update_actor(adam, loss, state.actor_state, batch, critic)
        critic_state, actor_state, more = state.critic_state.update(
            critic_adam, regression(batch, None, batch.value_target), actor_state
        )
        return PPOState(actor_state, critic_state, state.scale), metrics | more

    def networks(self, state: PPOState) -> Networks:
        return Networks(state.actor_state.actor)

    def _terms(self, policy: Distribution, batch: Batch) -> tuple[Array, Array, Float[Array, ""]]:
        """The log-probabilities whose ratios are clipped, their advantages, and the entropy."""
        if self.ratio == "joint":
            return policy.log_prob(batch.action), batch.advantage, policy.entropy().mean()
        dimensions = max(1, batch.action.continuous.shape[1])
        entropy = policy.gaussian_entropy() / dimensions + policy.discrete_entropy()
        return policy.log_prob_of_each(batch.action), batch.advantage[:, None], entropy.mean()


def _scheduled(first: float, final: float | None, progress: Float[Array, ""]) -> ArrayLike:
    return first if final is None else first + (final - first) * progress
