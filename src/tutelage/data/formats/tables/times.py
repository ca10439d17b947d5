"""A column of steps, dates or times of day, as numbers by which to order rows."""

import contextlib
import itertools
import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tutelage.data.formats.tables.cells import EMPTY, scalars
from tutelage.data.formats.tables.clocks import DAY, Clock
from tutelage.data.formats.tables.names import CLOCKS, words
from tutelage.data.formats.tables.numbers import first_failure, shown
from tutelage.data.formats.tables.roles import option
from tutelage.data.formats.tables.sheet import Sheet, empty_cells, is_text, trimmed

_ISO = (pa.timestamp("ns"), pa.timestamp("ns", "UTC"))
_TOWARDS_ISO = (
    (r"^(\d:)", r"0\1"),
    (r"^(\d\d:)", r"1970-01-01 \1"),
    (r"^(\d{4})/(\d\d)/", r"\1-\2-"),
    (r"(:\d\d),", r"\1."),
    (r" ?(UTC|GMT)$", "Z"),
)
_DATES = ("%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y", "%d %b %Y", "%b %d, %Y", "%d-%b-%y", "%d-%b-%Y")
_SECONDS = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}
_HOURS = (" %H:%M:%S", " %H:%M", " %I:%M:%S %p", " %I:%M %p", "")


def read_clock(sheet: Sheet, column: int) -> Clock:
    cells, daily = sheet.column(column), False
    if isinstance(cells, pa.ChunkedArray) and is_text(cells):
        cells = trimmed(cells)
        first = "".join(cells.drop_null()[:1].to_pylist())
        if re.search(r"\d[-/:]\d|\d\.\d\d?\.\d{4}|[a-z,] \d{4}|\d-[A-Za-z]{3}-\d", first):
            cells, daily = _clock(cells, sheet, column), bool(re.match(r"\d\d?:", first))
    if isinstance(cells, list) or not pa.types.is_temporal(cells.type):
        ticks, empty = scalars(sheet, column)
        whole = ticks.dtype.kind != "f" or not (ticks % 1).any()
        whole = whole and max(-float(ticks.min()), float(ticks.max())) < 2**62
        ticks = ticks.astype(np.int64 if whole else np.float64, copy=False)
        counts = whole and words(sheet.headers[column]) not in CLOCKS and ticks.max() <= 2**53
        clock = Clock(ticks, bool(counts))
    else:
        cells = cells.cast(pa.timestamp("s")) if pa.types.is_date(cells.type) else cells
        ticks = cells.cast(pa.int64() if cells.type.bit_width == 64 else pa.int32()).fill_null(0)
        second, empty = _SECONDS[cells.type.unit], empty_cells(cells)
        daily = daily or pa.types.is_time(cells.type)
        ticks = np.asarray(ticks).astype(np.int64, copy=False)
        clock = Clock(ticks % (DAY * second) if daily else ticks, False, second, daily)
    if empty.any():
        raise sheet.fault(int(empty.argmax()), column, EMPTY)
    return clock


def _clock(text: pa.ChunkedArray, sheet: Sheet, column: int) -> pa.ChunkedArray:
    """Which of 01/02 is the month is asked only if it changes the order of the rows."""
    dated = text
    for pattern, mended in _TOWARDS_ISO:
        dated = pc.replace_substring_regex(dated, pattern, mended)
    for kind in _ISO:
        with contextlib.suppress(pa.ArrowInvalid):
            return dated.cast(kind)
    readings = []
    for date, hour in [*itertools.product(_DATES, _HOURS), ("", "%I:%M:%S %p"), ("", "%I:%M %p")]:
        with contextlib.suppress(pa.ArrowInvalid):
            readings.append(pc.strptime(text, date + hour, "s"))
    orders = [pc.sort_indices(reading) for reading in readings]
    if readings and all(order.equals(orders[0]) for order in orders):
        return min(readings, key=lambda times: pc.max(times).value - pc.min(times).value)
    row = max(first_failure(dated, kind) for kind in _ISO)
    cause = "may have the day or the month first" if readings else "is not a time"
    raise sheet.fault(
        row,
        column,
        f"{shown(text[row].as_py())} {cause}. Write times like 2025-01-31 14:05:09, or keep the "
        f"file's order of rows with {option('step', [])}.",
    )
