"""Curves: taken from a log, averaged over seeds, and thinned for drawing."""

from collections.abc import Sequence
from typing import NamedTuple, TypeAlias

import numpy as np
from jaxtyping import Float, Int

from tutelage.maths.statistics import student_interval
from tutelage.reporting.log import Axis, Log

Values: TypeAlias = Float[np.ndarray, " points"]


class Curve(NamedTuple):
    x: Values
    """Rising."""
    y: Values


class Band(NamedTuple):
    x: Values
    low: Values
    high: Values


def curve_of(log: Log, metric: str, axis: Axis, offline_only: bool = False) -> Curve | None:
    if (column := log.columns.get(metric)) is None:
        return None
    rows, y = column
    if offline_only:
        early = log.clock["env_steps"][rows] == 0
        rows, y = rows[early], y[early]
    return _ordered(log, rows, y, axis) if len(rows) else None


def times_of(log: Log, metric: str, axis: Axis) -> Curve:
    """The seconds at which each point of a metric's curve was logged."""
    rows = log.columns[metric].rows
    return _ordered(log, rows, log.clock["seconds"][rows], axis)


def _ordered(log: Log, rows: Int[np.ndarray, " lines"], y: Values, axis: Axis) -> Curve:
    """Of several values at one place, such as a cloning stage's at step 0, the last counts."""
    x = log.clock[axis][rows]
    if (x[1:] > x[:-1]).all():
        return Curve(x, y)
    order = np.lexsort((log.clock["seconds"][rows], log.clock["updates"][rows], x))
    last = order[np.append(np.diff(x[order]) > 0, True)]
    return Curve(x[last], y[last])


def over_seeds(curves: Sequence[Curve], interval: bool) -> tuple[Curve, Band] | None:
    """The mean with its 95% interval, or else with the seeds' range, over the stretch that every
    seed has covered."""
    start, end = max(c.x[0] for c in curves), min(c.x[-1] for c in curves)
    x = np.unique(np.concatenate([c.x[(c.x >= start) & (c.x <= end)] for c in curves]))
    if not len(x):
        return None
    y = np.array([np.interp(x, *curve) for curve in curves])
    mean = y.mean(axis=0)
    if not interval:
        return Curve(x, mean), Band(x, y.min(axis=0), y.max(axis=0))
    margin = student_interval(0, 1, len(y))[1] * y.std(axis=0, ddof=1) / np.sqrt(len(y))
    return Curve(x, mean), Band(x, mean - margin, mean + margin)


def thin(curve: Curve, bins: int) -> Curve:
    """The ends, and the lowest and highest point of each stretch, so that no spike is lost."""
    x, y = curve
    if len(x) <= 2 * bins:
        return curve
    starts = _starts(x, bins)
    stretches = list(zip(starts, np.split(y, starts[1:]), strict=True))
    extremes = [start + part.argmin() for start, part in stretches]
    extremes += [start + part.argmax() for start, part in stretches]
    kept = np.unique([0, *extremes, len(x) - 1])
    return Curve(x[kept], y[kept])


def thin_band(band: Band, bins: int) -> Band:
    """No narrower than the band itself, stretch by stretch."""
    x, low, high = band
    if len(x) <= bins:
        return band
    starts = _starts(x, bins)
    low, high = np.minimum.reduceat(low, starts), np.maximum.reduceat(high, starts)
    return Band(np.append(x[starts], x[-1]), np.append(low, low[-1]), np.append(high, high[-1]))


def _starts(x: Values, bins: int) -> Int[np.ndarray, " stretches"]:
    return np.unique(np.searchsorted(x, np.linspace(x[0], x[-1], bins, endpoint=False)))
