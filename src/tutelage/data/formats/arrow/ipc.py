"""Arrow's IPC files and streams. PyArrow does not tell what they unpack to, so we add it up."""

import mmap
import struct
from collections.abc import Iterator
from pathlib import Path

import pyarrow as pa

from tutelage.data.formats.arrow.extensions import disarm
from tutelage.data.formats.common import heads
from tutelage.data.formats.common.archives import check_unpacked_size

FILE_MAGIC = b"ARROW1"


def read_schema(file: Path) -> pa.Schema:
    return _reader(_load(file, map_only=True)).schema


def read_table(file: Path) -> pa.Table:
    data = _load(file, map_only=False)
    check_unpacked_size(sum(map(_unpacked_size, _messages(data))), file)
    table = _reader(data).read_all()
    table.validate(full=True)
    return table


def _load(file: Path, map_only: bool) -> memoryview:
    """A private copy of the file, with its schema disarmed."""
    with file.open("rb") as opened:
        if map_only:
            data = memoryview(mmap.mmap(opened.fileno(), 0, access=mmap.ACCESS_COPY))
        else:
            data = memoryview(pa.allocate_buffer(file.stat().st_size)).cast("B")
            data = data[: opened.readinto(data)]
    if _is_file(data):
        schema = _footer(data)
    else:
        start = 8 if data[:4] == heads.ARROW_STREAM else 4
        schema = data[start : start + _number("<I", data, start - 4)]
    schema[:] = disarm(bytes(schema))
    return data


def _is_file(data: memoryview) -> bool:
    return data[:6] == FILE_MAGIC


def _footer(data: memoryview) -> memoryview:
    if len(data) < 18 or data[-6:] != FILE_MAGIC:
        raise ValueError("its end is missing")
    return data[-10 - _number("<I", data, len(data) - 10) : -10]


def _reader(data: memoryview) -> pa.ipc.RecordBatchFileReader | pa.ipc.RecordBatchStreamReader:
    opener = pa.ipc.open_file if _is_file(data) else pa.ipc.open_stream
    return opener(pa.py_buffer(data), options=pa.ipc.IpcReadOptions(use_threads=False))


def _messages(data: memoryview) -> Iterator[pa.Message]:
    if not _is_file(data):
        yield from pa.ipc.MessageReader.open_stream(pa.py_buffer(data))
        return
    footer = _footer(data)
    for kind in (2, 3):  # The footer's lists of dictionaries and of batches.
        for start, _, _ in _structs("<qqq", footer, _child(footer, _follow(footer, 0), kind)):
            yield pa.ipc.read_message(pa.py_buffer(data[start:]))


def _unpacked_size(message: pa.Message) -> int:
    """A compressed buffer starts with its full size. A column of nulls has no buffers at all."""
    if message.type not in ("record batch", "dictionary"):
        return 0
    meta = memoryview(message.metadata)
    batch = _child(meta, _follow(meta, 0), 2)
    batch = _child(meta, batch, 1) if message.type == "dictionary" else batch
    values = sum(abs(length) for length, _ in _structs("<qq", meta, _child(meta, batch, 1)))
    buffers = [(at, size) for at, size in _structs("<qq", meta, _child(meta, batch, 2)) if size]
    if _child(meta, batch, 3):
        body = memoryview(message.body)
        buffers = [(at, max(size, _number("<q", body, at))) for at, size in buffers]
    return max(values, sum(abs(size) for _, size in buffers))


def _number(layout: str, data: memoryview, position: int) -> int:
    number: int = struct.unpack_from(layout, data, position)[0]
    return number


def _follow(data: memoryview, position: int) -> int:
    return position + _number("<I", data, position)


def _child(data: memoryview, table: int, field: int) -> int:
    """Where the thing lies to which a field of a FlatBuffer table refers, or 0 if it is absent."""
    fields = table - _number("<i", data, table)
    slot = 4 + 2 * field
    offset = _number("<H", data, fields + slot) if slot < _number("<H", data, fields) else 0
    return offset and _follow(data, table + offset)


def _structs(layout: str, data: memoryview, vector: int) -> Iterator[tuple[int, ...]]:
    size = _number("<I", data, vector) * struct.calcsize(layout) if vector else 0
    return struct.iter_unpack(layout, data[vector + 4 : vector + 4 + size])
