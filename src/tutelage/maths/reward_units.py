"""Rewards in units that suit critics, whatever units a task gives them in."""

import math
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Bool, Float

DOMINANT = 10.0
"""A mean reward that is this many deviations from 0 is an offset, and is taken out."""

OFFSET_ROWS = 256
"""Fewer steps may all come from one spot, where the reward happens to stand still."""

LARGEST = 100.0
"""About the largest reward of one step once it is scaled."""


class RewardUnits(NamedTuple):
    """Critics learn scale × (Q − offset / (1 − γ)). That is shaping by a constant potential (Ng et
    al., 1999), so the best policy stays the same even where episodes terminate."""

    scale: Any = 1.0
    offset: Any = 0.0
    discount: Any = 0.0

    @property
    def is_identity(self) -> bool:
        return bool(self.scale == 1 and self.offset == 0)

    def applied(self, reward: Any, terminated: Any) -> Any:
        """To arrays of NumPy or of JAX. A termination forfeits all later offsets."""
        if isinstance(self.offset, float) and not self.offset:
            return self.scale * reward
        later = self.offset * self.discount / (1 - self.discount)
        return self.scale * (reward - self.offset - terminated * later)

    def value_of(self, learned: Any) -> Any:
        """A critic's value, in the task's units."""
        return learned / self.scale + self.offset / (1 - self.discount)


def offset_of(count: float, mean: float, deviation: float, ends: float, discount: float) -> float:
    """Where episodes terminate, the level of the reward is what makes lasting worth while."""
    dominant = count >= OFFSET_ROWS and 0 < DOMINANT * deviation < abs(mean) < 1e7 * deviation
    return mean if dominant and not ends and discount < 1 else 0.0


class RewardMeter:
    """Takes the units from the rewards that a learner has collected by its first update, or from
    the first that is not 0. The scale is a power of ten, so rewards near 1 stay as they are.

    With `follows`, the scale falls later if a rare prize would be far larger than critics reach.
    """

    OFF, WAITING, SETTLED = range(3)

    def __init__(self, discount: float, follows: bool, on: bool) -> None:
        self._discount, self._follows = discount, follows
        self._phase = self.WAITING if on else self.OFF
        self._exponent, self._offset, self._largest = 0.0, 0.0, 0.0
        self._sums = np.zeros(5)
        """Of 1, of a reward's presence, of the reward, of its square, and of the terminations."""

    @property
    def units(self) -> RewardUnits:
        return RewardUnits(10.0**self._exponent, self._offset, self._discount * bool(self._offset))

    def adopt(self, units: RewardUnits) -> None:
        """Those in which the learner's critics have learned so far."""
        self._phase, self._offset = self.SETTLED, units.offset
        self._exponent = round(math.log10(units.scale), 12)

    def add(self, rewards: Float[np.ndarray, " rows"], ended: Bool[np.ndarray, " rows"]) -> None:
        if self._phase == self.WAITING:
            values = np.asarray(rewards, float)
            counts = len(values), np.count_nonzero(values)
            self._sums += np.array([*counts, values.sum(), values @ values, np.sum(ended)])
        if self._phase != self.OFF and self._follows:
            distances = [abs(each - self._offset) for each in rewards.tolist()]
            self._largest = max([self._largest, *distances])

    def settled(self) -> RewardUnits:
        """For the updates that are about to be made."""
        count, rewarded, total, squares, ends = self._sums.tolist()
        if self._phase == self.WAITING and squares:
            mean = total / count
            deviation = math.sqrt(max(squares / count - mean**2, 0))
            self._offset = offset_of(count, mean, deviation, ends, self._discount)
            size = deviation if self._offset else math.sqrt(squares / rewarded)
            self._phase, self._exponent = self.SETTLED, _power(1 / size)
            self._largest *= not self._offset
        if self._phase == self.SETTLED and self._largest * 10.0**self._exponent > LARGEST:
            self._exponent = min(self._exponent, _power(LARGEST / self._largest))
        return self.units

    @property
    def state(self) -> Float[np.ndarray, " 9"]:
        """All zeros stand for one that is off."""
        return np.array([self._phase, self._exponent, self._offset, self._largest, *self._sums])

    @state.setter
    def state(self, state: Float[np.ndarray, " 9"]) -> None:
        phase, exponent, self._offset, self._largest = state[:4].tolist()
        self._phase, self._exponent, self._sums = int(phase), exponent, state[4:].copy()


def _power(scale: float) -> int:
    """Of the nearest power of ten that float32 can hold."""
    return min(max(round(math.log10(scale)), -30), 30)
