"""A signal's past as a few numbers, on which a regression can draw."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int
from numpy.lib.stride_tricks import sliding_window_view

from tutelage.data.process.log import Log

KNOTS = (0, 1, 2, 3, 4, 6, 8, 11, 15, 20, 27, 36, 48, 64)
"""Lags at which a response may bend. Between them it is a straight line, so that a long past takes
few weights."""

MAX_DEAD_TIME = 48

MAX_ROWS, PIECE = 60_000, 5000
"""Of a longer log, pieces from all over it are fitted to, with so many rows in all."""

RIDGE = 1e-6
"""Of a regression on standardised signals, for each row."""


class Reach(NamedTuple):
    """How far back a model of some log may look, without losing much of each stretch."""

    knots: tuple[int, ...]
    dead_time: int

    @classmethod
    def of(cls, log: Log) -> "Reach":
        share = min(1, log.typical_length / 3 / (KNOTS[-1] + MAX_DEAD_TIME))
        knots = tuple(knot for knot in KNOTS if knot <= share * KNOTS[-1])
        return cls(knots, int(share * MAX_DEAD_TIME))

    @property
    def lags(self) -> int:
        return self.knots[-1] + self.dead_time

    def basis(self, order: int | None = None, delay: int = 0) -> Float[np.ndarray, "lags order"]:
        """A hat function at each of the first knots, `delay` steps back."""
        hats = np.eye(len(self.knots))[:-1][:order]
        lags = np.arange(self.lags) - delay
        return np.column_stack([np.interp(lags, self.knots, hat, left=0) for hat in hats])


def lagged(
    values: Float[np.ndarray, " all"], rows: Int[np.ndarray, " rows"], lags: int
) -> Float[np.ndarray, "rows lags"]:
    """Each row's value and those before it, the newest first."""
    return np.asarray(sliding_window_view(values, lags)[:, ::-1][rows - lags + 1])


def standardized(values: Float[np.ndarray, "rows columns"]) -> Float[np.ndarray, "rows columns"]:
    return np.asarray((values - values.mean(axis=0)) / scale_of(values))


def scale_of(values: Float[np.ndarray, "rows columns"]) -> Float[np.ndarray, " columns"]:
    return np.where(np.ptp(values, axis=0) > 0, values.std(axis=0), 1)


def sampled(log: Log) -> Bool[np.ndarray, " rows"]:
    """All rows of a log of up to MAX_ROWS."""
    rows = len(log.baseline)
    return np.arange(rows) % max(PIECE, rows * PIECE // MAX_ROWS) < PIECE


def sample_of(log: Log) -> Log:
    return log if (kept := sampled(log)).all() else log.without(~kept)


def solved(gram: np.ndarray, moments: np.ndarray, rows: float) -> np.ndarray:
    return np.linalg.solve(gram + RIDGE * rows * np.eye(len(gram)), moments)
