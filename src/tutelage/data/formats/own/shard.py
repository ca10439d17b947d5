"""One shard: whole episodes in one Parquet file."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from tutelage.core.episode import Episode
from tutelage.core.errors import InputError, describe
from tutelage.data import limits
from tutelage.data.formats.arrow import parquet as arrow_parquet
from tutelage.data.formats.common.partial_reads import DamagedFile, damaged
from tutelage.data.formats.own.columns import holds_numbers
from tutelage.data.formats.own.header import KEY, VERSION, Header, Versioned
from tutelage.data.formats.own.table import column_names, from_table, to_table

ROW_GROUP_BYTES = 128 * 2**20
"""Splits only a shard that one long episode has made far larger than usual."""


def write_shard(file: Path, episodes: Sequence[Episode], first: int, header: Header) -> None:
    """Write episodes of the same dtypes, numbering them from `first`."""
    table = to_table(episodes, first).replace_schema_metadata({KEY: msgspec.json.encode(header)})
    with pa.OSFile(os.fsencode(file), "wb") as sink:
        pq.write_table(
            table,
            sink,
            row_group_size=max(1, ROW_GROUP_BYTES * len(table) // table.nbytes),
            compression="zstd",
            use_dictionary=False,
            write_statistics=["episode", "step", "reward", "terminated", "truncated"],
            write_page_checksum=True,
        )
    if (size := _unpacked_size(file)) > limits.MAX_UNPACKED_BYTES:
        raise InputError(
            f"Episode {first} is too large to be read back ({size:,} bytes; the limit is "
            f"{limits.MAX_UNPACKED_BYTES:,}). Record shorter episodes or smaller observations."
        )


def is_shard(file: Path, if_damaged: bool = False) -> bool:
    """Whether some version of Tutelage wrote this file."""
    try:
        with _opened(file) as shard:
            return KEY in (shard.metadata.metadata or {})
    except (InputError, OSError):
        return if_damaged


def read_header(file: Path) -> Header:
    """Refuses other versions of the format."""
    with _opened(file) as shard:
        stored = (shard.metadata.metadata or {}).get(KEY)
        version = None if stored is None else msgspec.json.decode(stored, type=Versioned).version
    if stored is None:
        raise InputError(
            f"{file} is a Parquet file, but Tutelage did not write it. Leave the option "
            "`format` out."
        )
    if version != VERSION:
        raise InputError(
            f"{file} has version {version} of the dataset format, and this Tutelage reads up to "
            f"version {VERSION}. Upgrade Tutelage."
        )
    with _blaming(file):
        header = msgspec.json.decode(stored, type=Header)
        header.spaces()
    return header


def read_episodes(file: Path, header: Header) -> list[Episode]:
    if (size := _unpacked_size(file)) > limits.MAX_UNPACKED_BYTES:
        raise InputError(
            f"{file} would unpack to {size:,} bytes, and the limit for one file is "
            f"{limits.MAX_UNPACKED_BYTES:,}. No valid shard is that large: copy it again."
        )
    with _opened(file) as shard, np.errstate(over="ignore"):
        names, schema = column_names(header), shard.schema_arrow
        for name in names:
            if schema.names.count(name) != 1 or not holds_numbers(schema.field(name).type):
                raise ValueError(f"its column {name!r} is missing or of the wrong type")
        table = shard.read(names)
        if len(table) != header.steps:
            raise ValueError(f"it has {len(table)} of its {header.steps} rows")
        return from_table(table, header)


@contextmanager
def _opened(file: Path) -> Iterator[pq.ParquetFile]:
    with _blaming(file), arrow_parquet.opened(file) as shard:
        yield shard


@contextmanager
def _blaming(file: Path) -> Iterator[None]:
    """Put whatever goes wrong down to damage in the file."""
    try:
        yield
    except (FileNotFoundError, PermissionError):
        raise
    except (InputError, pa.ArrowException, msgspec.DecodeError, OSError, ValueError) as error:
        raise damaged(file, describe(error).partition(": ")[2] or error) from None
    except RecursionError:
        raise DamagedFile(f"{file} has damaged metadata. Copy it again.") from None


def _unpacked_size(file: Path) -> int:
    with _opened(file) as shard:
        return arrow_parquet.unpacked_size(shard, file)
