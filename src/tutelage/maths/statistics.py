"""Statistics kept on the host in float64, where large values and long runs do them no harm."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Shaped

_CHUNK = 2**22
"""Numbers converted to float64 at a time."""


def block_rows(width: int) -> int:
    """How many rows of so many numbers are worked on at a time."""
    return max(1, _CHUNK // max(1, width))


class Moments(NamedTuple):
    """The mean and variance of all rows seen so far."""

    seen: Float[np.ndarray, ""]
    mean: Float[np.ndarray, "*shape"]
    variance: Float[np.ndarray, "*shape"]

    @classmethod
    def empty(cls, shape: tuple[int, ...]) -> "Moments":
        return cls(np.zeros(()), np.zeros(shape), np.zeros(shape))

    def add(self, rows: Shaped[np.ndarray, "rows *shape"]) -> "Moments":
        """Merge more rows in, by the pairwise update of Chan, Golub and LeVeque (1979)."""
        seen, mean, variance = self
        stride = block_rows(mean.size)
        for start in range(0, len(rows), stride):
            chunk = np.asarray(rows[start : start + stride], np.float64)
            seen = seen + len(chunk)
            share, shift = len(chunk) / seen, chunk.mean(axis=0) - mean
            mean = mean + share * shift
            variance = (1 - share) * (variance + share * shift**2) + share * chunk.var(axis=0)
        return Moments(np.asarray(seen), np.asarray(mean), np.asarray(variance))

    @property
    def scale(self) -> Float[np.ndarray, "*shape"]:
        """The standard deviation, or 1 for a column that is constant to float32's precision."""
        deviation = np.sqrt(self.variance)
        return np.where(deviation > 1e-10 + 2e-7 * np.abs(self.mean), deviation, 1.0)


def typical_size(values: Float[np.ndarray, " samples"]) -> float:
    """The root mean square, or 1 if all are 0."""
    return float(np.sqrt(np.mean(np.square(values, dtype=float)))) or 1.0


def value_bounds(rewards: Float[np.ndarray, " steps"], discount: float) -> tuple[float, float]:
    """The lowest and the highest reward for ever, or nothing if an episode ends."""
    low, high = min(0.0, float(rewards.min())), max(0.0, float(rewards.max()))
    return low / (1 - discount), high / (1 - discount)


def standard_error(values: Float[np.ndarray, " samples"]) -> float:
    """Of the mean. One value has none."""
    return float(np.std(values) / np.sqrt(max(1, len(values) - 1)))


def mean_interval(values: Float[np.ndarray, " samples"]) -> tuple[float, float] | None:
    """Student's 95% confidence interval for the mean. One value has none."""
    if len(values) < 2:
        return None
    return student_interval(float(np.mean(values)), standard_error(values), len(values))


def difference_interval(
    before: Float[np.ndarray, " pairs"], after: Float[np.ndarray, " pairs"], span: float = 0.0
) -> tuple[float, float]:
    """The 95% interval of the mean difference within pairs.

    A sample may have missed a rare fall or a rare prize. So a pair is added in which all was lost,
    from the highest value seen to the lowest or over a known `span`, and one in which all was
    gained. For successes that is a more cautious form of Agresti and Min's (2005).
    """
    gaps, span = after - before, max(span, float(np.ptp(np.append(before, after))))
    padded = np.append(gaps, [-span, span])
    low, high = student_interval(float(padded.mean()), standard_error(padded), len(padded))
    return min(low, float(gaps.mean())), max(high, float(gaps.mean()))


def wilson_interval(successes: int, trials: int) -> tuple[float, float]:
    """The 95% score interval for a share (Wilson, 1927), which holds up near 0 and 1."""
    z = 1.959963984540054
    centre = successes + z**2 / 2
    margin = z * (successes * (trials - successes) / trials + z**2 / 4) ** 0.5
    low, high = (centre - margin) / (trials + z**2), (centre + margin) / (trials + z**2)
    return (0.0 if successes == 0 else low), (1.0 if successes == trials else high)


def student_interval(value: float, error: float, samples: int) -> tuple[float, float]:
    """The 95% interval of a value whose standard error was taken from so many samples."""
    from scipy.special import stdtrit  # Slow to import, and seldom needed.

    margin = float(stdtrit(samples - 1, 0.975) * error)
    return value - margin, value + margin
