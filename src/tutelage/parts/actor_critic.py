"""The settings and first state that the learners with Q critics share."""

from dataclasses import dataclass

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray

from tutelage.core.fields import Fraction, Natural, Positive
from tutelage.nets.critics import Ensemble
from tutelage.nets.layers import Activation, Hidden, Layers
from tutelage.parts.context import ActorState, UpdateContext
from tutelage.parts.critic_state import CriticState
from tutelage.parts.interfaces import Offline, OffPolicy
from tutelage.parts.optimize import Adam, annealed
from tutelage.parts.setup import Setup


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
    learning_rate: Positive = 3e-3
    target_rate: Fraction = 0.02
    activation: Activation = "tanh"

    def optimizers(self, context: UpdateContext) -> tuple[Adam, Adam]:
        """The actor's and the critics'."""
        share, rate = annealed(context.updates, self.anneal_updates), self.learning_rate
        return Adam(share * rate), Adam(share * (self.critic_learning_rate or rate))


def first_states(
    settings: ActorCritic, setup: Setup, squashed: bool
) -> tuple[ActorState, CriticState]:
    layers = Layers(settings.hidden, settings.activation, settings.layer_norm)
    actor_state = setup.actor_state(layers, squashed)
    critics = setup.critic_state(actor_state.actor, settings.critic_layers, settings.critics, True)
    return actor_state, critics


def smoothed(
    action: Float[Array, "rows dims"], sigma: float, clip: float, key: PRNGKeyArray
) -> Float[Array, "rows dims"]:
    """clip(a + clip(ε, −c, c), −1, 1) with ε ~ N(0, σ²), drawn for every number apart."""
    if sigma == 0:
        return action
    noise = sigma * jax.random.normal(key, action.shape, action.dtype)
    return jnp.clip(action + jnp.clip(noise, -clip, clip), -1, 1)
