"""Parquet files of any writer, measured before they are unpacked."""

import base64
import os
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from tutelage.data import limits
from tutelage.data.formats.arrow.extensions import disarm
from tutelage.data.formats.common import heads
from tutelage.data.formats.common.archives import check_unpacked_size

VALUE_BYTES = {"BOOLEAN": 1, "INT32": 4, "FLOAT": 4}
"""Parquet's narrow types. The others take 8 bytes, or state their length."""

_SCHEMA, _HIDDEN_SCHEMA = b"ARROW:schema", b"ARROW-schema"


@contextmanager
def opened(file: Path, read_dictionary: list[str] | None = None) -> Iterator[pq.ParquetFile]:
    """The file, with no extension types."""
    # Given a name, PyArrow would take some paths for URLs.
    with pa.OSFile(os.fsencode(file)) as source:
        yield pq.ParquetFile(
            source,
            metadata=_metadata(source),
            read_dictionary=read_dictionary,
            pre_buffer=False,
            page_checksum_verification=True,
        )


def read_table(file: Path, columns: Collection[str] | None) -> pa.Table:
    with opened(file) as parquet:
        check_unpacked_size(unpacked_size(parquet, file), file)
        names = [name for name in parquet.schema_arrow.names if columns is None or name in columns]
        # Threads cost more than they save on a small file.
        return parquet.read(names, use_threads=parquet.metadata.num_rows > 2**14)


def unpacked_size(parquet: pq.ParquetFile, file: Path) -> int:
    """Runs of equal values are stored once, so the count of values matters besides the bytes."""
    groups = [parquet.metadata.row_group(n) for n in range(parquet.num_row_groups)]
    stored: int = sum(max(group.total_byte_size, 0) for group in groups)
    if stored > limits.MAX_UNPACKED_BYTES:
        return stored
    leaves = list(parquet.schema)
    decoded, texts, text_bound = 0, set(), 0
    for number, group in enumerate(groups):
        # PyArrow aborts the process when asked about a column whose description is damaged.
        # Reading one row meets the same damage first, as an exception.
        next(parquet.iter_batches(1, [number], use_threads=False), None)
        for position, leaf in enumerate(leaves):
            chunk = group.column(position)
            count = max(chunk.num_values, group.num_rows, 0)
            decoded += abs(leaf.length or VALUE_BYTES.get(leaf.physical_type, 8)) * count
            if leaf.physical_type == "BYTE_ARRAY" and chunk.has_dictionary_page:
                texts.add(leaf.path)
                text_bound += count * abs(chunk.total_uncompressed_size)
    if decoded <= limits.MAX_UNPACKED_BYTES < decoded + text_bound:
        decoded += sum(_text_bytes(file, path) for path in texts)
    return max(stored, decoded)


def _text_bytes(file: Path, path: str) -> int:
    """What a column of texts comes to once each repetition is spelt out."""
    import pyarrow.compute as pc

    total = 0
    with opened(file, read_dictionary=[path]) as parquet:
        for number in range(parquet.num_row_groups):
            for batch in parquet.iter_batches(row_groups=[number], columns=[path]):
                values = batch.column(0)
                while pa.types.is_nested(values.type):
                    values = values.field(0) if pa.types.is_struct(values.type) else values.values
                if pa.types.is_dictionary(values.type):
                    lengths = pc.binary_length(values.dictionary).take(values.indices)
                    total += pc.sum(lengths).as_py() or 0
    return total


def _metadata(source: pa.NativeFile) -> pq.FileMetaData:
    """The footer, in which the Arrow schema lies as base64."""
    size = source.size()
    ending = source.read_at(8, max(size - 8, 0))
    length = int.from_bytes(ending[:4], "little")
    if ending[4:] != heads.PARQUET or length > size - 12:
        raise ValueError("its end is missing")
    footer = source.read_at(length + 8, size - 8 - length)
    hidden = footer.replace(_SCHEMA, _HIDDEN_SCHEMA)
    metadata = _parse(hidden)
    schema = (metadata.metadata or {}).get(_HIDDEN_SCHEMA)
    if not schema or hidden.count(_HIDDEN_SCHEMA) != 1:
        return metadata
    disarmed = base64.b64encode(disarm(base64.b64decode(schema, validate=True)))
    return _parse(footer.replace(schema, disarmed)) if len(disarmed) == len(schema) else metadata


def _parse(footer: bytes) -> pq.FileMetaData:
    return pq.read_metadata(pa.BufferReader(heads.PARQUET + footer))
