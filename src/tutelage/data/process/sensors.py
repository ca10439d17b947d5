"""A sensor's faults that look like numbers: a frozen value, and a code such as -9999.

A warning names any number that seems to stand for a fault, such as -9999, and no model is fitted
until `where` leaves those rows out. A warning also names a frozen sensor: one that mostly moves,
and then repeats one value for far longer than usual. A long run of held values counts as frozen
too. A model leaves those steps out by itself.
"""

from typing import NamedTuple

import numpy as np
from jaxtyping import Bool

from tutelage.core.terminal import set_flag
from tutelage.core.words import counted
from tutelage.data.process.log import Log, ages

SHORTEST = 20
LONGER = 5
"""A frozen spell is so many times as long as all but one in a hundred of its sensor's others."""

WILD = 30
"""A code lies so many times as far from the median as the middle four fifths of the values span."""


class Frozen(NamedTuple):
    signal: int
    rows: Bool[np.ndarray, " rows"]


def find_frozen(log: Log) -> list[Frozen]:
    """Only a signal that mostly moves can freeze. One that has crept to an end of its range is
    saturated, and one that stands still with the actions may be a valve's position."""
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
        usual = np.ptp(np.quantile(values, [0.25, 0.75]))
        leapt = np.abs(values[starts] - values[starts - 1]) > usual
        long &= leapt | ((values[starts] > values.min()) & (values[starts] < values.max()))
        moves = np.add.reduceat(acting & (age > 0), starts) > 0
        nothing_moves = np.add.reduceat(~same.all(axis=1) & (age > 0), starts) == 0
        follows = np.mean(same[:, signal] == ~acting) > 0.99 and not nothing_moves[long].any()
        if (long := long & (moves | nothing_moves | (not follows))).any():
            found.append(Frozen(signal, np.repeat(long, lengths) & (age > 0)))
    return found


def described(frozen: Frozen, log: Log) -> str:
    first = int(frozen.rows.argmax())
    spells = int(np.count_nonzero(frozen.rows & ~np.roll(frozen.rows, 1)))
    return (
        f"The sensor {log.names.signals[frozen.signal]} seems frozen for {frozen.rows.sum():,} "
        f"steps, in {counted(spells, 'period')}: from step {first:,} it stays at "
        f"{log.rows.signals[first, frozen.signal]:.6g}. A model of the plant leaves those steps "
        "out. For other learners, drop them with data.options.where."
    )


def codes(log: Log) -> list[str]:
    """A sentence for each column with a few values, or one again and again, far from all others."""
    found, names = [], (*log.names.signals, *log.names.actions)
    for name, values in zip(names, np.hstack(log.rows[:2]).T, strict=True):
        low, middle, high = np.quantile(values, [0.1, 0.5, 0.9])
        wild = values[np.abs(values - middle) > WILD * (high - low)]
        near = np.abs(values - middle) > WILD / 3 * (high - low)
        if high > low and 0 < len(np.unique(wild)) <= 3 and near.sum() == len(wild):
            rest = " and ".join(f"`{name}` != {code:.10g}" for code in np.unique(wild))
            found.append(
                f"{name} is {wild[0]:.10g} in {counted(len(wild), 'step')}, though it mostly lies "
                f"between {low:.4g} and {high:.4g}. That looks like a sensor's fault. Leave those "
                f"rows out: {set_flag('data.options.where', rest)}."
            )
    return found
