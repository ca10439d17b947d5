"""Watches: each reads the lines of the log as they come, and may answer with a warning."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, TypeAlias

from tutelage.config.settings import Settings
from tutelage.data.dataset import Dataset
from tutelage.data.table import all_rewards
from tutelage.maths.statistics import value_bounds

Watch: TypeAlias = Callable[[int, Mapping[str, float]], str | None]
"""Given the run's steps and a line. After its first warning it is not asked again."""

WINNING_ACCURACY = 0.995
LASTING_SHARE = 0.4
LASTING_LINES = 3

MARGIN = 0.1
"""The share of their range by which values may pass their bounds, as estimates do."""


def watches(settings: Settings, learner: Any, dataset: Dataset | None) -> list[Watch]:
    found: list[Watch] = [LastingWin(name, settings.steps or 0) for name in settings.rewards]
    if learner.spec.regime == "offline" and dataset is not None and learner.discount < 1:
        rewards = all_rewards(dataset)
        found.append(ImpossibleValues(*value_bounds(rewards, learner.discount)))
    return found


@dataclass(frozen=True)
class ImpossibleValues:
    low: float
    high: float

    def __call__(self, steps: int, line: Mapping[str, float]) -> str | None:
        value, margin = line.get("critic/value_mean", 0), MARGIN * (self.high - self.low or 1)
        if self.low - margin <= value <= self.high + margin:
            return None
        return (
            f"At update {steps:,} the mean Q-value is {value:.4g}, but the log's rewards allow "
            f"only {self.low:.4g} to {self.high:.4g}. The Q-values have diverged, "
            "so do not trust this policy. Keep it closer to the log (learner.conservative_weight, "
            "learner.actor_penalty), lower learner.discount, or use --algo iql."
        )


@dataclass
class LastingWin:
    """A discriminator leads at first in any run, so only a lead that lasts counts. Once the
    tether is released, the policy is meant to leave the demonstrations."""

    name: str
    total: int
    since: int | None = None
    lines: int = 0

    def __call__(self, steps: int, line: Mapping[str, float]) -> str | None:
        if (accuracy := line.get(f"{self.name}/accuracy")) is None:
            return None
        if accuracy < WINNING_ACCURACY or line.get("tether/strength", 1) < 0.5:
            self.since, self.lines = None, 0
            return None
        self.since, self.lines = steps if self.since is None else self.since, self.lines + 1
        if self.lines < LASTING_LINES or steps - self.since < LASTING_SHARE * self.total:
            return None
        key = f"rewards.{self.name}"
        return (
            f"The discriminator has separated the policy from the demonstrations almost perfectly "
            f"since step {self.since:,}, so its reward teaches little. Look for something that "
            "gives them away and that the policy cannot change, such as other action units, "
            f"wrappers or settings of the environment. Otherwise lower {key}.learning_rate, raise "
            f"{key}.gradient_penalty, or show it less with {key}.inputs."
        )
