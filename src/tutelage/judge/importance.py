"""Off-policy estimates from importance weights, with bootstrap intervals over episodes.

With ρₜ = π(aₜ|sₜ) / b(aₜ|sₜ) and pₜ = ρ₀ ⋯ ρₜ, each estimates the discounted return from the start.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int

RESAMPLES = 500
MAX_LOG_WEIGHT = 300.0
"""Far past any weight that could be trusted, and short of overflowing."""

Counts = Float[np.ndarray, " episodes"]


class Steps(NamedTuple):
    """The steps of all episodes, one after another."""

    lengths: Int[np.ndarray, " episodes"]
    rewards: Float[np.ndarray, " steps"]
    discount: float

    @property
    def episode(self) -> Int[np.ndarray, " steps"]:
        return np.repeat(np.arange(len(self.lengths)), self.lengths)

    @property
    def starts(self) -> Int[np.ndarray, " episodes"]:
        return np.asarray(self.lengths.cumsum() - self.lengths)

    @property
    def time(self) -> Int[np.ndarray, " steps"]:
        return np.asarray(np.arange(len(self.rewards)) - np.repeat(self.starts, self.lengths))

    def discounted(self, terms: Float[np.ndarray, " steps"]) -> Float[np.ndarray, " episodes"]:
        return np.asarray(np.add.reduceat(self.discount**self.time * terms, self.starts))


def products(steps: Steps, log_ratios: Float[np.ndarray, " steps"]) -> Float[np.ndarray, " steps"]:
    """pₜ, by way of logarithms."""
    logs = np.concatenate([each.cumsum() for each in np.split(log_ratios, steps.starts[1:])])
    return np.asarray(np.exp(np.minimum(logs, MAX_LOG_WEIGHT)))


def mean_of(values: Float[np.ndarray, " episodes"]) -> Callable[[Counts], float]:
    return lambda counts: float(counts @ values / counts.sum())


def per_decision(steps: Steps, weights: Float[np.ndarray, " steps"]) -> Callable[[Counts], float]:
    """The mean of Σ γᵗ pₜ rₜ (Precup, Sutton and Singh, 2000)."""
    return mean_of(steps.discounted(weights * steps.rewards))


def weighted(steps: Steps, weights: Float[np.ndarray, " steps"]) -> Callable[[Counts], float]:
    """The same, with pₜ divided by its mean over episodes. Those that are over stay in that mean,
    at their last weight: otherwise a constant reward would give every policy the log's value."""
    time, episode, longest = steps.time, steps.episode, int(steps.lengths.max())
    final = weights[steps.starts + steps.lengths - 1]
    discounts = steps.discount ** np.arange(longest)

    def estimate(counts: Counts) -> float:
        counted = counts[episode] * weights
        over = np.bincount(steps.lengths, counts * final, longest + 1).cumsum()[:-1]
        total = np.bincount(time, counted) + over
        rewards = np.bincount(time, counted * steps.rewards)
        return float(discounts @ np.divide(rewards, total, out=np.zeros(longest), where=total > 0))

    return estimate


def doubly_robust(
    steps: Steps,
    weights: Float[np.ndarray, " steps"],
    q: Float[np.ndarray, " steps"],
    v: Float[np.ndarray, " steps"],
) -> Callable[[Counts], float]:
    """The mean of Σ γᵗ (pₜ (rₜ − Q(sₜ, aₜ)) + pₜ₋₁ V(sₜ)) (Jiang and Li, 2016)."""
    before = np.where(steps.time == 0, 1, np.roll(weights, 1))
    return mean_of(steps.discounted(weights * (steps.rewards - q) + before * v))


def effective_sample_size(steps: Steps, weights: Float[np.ndarray, " steps"]) -> float:
    """(Σ p)² / Σ p² over episodes, at the discount's horizon or their end."""
    horizon = round(1 / (1 - steps.discount))
    final = weights[steps.starts + np.minimum(steps.lengths, horizon) - 1]
    if not final.any():
        return 0.0
    final = final / final.max()
    return float(final.sum() ** 2 / (final**2).sum())


def tail_shape(steps: Steps, weights: Float[np.ndarray, " steps"]) -> float:
    """How steeply the largest of the episodes' discounted weights fall with their rank, on log
    scales. Above ½ their variance has no bound: a log then lacks the rare episodes that matter."""
    sums = np.sort(steps.discounted(weights))[::-1]
    tail = sums[sums > 0][: round(3 * len(sums) ** 0.5)]
    ranks = np.log(np.arange(len(tail)) + 0.5)
    return float(-np.polyfit(ranks, np.log(tail), 1)[0]) if len(tail) > 2 else 0.0


def bootstrap(
    estimate: Callable[[Counts], float], episodes: int, seed: int
) -> tuple[float, tuple[float, float] | None]:
    """The value, and the middle 95% of its values on episodes drawn again with replacement."""
    value, rng = estimate(np.ones(episodes)), np.random.default_rng([seed, 8])
    if episodes < 2:
        return value, None
    drawn = (rng.integers(episodes, size=episodes) for _ in range(RESAMPLES))
    again = [estimate(np.bincount(each, minlength=episodes).astype(float)) for each in drawn]
    low, high = np.percentile(again, [2.5, 97.5]).tolist()
    return value, (low, high)
