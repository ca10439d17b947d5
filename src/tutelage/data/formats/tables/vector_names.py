"""The names that a table's columns give to the numbers of its observations and actions."""

import json
import math
import re
from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from tutelage.core import tree
from tutelage.core.tree import Tree
from tutelage.data.formats.tables import cells
from tutelage.data.formats.tables.names import column_name, meaning, words
from tutelage.data.formats.tables.numbers import LIST_START
from tutelage.data.formats.tables.picture_paths import NUMBERS, holds_pictures
from tutelage.data.formats.tables.roles import NAMES
from tutelage.data.formats.tables.sheet import Sheet, empty_cells, is_text, trimmed


def of_columns(sheet: Sheet, role: str, columns: Sequence[int]) -> list[str]:
    """One for each column: what the table lists for it, or its header without the role's name."""
    headers = [sheet.headers[column] for column in columns]
    listed = _stored(sheet) if any(words(header) == NAMES for header in sheet.headers) else {}
    return [listed.get(header, column_name(header, role)) for header in headers]


def _stored(sheet: Sheet) -> dict[str, str]:
    column = next(n for n, header in enumerate(sheet.headers) if words(header) == NAMES)
    found = cells.names(sheet, column)[1] if is_text(sheet.column(column)) else []
    try:
        listed = json.loads(next((text for text in found if text.startswith("{")), "{}"))
    except (ValueError, RecursionError):
        problem = 'this column needs the names as JSON, such as {"obs_0": "speed"}.'
        raise sheet.fault(0, column, problem) from None
    return {header: str(name) for header, name in listed.items()}


def of_numbers(
    sheet: Sheet, role: str, columns: Sequence[int], values: Tree
) -> dict[str, list[str]]:
    """As `Dataset.columns` has them. Numbers such as those of obs_0 and obs_1 are no names."""
    place: tuple[str, ...] = ()
    if role == "observations" and any(holds_pictures(sheet, column) for column in columns):
        columns = [column for column in columns if not holds_pictures(sheet, column)]
        place, values = (NUMBERS,), values[NUMBERS] if columns else None
    if not isinstance(values, np.ndarray):
        return {}
    names = of_columns(sheet, role, columns)
    whole = meaning(names[0]) if len(names) == 1 else None
    if all(re.fullmatch(r"[\d\W_]*", name) for name in names) or (whole and whole.role == role):
        return {}
    if math.prod(values.shape[1:]) != len(names):
        sizes = [_size(sheet, column) for column in columns]
        names = [
            name if size == 1 else f"{name}_{index}"
            for name, size in zip(names, sizes, strict=True)
            for index in range(size)
        ]
    return {tree.label(role, place): names}


def _size(sheet: Sheet, column: int) -> int:
    """How many numbers a cell holds."""
    found = sheet.column(column)
    first = sheet.keep(np.arange(sheet.rows) == empty_cells(found).argmin())
    cell = first.column(column)
    text = trimmed(cell)[0].as_py() if isinstance(cell, pa.ChunkedArray) and is_text(cell) else None
    if text is not None and not re.match(LIST_START, text):
        return 1
    return sum(leaf.size for leaf in tree.leaves(cells.numbers(first, column).arrays))
