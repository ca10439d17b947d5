"""One update, as a Learner sees it. `update_actor` is where side losses join any learner."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

import jax
from jaxtyping import Array, Float, Int, PRNGKeyArray

from tutelage.core.batch import Batch
from tutelage.core.errors import InputError
from tutelage.nets.actor import Actor
from tutelage.nets.critics import Critics
from tutelage.nets.foreign import Foreign
from tutelage.nets.normalizer import Normalizer
from tutelage.parts.augmentation import UNCHANGED, Augmentation
from tutelage.parts.closed_loop import Plant
from tutelage.parts.optimize import Adam, Metrics, with_metrics
from tutelage.parts.side_losses import LossInput, Owned, SideLoss
from tutelage.parts.table import Table, standardize

ActorLoss: TypeAlias = Callable[[Actor], tuple[Float[Array, ""], Metrics]]

_STATE = "state of "
"""A side loss's next state leaves the gradient's computation among the metrics, under this."""


class ActorState(NamedTuple):
    """An Actor in training, with what its side losses own."""

    actor: Actor
    loss_params: dict[str, Foreign]
    opt_state: Any
    separate_opt_states: dict[str, Any]
    loss_states: dict[str, Foreign]

    @classmethod
    def init(
        cls, actor: Actor, owned: Mapping[str, Owned], losses: tuple[SideLoss, ...]
    ) -> "ActorState":
        both = actor, {name: each.params for name, each in owned.items()}
        apart = {loss.name: Adam.init(both) for loss in losses if loss.joining.mode == "separate"}
        return cls(*both, Adam.init(both), apart, {n: each.state for n, each in owned.items()})


@dataclass(frozen=True)
class UpdateContext:
    key: PRNGKeyArray
    updates: Int[Array, ""]
    """How many came before this one."""
    steps: Float[Array, ""]
    """The run's steps so far: environment steps if it is online, and otherwise updates."""
    progress: Float[Array, ""]
    """The share of the run's steps that were made."""
    losses: tuple[SideLoss, ...]
    demos: Mapping[str, Table]
    normalizer: Normalizer
    tether: Float[Array, ""] | None = None
    plant: Plant | None = None
    """For a learner in a model."""
    augment: Augmentation = UNCHANGED
    in_units: Callable[[Batch], Batch] = lambda demos: demos
    """Brings the rewards of demonstrations into the units of the learner's batches."""

    def follows(self, updates: int) -> Any:
        """Whether at least so many came before this one."""
        return self.updates >= min(updates, 2**31 - 1) if updates else True

    def annealed(self, over: int) -> Float[Array, ""]:
        """1 / (1 + updates / over). As a rate's share it does not depend on the run's length, so a
        run that is extended equals one that was planned longer."""
        return 1 / (1 + self.updates / over)

    def update_actor(
        self,
        adam: Adam,
        own_loss: ActorLoss,
        actor_state: ActorState,
        batch: Batch,
        critics: Critics | None = None,
    ) -> tuple[ActorState, Metrics]:
        """One step on the learner's loss with the joint losses, then one for each separate loss.
        The `critics` are only for those losses to look at."""
        if not isinstance(adam, Adam):
            raise TypeError("update_actor takes a tutelage.learning.Adam")
        joint = [loss for loss in self.losses if loss.joining.mode == "joint"]
        states = actor_state.loss_states

        def side(loss: SideLoss, own: Array, both: Any) -> tuple[Array, Metrics]:
            owned = Owned(both[1][loss.name].whole(), states[loss.name].whole())
            value, metrics, state = loss(self._input(loss, own, batch, both[0], critics, owned))
            return value, metrics | {_STATE + loss.name: states[loss.name].holding(state)}

        def total(both: Any) -> tuple[Array, Metrics]:
            own, metrics = with_metrics(own_loss(both[0]))
            summed = 0 * own if any(loss.replaces for loss in joint) else own
            for loss in joint:
                value, more = side(loss, own, both)
                summed += loss.weight(self.steps, self.tether) * value
                metrics = metrics | more
            return summed, metrics

        both, opt_state, metrics = adam.gradient_step(
            total, (actor_state.actor, actor_state.loss_params), actor_state.opt_state
        )
        separate_opt_states = {}
        for loss in (loss for loss in self.losses if loss.joining.mode == "separate"):

            def alone(both: Any, loss: SideLoss = loss) -> tuple[Array, Metrics]:
                return side(loss, with_metrics(own_loss(both[0]))[0], both)

            # Adam is blind to a loss's scale, so here the weight multiplies the rate.
            rate = loss.joining.learning_rate * loss.weight(self.steps, self.tether)
            before = actor_state.separate_opt_states[loss.name]
            both, separate_opt_states[loss.name], more = Adam(rate).gradient_step(
                alone, both, before
            )
            metrics = metrics | more | {f"{loss.name}/learning_rate": rate}
        after = {name: metrics.pop(_STATE + name) for name in states}
        return ActorState(*both, opt_state, separate_opt_states, after), metrics

    def _input(
        self,
        loss: SideLoss,
        own: Array,
        batch: Batch,
        actor: Actor,
        critics: Critics | None,
        owned: Owned,
    ) -> LossInput:
        number = sorted(other.name for other in self.losses).index(loss.name)
        key, demos_key = jax.random.split(jax.random.fold_in(self.key, 1000 + number))

        def draw_demos() -> Batch:
            if loss.demos not in self.demos:
                raise InputError(
                    f"The loss '{loss.name}' needs demonstrations. Give them with --data, or with "
                    f"--set losses.{loss.name}.data=PATH."
                )
            table = self.demos[loss.demos]
            demos = table.sample(table.at_random(loss.joining.batch_size, demos_key), demos_key)
            demos = demos if demos.reward is None else self.in_units(demos)
            return standardize(self.augment(demos, demos_key), self.normalizer)

        return LossInput(own, batch, actor, critics, owned, key, draw_demos)
