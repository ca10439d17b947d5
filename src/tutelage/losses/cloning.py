"""Cloning as a side loss, on a fresh batch of demonstrations at every update."""

from dataclasses import dataclass
from typing import ClassVar

from jaxtyping import Array, Float

from tutelage.core.fields import Fraction
from tutelage.maths.losses import Objective, imitation
from tutelage.parts.optimize import Metrics
from tutelage.parts.side_losses import LossInput


@dataclass(frozen=True)
class Cloning:
    joint_weight: ClassVar[float] = 10.0
    """The default weight beside a learner's own loss."""
    imitates: ClassVar[bool] = True
    """So a tether applies to it."""

    objective: Objective = "squared_error"
    """The loss with which continuous actions are cloned. Discrete ones use cross-entropy."""
    smoothing: Fraction = 0.0
    """The share of each demonstrated choice that is spread over all allowed ones (label smoothing).
    The best choice stays the same, and a policy that samples still tries the others."""

    def __call__(self, given: LossInput) -> tuple[Float[Array, ""], Metrics]:
        demos = given.demos
        policy = given.actor(demos.inputs, demos.mask)
        measures = imitation(policy, demos.action, self.objective, self.smoothing)
        means = {name: demos.mean(rows) for name, rows in measures.items()}
        return means.pop("loss"), means
