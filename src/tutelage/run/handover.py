"""What a stage leaves to the next, and how much of it the next can use."""

from typing import Any, NamedTuple

import equinox as eqx
import jax

from tutelage.maths.reward_units import RewardUnits
from tutelage.nets.critics import Critics
from tutelage.nets.trained import Trained
from tutelage.parts.flat import are_equal, first_difference
from tutelage.parts.learner import from_log
from tutelage.parts.setup import Setup


class Handover(NamedTuple):
    trained: Trained
    replay: dict[str, Any] | None
    reward_units: RewardUnits
    """The scale and offset of the environment's reward, as the critics learned it."""
    units_measured: bool
    learner: Any
    state: Any
    """The learner's arrays, if it was an off-policy one that trained offline."""

    def critics_for(self, units: RewardUnits, measured: bool) -> Critics | None:
        """None unless they have learned in the reward units of the next stage."""
        alike = (self.units_measured and measured) or self.reward_units == units
        return self.trained.networks.critics if alike else None

    def is_offline_form_of(self, learner: Any) -> bool:
        return learner.spec.runs_from_log and type(self.learner) is from_log(learner.__class__)

    def mismatch(self, learner: Any, state: Any, setup: Setup, measured: bool) -> str | None:
        """Why the next stage's initial `state` cannot be replaced by this one, if it cannot."""
        if not measured:
            return "it has other rewards"
        if learner.discount != self.learner.discount:
            return "it has another discount"
        if not are_equal(self.learner.init(setup), arrays := eqx.filter(state, eqx.is_array)):
            return "its settings give another initial state"
        return first_difference(self.state, arrays)

    def in_place_of(self, state: Any) -> Any:
        arrays, rest = eqx.partition(state, eqx.is_array)
        handed = jax.tree.unflatten(jax.tree.structure(arrays), jax.tree.leaves(self.state))
        return eqx.combine(handed, rest)
