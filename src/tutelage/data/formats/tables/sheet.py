"""A table's cells as its file held them, before any column has been given a meaning."""

import dataclasses
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from jaxtyping import Bool

from tutelage.core.errors import InputError
from tutelage.core.words import Where

MAX_COLUMNS = 2**15
MAX_CELLS = 2**30

Column: TypeAlias = pa.ChunkedArray | list[Any]
"""A list holds nested Python values, which are checked as they are stacked."""


class BadRow(InputError):
    """A fault in one row, which leaves the rows before it readable."""

    def __init__(self, message: str, row: int = 0) -> None:
        super().__init__(message)
        self.row = row


@dataclass(frozen=True)
class Sheet:
    name: str
    headers: Sequence[str]
    rows: int
    column: Callable[[int], Column]
    place: Where
    """Where a row stands in its file, such as `line 7`. It may be slow."""
    decimal: str | None = None
    """The decimal mark of numbers held as text, where it is known."""
    damage: str | None = None
    """Why the file could not be read past these rows."""
    lost: int | None = None
    """How many rows lie past the damage, where they can be counted."""
    fields: Sequence[pa.Field] = ()
    """Of a table that came from Arrow, since they hold the shapes of tensors."""
    ordered: bool = True
    """False where the order of the rows is an accident, and so says nothing."""
    folder: Path | None = None
    """The one that holds its file, and so the pictures that it names."""
    notes: Sequence[str] = ()
    """What was guessed in opening it."""

    def __post_init__(self) -> None:
        check_size(self.name, self.rows, len(self.headers))

    def where(self, row: int) -> str:
        return f"{self.name}, {self.place(row)}"

    def fault(self, row: int, column: int, problem: str) -> BadRow:
        header = self.headers[column][:60] or column + 1
        return BadRow(f"{self.where(row)}, column {header!r}: {problem}", row)

    def keep(self, wanted: Bool[np.ndarray, " rows"]) -> "Sheet":
        """Some of the rows, each of which still knows its place."""
        if wanted.all():
            return self
        kept = np.flatnonzero(wanted)
        return dataclasses.replace(
            self,
            rows=len(kept),
            column=lambda number: take(self.column(number), wanted),
            place=lambda row: self.place(int(kept[row])),
        )


def check_size(name: str, rows: int, columns: int) -> None:
    if columns > MAX_COLUMNS or rows * columns > MAX_CELLS:
        raise InputError(
            f"{name} has more than the limit of {MAX_COLUMNS:,} columns or {MAX_CELLS:,} cells. "
            "Keep vectors as lists in one column, or split the table into several files."
        )


def take(column: Column, wanted: Bool[np.ndarray, " rows"]) -> Column:
    if isinstance(column, list):
        return [column[row] for row in np.flatnonzero(wanted).tolist()]
    return column if wanted.all() else column.filter(wanted)


def from_arrow(table: pa.Table, name: str, place: Where, **more: Any) -> Sheet:
    def column(number: int) -> Column:
        cells = table.column(number)
        if pa.types.is_dictionary(cells.type):
            cells = cells.cast(cells.type.value_type)
        return cells.cast(pa.large_string()) if pa.types.is_string_view(cells.type) else cells

    more.setdefault("headers", table.column_names)
    return Sheet(name, rows=len(table), column=column, place=place, fields=table.schema, **more)


def from_values(values: list[Any]) -> Column:
    """Python's values, with None for an empty cell. A mixture becomes text, as in a CSV file."""
    kinds = set(map(type, values)) - {type(None)}
    if kinds & {list, dict, np.ndarray}:
        return values
    if len(kinds) == 1 or kinds <= {int, float}:
        try:
            return pa.chunked_array([pa.array(values)])
        except (pa.ArrowException, OverflowError, UnicodeError):
            pass
    texts = [None if v is None else str(v).encode(errors="replace") for v in values]
    return pa.chunked_array([pa.array(texts, pa.large_string())])


def is_text(column: Column) -> bool:
    return not isinstance(column, list) and column.type in (pa.string(), pa.large_string())


def trimmed(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """Text without its padding, and null where nothing is left."""
    text = pc.utf8_trim_whitespace(column)
    return pc.if_else(pc.equal(text, ""), None, text)


def as_numpy(numbers: pa.ChunkedArray) -> np.ndarray:
    """Of numbers or booleans with no nulls. Arrow's own way imports pandas, which is slow."""
    if pa.types.is_boolean(numbers.type):
        return as_numpy(numbers.cast(pa.uint8())).view(bool)
    return np.concatenate([np.from_dlpack(chunk) for chunk in numbers.chunks if len(chunk)])


def as_mask(truths: pa.ChunkedArray) -> Bool[np.ndarray, " rows"]:
    return np.array(truths.fill_null(False).to_numpy(zero_copy_only=False), bool)


def empty_cells(column: Column) -> Bool[np.ndarray, " rows"]:
    if isinstance(column, list):
        return np.array([value is None for value in column], bool)
    column = trimmed(column) if is_text(column) else column
    return as_mask(column.is_null()) if column.null_count else np.zeros(len(column), bool)
