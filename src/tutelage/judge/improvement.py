"""The verdict on whether a run has improved on the policy that it started from.

A run that starts from a clone, by an earlier stage or by `--init`, has `improvement` in its JSON
and on its `Run`:

- `start` and `end` are the mean results of the starting policy and the last one, on the same new
  starting states.
- `interval` is the 95% interval of `end` minus `start`. It is exactly 0 if the starting policy is
  still deployed.
- `verdict` is `better` or `worse` if the interval excludes 0, and otherwise `unknown`.
- `measure` is `success_rate` or `return`. Successes decide, unless both policies always fail, or
  both always succeed and a success forfeits no reward.
- `episodes` is how many episodes each policy ran, which `evaluation.verdict_episodes` sets. They do
  not count among the run's steps.

The interval is Student's, over the differences within pairs of episodes. A sample may miss a rare
failure, so two extreme pairs are added, one in which everything was lost and one in which
everything was gained.

There is no verdict with `evaluation.every=0`, or if the environment's reward has the weight 0 and
is always 0. A run with `--init` keeps a copy of its starting policy as the checkpoint `stage-0`.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from tutelage.core import fields
from tutelage.core.words import counted
from tutelage.judge.rollouts import Evaluation
from tutelage.maths.statistics import difference_interval


@dataclass(frozen=True)
class Improvement:
    """The first policy and the last, from the same new starts. Printing it gives one sentence."""

    start: float
    end: float
    interval: tuple[float, float]
    """The 95% interval of `end` less `start`."""
    verdict: Literal["better", "worse", "unknown"]
    """`unknown` if the interval holds 0."""
    measure: Literal["return", "success_rate"]
    episodes: int
    """Of each policy."""

    @classmethod
    def of(cls, start: Evaluation, end: Evaluation, success_forfeits_reward: bool) -> "Improvement":
        """Successes decide, unless both policies always fail, or always succeed and lose nothing by
        succeeding soon."""
        # Where both only repeat themselves after a while, every possible episode has been seen.
        exact = bool(start.repeats and end.repeats)
        count = start.episodes - min(start.repeats, end.repeats)
        flags = np.array([each.successes or [False] * each.episodes for each in (start, end)])
        by_success = flags.any() and (success_forfeits_reward or not flags.all())
        scores = np.array(flags if by_success else [start.returns, end.returns], float)
        before, after = scores[:, :count]
        gap = float(after.mean() - before.mean())
        low, high = gap, gap
        if not (exact or start is end):
            low, high = difference_interval(before, after, span=float(by_success))
        return cls(
            float(before.mean()),
            float(after.mean()),
            (max(low, -1.0), min(high, 1.0)) if by_success else (low, high),
            "better" if low > 0 else "worse" if high < 0 else "unknown",
            "success_rate" if by_success else "return",
            count,
        )

    @classmethod
    def stored(cls, values: Mapping[str, Any] | None) -> "Improvement | None":
        return fields.build(cls, values, "improvement.") if values else None

    def __str__(self) -> str:
        rate = self.measure == "success_rate"
        name, style = ("success", ".1%") if rate else ("return", ".4g")
        episodes = counted(self.episodes, "new episode")
        if self.interval == (0, 0):
            return f"Not improved: the {name} is still {self.end:{style}}, over {episodes}."
        opening = {"better": "Improved", "worse": "Got worse", "unknown": "No improvement is shown"}
        low, high = (f"{end:+{style}}" for end in self.interval)
        change = (
            f"a change of {low}" if low == high else f"95% interval of the change {low} to {high}"
        )
        return (
            f"{opening[self.verdict]}: the {name} went from {self.start:{style}} to "
            f"{self.end:{style}} ({change}, over {episodes} each)."
        )
