"""The Sheets in a file of any kind that holds a table, and in a DataFrame."""

import dataclasses
import io
import itertools
from collections.abc import Iterator, Sequence
from functools import cache
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa

from tutelage.core import tree
from tutelage.core.errors import InputError, describe
from tutelage.data.formats.arrow import files as arrow_files
from tutelage.data.formats.common import archives, heads, json_records
from tutelage.data.formats.tables.files import delimited
from tutelage.data.formats.tables.files import text as table_text
from tutelage.data.formats.tables.files.containers import is_workbook
from tutelage.data.formats.tables.files.text import Text
from tutelage.data.formats.tables.names import Patterns, named_or_usual
from tutelage.data.formats.tables.roles import assign, option
from tutelage.data.formats.tables.sheet import Column, Sheet, from_arrow, from_values

_OLD_EXCEL_MAGIC = b"\xd0\xcf\x11\xe0"

_decode = msgspec.json.Decoder(dict[str, Any]).decode
_decode_as_written = msgspec.json.Decoder(dict[str, Any], float_hook=str).decode


def from_file(
    file: Path, patterns: Patterns, *, sheet: str | None, decimal: str | None, encoding: str | None
) -> Iterator[Sheet]:
    head = heads.of(file)
    if head.startswith(heads.PARQUET):
        table = arrow_files.read_table(file)
        yield _tidy(from_arrow(table, str(file), _row, decimal=decimal), file.parent)
    elif is_workbook(file, head):
        from tutelage.data.formats.tables.files import xlsx

        yield _tidy(xlsx.read_sheet(file, patterns, sheet, decimal), file.parent)
    elif head.startswith(_OLD_EXCEL_MAGIC):
        raise InputError(
            f"{file} is in Excel's old format, or has a password. Save it as plain xlsx or CSV."
        )
    else:
        folder = None if head.startswith(archives.ZIP_MAGIC) else file.parent
        for text in table_text.texts(file, encoding):
            if table_text.is_json(text.data):
                yield _tidy(_from_json(text, patterns, decimal), folder)
            else:
                yield _tidy(delimited.read_sheet(text, patterns, decimal), folder)


def headers_in(
    file: Path, patterns: Patterns, *, sheet: str | None, decimal: str | None, encoding: str | None
) -> list[Sequence[str]]:
    """Those of each Sheet, from the beginning of the file where that shows them."""
    head = heads.of(file)
    if head.startswith(heads.PARQUET):
        return [[name.strip() for name in arrow_files.read_schema(file).names]]
    if not head.startswith((*archives.ZIP_MAGIC, _OLD_EXCEL_MAGIC)):
        data = table_text.beginning(file, encoding)
        if table_text.is_json(data):
            keys = _from_json(Text(str(file), data, None), patterns, decimal).headers
            if keys:
                return [[key.strip() for key in keys]]
        elif (header := table_text.header_of(data, patterns)) and header.line < data.count(b"\n"):
            return [[cell.strip() for cell in header.cells]]
    found = list(from_file(file, patterns, sheet=sheet, decimal=decimal, encoding=encoding))
    if damage := next((each.damage for each in found if not each.headers), None):
        raise InputError(damage)
    return [each.headers for each in found]


def _row(row: int) -> str:
    """From 0, as pandas and Arrow count."""
    return f"row {row}"


def _tidy(sheet: Sheet, folder: Path | None = None) -> Sheet:
    headers = [header.strip() for header in sheet.headers]
    return dataclasses.replace(sheet, headers=headers, column=cache(sheet.column), folder=folder)


def _from_json(text: Text, patterns: Patterns, decimal: str | None) -> Sheet:
    lines, records, damage, lost = [], [], text.damage, None
    source = io.TextIOWrapper(io.BytesIO(text.data), "utf-8")
    try:
        for line, record in json_records.records(source, text.name, _decode):
            lines.append(line)
            records.append(record)
    except InputError as error:
        filled = [n for n, line in enumerate(table_text.lines(text.data), 1) if line.strip()]
        one_a_line = filled[: len(lines)] == lines
        damage, lost = str(error), len(filled) - len(lines) if one_a_line else None
    keys = list(dict.fromkeys(key for record in records for key in record))
    shared = len(set(lines)) < len(lines)
    ids = named_or_usual("episode", keys, patterns)

    def column(number: int) -> Column:
        key = keys[number]
        cells = from_values([record.get(key) for record in records])
        if number in ids and getattr(cells, "type", None) == pa.float64():  # 1.10 is not 1.1.
            source = io.TextIOWrapper(io.BytesIO(text.data), "utf-8")
            again = json_records.records(source, text.name, _decode_as_written)
            return from_values([r.get(key) for _, r in itertools.islice(again, len(records))])
        return cells

    return Sheet(
        text.name,
        keys,
        len(records),
        column,
        lambda row: f"line {lines[row]}" + (f", object {row + 1}" if shared else ""),
        decimal,
        damage,
        lost,
        notes=text.notes,
    )


def from_frame(frame: Any, decimal: str | None) -> Sheet:
    name = "The DataFrame"
    if hasattr(frame, "iloc"):
        return _tidy(_from_pandas(frame, name, decimal))
    try:
        table = frame.to_arrow() if hasattr(frame, "to_arrow") else pa.table(frame)
    except (pa.ArrowException, TypeError, ValueError) as error:
        raise InputError(
            f"{name} cannot be turned into an Arrow table ({describe(error)}). Keep only columns "
            "of numbers, text, times and lists."
        ) from None
    return _tidy(from_arrow(table, name, _row, decimal=decimal))


def from_loose_rows(table: pa.Table, name: str, patterns: Patterns, decimal: str | None) -> Sheet:
    """Only its episode and its step give a row a place."""
    sheet = _tidy(from_arrow(table, name, _row, decimal=decimal, ordered=False))
    roles = assign(name, sheet.headers, patterns)
    if "step" not in roles or "episode" not in {*roles, *patterns}:
        missing = "episode" if "step" in roles else "step"
        raise InputError(
            f"{name} has no column of {missing}s, and its rows come in no fixed order. Name one, "
            f"as in {option(missing, 'NAME')}, or add it before the rows are spread. If one count "
            f"or clock runs through all episodes, make it the step, with {option('episode', [])}."
        )
    keys = [*roles.get("episode", []), *roles["step"]]

    def place(row: int) -> str:
        return ", ".join(f"{sheet.headers[key]} {str(table[key][row])[:60]}" for key in keys)

    return dataclasses.replace(sheet, place=place)


def _from_pandas(frame: Any, name: str, decimal: str | None) -> Sheet:
    """A named index counts as columns. pandas marks an empty cell with NaN."""
    levels = [n for n in frame.index.names if n is not None and n not in frame.columns]
    labels = [*frame.columns, *levels]
    headers = [
        "_".join(str(part) for part in label if part != "") if type(label) is tuple else str(label)
        for label in labels
    ]

    def column(number: int) -> Column:
        in_index = number >= frame.shape[1]
        series = frame.index.get_level_values(labels[number]) if in_index else frame.iloc[:, number]
        if series.dtype != object:
            try:
                table = pa.table({"": pa.array(series, from_pandas=True)})
                return from_arrow(table, name, _row).column(0)
            except (pa.ArrowException, TypeError):
                pass
        cells = zip(series.tolist(), np.asarray(series.isna()).tolist(), strict=True)
        return from_values([None if empty else _plain(cell) for cell, empty in cells])

    return Sheet(name, headers, len(frame), column, _row, decimal)


def _plain(cell: Any, depth: int = 0) -> Any:
    """A cell as JSON would hold it, but for an array, which keeps its type."""
    if depth > tree.MAX_DEPTH:
        raise InputError(f"The DataFrame has values nested more than {tree.MAX_DEPTH} deep.")
    if isinstance(cell, np.ndarray) and cell.dtype.kind in "biuf" and cell.ndim and not depth:
        return cell
    cell = cell.tolist() if hasattr(cell, "tolist") else cell
    if isinstance(cell, dict):
        return {str(key): _plain(item, depth + 1) for key, item in cell.items()}
    if isinstance(cell, list | tuple):
        return [_plain(item, depth + 1) for item in cell]
    return str(cell) if depth and not isinstance(cell, int | float | None) else cell
