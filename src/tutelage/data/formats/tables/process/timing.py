"""Finding a process's times, without which its outages would go unseen.

The time has [one of the usual names](#columns), or is named by the option `step`. Once one of a
historian's options is given, a column of dates among the first four also serves, whatever its name,
and columns `Date` and `Time` are joined.
"""

import dataclasses

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tutelage.data.formats.tables.clocks import DAY, Clock
from tutelage.data.formats.tables.names import Patterns, named_or_usual, words
from tutelage.data.formats.tables.sheet import BadRow, Sheet, as_mask, empty_cells, is_text
from tutelage.data.formats.tables.times import read_clock

FIRST_COLUMNS = 4
"""Among so many, a column of dates is taken for the time whatever its name."""


def with_times(sheet: Sheet, patterns: Patterns) -> tuple[Sheet, int | None]:
    """And the column that has them. A date and a time of day in two columns are joined in it."""
    named = sorted(named_or_usual("step", sheet.headers, patterns))
    if not named and "step" not in patterns:
        for column in range(min(len(sheet.headers), FIRST_COLUMNS)):
            if (clock := _clock(sheet, column)) is not None and clock.second:
                note = f"{sheet.name}: the column {sheet.headers[column]!r} is taken for the time."
                return dataclasses.replace(sheet, notes=[*sheet.notes, note]), column
    dates = [n for n, header in enumerate(sheet.headers) if words(header) == "date"]
    clocks = {n: clock for n in {*named, *dates} if (clock := _clock(sheet, n)) and clock.second}
    times = [n for n, clock in clocks.items() if clock.daily and n in named]
    days = [n for n, c in clocks.items() if not c.daily and not (c.ticks % (DAY * c.second)).any()]
    if not (times and days):
        return sheet, named[0] if len(named) == 1 else None
    sheet = timed_rows(sheet, times[0])
    day, time = (read_clock(sheet, column) for column in (days[0], times[0]))
    ticks = day.ticks // day.second * 10**9 + time.ticks * (10**9 // time.second)
    joined, before = pa.chunked_array([pa.array(ticks, pa.timestamp("ns"))]), sheet.column
    sheet = dataclasses.replace(sheet, column=lambda n: joined if n == times[0] else before(n))
    return sheet, times[0]


def timed_rows(sheet: Sheet, column: int) -> Sheet:
    """Without those that have no digit there, such as a row of units or a repeated header."""
    cells = sheet.column(column)
    if isinstance(cells, list) or not is_text(cells):
        return sheet.keep(~empty_cells(cells))
    return sheet.keep(as_mask(pc.match_substring_regex(cells, r"\d.*\d|^\s*\d\s*$")))


def _clock(sheet: Sheet, column: int) -> Clock | None:
    """Of its first rows."""
    first = timed_rows(sheet.keep(np.arange(sheet.rows) < 200), column)
    try:
        return read_clock(first, column) if first.rows else None
    except BadRow:
        return None
