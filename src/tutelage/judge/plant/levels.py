"""The mean reward for a step, with an interval.

That covers how much the members differ, and how much the pieces of the log do. The true plant is
like one more member, and not like their mean.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Bool, Float

from tutelage.core.errors import InputError
from tutelage.judge.plant.trials import TOO_FEW
from tutelage.maths.statistics import student_interval

PIECES = 32
"""Into which a whole log is cut, for the interval of its own rewards."""

MAX_CORRELATION = 0.8


class Level(NamedTuple):
    mean: float
    error: float
    pieces: int

    @property
    def interval(self) -> tuple[float, float]:
        return student_interval(self.mean, self.error, self.pieces)

    def widened(self, error: float) -> "Level":
        return self._replace(error=math.hypot(self.error, error))

    def discounted(self, discount: float) -> dict[str, Any]:
        """As a discounted return, the scale of the other estimates."""
        interval = tuple(end / (1 - discount) for end in self.interval)
        return {"value": self.mean / (1 - discount), "interval": interval, "step_reward": self.mean}


class Totals(NamedTuple):
    rewards: Float[np.ndarray, "members pieces"]
    steps: Float[np.ndarray, " pieces"]

    @classmethod
    def of(
        cls, rewards: Float[np.ndarray, "steps copies"], counts: Bool[np.ndarray, "steps pieces"]
    ) -> "Totals":
        if (used := counts.any(axis=0)).sum() < 2:
            raise InputError(TOO_FEW)
        by_member = np.asarray(rewards, float).reshape(len(counts), -1, counts.shape[1])
        return cls(np.sum(by_member * counts[:, None], axis=0)[:, used], counts.sum(axis=0)[used])

    def less(self, other: "Totals") -> "Totals":
        return self._replace(rewards=self.rewards - other.rewards)

    def level(self, control: "tuple[Totals, Level] | None" = None) -> Level:
        """A `control` is what the incumbent earned in these pieces, and in the whole log. It shows
        how much harder or easier than usual they were (a regression estimator)."""
        means, pieces = self.rewards.sum(axis=1) / self.steps.sum(), len(self.steps)
        mean, departures = float(means.mean()), self.departures()
        variance = float(means.var(ddof=1)) if len(means) > 1 else 0.0
        if control is not None and pieces > 4:
            (theirs, whole), pieces = control, pieces - 1
            others = theirs.departures()
            slope = float(departures @ others / (others @ others + 1e-30))
            mean -= slope * (theirs.level().mean - whole.mean)
            departures = departures - slope * others
            variance += (slope * whole.error) ** 2
        variance += departures @ departures * len(self.steps) / (pieces - 1)
        return Level(mean, math.sqrt(variance), pieces)

    def departures(self) -> Float[np.ndarray, " pieces"]:
        """Of each piece from the mean, as shares of all the steps."""
        rewards, total = self.rewards.mean(axis=0), self.steps.sum()
        return np.asarray((rewards - rewards.sum() / total * self.steps) / total)


def level_of_a_log(rewards: Float[np.ndarray, " rows"]) -> Level:
    """Slow drifts make neighbouring pieces alike, which widens the interval as for AR(1)."""
    pieces = np.array_split(rewards, min(PIECES, len(rewards)))
    totals = Totals(np.array([list(map(np.sum, pieces))]), np.array(list(map(len, pieces))))
    level, departures = totals.level(), totals.departures()
    alike = departures[1:] @ departures[:-1] / (departures @ departures + 1e-30)
    alike = min(max(float(alike), 0), MAX_CORRELATION)
    return level._replace(error=level.error * math.sqrt((1 + alike) / (1 - alike)))
