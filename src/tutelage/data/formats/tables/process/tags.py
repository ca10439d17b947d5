"""A historian's columns, in which a cell may be empty or hold words such as `Bad Input`.

A cell is bad if it is empty, or holds words such as `Bad Input` in place of a number. The option
`missing` says what is done with it. Only the columns in use count, and a warning counts their bad
cells. No value is held across an outage.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from jaxtyping import Bool, Int

from tutelage.core.episode import FLOAT32_MAX
from tutelage.data.formats.tables import cells
from tutelage.data.formats.tables.names import column_name
from tutelage.data.formats.tables.numbers import FALSE, LIST_START, TRUE
from tutelage.data.formats.tables.sheet import Column, Sheet, as_mask, empty_cells, is_text, trimmed
from tutelage.data.process.formula import Formula, Words

MAX_MODES = 8

_MODE = re.compile(r"(?i)mode|(?<![a-z])(auto|man|manual)(?![a-z])")

_NUMBER = r"^[-+−]?[.,]?\d[\d.,'’\s\x{a0}\x{202f}]*([eE][-+]?\d+)?$"
_FAULT = (
    r"(?i)^(#.*|-+|\?+|\\N|<?n/?a>?|nan|[-+]?inf(inity)?|null|none|bad.*|.*(fail|failed|timeout)"
    r"|no (data|result|sample)|shutdown|scan off|configure|pt created|(over|under) range)$"
)
"""What historians write for a missing value."""


def holds_words(column: Column) -> bool:
    """Whether it has more words than numbers, apart from those that stand for a missing value."""
    if isinstance(column, list) or not is_text(column):
        return False
    text = trimmed(column).drop_null()
    text = text.filter(pc.invert(pc.match_substring_regex(text, _FAULT)))
    if not len(text) or as_mask(pc.match_substring_regex(text[:1], LIST_START))[0]:
        return False
    return bool(as_mask(pc.match_substring_regex(text, _NUMBER)).mean() < 0.5)


def bad_cells(column: Column) -> Bool[np.ndarray, " rows"]:
    """Among words, `Bad` may be a quality and `Shutdown` a mode, so only an empty cell is bad."""
    if not isinstance(column, list) and pa.types.is_floating(column.type):
        good = as_mask(pc.less_equal(pc.abs(column.cast(pa.float64())), FLOAT32_MAX))
    elif isinstance(column, list) or not is_text(column):
        good = ~empty_cells(column)
    elif holds_words(column):
        lower = pc.utf8_lower(trimmed(column))
        flags = as_mask(pc.is_in(lower, pa.array(TRUE + FALSE, lower.type)))
        faults = as_mask(pc.match_substring_regex(lower, _FAULT))
        good = ~empty_cells(column)
        good = flags if (flags | faults)[good].all() and flags.mean() > 0.9 else good
    else:
        good = as_mask(pc.match_substring_regex(trimmed(column), f"{_NUMBER}|{LIST_START}"))
    return np.asarray(~good)


def picked(column: Column, rows: Int[np.ndarray, " rows"]) -> Column:
    """With an empty cell for each -1."""
    if isinstance(column, list):
        return [None if row < 0 else column[row] for row in rows.tolist()]
    return column.take(pa.array(rows, mask=rows < 0))


def last_good(bad: Bool[np.ndarray, " rows"], starts: Bool[np.ndarray, " rows"]) -> np.ndarray:
    """The row whose value each row holds, or -1. None is held past one of the `starts`."""
    rows = np.arange(len(bad))
    source = np.maximum.accumulate(np.where(~bad | starts, rows, 0))
    return np.where(bad[source], -1, source)


def find(name: str, headers: Sequence[str]) -> int | None:
    """As it is written, or else in another case or without its unit."""
    for spell in (str, str.casefold, lambda header: column_name(header, "").casefold()):
        found = [n for n, header in enumerate(headers) if spell(header) == spell(name)]
        if found:
            return found[0]
    return None


def named_in(formula: Formula, headers: Sequence[str], table: str) -> dict[str, int]:
    found = {}
    for name in formula.columns:
        if (column := find(name, headers)) is None:
            raise formula.unknown(name, headers, table)
        found[name] = column
    return found


@dataclass(frozen=True)
class TableTags:
    """It holds no file and no function, so that it can be sent to another process."""

    name: str
    headers: Sequence[str]
    columns: Sequence[Column]
    decimal: str | None

    def of(self, formula: Formula) -> dict[str, Any]:
        named = named_in(formula, self.headers, self.name)
        return {name: self._values(column) for name, column in named.items()}

    def modes(self) -> dict[str, Words]:
        few = [
            number
            for number, column in enumerate(self.columns)
            if (is_text(column) or self._is_coded_mode(number))
            and pc.count_distinct(column).as_py() <= 2 * MAX_MODES
        ]
        found = {}
        for number in few:
            values = self._values(number)
            if self._is_coded_mode(number) and not isinstance(values, Words):
                codes = np.unique(values[np.isfinite(values)])
                places = np.where(np.isfinite(values), np.searchsorted(codes, values), np.nan)
                values = Words(places, tuple(f"{code:g}" for code in codes))
            if isinstance(values, Words) and 1 < len(values.labels) <= MAX_MODES:
                found[self.headers[number]] = values
        return found

    def _is_coded_mode(self, number: int) -> bool:
        column = self.columns[number]
        if isinstance(column, list) or not _MODE.search(self.headers[number]):
            return False
        kinds = pa.types.is_integer, pa.types.is_floating, pa.types.is_boolean
        return is_text(column) or any(is_kind(column.type) for is_kind in kinds)

    def _values(self, number: int) -> Any:
        column = self.columns[number]
        rows = np.arange(len(column))
        good = picked(column, np.where(bad := bad_cells(column), -1, rows))
        sheet = Sheet(self.name, self.headers, len(rows), lambda _: good, _step, self.decimal)
        if holds_words(column):
            codes, labels = cells.names(sheet, number)
            return Words(np.where(codes < 0, np.nan, codes), tuple(labels))
        return np.where(bad, np.nan, cells.scalars(sheet, number).arrays.astype(float))


def _step(row: int) -> str:
    return f"step {row:,}"
