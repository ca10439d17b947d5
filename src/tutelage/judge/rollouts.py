"""Judging a policy by playing it."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from tutelage.envs.play import turns
from tutelage.envs.players import Player
from tutelage.envs.stepper import Stepper
from tutelage.maths.statistics import mean_interval


@dataclass(frozen=True)
class Evaluation:
    """The undiscounted return and the length of each episode played."""

    returns: tuple[float, ...]
    lengths: tuple[int, ...]

    @property
    def episodes(self) -> int:
        return len(self.returns)

    @property
    def return_mean(self) -> float:
        return float(np.mean(self.returns))

    @property
    def return_interval(self) -> tuple[float, float] | None:
        """The 95% confidence interval of the mean; None after a single episode."""
        return mean_interval(np.array(self.returns))

    def __str__(self) -> str:
        if (interval := self.return_interval) is None:
            return f"{self.return_mean:.5g} (one episode)"
        low, high = interval
        span = f"95% interval {low:.5g} to {high:.5g}"
        return f"{self.return_mean:.5g} ({span}, {self.episodes} episodes)"


def roll_out(stepper: Stepper, player: Player, episodes: int, seed: int) -> Evaluation:
    *_, evaluation = filter(None, rolling_out(stepper, player, episodes, seed))
    return evaluation


def rolling_out(
    stepper: Stepper, player: Player, episodes: int, seed: int
) -> Iterator[Evaluation | None]:
    """None after every step, so that a worker can show that it lives, and then the result."""
    returns, lengths = np.zeros(episodes), np.zeros(episodes, int)
    for numbers, (_, _, outcome, _) in turns(stepper, player, episodes, seed):
        returns[numbers[outcome.real]] += outcome.reward[outcome.real]
        lengths[numbers[outcome.real]] += 1
        yield None
    yield Evaluation(tuple(returns.tolist()), tuple(lengths.tolist()))
