"""A column of steps, dates or times of day, as numbers by which to order rows."""

import contextlib
import itertools
import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tutelage.data.formats.tables.cells import Values, scalars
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
_DATES = ("%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y", "%d %b %Y", "%b %d, %Y")
_HOURS = (" %H:%M:%S", " %H:%M", " %I:%M:%S %p", " %I:%M %p", "")


def times(sheet: Sheet, column: int) -> tuple[Values, bool]:
    """The numbers, and whether they came from dates or times of day."""
    cells = sheet.column(column)
    if isinstance(cells, pa.ChunkedArray) and is_text(cells):
        cells = trimmed(cells)
        first = "".join(cells.drop_null()[:1].to_pylist())
        if re.search(r"\d[-/:]\d|\d\.\d\d?\.\d{4}|[a-z,] \d{4}", first):
            cells = _clock(cells, sheet, column)
    if isinstance(cells, list) or not pa.types.is_temporal(cells.type):
        return scalars(sheet, column), False
    ticks = cells.cast(pa.int64() if cells.type.bit_width == 64 else pa.int32())
    return Values(np.asarray(ticks.fill_null(0)), empty_cells(cells)), True


def _clock(text: pa.ChunkedArray, sheet: Sheet, column: int) -> pa.ChunkedArray:
    """Which of 01/02 is the month matters only if it changes the order of the rows."""
    dated = text
    for pattern, mended in _TOWARDS_ISO:
        dated = pc.replace_substring_regex(dated, pattern, mended)
    for kind in _ISO:
        with contextlib.suppress(pa.ArrowInvalid):
            return dated.cast(kind)
    readings = []
    for date, hour in itertools.product(_DATES, _HOURS):
        with contextlib.suppress(pa.ArrowInvalid):
            readings.append(pc.strptime(text, date + hour, "s"))
    orders = [pc.sort_indices(reading) for reading in readings]
    if readings and all(order.equals(orders[0]) for order in orders):
        return readings[0]
    row = max(first_failure(dated, kind) for kind in _ISO)
    cause = "may have the day or the month first" if readings else "is not a time"
    raise sheet.fault(
        row,
        column,
        f"{shown(text[row].as_py())} {cause}. Write times like 2025-01-31 14:05:09, or keep the "
        f"file's order of rows with {option('step', [])}.",
    )
