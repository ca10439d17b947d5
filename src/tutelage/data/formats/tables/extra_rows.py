"""Rows of a table that are no steps."""

import re

import numpy as np
import pyarrow.compute as pc
from jaxtyping import Bool

from tutelage.data.formats.tables.names import is_number, is_picture
from tutelage.data.formats.tables.numbers import FALSE, TRUE
from tutelage.data.formats.tables.roles import Roles
from tutelage.data.formats.tables.sheet import Sheet, as_mask, empty_cells, is_text, trimmed

_UNIT = re.compile(r"[\[(]1[\])]|[\[(]?(1/|10\^)?[^\d#+\-−.,][^,]{0,30}|-+")
_NO_UNITS = {"nan", "inf", "na", "n/a", "null", "true", "false", "yes", "no"}


def fillers(sheet: Sheet, roles: Roles) -> Bool[np.ndarray, " rows"]:
    """Rows that are empty, or that repeat the header, as where files were joined."""
    found = np.ones(sheet.rows, bool)
    for number in sorted(
        (column for columns in roles.values() for column in columns),
        key=roles.get("episode", []).__contains__,  # Ids are text, which is slow to compare.
    ):
        cells = sheet.column(number)
        filler = empty_cells(cells)
        if is_text(cells):
            filler |= as_mask(pc.equal(trimmed(cells), sheet.headers[number]))
        if not (found := found & filler).any():
            break
    return found


def units(sheet: Sheet, roles: Roles) -> list[str]:
    """The first row's cells, if it has words above numbers and no value at all."""
    found: list[str] = []
    above_numbers = False
    for number in (column for columns in roles.values() for column in columns):
        cells = sheet.column(number)
        if isinstance(cells, list) or not is_text(cells):
            if not empty_cells(cells[:1]).all():
                return []
            continue
        top: list[str | None] = trimmed(cells[:50]).to_pylist()
        first, below = top[0], top[1:]
        if first is None:
            continue
        is_unit = _UNIT.fullmatch(first) and not re.match(r"[\[(]\s*[-+]?[\d.]{2}", first)
        if not is_unit or first in below or is_picture(first):
            return []
        found.append(first)
        is_value = first.lower() in _NO_UNITS or first in TRUE[5:] + FALSE[5:]
        above_numbers |= not is_value and is_number(below[0] or "")
    return found if above_numbers else []
