"""What an Explorer offers to the collectors."""

from typing import NamedTuple, Protocol, TypeVar, runtime_checkable

from jaxtyping import Array, Bool, Float, PRNGKeyArray

from tutelage.core.batch import Action, Inputs
from tutelage.nets.actor import Actor
from tutelage.parts.optimize import Metrics

State = TypeVar("State")


class ExplorerInput(NamedTuple):
    """What an Explorer knows when it acts."""

    obs: Inputs
    """Standardised, and as the actor takes them: with their history, if the policy has one."""
    mask: Bool[Array, "envs choices"] | None
    fresh: Bool[Array, " envs"]
    """Which episodes have just begun."""
    steps: Float[Array, ""]
    key: PRNGKeyArray


@runtime_checkable
class Explorer(Protocol[State]):
    """A way to turn an Actor into behaviour. The Actor itself is never changed."""

    def init(self, actor: Actor, envs: int) -> State: ...

    def act(
        self, state: State, actor: Actor, now: ExplorerInput
    ) -> tuple[State, Action, Float[Array, " envs"] | None]:
        """An action, not yet clipped, and its log-probability if it has one."""

    def adapt(self, state: State, actor: Actor, now: ExplorerInput) -> tuple[State, Metrics]:
        """Called every few steps, with a batch from the replay buffer as the observations."""
