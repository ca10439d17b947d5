"""What the intervals of a clock or counter show: its pace, its gaps, and where it wraps.

Unless `max_gap` is set, a gap is an interval of over 1.75 times the usual one. That limit grows as
the intervals vary, up to 20 times their 90th percentile, so a few missing rows among very uneven
times go unnoticed. Four long intervals in a row are a change of pace, and not gaps. The hour that
is skipped when summer time begins is a gap, unless the times state their zone.
"""

from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Shaped

HOUR, DAY = 3600, 86400

_BINARY = (2**8, 2**10, 2**12, 2**15, 2**16, 2**24, 2**31, 2**32)
_OTHER = (60, HOUR, DAY, 1000 * DAY, 7 * DAY, 2**32 / 1e3, 2**32 / 1e6)
_DECIMAL = tuple(10**power for power in range(2, 10))
_SLOWER = 4
"""So many long intervals in a row are a change of pace, and not gaps."""


class Clock(NamedTuple):
    ticks: Shaped[np.ndarray, " rows"]
    counts: bool
    """Whether it counts steps, so that no two of an episode are the same."""
    second: int = 0
    """The ticks in a second, of dates and times."""
    daily: bool = False
    """Whether it is a time of day with no date."""


def longest(intervals: Shaped[np.ndarray, " pairs"], counts: bool) -> float:
    """The longest interval that is no gap. The more they vary, the longer it is."""
    if not len(rises := intervals[intervals > 0]):
        return np.inf
    if len(rises) > 2**14:
        rises = rises[np.random.default_rng(0).integers(len(rises), size=2**14)]
    low, usual, high = map(float, np.quantile(rises, [0.1, 0.5, 0.9], method="lower"))
    steady = np.mean(np.abs(rises - usual) <= usual / 20)
    if counts and (steady > 0.6 or high == low == 1):
        return 1.75 * usual
    if high <= 2 * low and (len(rises) >= 10 or steady > 0.6):
        return max(1.75 * usual, high + 3 * (high - low))
    return 5 * usual if steady > 0.6 else 20 * high  # Working days skip up to four others.


def gaps(
    intervals: Shaped[np.ndarray, " pairs"], counts: bool, depth: int = 3
) -> Bool[np.ndarray, " pairs"]:
    """Where steps are missing. The interval between two episodes is given as 0."""
    limit = longest(intervals, counts)
    long: np.ndarray = intervals > limit
    if not len(places := np.flatnonzero(long)):
        return long
    runs = np.cumsum(np.diff(places, prepend=-2) > 1)
    if depth and len(slower := places[np.bincount(runs)[runs] >= _SLOWER]):
        long[slower] = gaps(intervals[slower], counts, depth - 1)
    places = places[places < len(intervals) - 1]
    here, following = intervals[places], intervals[places + 1]
    long[places[(following > 0) & (here + following < 1.4 * limit)]] = False  # One came late.
    return long


def wraps(
    clock: Clock,
    before: Shaped[np.ndarray, " falls"],
    after: Shaped[np.ndarray, " falls"],
    anew: Bool[np.ndarray, " falls"],
    limit: float,
    named: bool,
) -> Float[np.ndarray, " falls"]:
    """For each fall, the period that makes it an ordinary interval, or 0.

    `anew` marks those that return to the episode's first value, as another episode would, and
    `named` says that an id ties the rows on both sides together.
    """
    periods: dict[float, np.ndarray | bool]
    if clock.second:
        hour, limit = HOUR * clock.second, min(limit, HOUR * clock.second)
        at_night = (after // hour + 1) % 24 < 5
        periods = {hour: at_night & (after % hour <= limit) & (~anew | (not clock.daily))}
        periods |= {12 * hour: ~anew, 24 * hour: True} if clock.daily else {}
    else:
        periods = dict.fromkeys(_OTHER + _DECIMAL if named else (DAY, 1000 * DAY), ~anew)
        periods |= dict.fromkeys(_BINARY, ~anew | (named and clock.counts))
    found = np.zeros(len(after))
    for period, possible in periods.items():
        interval = after - before + period
        fits = (interval > 0) & (interval <= min(limit, period / 2))
        if not clock.second:  # It left the top of its range, which may be signed.
            fits &= (before < period) & (after <= np.where(after < 0, limit - period / 2, limit))
        found[fits & possible] = period
    return found
