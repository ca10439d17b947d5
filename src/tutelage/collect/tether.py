"""Holding a learner to the demonstrations only while it earns less than they do."""

from dataclasses import dataclass

import numpy as np

from tutelage.core.fields import Count, Weight
from tutelage.maths.statistics import standard_error

RECENT = 10
"""How many training episodes the return is averaged over."""


@dataclass(frozen=True)
class TetherSettings:
    level: float | None = None
    """The return above which the weights of imitation fall. It is compared with the mean of recent
    training episodes, corrected for what exploration costs them. None turns the tether off, so that
    the weights stay."""
    error: Weight = 0.0
    """By how much `level` may be too high, since the demonstrations may have been lucky. Returns
    that are at most this far below it also lower the weights of imitation, but three times as
    slowly."""
    release_steps: Count = 30_000
    """Over how many steps the weights of imitation fall to 0 while returns are at `level` or above.
    While returns are more than `error` below it, the weights rise twice as fast."""


class Tether:
    """Its strength multiplies the weights of cloning losses and of the rewards that learn."""

    def __init__(self, settings: TetherSettings, total: int) -> None:
        self._settings, self._total, self.strength = settings, total, 1.0
        self._recent, self._cost_of_noise = np.full(RECENT, np.nan), 0.0
        self._tried = np.nan
        self.knows_level = True
        """If not, its strength falls evenly over the run."""

    def finish(self, earned: float, length: int, on_trial: bool = False, reach: float = 1) -> None:
        """Told of every episode's end. Where a careful guard gave the learner only a share
        `reach` of each action, the strength falls by no more than that share."""
        assert self._settings.level is not None
        if not on_trial:
            oldest, self._recent = self._recent[0], np.append(self._recent[1:], earned)
            if np.isnan(oldest):  # The first trial comes before there is any episode to compare.
                self._compare()
        if not self.knows_level:
            change = -length / self._total
        elif np.isnan(self._recent[-1]):
            change = 0.0
        else:
            recent = self._recent[~np.isnan(self._recent)]
            # It tightens faster than it yields, so luck alone would keep it tight.
            at_best = recent.mean() + standard_error(recent) + self._cost_of_noise
            lack = self._settings.level - at_best
            pace = -1 if lack <= 0 else -1 / 3 if lack <= self._settings.error else 2
            change = pace * length / self._settings.release_steps
        self.strength = min(max(self.strength + change, 1 - reach), 1)

    def hear_of_trial(self, earned: float) -> None:
        """Told of a trial's return, which is the learner's without exploration noise."""
        self._tried = earned
        self._compare()

    def take_metrics(self) -> dict[str, float]:
        return {"tether/strength": self.strength}

    @property
    def state(self) -> np.ndarray:
        return np.append(self._recent, [self.strength, self._cost_of_noise, self._tried])

    @state.setter
    def state(self, state: np.ndarray) -> None:
        self._recent = state[:RECENT]
        self.strength, self._cost_of_noise, self._tried = state[RECENT:].tolist()

    def _compare(self) -> None:
        if not np.isnan([self._tried, self._recent[-1]]).any():
            self._cost_of_noise = max(0.0, self._tried - float(np.nanmean(self._recent)))
