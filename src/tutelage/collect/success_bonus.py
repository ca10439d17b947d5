"""Rewarding a success, where it ends the episode and so forfeits later rewards.

With `success_bonus`, a success that terminates the episode is rewarded as if it went on for ever,
at that multiple of the best reward of any step that did not terminate. If no such step has a
positive reward, there is no bonus. While there is one, the guard and the verdict go by successes
alone. Recordings have no success flags, so a replayed termination counts as a success unless a
failure in the environment has ended with as high a reward.
"""

import math

import numpy as np
from jaxtyping import Float

from tutelage.collect.local import Step
from tutelage.core.batch import Batch
from tutelage.envs.success import SUCCESS

LONGEST_HORIZON = 1000
"""Steps, for a discount near 1."""


class SuccessBonus:
    """A success is an absorbing state, which earns a `multiple` of the best reward of any step that
    ended nothing. Where no such step earns anything, ending is best already."""

    def __init__(self, multiple: float, discount: float) -> None:
        self._worth = multiple * discount / max(1 - discount, 1 / LONGEST_HORIZON)
        self._best, self._best_failure, self._has_ended_well = 0.0, -math.inf, False

    @property
    def amount(self) -> float:
        """Rounded, so that it seldom changes. It is 0 until a success has ended an episode."""
        return float(f"{self._worth * self._best:.2g}") if self._has_ended_well else 0.0

    def watch(self, step: Step) -> None:
        if step.success is None:
            return
        ended, won = step.real & step.rows.terminated, step.success == SUCCESS
        self._best = step.reward[step.real & ~ended].max(initial=self._best)
        self._best_failure = step.reward[ended & ~won].max(initial=self._best_failure)
        self._has_ended_well |= bool((ended & won).any())

    def added(self, step: Step) -> Step:
        """The rows that are learned from get it. Returns are counted without it."""
        if step.success is None or not self.amount:
            return step
        return step._replace(rows=self._given(step.rows, step.success == SUCCESS))

    def added_to_demonstrations(self, demos: Batch) -> Batch:
        """They have no flags. A termination counts as a success if no failure earned as much."""
        if demos.reward is None or not self.amount:
            return demos
        return self._given(demos, demos.reward > self._best_failure)

    def _given(self, rows: Batch, won: np.ndarray) -> Batch:
        bonus = np.float32(self.amount) * (rows.terminated & won)
        return rows._replace(reward=rows.reward + bonus)

    @property
    def state(self) -> Float[np.ndarray, " 3"]:
        return np.array([self._best, self._best_failure, self._has_ended_well])

    @state.setter
    def state(self, state: Float[np.ndarray, " 3"]) -> None:
        self._best, self._best_failure, self._has_ended_well = *state[:2], bool(state[2])
