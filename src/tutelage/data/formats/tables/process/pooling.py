"""Tables in the long form as one, since a tag's latest sample may lie in another file."""

import dataclasses
from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tutelage.core.words import some_of
from tutelage.data.formats.tables.sheet import Column, Sheet, from_values


def pooled(sheets: Sequence[Sheet]) -> Sheet:
    """They have the same headers."""
    ends = np.cumsum([sheet.rows for sheet in sheets])
    decimal = next((sheet.decimal for sheet in sheets if sheet.decimal), None)

    def column(number: int) -> Column:
        parts = [sheet.column(number) for sheet in sheets]
        arrays = [from_values(part) if isinstance(part, list) else part for part in parts]
        if len({getattr(part, "type", None) for part in arrays}) > 1:
            arrays = [_as_text(part, decimal) for part in arrays]
        return pa.chunked_array([chunk for part in arrays for chunk in getattr(part, "chunks", ())])

    def place(row: int) -> str:
        sheet = sheets[number := int(np.searchsorted(ends, row, side="right"))]
        return f"in {sheet.where(row - int(ends[number]) + sheet.rows)}"

    return dataclasses.replace(
        sheets[0],
        name=some_of([sheet.name for sheet in sheets]),
        rows=int(ends[-1]),
        column=[column(number) for number in range(len(sheets[0].headers))].__getitem__,
        place=place,
        decimal=decimal,
        fields=(),
        notes=[note for sheet in sheets for note in sheet.notes],
    )


def _as_text(column: pa.ChunkedArray, decimal: str | None) -> pa.ChunkedArray:
    text = column.cast(pa.large_string())
    commas = decimal == "," and pa.types.is_floating(column.type)
    return pc.replace_substring(text, ".", ",") if commas else text
