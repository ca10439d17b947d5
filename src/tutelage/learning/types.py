"""For annotations: the classes of what a learner is given, and the ranges of its settings."""

from tutelage.core.batch import Action, Batch, Inputs
from tutelage.core.fields import Count, Fraction, Natural, Positive, Size, Weight
from tutelage.maths.distributions import Distribution
from tutelage.maths.losses import Objective
from tutelage.nets.actor import Actor
from tutelage.nets.critics import Critics, Ensemble
from tutelage.nets.layers import Activation, Hidden
from tutelage.parts.context import ActorState, UpdateContext
from tutelage.parts.critic_state import CriticState
from tutelage.parts.learner import Lookahead
from tutelage.parts.optimize import Metrics
from tutelage.parts.setup import Setup

__all__ = [
    "Action", "Activation", "Actor", "ActorState", "Batch", "Count", "CriticState", "Critics",
    "Distribution", "Ensemble", "Fraction", "Hidden", "Inputs", "Lookahead", "Metrics", "Natural",
    "Objective", "Positive", "Setup", "Size", "UpdateContext", "Weight",
]  # fmt: skip
