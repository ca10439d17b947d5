"""What the parts of a run offer one another.

A part is an immutable object whose fields are its settings. All that changes lives in a state,
a pytree of arrays, which its pure methods take and return.
"""

from dataclasses import dataclass
from typing import Protocol, TypeAlias, TypeVar

import numpy as np
from jaxtyping import Array, Float, Int, PRNGKeyArray

from tutelage.core.batch import Batch
from tutelage.nets.actor import Actor
from tutelage.nets.blueprint import Blueprint

Metrics: TypeAlias = dict[str, Array]
State = TypeVar("State")


@dataclass(frozen=True)
class Tick:
    """What one update knows besides its batch."""

    key: PRNGKeyArray
    updates: Int[Array, ""]
    """How many came before this one."""


class Learner(Protocol[State]):
    """A way to improve an Actor from batches."""

    @property
    def batch_size(self) -> int: ...

    def init(self, blueprint: Blueprint, rng: np.random.Generator) -> State: ...

    def update(self, state: State, batch: Batch, tick: Tick) -> tuple[State, Metrics]: ...

    def actor(self, state: State) -> Actor:
        """The one to evaluate and to ship."""

    def score(self, actor: Actor, batch: Batch) -> dict[str, Float[Array, " rows"]]:
        """The `loss`, and any other measures, of rows that were held out."""
