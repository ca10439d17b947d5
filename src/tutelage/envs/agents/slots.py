"""One agent's place in a copy, which joins each of its decisions to the outcome."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool

from tutelage.envs.agents.parallel import AgentId
from tutelage.envs.success import NO_FLAG


class Observed(NamedTuple):
    """It shares no memory with the environment, which may write into its arrays again."""

    leaves: tuple[np.ndarray, ...]
    """One observation's arrays, each as one row."""
    mask: Bool[np.ndarray, " choices"] | None


class Result(NamedTuple):
    """The outcome of one decision."""

    observed: Observed
    reward: float
    terminated: bool
    truncated: bool


@dataclass
class Slot:
    """It is vacant, or its agent decides now, or its agent waits for a decision's outcome."""

    agent: AgentId
    shown: Observed
    """What its latest decision was made on, which stays valid whatever the slot does later."""
    deciding: bool = False
    waiting: bool = False
    decisions: int = 0
    """How many it has made in the current episode."""
    waited: int = 0
    reward: float = 0.0
    """The sum since the latest decision."""
    success: int = NO_FLAG
    """The highest flag since the latest decision."""

    def ask(self, observed: Observed) -> None:
        self.shown, self.deciding, self.waiting = observed, True, False

    def decide(self) -> None:
        self.deciding, self.waiting = False, True
        self.decisions += 1
        self.waited, self.reward, self.success = 0, 0.0, NO_FLAG

    def vacate(self) -> None:
        self.deciding, self.waiting, self.decisions = False, False, 0
