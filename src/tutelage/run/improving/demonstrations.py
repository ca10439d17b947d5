"""What the plan measures of the demonstrations' rewards."""

import math

import numpy as np

from tutelage.data.checks.comparable import why_incomparable
from tutelage.data.dataset import Dataset
from tutelage.data.table import all_rewards
from tutelage.maths.statistics import standard_error

MARGIN = 0.15
"""By what share a policy may miss the demonstrations' return, and still count as their equal."""

HORIZONS = 50, 100
"""The shortest and the longest that the plan's critics look ahead, in steps."""

LONGEST_RETURN = 3


def is_rewarded(dataset: Dataset) -> bool:
    return dataset.returns is not None and bool(all_rewards(dataset).any())


def episode_length(ending_rate: float, time_limit: int | None) -> float:
    """The length of a whole episode, though the recorded ones may be fragments."""
    return min(time_limit or math.inf, 1 / (ending_rate or 1e-3))


def level(
    dataset: Dataset, imitated: Dataset, ending_rate: float, time_limit: int | None
) -> dict[str, float]:
    """A tether's `level`, a margin under the return of the episodes that are imitated, and its
    `error`. That reaches down to what the demonstrator is sure to earn: the mean of all episodes
    less two standard errors."""
    returns, best = dataset.returns, imitated.returns
    assert returns is not None and best is not None
    if dataset.steps < 2 * len(dataset) or why_incomparable(dataset, time_limit):
        # Fragments of episodes stand for whole ones that earn at their rate.
        whole = episode_length(ending_rate, time_limit)
        returns, best = (
            returns * whole * len(dataset) / dataset.steps,
            best * whole * len(imitated) / imitated.steps,
        )
    hoped = best.mean() - MARGIN * abs(best.mean())
    error = max(0.0, hoped - returns.mean() + 2 * standard_error(returns))
    return {"level": float(f"{hoped:.4g}"), "error": float(f"{error:.4g}")}


def lookahead(dataset: Dataset, ending_rate: float) -> dict[str, float]:
    """Critics learn sooner by a short horizon, but it must reach to whatever matters next: the
    following reward that counts, or the end of the task.
    Rare rewards need longer returns to travel back."""
    sizes = np.abs(all_rewards(dataset), dtype=float)
    between_rewards = len(sizes) * (sizes**2).sum() / sizes.sum() ** 2
    wait = max(between_rewards, 1 / ending_rate if ending_rate else 0)
    return {
        "discount": round(1 - 1 / float(np.clip(wait, *HORIZONS)), 3),
        "n_steps": min(round(math.sqrt(between_rewards)), LONGEST_RETURN),
    }


def reward_weight(dataset: Dataset) -> float:
    """The weight at which the demonstrations earn about 1 a step, as from a discriminator. A rare
    reward is held to what critics can soon reach."""
    sizes = np.abs(all_rewards(dataset))
    return float(f"{min(1 / sizes.mean(), 100 / sizes.max()):.3g}")
