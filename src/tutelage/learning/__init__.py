"""All that a learner is written with, ours included. `tutelage.learning.types` has the names that
only annotations need."""

from tutelage.maths.losses import imitation, squared_error
from tutelage.maths.returns import discounted_sums, td_target
from tutelage.nets.layers import Layers
from tutelage.nets.trained import Networks
from tutelage.parts.critic_state import regression
from tutelage.parts.learner import Learner, Offline, OffPolicy, OnPolicy
from tutelage.parts.optimize import Adam, averaged, polyak_update, when
from tutelage.parts.spec import Spec

__all__ = [
    "Adam", "Layers", "Learner", "Networks", "OffPolicy", "Offline", "OnPolicy", "Spec",
    "averaged", "discounted_sums", "imitation", "polyak_update", "regression", "squared_error",
    "td_target", "when",
]  # fmt: skip
