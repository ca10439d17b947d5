"""The settings, the first state and the equations that our learners with critics share."""

from dataclasses import dataclass

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray

from tutelage.learning import Adam, Layers, Offline, OffPolicy
from tutelage.learning.types import (
    Activation,
    Actor,
    ActorState,
    Batch,
    Count,
    CriticState,
    Ensemble,
    Fraction,
    Hidden,
    Natural,
    Positive,
    Setup,
    UpdateContext,
)


@dataclass(frozen=True)
class ActorCritic:
    learning_rate: Positive = 1e-3
    """The learning rate of the optimiser."""
    critic_learning_rate: Positive | None = None
    """The learning rate of the critics. None takes the actor's."""
    target_rate: Fraction = 0.01
    """The Polyak rate: how far a target network moves to the trained one at each update (τ)."""
    hidden: Hidden = (64, 64)
    """The widths of the policy's hidden layers."""
    activation: Activation = "relu"
    """The activation function of the policy's hidden layers."""
    layer_norm: bool = False
    """Whether the policy's hidden layers use LayerNorm."""
    critics: Ensemble = 2
    """How many critics are trained. Targets take the minimum Q of two."""
    critic_hidden: Hidden | None = None
    """The widths of a critic's hidden layers. None takes the actor's."""
    critic_activation: Activation = "relu"
    """The activation function of a critic's hidden layers."""
    critic_layer_norm: bool = False
    """Whether a critic's hidden layers use LayerNorm."""

    @property
    def critic_layers(self) -> Layers:
        hidden = self.hidden if self.critic_hidden is None else self.critic_hidden
        return Layers(hidden, self.critic_activation, self.critic_layer_norm)


@dataclass(frozen=True)
class OffPolicyActorCritic(ActorCritic, OffPolicy):
    anneal: bool = False
    """Whether the actor's learning rate falls linearly to 0 over the run."""
    actor_hold: Natural = 0
    """For how many updates at the start only the critics learn. This protects a policy that starts
    good."""

    def optimizers(self, context: UpdateContext) -> tuple[Adam, Adam]:
        """The actor's and the critics'."""
        free = context.follows(self.actor_hold)
        left = 1 - context.progress if self.anneal else 1.0
        rate = self.learning_rate
        return Adam(rate * free * left), Adam(self.critic_learning_rate or rate)


@dataclass(frozen=True)
class OfflineActorCritic(ActorCritic, Offline):
    anneal_updates: Count = 3000
    """After t updates, learning rates are divided by 1 + t / `anneal_updates`."""
    learning_rate: Positive = 3e-3
    target_rate: Fraction = 0.02
    activation: Activation = "tanh"

    def optimizers(self, context: UpdateContext) -> tuple[Adam, Adam]:
        """The actor's and the critics'."""
        share, rate = context.annealed(self.anneal_updates), self.learning_rate
        return Adam(share * rate), Adam(share * (self.critic_learning_rate or rate))


def first_states(
    settings: ActorCritic, setup: Setup, squashed: bool, per_choice: bool = False
) -> tuple[ActorState, CriticState]:
    layers = Layers(settings.hidden, settings.activation, settings.layer_norm)
    actor_state = setup.actor_state(layers, squashed)
    critics = setup.critic_state(
        actor_state.actor, settings.critic_layers, settings.critics, per_choice=per_choice
    )
    return actor_state, critics


def smoothed(
    action: Float[Array, "rows dims"], sigma: float, clip: float, key: PRNGKeyArray
) -> Float[Array, "rows dims"]:
    """clip(a + clip(ε, −c, c), −1, 1) with ε ~ N(0, σ²), drawn for every number apart."""
    if sigma == 0:
        return action
    noise = sigma * jax.random.normal(key, action.shape, action.dtype)
    return jnp.clip(action + jnp.clip(noise, -clip, clip), -1, 1)


def minimum_q(values: Float[Array, "critics rows"], key: PRNGKeyArray) -> Float[Array, " rows"]:
    """The lower of two critics (Fujimoto et al., 2018). From a larger ensemble, whose minimum
    would be too low, two are drawn at random (Chen et al., 2021)."""
    if len(values) > 2:
        values = values[jax.random.choice(key, len(values), (2,), replace=False)]
    return jnp.min(values, axis=0)


def double_q_value(online: Actor, target: Actor, batch: Batch) -> Float[Array, " rows"]:
    """Q̄(s′, argmax Q(s′, ·)), where only allowed actions may be the best."""
    best = online(batch.next_inputs, batch.next_mask).mode().discrete
    return target.q_values(batch.next_inputs, best)


def expectile_error(error: Float[Array, "*shape"], expectile: float) -> Float[Array, "*shape"]:
    """|κ − 1[u < 0]| u², whose mean is least where the estimate is the κ-expectile."""
    return jnp.where(error < 0, 1 - expectile, expectile) * error**2
