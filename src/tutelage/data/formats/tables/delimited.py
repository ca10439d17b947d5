"""Delimited text as a Sheet. PyArrow parses it; Python's csv mends it and finds its lines."""

import csv
import io
import itertools
import re
from collections.abc import Iterator
from functools import lru_cache

import pyarrow as pa
import pyarrow.csv

from tutelage.core.errors import InputError, describe
from tutelage.data.formats.tables import text as table_text
from tutelage.data.formats.tables.names import Patterns
from tutelage.data.formats.tables.numbers import BOTH, decimal_marks
from tutelage.data.formats.tables.roles import NoSteps
from tutelage.data.formats.tables.sheet import Sheet, check_size, from_arrow
from tutelage.data.formats.tables.text import MAX_ROW_BYTES, Header, Text

_SAMPLE_BYTES = 2**16


def read_sheet(text: Text, patterns: Patterns, decimal: str | None) -> Sheet:
    table_text.check_lines(text)
    header = table_text.header_of(text.data, patterns)
    if header is None:
        raise NoSteps(
            f"{text.name} has no header among its first {table_text.TITLE_LINES} lines. Put a line "
            "of names above the rows, such as episode,obs_0,obs_1,action,reward."
        )
    check_size(text.name, 0, len(header.cells))
    above = itertools.islice(table_text.lines(text.data), header.line)
    start = sum(len(line.encode()) for line in above)
    sample = text.data[start : start + _SAMPLE_BYTES]
    first = [
        table_text.split_line(line, header.delimiter)
        for line in itertools.islice(table_text.lines(sample), 200)
    ]
    if decimal is None and (marks := decimal_marks(itertools.chain(*first))):
        decimal = BOTH if marks[1:] else marks[0]
    padded = header.delimiter == " " or b' "' in sample or sample.startswith(b"#")
    table, damage, lost = None, text.damage, None
    quoted = text.data.find(b'"', start) >= 0
    if not padded and not (quoted and text.data.count(b'"', start) % 2):
        table = _parse(text.data, start, header, header.delimiter, decimal)
    if table is not None:
        numbers = _lines_as_parsed
    else:
        mended, fault, lost = _mend(text, header)
        damage, numbers = fault or damage, _lines_as_mended
        table = _parse(mended, 0, header, ",", decimal, 4 * MAX_ROW_BYTES)
    if table is None:
        raise InputError(f"{text.name} cannot be parsed as CSV. Check its quotes.")

    @lru_cache
    def place(row: int) -> str:
        found = next(itertools.islice(numbers(text, header), row, None), None)
        return f"row {row + 1} below the header" if found is None else f"line {found}"

    more = {"headers": header.cells, "decimal": decimal, "damage": damage, "lost": lost}
    return from_arrow(table, text.name, place, **more)


def _parse(
    data: bytes, start: int, header: Header, delimiter: str, decimal: str | None, block: int = 0
) -> pa.Table | None:
    """None where the rows are uneven, or longer than a block."""
    names = [str(number) for number in range(len(header.cells))]
    end = len(data)
    while end > start and data[end - 1] in b"\r\n\x1a" and len(data) - end < 1000:
        end -= 1
    if end == start:
        return pa.table({name: pa.array([], pa.string()) for name in names})
    # A mark that no number has leaves those with a mark as text.
    point = "~" if decimal == BOTH else decimal or "."
    try:
        return pyarrow.csv.read_csv(
            _arrows_own(memoryview(data)[start:end]),
            pyarrow.csv.ReadOptions(
                column_names=names, block_size=block or max(2**20, 2**11 * len(names))
            ),
            pyarrow.csv.ParseOptions(
                delimiter=delimiter, newlines_in_values=data.find(b'"', start) >= 0
            ),
            pyarrow.csv.ConvertOptions(null_values=[""], decimal_point=point, check_utf8=False),
        )
    except pa.ArrowInvalid:
        return None


def _arrows_own(data: memoryview) -> pa.BufferReader:
    """A copy. Arrow's threads may hold their input after the read has returned, and one that lets
    go of a Python object while Python shuts down aborts the process."""
    copy = pa.allocate_buffer(len(data))
    memoryview(copy).cast("B")[:] = data
    return pa.BufferReader(copy)


def _below(text: Text, header: Header) -> Iterator[tuple[int, int, list[str]]]:
    """The records under the header, with their first and last lines."""
    source = itertools.islice(table_text.lines(text.data), header.line, None)
    for first, last, cells in table_text.rows(source, header.delimiter):
        yield header.line + first, header.line + last, cells


def _lines_as_parsed(text: Text, header: Header) -> Iterator[int]:
    try:
        yield from (first for first, _, cells in _below(text, header) if cells)
    except csv.Error:
        return


def _lines_as_mended(text: Text, header: Header) -> Iterator[int]:
    return (first for first, _, cells in _below(text, header) if _is_row(cells))


def _is_row(cells: list[str]) -> bool:
    """Blank lines, code fences and comments are not, but an error such as #DIV/0! is a cell."""
    if not cells or re.match(r"```|#(?![\w/]+[!?]?$)", cells[0]):
        return False
    return any(cell.strip(" \t\x1a") for cell in cells)


def _mend(text: Text, header: Header) -> tuple[bytes, str | None, int | None]:
    """Even rows up to the first that cannot be made so, what is wrong there, and the rows lost."""
    width, line = len(header.cells), header.line
    named = max(number for number, cell in enumerate(header.cells) if cell) + 1
    mended = io.TextIOWrapper(io.BytesIO(), "utf-8", newline="")
    write, fault, kept = csv.writer(mended).writerow, None, 0
    try:
        for first, last, cells in _below(text, header):
            if _is_row(cells):
                if len(cells) < named or any(cell.strip() for cell in cells[width:]):
                    fault = f"{text.name}, line {first} {_uneven(cells, header)}"
                    break
                write(cells if len(cells) == width else [*cells, *[""] * width][:width])
                check_size(text.name, kept := kept + 1, width)
            line = last
    except csv.Error as error:
        fault = (
            f"{text.name}, line {line + 1} is damaged or cut off "
            f"({describe(error).partition(': ')[2]}). Correct its quotes."
        )
    rest = itertools.islice(table_text.lines(text.data), line, None)
    lost = sum(1 for each in rest if each.strip()) if fault else None
    mended.seek(0)
    return mended.buffer.read(), fault, lost


def _uneven(cells: list[str], header: Header) -> str:
    counts = f"has {len(cells)} cell(s), but the header on line {header.line} has "
    counts += f"{len(header.cells)}"
    if len(cells) < len(header.cells):
        return f"{counts}, so it may be cut off. Complete or delete that line."
    remedy = "Quote cells that hold a comma" if header.delimiter == "," else "Correct that line"
    return f"{counts}. {remedy}, or name every column."
