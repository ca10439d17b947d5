"""What a policy has earned in its trials, and how sure it is that another does better."""

import math
from typing import NamedTuple


class Record(NamedTuple):
    episodes: float = 0
    mean: float = 0
    squares: float = 0
    """The sum of the scores' squared distances from their mean."""
    successes: float = 0

    def add(self, score: float, success: bool = False) -> "Record":
        return self.join(Record(1, score, 0, success))

    def join(self, other: "Record") -> "Record":
        episodes, gap = self.episodes + other.episodes, other.mean - self.mean
        share = other.episodes / episodes
        squares = self.squares + other.squares + gap**2 * self.episodes * share
        return Record(episodes, self.mean + gap * share, squares, self.successes + other.successes)

    @property
    def success_rate(self) -> float:
        return self.successes / self.episodes

    @property
    def deviation(self) -> float:
        return math.sqrt(self.squares / self.episodes)

    @property
    def error(self) -> float:
        """The standard error of the mean."""
        return self.deviation / math.sqrt(self.episodes)

    @property
    def of_successes(self) -> "Record":
        """The same episodes, scored 1 for a success and 0 for a failure."""
        rate = self.success_rate
        return Record(self.episodes, rate, self.successes * (1 - rate), self.successes)

    def lead_over(self, other: "Record") -> float | None:
        """In standard errors, as they would be if both were one policy's. None if every episode
        has scored the same."""
        both = self.join(other)
        if both.deviation <= 1e-9 * abs(both.mean):
            return None
        variance = both.squares / (both.episodes - 1) * (1 / self.episodes + 1 / other.episodes)
        return (self.mean - other.mean) / math.sqrt(variance)

    @property
    def lower_bound(self) -> float:
        """The mean less its standard error, so that of two equals the steadier wins."""
        return self.mean - self.error
