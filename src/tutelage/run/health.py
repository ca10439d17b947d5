"""Watches: each reads the lines of the log as they come, and may answer with a warning."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import TypeAlias

Watch: TypeAlias = Callable[[int, Mapping[str, float]], str | None]
"""Given the run's steps and a line. After its first warning it is not asked again."""

WINNING_ACCURACY = 0.98
LASTING_SHARE = 0.4
LASTING_LINES = 3


@dataclass
class LastingWin:
    """A discriminator leads at first in any run, so only a lead that lasts counts."""

    name: str
    total: int
    since: int | None = None
    lines: int = 0

    def __call__(self, steps: int, line: Mapping[str, float]) -> str | None:
        if (accuracy := line.get(f"{self.name}/accuracy")) is None:
            return None
        if accuracy < WINNING_ACCURACY:
            self.since, self.lines = None, 0
            return None
        self.since, self.lines = steps if self.since is None else self.since, self.lines + 1
        if self.lines < LASTING_LINES or steps - self.since < LASTING_SHARE * self.total:
            return None
        key = f"rewards.{self.name}"
        return (
            f"The discriminator has told the policy from the demonstrations almost without fail "
            f"since step {self.since:,}, so its reward teaches little. Look for something that "
            "gives them away and that the policy cannot change, such as other action units, "
            f"wrappers or settings of the environment. Otherwise lower {key}.learning_rate, raise "
            f"{key}.gradient_penalty, or set {key}.inputs=states."
        )
