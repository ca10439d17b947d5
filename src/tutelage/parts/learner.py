"""What a learner offers to the drivers, and the settings that each regime gives it."""

import dataclasses
import functools
from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from typing import Annotated, Any, ClassVar, TypeAlias

from jaxtyping import Array, Float
from msgspec import Meta

from tutelage.core.batch import Batch
from tutelage.core.fields import Count, Fraction, Natural, Positive, Size
from tutelage.maths.losses import imitation
from tutelage.maths.reward_units import RewardUnits
from tutelage.nets.actor import Actor
from tutelage.nets.trained import Networks
from tutelage.parts.context import UpdateContext
from tutelage.parts.optimize import Metrics
from tutelage.parts.setup import Setup
from tutelage.parts.spec import Regime, Spec

Lookahead: TypeAlias = Annotated[int, Meta(ge=1, le=100)]


def closeness(actor: Actor, batch: Batch) -> dict[str, Float[Array, " rows"]]:
    return imitation(actor(batch.inputs, batch.mask), batch.action)


@dataclass(frozen=True)
class Learner(ABC):
    """A way to improve a policy from batches. A direct subclass clones; one that learns from
    rewards derives from Offline, OffPolicy or OnPolicy.

    It is a frozen dataclass whose fields are its settings. All that changes is in its state, a
    pytree that its pure methods take and return.
    """

    spec: ClassVar[Spec] = Spec("cloning")

    batch_size: Size = 128
    """How many steps each update learns from."""

    @abstractmethod
    def init(self, setup: Setup) -> Any:
        """The first state."""

    @abstractmethod
    def update(self, state: Any, batch: Batch, context: UpdateContext) -> tuple[Any, Metrics]:
        """The state after one batch, and some numbers for the log. JAX compiles it."""

    @abstractmethod
    def networks(self, state: Any) -> Networks:
        """Those to act with and to ship. They must be a part of the state, not computed."""

    def score(self, actor: Actor, batch: Batch) -> dict[str, Float[Array, " rows"]]:
        """The measures by which held-out steps are judged. Early stopping goes by `loss`."""
        return closeness(actor, batch)

    @property
    def takes_raw_rewards(self) -> bool:
        """Whether the environment's rewards reach it in their own units, when it learns online."""
        return False


@dataclass(frozen=True)
class Offline(Learner):
    """A Learner that improves on a log, with no environment."""

    spec: ClassVar[Spec] = Spec("offline")

    batch_size: Size = 256
    discount: Fraction = 0.98
    """The factor by which a reward is discounted for each step that it lies ahead (γ)."""
    reward_scale: Positive | None = None
    """The factor that rewards are multiplied by. None takes 1 over their root mean square."""
    reward_offset: float | None = None
    """The amount that is subtracted from every reward, in a way that keeps the best policy. None
    takes their mean if that dwarfs their variation, no episode terminates and `reward_scale` is
    left out, and otherwise 0."""


@dataclass(frozen=True)
class OffPolicy(Learner):
    """A Learner that draws its batches from a replay buffer, or with `offline` from a log."""

    spec: ClassVar[Spec] = Spec("off-policy")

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
    """The share of each batch that is drawn from the run's data, rather than from the replay
    buffer. None makes a recorded step as likely as a collected one."""


@dataclass(frozen=True)
class OnPolicy(Learner):
    """A Learner that uses each rollout for a few updates, and then drops it."""

    spec: ClassVar[Spec] = Spec("on-policy")

    batch_size: Size = 256
    rollout_steps: Count = 128
    """How many steps a rollout has for each environment or agent."""
    rollout_size: Count | None = None
    """How many steps a rollout has in all, from however many environments, agents and workers. None
    leaves that to `rollout_steps`."""
    time_horizon: Count | None = None
    """After how many steps of an episode a return is cut, and the rest of it estimated. None cuts
    only at the end of a rollout."""
    epochs: Size = 1
    """How many passes the learner makes over each rollout."""
    discount: Fraction = 0.99
    """The factor by which a reward is discounted for each step that it lies ahead (γ)."""

    @abstractmethod
    def prepare(self, state: Any, rollout: Batch, envs: int) -> tuple[Any, dict[str, Any]]:
        """The new state, and the columns that the updates need, such as `advantage`. Rows are in
        order of time, and within one time in order of environment."""


BASES: dict[Regime, type] = {
    "cloning": Learner,
    "model": Learner,
    "offline": Offline,
    "off-policy": OffPolicy,
    "on-policy": OnPolicy,
}
"""The class that has each regime's settings."""


@functools.cache
def from_log(learner: type[Any]) -> type[Any]:
    """An off-policy learner as an offline one. It gains the settings for a log's rewards, and loses
    those of the replay buffer."""
    kept = {each.name for each in dataclasses.fields(Offline)}
    lost = [each for each in dataclasses.fields(OffPolicy) if each.name not in kept]
    return dataclasses.make_dataclass(
        learner.__name__,
        [(each.name, each.type, field(default=each.default, init=False)) for each in lost],
        bases=(learner, Offline),
        namespace={"spec": dataclasses.replace(learner.spec, regime="offline")},
        frozen=True,
    )


def reward_units_of(learner: Any) -> RewardUnits:
    if learner.spec.regime != "offline":
        return RewardUnits()
    offset = learner.reward_offset or 0.0
    return RewardUnits(learner.reward_scale or 1.0, offset, learner.discount * bool(offset))


def discount_of(learner: Any) -> float:
    return 1.0 if learner.spec.regime in ("cloning", "model") else float(learner.discount)
