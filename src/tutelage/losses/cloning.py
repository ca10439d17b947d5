"""Cloning as a side loss, on a fresh batch of demonstrations at every update."""

from dataclasses import dataclass
from typing import ClassVar

from jaxtyping import Array, Float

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

    def __call__(self, given: LossInput) -> tuple[Float[Array, ""], Metrics]:
        demos = given.demos
        measures = imitation(given.actor(demos.inputs, demos.mask), demos.action, self.objective)
        means = {name: demos.mean(rows) for name, rows in measures.items()}
        return means.pop("loss"), means
