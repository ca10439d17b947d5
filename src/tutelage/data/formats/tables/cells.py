"""The cells of a column as numbers, flags, names or times, with a bad one named by its place.

A cell may hold a list, such as `[0.1, 0.2]`. A flag is set by 1, `true`, `yes` or `x`, and an empty
cell is false. Episode ids are read as text, so `1.1` is not `1.10`, and `7` is not `007`. Steps may
be numbers, dates or times of day.
"""

import unicodedata
from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from jaxtyping import Bool, Int, Shaped

from tutelage.core import tree
from tutelage.core.episode import FLOAT32_MAX
from tutelage.core.errors import InputError
from tutelage.core.tree import Tree
from tutelage.data.formats.arrow import files as arrow_files
from tutelage.data.formats.common.json_arrays import stack_rows
from tutelage.data.formats.tables import numbers as table_numbers
from tutelage.data.formats.tables.numbers import not_a_number, shown
from tutelage.data.formats.tables.roles import grid, option
from tutelage.data.formats.tables.sheet import (
    BadRow,
    Column,
    Sheet,
    as_mask,
    as_numpy,
    empty_cells,
    is_text,
    take,
    trimmed,
)

EMPTY = "the cell is empty. Fill it in, or leave that episode out."

_MISSING = ("NA", "N/A", "n/a", "<NA>", "null", "NULL", "None", r"\N")


class Values(NamedTuple):
    """Arrays with a row for each of the sheet's, and zeros in the empty ones."""

    arrays: Tree
    empty: Bool[np.ndarray, " rows"]


def numbers(sheet: Sheet, column: int) -> Values:
    cells = sheet.column(column)
    if isinstance(cells, pa.ChunkedArray) and is_text(cells):
        cells = trimmed(cells)
        cells = pc.if_else(pc.is_in(cells, pa.array(_MISSING, cells.type)), None, cells)
    empty = empty_cells(cells)
    if empty.all():
        return Values(np.zeros(sheet.rows, bool), empty)

    def fault(filled: int, problem: str) -> BadRow:
        return sheet.fault(int(np.flatnonzero(~empty)[filled]), column, problem)

    cells = take(cells, ~empty)
    if is_text(cells):
        arrays = table_numbers.parse(cells, sheet.decimal, fault)
    elif isinstance(cells, list) or pa.types.is_nested(_storage(cells).type):
        arrays = _nested(sheet, column, cells, np.flatnonzero(~empty))
    else:
        arrays = _plain(cells, fault)
    for leaf in tree.leaves(arrays):
        if not leaf.size:
            raise fault(0, "the list is empty. Fill it in, or leave the column out.")
        if leaf.dtype.kind == "f" and not max(-float(leaf.min()), float(leaf.max())) <= FLOAT32_MAX:
            place = tuple(np.argwhere(~(np.abs(leaf) <= np.float64(FLOAT32_MAX)))[0])
            raise fault(
                place[0],
                f"{leaf[place]} is not a finite float32 number. Correct it, or leave that "
                "episode out.",
            )
    return Values(tree.apply(partial(spread, empty), arrays) if empty.any() else arrays, empty)


def _storage(cells: pa.ChunkedArray) -> pa.ChunkedArray:
    if not isinstance(cells.type, pa.BaseExtensionType):
        return cells
    return pa.chunked_array([chunk.storage for chunk in cells.chunks], cells.type.storage_type)


def _plain(cells: pa.ChunkedArray, fault: table_numbers.Fault) -> Shaped[np.ndarray, " rows"]:
    if pa.types.is_decimal(cells.type):
        cells = cells.cast(pa.string()).cast(pa.float64())
    kinds = (pa.types.is_boolean, pa.types.is_integer, pa.types.is_floating)
    if not any(is_kind(cells.type) for is_kind in kinds):
        raise fault(0, f"it holds {cells.type}, but numbers are needed. Convert the column.")
    return as_numpy(cells)


def _nested(sheet: Sheet, column: int, cells: Column, rows: Int[np.ndarray, " filled"]) -> Tree:
    blamed, name = [0], sheet.headers[column]

    def where(filled: int) -> str:
        blamed.append(int(rows[filled]))
        return sheet.where(blamed[-1])

    try:
        if isinstance(cells, list):
            if len({getattr(cell, "shape", None) for cell in cells} - {None}) == 1 and all(
                isinstance(cell, np.ndarray) for cell in cells
            ):
                return np.stack(cells)
            plain = [cell.tolist() if isinstance(cell, np.ndarray) else cell for cell in cells]
            return stack_rows(plain, name, where)
        stored = _storage(cells)
        field = sheet.fields[column] if sheet.fields else pa.field(name, cells.type)
        table = pa.table([stored], schema=pa.schema([field.with_name(name).with_type(stored.type)]))
        arrays = arrow_files.column(table, name, where)
    except InputError as error:
        raise BadRow(str(error), max(blamed)) from None
    if isinstance(cells.type, pa.FixedShapeTensorType):
        return cells.combine_chunks().to_numpy_ndarray()
    return arrays


def spread(empty: Bool[np.ndarray, " rows"], filled: np.ndarray) -> np.ndarray:
    whole = np.zeros((len(empty), *filled.shape[1:]), filled.dtype)
    whole[~empty] = filled
    return whole


def vectors(sheet: Sheet, columns: Sequence[int]) -> Values:
    """Several columns side by side. A row is empty in all of them or in none."""
    parts, faults = [], []
    for column in columns:
        try:
            parts.append(numbers(sheet, column))
        except BadRow as fault:
            faults.append(fault)
            sheet = sheet if faults[10:] else sheet.keep(np.arange(sheet.rows) < fault.row)
            if faults[10:] or not sheet.rows:
                break
    if faults:
        raise min(faults, key=lambda fault: fault.row)
    header = sheet.headers[columns[0]]
    if len(parts) == 1 and (header.isdecimal() or not header.rstrip("])")[-1:].isdigit()):
        return parts[0]
    if any(part.empty.any() for part in parts):
        empty = np.array([part.empty for part in parts])
        if (holed := empty.any(axis=0) & ~empty.all(axis=0)).any():
            row = int(holed.argmax())
            raise sheet.fault(row, columns[int(empty[:, row].argmax())], EMPTY)
    leaves = [leaf.reshape(sheet.rows, -1) for part in parts for leaf in tree.leaves(part.arrays)]
    joined = np.empty((sheet.rows, sum(x.shape[1] for x in leaves)), np.result_type(*leaves))
    step = max(2**15 // joined.shape[1], 256)  # A block that stays in the processor's cache.
    for start in range(0, sheet.rows, step):
        block = slice(start, start + step)
        np.concatenate([leaf[block] for leaf in leaves], axis=1, out=joined[block])
    if joined.shape[1] == len(columns):
        joined = joined.reshape(sheet.rows, *grid([sheet.headers[c] for c in columns]))
    return Values(joined, parts[0].empty)


def scalars(sheet: Sheet, column: int) -> Values:
    arrays, empty = numbers(sheet, column)
    if not isinstance(arrays, np.ndarray) or arrays.size != sheet.rows:
        problem = "the cell holds several values, but one is needed. Give each step its own row."
        raise sheet.fault(int(empty.argmin()), column, problem)
    return Values(arrays.reshape(sheet.rows), empty)


def flags(sheet: Sheet, column: int) -> Bool[np.ndarray, " rows"]:
    """An empty cell is false, since people mark only the ends."""
    remedy = "Use 1 and 0, true and false, or yes and no."
    try:
        values: np.ndarray = scalars(sheet, column).arrays
    except BadRow as fault:
        text = str(fault).replace(not_a_number("")[3:], f"is not a flag. {remedy}")
        raise BadRow(text, fault.row) from None
    if (odd := (values != 0) & (values != 1)).any():
        row = int(odd.argmax())
        raise sheet.fault(row, column, f"{values[row]} is not a flag. {remedy}")
    return values.astype(bool)


def names(sheet: Sheet, column: int) -> tuple[Int[np.ndarray, " rows"], list[str]]:
    """The distinct cells in the order of their coming, and each row's number among them, or -1."""
    cells = sheet.column(column)
    try:
        if isinstance(cells, list):
            raise pa.ArrowInvalid
        cells = _storage(cells)
        if pa.types.is_null(cells.type):
            return np.full(sheet.rows, -1), []
        coded = cells.dictionary_encode().combine_chunks()
        found = [str(value).strip() for value in coded.dictionary.to_pylist()]
    except (pa.ArrowException, ValueError, OverflowError):
        raise sheet.fault(0, column, "a name or a number is needed. Convert the column.") from None
    merged: dict[str, int] = {}  # An accent may be one character or two.
    same = [
        merged.setdefault(unicodedata.normalize("NFC", x), len(merged)) if x else -1 for x in found
    ]
    indices = coded.indices.fill_null(-1) if coded.null_count else coded.indices
    codes, found = np.array([*same, -1])[as_numpy(pa.chunked_array([indices]))], list(merged)
    if garbled := [number for number, name in enumerate(found) if "\ufffd" in name]:
        raise sheet.fault(
            int(np.argmax(codes == garbled[0])),
            column,
            f"{shown(found[garbled[0]])} is not valid text. Save the file as UTF-8, or name its "
            f"encoding, as in {option('encoding', 'cp1252')}.",
        )
    return codes, found


def holds_numbers(sheet: Sheet, column: int) -> bool:
    """Going by the first cells."""
    cells = sheet.column(column)
    if isinstance(cells, list) or not is_text(cells):
        return not empty_cells(cells).all() and (
            isinstance(cells, list) or not pa.types.is_temporal(cells.type)
        )
    first = trimmed(cells[:20]).drop_null()
    numeric = pc.match_substring_regex(first, r"^[-+−\[( ]*[\d.,]+([eE][-+]?\d+)?($|[\s,\])])")
    return bool(as_mask(numeric).sum() > len(first) / 2)
