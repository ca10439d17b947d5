"""Cloning as a side loss, on a fresh batch of demonstrations at every update."""

from dataclasses import dataclass, replace
from typing import ClassVar, Literal

from jaxtyping import Array, Float, Int, PRNGKeyArray

from tutelage.core.actions import ActionCodec
from tutelage.core.batch import Action
from tutelage.core.errors import InputError
from tutelage.core.fields import Fraction, Positive
from tutelage.maths.distributions import Distribution
from tutelage.maths.losses import Objective, imitation, squared_error
from tutelage.parts.optimize import Metrics
from tutelage.parts.side_losses import LossInput


@dataclass(frozen=True)
class Cloning:
    joint_weight: ClassVar[float] = 10.0
    """The default weight beside a learner's own loss."""
    imitates: ClassVar[bool] = True
    """So a tether applies to it."""

    objective: Literal[Objective, "sampled"] = "squared_error"
    """The loss with which continuous actions are cloned: the squared error of the greedy action,
    the negative log-likelihood, or the squared error of a sampled action, which also shrinks the
    policy's noise. Discrete ones use cross-entropy."""
    sample_scale: Positive = 1.0
    """What the objective `sampled` multiplies the policy's action by before it is compared. The
    policy then learns the demonstrated action divided by this."""
    smoothing: Fraction = 0.0
    """The share of each demonstrated choice that is spread over all allowed ones (label smoothing).
    The best choice stays the same, and a policy that samples still tries the others."""
    branches: Literal["sum", "mean"] = "sum"
    """Whether the cross-entropies of several discrete branches are added up or averaged."""
    masks: bool = True
    """Whether the demonstrations' action masks apply. Without them, the policy also learns to avoid
    the choices that were forbidden."""

    def __post_init__(self) -> None:
        if self.sample_scale != 1 and self.objective != "sampled":
            raise InputError(
                f"sample_scale would do nothing, since objective={self.objective} samples no "
                "action. Set objective=sampled, or leave sample_scale out."
            )

    def check(self, actions: ActionCodec) -> None:
        if self.objective == "sampled" and not actions.dimensions:
            raise InputError(
                "The cloning loss's objective=sampled would do nothing, since all actions are "
                "discrete and use cross-entropy. Leave objective and sample_scale out."
            )

    def __call__(self, given: LossInput) -> tuple[Float[Array, ""], Metrics]:
        demos = given.demos
        policy = given.actor(demos.inputs, demos.mask if self.masks else None)
        discrete = self._discrete(policy, demos.action.discrete)
        continuous = self._continuous(policy, demos.action.continuous, given.key)
        loss = discrete.pop("loss") + continuous.pop("loss")
        measures = discrete | continuous
        return demos.mean(loss), {name: demos.mean(rows) for name, rows in measures.items()}

    def _discrete(
        self, policy: Distribution, choices: Int[Array, "rows branches"]
    ) -> dict[str, Float[Array, " rows"]]:
        alone = Action(policy.location[:, :0], choices)
        measures = imitation(policy, alone, "squared_error", self.smoothing)
        if self.branches == "mean":
            measures["loss"] /= max(1, choices.shape[1])
        return measures

    def _continuous(
        self, policy: Distribution, values: Float[Array, "rows dims"], key: PRNGKeyArray
    ) -> dict[str, Float[Array, " rows"]]:
        policy = replace(policy, logits=policy.logits[:, :0])
        alone = Action(values, policy.mode().discrete)
        if self.objective != "sampled":
            return imitation(policy, alone, self.objective)
        measures = imitation(policy, alone, "squared_error")
        if values.shape[1]:
            sample = self.sample_scale * policy.sample(key)[0].continuous
            measures["loss"] = squared_error(sample, values).mean(axis=1)
        return measures
