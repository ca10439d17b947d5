"""Delimited text as a Sheet. PyArrow parses it, and Python's csv finds the line of a fault."""

import contextlib
import csv
import itertools
import re
from functools import lru_cache, partial

import pyarrow as pa
import pyarrow.csv

from tutelage.core.errors import InputError, describe
from tutelage.data.formats.tables.files import text as table_text
from tutelage.data.formats.tables.files.text import MAX_ROW_BYTES, Header, Text
from tutelage.data.formats.tables.names import Patterns, named_or_usual
from tutelage.data.formats.tables.numbers import BOTH, decimal_marks
from tutelage.data.formats.tables.roles import NoHeader
from tutelage.data.formats.tables.sheet import Sheet, check_size, from_arrow

_SAMPLE_BYTES = 2**16
_QUOTED = rb'"(?:[^"]++|"")*+"'
_NO_ROW = rb"(?:```|\#(?![\w/]+[!?]?(?:%b|$)))[^\n]*+|[ \t\x1a%b]++"
"""Code fences, comments and blank lines. An error such as #DIV/0! is a cell."""


def read_sheet(text: Text, patterns: Patterns, decimal: str | None) -> Sheet:
    table_text.check_lines(text)
    header = table_text.header_of(text.data, patterns)
    if header is None:
        raise NoHeader(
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
    ids = named_or_usual("episode", header.cells, patterns)
    data, headers, table, damage, lost = text.data, header.cells, None, text.damage, None
    unpaired = data.find(b'"', start) >= 0 and data.count(b'"', start) % 2
    if not padded and not unpaired:
        table = _parse(data, start, len(headers), header.delimiter, decimal, ids)
    if table is None:
        headers = headers[: max(number for number, cell in enumerate(headers) if cell) + 1]
        data, start = _tidied(data[start:], header.delimiter, len(headers)), 0
        parse = partial(
            _parse,
            start=0,
            width=len(headers),
            delimiter=header.delimiter,
            decimal=decimal,
            ids=ids,
            block=4 * MAX_ROW_BYTES,
        )
        table = None if unpaired else parse(data)
        if table is None:
            if fault := _first_fault(data, header, len(headers)):
                *sound, rest = data.split(b"\n", fault[0] - 1)
                data, lost = b"\n".join(sound), sum(1 for x in rest.split(b"\n") if x.strip())
                damage = f"{text.name}, line {header.line + fault[0]} {fault[1]}"
            table = parse(data)
    if table is None:
        raise InputError(f"{text.name} cannot be parsed as CSV. Check its quotes.")

    @lru_cache
    def place(row: int) -> str:
        lines = table_text.lines(data[start:])
        with contextlib.suppress(csv.Error):
            filled = (line for line, _, cells in table_text.rows(lines, header.delimiter) if cells)
            for line in itertools.islice(filled, row, None):
                return f"line {header.line + line}"
        return f"row {row + 1} below the header"

    # A guess that touches only the title changes nothing.
    notes = text.notes and (
        () if "".join(headers).isascii() and data[start:].isascii() else text.notes
    )
    more = {"headers": headers, "decimal": decimal, "damage": damage, "lost": lost, "notes": notes}
    return from_arrow(table, text.name, place, **more)


def _parse(
    data: bytes,
    start: int,
    width: int,
    delimiter: str,
    decimal: str | None,
    ids: set[int],
    block: int = 0,
) -> pa.Table | None:
    """None where the rows are uneven, or longer than a block. Ids stay text, as 1.10 is not 1.1."""
    names = [str(number) for number in range(width)]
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
            pyarrow.csv.ConvertOptions(
                null_values=[""],
                decimal_point=point,
                check_utf8=False,
                column_types={str(number): pa.string() for number in ids},
            ),
        )
    except pa.ArrowInvalid:
        return None


def _arrows_own(data: memoryview) -> pa.BufferReader:
    """A copy. Arrow's threads may hold their input after the read has returned, and one that lets
    go of a Python object while Python shuts down aborts the process."""
    copy = pa.allocate_buffer(len(data))
    memoryview(copy).cast("B")[:] = data
    return pa.BufferReader(copy)


def _tidied(rows: bytes, delimiter: str, width: int) -> bytes:
    """Without padding, comments and empty cells past the last name. Each row keeps its line."""
    rows, mark = rows.replace(b"\r\n", b"\n").replace(b"\r", b"\n"), re.escape(delimiter.encode())
    if delimiter == " ":
        rows = re.sub(rb"(?m)(%b)|^[ \t]++|[ \t]++$|( ) ++" % _QUOTED, rb"\1\2", rows)
    elif b' "' in rows:
        rows = re.sub(rb"(?m)(?:^|(?<=%b)) *+(%b)" % (mark, _QUOTED), rb"\1", rows)
    cell = rb"(?:%b)?+[^%b\n]*+" % (_QUOTED, mark)
    row = rb"((?:%b%b){%d}+%b)[ \t\x1a%b]*+" % (cell, mark, width - 1, cell, mark)
    return re.sub(rb"(?m)^(?:%b|%b)$" % (_NO_ROW % (mark, mark), row), rb"\1", rows)


def _first_fault(rows: bytes, header: Header, width: int) -> tuple[int, str] | None:
    """The line among these rows that PyArrow cannot take, and what is wrong with it."""
    last = 0
    try:
        for first, end, cells in table_text.rows(table_text.lines(rows), header.delimiter):
            if cells and len(cells) != width:
                return first, _uneven(cells, header)
            last = end
    except csv.Error as error:
        cause = describe(error).partition(": ")[2]
        return last + 1, f"is damaged or cut off ({cause}). Correct its quotes."
    return None


def _uneven(cells: list[str], header: Header) -> str:
    other = f"the header on line {header.line}" if header.line else "the first row"
    counts = f"has {len(cells)} cell(s), but {other} has {len(header.cells)}"
    if len(cells) < len(header.cells):
        return f"{counts}, so it may be cut off. Complete or delete that line."
    remedy = "Quote cells that hold a comma" if header.delimiter == "," else "Correct that line"
    return f"{counts}. {remedy}, or name every column."
