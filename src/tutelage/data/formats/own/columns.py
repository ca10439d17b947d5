"""How one leaf of an observation or action becomes one Arrow column, and comes back.

A single number keeps its type. An array is a flat list in C order, except that an array of bytes
with two or more axes, as an image is, is one binary value: Parquet would widen each byte of a list
to 32 bits.
"""

import math
import re
from typing import TypeAlias

import numpy as np
import pyarrow as pa
from jaxtyping import Bool, Shaped

from tutelage.core.tree import Place

Shape: TypeAlias = tuple[int, ...]


def column_name(root: str, place: Place) -> str:
    """Keys joined by slashes. A key's own `/`, `%` and control characters are percent-encoded."""
    keys = (re.sub(r"[/%\x00-\x1f]", lambda m: f"%{ord(m[0]):02X}", str(key)) for key in place)
    return "/".join([root, *keys])


def to_column(
    values: Shaped[np.ndarray, "filled ..."], filled: Bool[np.ndarray, " rows"]
) -> pa.Array:
    """A column that has the values in its `filled` rows, and null in the others."""
    shape, size = values.shape[1:], math.prod(values.shape[1:])
    flat = np.ascontiguousarray(values, values.dtype.newbyteorder("=")).reshape(-1)
    if not shape:
        column = pa.array(flat)
    elif flat.dtype == np.uint8 and len(shape) > 1 and size:
        column = pa.Array.from_buffers(pa.binary(size), len(values), [None, pa.py_buffer(flat)])
    else:
        column = pa.LargeListArray.from_arrays(np.arange(len(values) + 1) * size, flat)
    if filled.all():
        return column
    return column.take(pa.array(np.cumsum(filled) - 1, mask=~filled))


def holds_numbers(kind: pa.DataType) -> bool:
    """Whether `to_column` makes columns of this type."""
    if pa.types.is_fixed_size_binary(kind):
        return True
    item = kind.value_type if pa.types.is_large_list(kind) else kind
    return bool(
        pa.types.is_boolean(item) or pa.types.is_integer(item) or pa.types.is_floating(item)
    )


def from_column(column: pa.ChunkedArray, shape: Shape) -> Shaped[np.ndarray, "filled ..."]:
    """The rows that are not null, perhaps as a read-only view. A -1 in `shape` is worked out."""
    kept = column.drop_null() if column.null_count else column
    rows = kept.chunk(0) if kept.num_chunks == 1 else kept.combine_chunks()
    if not len(rows):
        return np.empty(0)
    if pa.types.is_fixed_size_binary(rows.type):
        width = rows.type.byte_width
        flat = np.frombuffer(rows.buffers()[1], np.uint8, len(rows) * width, rows.offset * width)
        return flat.reshape(len(rows), *shape)
    items = rows
    if pa.types.is_large_list(rows.type):
        items = rows.flatten()
        if items.null_count or np.ptp(np.diff(rows.offsets.to_numpy())):
            raise ValueError("a column's lists differ in length or have gaps")
    values: np.ndarray = items.to_numpy(zero_copy_only=False)
    return values.reshape(len(rows), *shape)


def filled_rows(column: pa.ChunkedArray) -> Bool[np.ndarray, " rows"]:
    filled: np.ndarray = column.is_valid().to_numpy()
    return filled
