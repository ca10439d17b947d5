"""Holding a learner to the demonstrations only while it earns less than they do."""

from dataclasses import dataclass

import numpy as np

from tutelage.core.fields import Count

RECENT = 10
"""Episodes."""


@dataclass(frozen=True)
class TetherSettings:
    level: float | None = None
    """The mean return of recent episodes above which imitation is released. None turns the tether
    off, so that the weights of imitation stay."""
    release_steps: Count = 30_000
    """Over how many steps at `level` or above the weights of imitation fall to 0. Below it, they
    rise twice as fast."""


class Tether:
    """Its strength multiplies the weights of cloning losses and of the rewards that learn."""

    def __init__(self, settings: TetherSettings) -> None:
        self._settings, self.strength = settings, 1.0
        self._recent = np.full(RECENT, np.nan)

    def finish(self, earned: float, length: int) -> None:
        """Told of every episode's end."""
        assert self._settings.level is not None
        self._recent = np.append(self._recent[1:], earned)
        change = (-1 if np.nanmean(self._recent) >= self._settings.level else 2) * length
        self.strength = min(max(self.strength + change / self._settings.release_steps, 0), 1)

    def take_metrics(self) -> dict[str, float]:
        return {"tether/strength": self.strength}

    @property
    def state(self) -> np.ndarray:
        return np.append(self._recent, self.strength)

    @state.setter
    def state(self, state: np.ndarray) -> None:
        self._recent, self.strength = state[:-1], float(state[-1])
