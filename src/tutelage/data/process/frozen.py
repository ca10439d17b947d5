"""Finding the spells in which a sensor, or the historian itself, repeats one value."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Bool

from tutelage.data.process.log import Log, ages

SHORTEST = 20
LONGER = 5
"""A frozen spell is so many times as long as all but one in a hundred of its sensor's others."""


class Frozen(NamedTuple):
    signal: int
    rows: Bool[np.ndarray, " rows"]


def find(log: Log) -> list[Frozen]:
    """Only a signal that mostly moves can freeze, and not at an end of its range, where it may be
    saturated. One that stands still with the actions may be a valve's position."""
    rows, found = log.rows, []
    same = np.hstack(rows[:2])
    same = (same == np.roll(same, 1, axis=0)) & (rows.age > 0)[:, None]
    acting = ~same[:, len(log.names.signals) :].all(axis=1)
    for signal in range(log.names.observed):
        values = rows.signals[:, signal]
        age, left = ages(same[:, signal])
        starts, lengths = np.flatnonzero(age == 0), left[age == 0] + 1
        if np.median(lengths) > 3:
            continue
        long = lengths >= max(SHORTEST, LONGER * np.quantile(lengths, 0.99))
        long &= (values[starts] > values.min()) & (values[starts] < values.max())
        moves = np.add.reduceat(acting & (age > 0), starts) > 0
        nothing_moves = np.add.reduceat(~same.all(axis=1) & (age > 0), starts) == 0
        follows = np.mean(same[:, signal] == ~acting) > 0.99 and not nothing_moves[long].any()
        if (long := long & (moves | nothing_moves | (not follows))).any():
            found.append(Frozen(signal, np.repeat(long, lengths) & (age > 0)))
    return found


def described(frozen: Frozen, log: Log) -> str:
    first = int(frozen.rows.argmax())
    spells = np.count_nonzero(frozen.rows & ~np.roll(frozen.rows, 1))
    return (
        f"The sensor {log.names.signals[frozen.signal]} seems frozen for {frozen.rows.sum():,} "
        f"steps, in {spells:,} spell(s): from step {first:,} it stays at "
        f"{log.rows.signals[first, frozen.signal]:.6g}. A model of the plant leaves those steps "
        "out. For other learners, drop them with data.options.where."
    )
