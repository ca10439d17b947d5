"""What Learners and Explorers offer to the drivers.

A part is an immutable object whose fields are its settings. All that changes lives in a state,
a pytree of arrays, which its pure methods take and return.
"""

from dataclasses import dataclass
from typing import (
    Annotated,
    Any,
    ClassVar,
    NamedTuple,
    Protocol,
    TypeAlias,
    TypeVar,
    runtime_checkable,
)

from jaxtyping import Array, Bool, Float, PRNGKeyArray
from msgspec import Meta

from tutelage.core.batch import Action, Batch, Inputs
from tutelage.core.fields import Count, Fraction, Natural, Positive, Size
from tutelage.maths.reward_units import RewardUnits
from tutelage.nets.actor import Actor
from tutelage.nets.trained import Networks
from tutelage.parts.context import UpdateContext
from tutelage.parts.optimize import Metrics
from tutelage.parts.setup import Setup
from tutelage.parts.spec import Spec

State = TypeVar("State")
Lookahead: TypeAlias = Annotated[int, Meta(ge=1, le=100)]


@runtime_checkable
class Learner(Protocol[State]):
    """A way to improve an Actor from batches. It has the settings of its spec's regime, which are
    below; cloning needs none."""

    spec: ClassVar[Spec]

    @property
    def batch_size(self) -> int: ...

    def init(self, setup: Setup) -> State: ...

    def update(
        self, state: State, batch: Batch, context: UpdateContext
    ) -> tuple[State, Metrics]: ...

    def networks(self, state: State) -> Networks:
        """Those to act with and to ship. They must be a part of the state, not computed."""


@dataclass(frozen=True)
class OnPolicy:
    """The settings of a Learner that uses each rollout for a few updates, and then drops it."""

    rollout_steps: Count = 128
    """A rollout has this many steps for each environment or agent."""
    rollout_size: Count | None = None
    """How many steps a rollout has in all, from however many environments, agents and workers. It
    takes the place of `rollout_steps`."""
    time_horizon: Count | None = None
    """After how many steps of an episode a return is cut, and the rest of it estimated. None cuts
    only at the end of a rollout."""
    epochs: Size = 1
    """How many passes the learner makes over each rollout."""
    batch_size: Size = 256
    """How many steps each update learns from."""
    discount: Fraction = 0.99
    """The factor by which a reward is discounted for each step that it lies ahead (γ)."""

    def prepare(self, state: Any, rollout: Batch, envs: int) -> tuple[Any, dict[str, Any]]:
        """The new state, and the columns that the updates need, such as `advantage`. Rows are in
        order of time, and within one time in order of environment."""
        raise NotImplementedError


@dataclass(frozen=True)
class OffPolicy:
    """The settings of a Learner that draws its batches from a replay buffer."""

    batch_size: Size = 128
    """How many steps each update learns from."""
    buffer_size: Count | None = None
    """How many steps the replay buffer keeps. None takes a million, or as many as fit in 1 GiB."""
    warmup_steps: Natural | None = None
    """How many steps are collected before the first update. They are random unless the policy comes
    from another run. None takes a tenth of the run, but from 500 to 5000."""
    updates_per_step: Positive = 1.0
    """How many updates are made for each environment step."""
    discount: Fraction = 0.98
    """The factor by which a reward is discounted for each step that it lies ahead (γ)."""
    n_steps: Lookahead = 1
    """How many steps of real rewards a target adds up before it bootstraps from a critic."""
    demo_share: Fraction | None = 0.0
    """The share of each batch that is drawn from the run's data. None makes its rows as likely as
    any other."""


@dataclass(frozen=True)
class Offline:
    """The settings of a Learner that improves on a log, with no environment."""

    batch_size: Size = 256
    """How many steps each update learns from."""
    discount: Fraction = 0.98
    """The factor by which a reward is discounted for each step that it lies ahead (γ)."""
    reward_scale: Positive | None = None
    """The factor that rewards are multiplied by. None takes 1 over their root mean square."""
    reward_offset: float | None = None
    """The amount that is taken from every reward, in a way that keeps the best policy. None takes
    their mean, if that dwarfs their variation, no episode terminates and `reward_scale` is left
    out."""
    anneal_updates: Count = 3000
    """After t updates, learning rates are divided by 1 + t / `anneal_updates`."""

    @property
    def reward_units(self) -> RewardUnits:
        offset = self.reward_offset or 0.0
        return RewardUnits(self.reward_scale or 1.0, offset, self.discount * bool(offset))


def reward_units_of(learner: Any) -> RewardUnits:
    units: RewardUnits = learner.reward_units if learner.spec.regime == "offline" else RewardUnits()
    return units


def discount_of(learner: Any) -> float:
    return 1.0 if learner.spec.regime in ("cloning", "model") else float(learner.discount)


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
