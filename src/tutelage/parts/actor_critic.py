"""The settings and first state that the off-policy learners of continuous actions share."""

from dataclasses import dataclass

from tutelage.core.fields import Fraction, Natural, Positive
from tutelage.nets.critics import Ensemble
from tutelage.nets.layers import Activation, Hidden, Layers
from tutelage.parts.interfaces import FromReplay
from tutelage.parts.optimize import Adam
from tutelage.parts.setup import Setup
from tutelage.parts.tick import Learning, Tick
from tutelage.parts.valuing import Valuing


@dataclass(frozen=True)
class ActorCritic(FromReplay):
    learning_rate: Positive = 1e-3
    critic_learning_rate: Positive | None = None
    """None: as the actor's."""
    anneal: bool = False
    """Whether the actor's rate falls linearly to 0 over the run."""
    actor_hold: Natural = 0
    """The first updates, in which only the critics learn. It protects a policy that starts good."""
    target_rate: Fraction = 0.01
    """How far the target networks follow at each of their updates (τ)."""
    hidden: Hidden = (64, 64)
    activation: Activation = "relu"
    layer_norm: bool = False
    critics: Ensemble = 2
    critic_hidden: Hidden | None = None
    """None: as the actor's."""
    critic_activation: Activation = "relu"
    critic_layer_norm: bool = False


def optimizers(settings: ActorCritic, tick: Tick) -> tuple[Adam, Adam]:
    """The actor's and the critics'."""
    rate = settings.learning_rate
    free = tick.updates >= min(settings.actor_hold, 2**31 - 1) if settings.actor_hold else 1.0
    left = 1 - tick.progress if settings.anneal else 1.0
    return Adam(rate * free * left), Adam(settings.critic_learning_rate or rate)


def begin(settings: ActorCritic, setup: Setup, squashed: bool) -> tuple[Learning, Valuing]:
    setup.require_bounded_continuous(type(settings).__name__)
    layers = Layers(settings.hidden, settings.activation, settings.layer_norm)
    learning = setup.learning(layers, squashed)
    hidden = settings.hidden if settings.critic_hidden is None else settings.critic_hidden
    layers = Layers(hidden, settings.critic_activation, settings.critic_layer_norm)
    critics = setup.critics(learning.actor, layers, settings.critics, of_actions=True)
    return learning, Valuing.begin(critics)
