"""Reading Parquet and Arrow IPC files of any writer, and turning their columns into NumPy.

This module imports PyArrow, which is slow: import it where a file is known to need it.
"""

import math
import struct
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from itertools import pairwise
from pathlib import Path

import numpy as np
import pyarrow as pa
from jaxtyping import Int

from tutelage.core import tree
from tutelage.core.errors import InputError, describe
from tutelage.core.tree import Tree
from tutelage.core.words import Where
from tutelage.data.formats.arrow import ipc
from tutelage.data.formats.arrow import parquet as arrow_parquet
from tutelage.data.formats.arrow.extensions import tensor_layout
from tutelage.data.formats.common import heads
from tutelage.data.formats.common.partial_reads import DamagedFile, damaged

_LISTS = pa.ListType | pa.LargeListType | pa.FixedSizeListType


def read_schema(file: Path) -> pa.Schema:
    """The columns of a Parquet or IPC file, without reading its rows."""
    with _blaming(file):
        if not _is_parquet(file):
            return ipc.read_schema(file)
        with arrow_parquet.opened(file) as parquet:
            return parquet.schema_arrow


def read_table(file: Path, columns: Collection[str] | None = None) -> pa.Table:
    """Those of the `columns` that a Parquet or IPC file has. Extension types come as storage."""
    with _blaming(file):
        is_parquet = _is_parquet(file)
        table = arrow_parquet.read_table(file, columns) if is_parquet else ipc.read_table(file)
        names = [name for name in table.column_names if columns is None or name in columns]
        if len(set(names)) < len(names):
            twice = next(name for name in names if names.count(name) > 1)
            raise InputError(f"{file} has two columns named {twice!r}. Rename or drop one.")
        return table.select(names)


def column(table: pa.Table, name: str, where: Where) -> Tree:
    """A column of numbers with its rows first, perhaps as a read-only view.

    Lists and tensors add axes, and a struct is a dict. Nulls, lists of different lengths and
    anything but numbers are refused.
    """
    return _convert(_whole(table[name]), table.field(name), name, where)


def ragged_column(table: pa.Table, name: str, where: Where) -> list[Tree]:
    """As `column`, where each row is a list of any length, such as the steps of an episode."""
    rows = _whole(table[name])
    if not isinstance(rows.type, _LISTS):
        raise InputError(f"{where(0)}: {name} is {rows.type}, but each row must hold a list.")
    _refuse_nulls(rows, name, where)
    starts = _starts(rows)
    items = _convert(
        _items(rows, starts),
        rows.type.value_field,
        name,
        lambda item: where(int(np.searchsorted(starts, starts[0] + item, "right")) - 1),
    )
    bounds = (starts - starts[0]).tolist()
    return [tree.take(items, slice(*pair)) for pair in pairwise(bounds)]


def _is_parquet(file: Path) -> bool:
    head = heads.of(file, 32)
    if head.startswith(heads.LFS_POINTER):
        raise DamagedFile(heads.lfs_advice(file))
    return head.startswith(heads.PARQUET)


@contextmanager
def _blaming(file: Path) -> Iterator[None]:
    try:
        yield
    except (InputError, FileNotFoundError, PermissionError):
        raise
    except (pa.ArrowException, OSError, EOFError, ValueError, struct.error) as error:
        raise damaged(file, describe(error).partition(": ")[2] or error) from None


def _whole(chunks: pa.ChunkedArray) -> pa.Array:
    return chunks.chunk(0) if chunks.num_chunks == 1 else chunks.combine_chunks()


def _convert(values: pa.Array, field: pa.Field, name: str, where: Where, depth: int = 0) -> Tree:
    kind = values.type
    if depth > tree.MAX_DEPTH:
        raise InputError(f"{where(0)}: {name} is nested more than {tree.MAX_DEPTH} deep.")
    _refuse_nulls(values, name, where)
    if pa.types.is_dictionary(kind) and pa.types.is_primitive(kind.value_type):
        return _convert(values.dictionary_decode(), field, name, where, depth + 1)
    if pa.types.is_struct(kind) and kind.num_fields:
        return {
            part.name: _convert(values.field(n), part, f"{name}.{part.name}", where, depth + 1)
            for n, part in enumerate(kind)
        }
    if isinstance(kind, _LISTS):
        return _as_tensor(_stack(values, name, where, depth), field, name, where)
    if pa.types.is_boolean(kind) or pa.types.is_integer(kind) or pa.types.is_floating(kind):
        return values.to_numpy(zero_copy_only=False)
    if not len(values):
        return np.empty(0)
    raise InputError(f"{where(0)}: {name} holds {kind}, but numbers are needed. Convert it.")


def _stack(rows: pa.Array, name: str, where: Where, depth: int) -> Tree:
    starts = _starts(rows)
    lengths = np.diff(starts)
    size = int(lengths[0]) if len(rows) else 0
    if len(odd := np.flatnonzero(lengths != size)):
        raise InputError(
            f"{where(int(odd[0]))}: {name} has a list of {lengths[odd[0]]} values, but one of "
            f"{size} in {where(0)}. All steps need the same shape."
        )
    items = _convert(
        _items(rows, starts),
        rows.type.value_field,
        name,
        lambda item: where(item // max(size, 1)),
        depth + 1,
    )
    return tree.apply(lambda leaf: leaf.reshape(len(rows), size, *leaf.shape[1:]), items)


def _starts(rows: pa.Array) -> Int[np.ndarray, " rows+1"]:
    """Where in `rows.values` each list starts, and where the last one ends."""
    if pa.types.is_fixed_size_list(rows.type):
        return np.arange(rows.offset, rows.offset + len(rows) + 1) * int(rows.type.list_size)
    return np.asarray(rows.offsets) if len(rows) else np.zeros(1, int)


def _items(rows: pa.Array, starts: Int[np.ndarray, " rows+1"]) -> pa.Array:
    return rows.values[int(starts[0]) : int(starts[-1])]


def _as_tensor(flat: Tree, field: pa.Field, name: str, where: Where) -> Tree:
    try:
        layout = tensor_layout(field)
        if layout is None or not isinstance(flat, np.ndarray) or not len(flat):
            return flat
        shape, order = layout
        if math.prod(shape) != flat[0].size:
            raise ValueError(f"{flat[0].size} values do not make the shape {shape}")
        return flat.reshape(len(flat), *shape).transpose(0, *(axis + 1 for axis in order))
    except (ValueError, OverflowError, RecursionError) as error:
        raise InputError(
            f"{where(0)}: the tensor column {name} is damaged ({error}). Copy the file again."
        ) from None


def _refuse_nulls(values: pa.Array, name: str, where: Where) -> None:
    if values.null_count:
        row = int(np.argmax(values.is_null().to_numpy(zero_copy_only=False)))
        raise InputError(
            f"{where(row)}: {name} lacks a value. Fill it in, or leave that episode out."
        )
