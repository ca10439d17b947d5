"""The sheet of a workbook that holds the steps."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import python_calamine as calamine

from tutelage.core.errors import InputError, describe, suggest
from tutelage.data.formats.common import archives
from tutelage.data.formats.common.partial_reads import DamagedFile
from tutelage.data.formats.tables.files.text import TITLE_LINES
from tutelage.data.formats.tables.names import Patterns, find_header
from tutelage.data.formats.tables.roles import NoSteps, listed, option
from tutelage.data.formats.tables.sheet import Column, Sheet, from_values

MAX_BYTES = 2**30
"""All that a workbook may unpack to."""

MAX_EXTENT = 2**25
"""The cells from A1 to a sheet's last row and column, all of which are held, filled or not."""

_TAG = rb"<(?:[\w.-]{1,40}:)?"
_REFERENCE = re.compile(rb"""\sr\s*=\s*["']([A-Za-z]*)([0-9]+)["']""")
_UNFILLED = re.compile(_TAG + rb"(?:c|row)\s[^<>]*/>")


def read_sheet(file: Path, patterns: Patterns, sheet: str | None, decimal: str | None) -> Sheet:
    _check(file)
    found = {}
    for title, rows in _load(file, sheet).items():
        top = [[_as_header(cell) for cell in row] for row in rows[:TITLE_LINES]]
        score, place = find_header(top, patterns)
        if score[1]:
            found[title] = (score[0], _sheet(f"{file}, sheet {title!r}", rows, place, decimal))
    likely = [title for title, (known, _) in found.items() if known] or list(found)
    if not likely:
        raise NoSteps(
            f"{file} has no sheet with a header. Put a row of names above the steps, such as "
            "episode, obs_0, obs_1, action, reward."
        )
    if likely[1:]:
        raise InputError(
            f"{file} has tables on the sheets {listed(likely)}. Choose one, as in "
            f"{option('sheet', likely[0])}."
        )
    return found[likely[0]][1]


def _as_header(cell: Any) -> str:
    return str(_as_value(cell) if cell != "" else "").strip()


def _as_value(cell: Any) -> Any:
    """A workbook holds every number as a float, and shows a whole one as an integer."""
    if type(cell) is float and cell.is_integer() and abs(cell) < 2**53:
        return int(cell)
    return None if cell == "" else cell


def _sheet(name: str, rows: Sequence[Sequence[Any]], header: int, decimal: str | None) -> Sheet:
    body = rows[header + 1 :]

    def column(number: int) -> Column:
        values = [_as_value(row[number]) for row in body]
        if decimal == ",":  # Beside text, a real number is turned into text too.
            mixed = any(isinstance(value, str) for value in values)
            values = [str(v).replace(".", ",") if mixed and type(v) is float else v for v in values]
        return from_values(values)

    headers = [_as_header(cell) for cell in rows[header]]
    return Sheet(name, headers, len(body), column, lambda row: f"row {header + row + 2}", decimal)


def _load(file: Path, sheet: str | None) -> dict[str, list[list[Any]]]:
    """The named sheet, or else all that are visible. Formulas give their saved results."""
    try:
        with file.open("rb") as opened:
            book = calamine.CalamineWorkbook.from_filelike(opened)
        if sheet is not None and sheet not in book.sheet_names:
            raise InputError(f"{file} has no sheet {sheet!r}. {suggest(sheet, book.sheet_names)}")
        visible = [
            each.name
            for each in book.sheets_metadata
            if each.typ == calamine.SheetTypeEnum.WorkSheet
            and each.visible == calamine.SheetVisibleEnum.Visible
        ]
        return {
            title: book.get_sheet_by_name(title).to_python(skip_empty_area=False)
            for title in (visible if sheet is None else [sheet])
        }
    except BaseException as error:  # A panic in Rust is no Exception.
        panic = type(error).__name__ == "PanicException"
        if not (panic or isinstance(error, calamine.CalamineError | ValueError | OverflowError)):
            raise
        raise DamagedFile(f"{file} is damaged ({describe(error)}). Save it again.") from None


def _check(file: Path) -> None:
    """The extent that a sheet declares is often wrong, so its cells' own places are measured."""
    with archives.open_zip(file) as archive:
        entries, extent = archive.infolist(), 0
        if sum(entry.file_size for entry in entries) > MAX_BYTES:
            raise InputError(
                f"{file} unpacks to more than the limit of {MAX_BYTES:,} bytes. Save it as CSV."
            )
        for entry in entries:
            with archives.open_entry(file, archive, entry) as stream:
                xml = stream.read()
            extent += _extent(xml) if b"sheetData" in xml else 0
            stated = re.findall(rb"""uniqueCount\s*=\s*["']\+?0*([0-9]{1,20})""", xml)
            if any(int(count) > len(xml) for count in stated):
                raise DamagedFile(f"{file} is damaged: it miscounts its texts. Save it again.")
    if extent > MAX_EXTENT:
        raise InputError(
            f"{file} spans {extent:,} cells, more than the limit of {MAX_EXTENT:,}. Delete stray "
            "cells far from the table, or save it as CSV."
        )


def _extent(xml: bytes) -> int:
    """A row or cell that states no place follows the one before it."""
    height = width = 0
    for row in re.split(_TAG + rb"row\b", _UNFILLED.sub(b"<c/>", xml))[1:]:
        places = _REFERENCE.findall(row)
        letters = max((place[0].upper().rjust(8) for place in places), default=b"").strip()
        column = sum((letter - 64) * 26**power for power, letter in enumerate(letters[::-1][:8]))
        unplaced = len(re.findall(_TAG + rb"c(?:>|\s(?!r=))", row))
        width = max(width, column + unplaced + (row.count(b"<c/>") if unplaced else 0))
        numbers = {place[1] for place in places}
        height = max([height + 1, *(int(number.lstrip(b"0")[:20] or 0) for number in numbers)])
    return height * width
