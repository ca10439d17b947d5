"""Reading a Zarr folder or zip with the `zarr` library, under the checks that it does not make.

It would unpickle an array that asks for that, and would give a lost chunk as zeros.
"""

import itertools
import math
import warnings
import zipfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
from jaxtyping import Shaped

from tutelage.core.errors import InputError, missing_extra
from tutelage.data import limits
from tutelage.data.formats.common import archives, folders
from tutelage.data.formats.common.partial_reads import damaged

DESCRIPTIONS = (".zarray", "zarr.json")
"""Of an array, in Zarr 2 and in Zarr 3."""

MAX_DESCRIPTION_BYTES = 2**20

CODECS = {
    *("blosc", "zstd", "lz4", "zlib", "gzip", "shuffle", "delta"),
    *("bytes", "transpose", "crc32c", "sharding_indexed"),
}


class Array:
    """One with a row for each step. The rows of the chunk that was read last are kept."""

    def __init__(self, array: Any, name: str, files: set[str]) -> None:
        self._array, self.name, self._files = array, name, files
        self.shape: tuple[int, ...] = array.shape
        self.dtype = np.dtype(array.dtype)
        self._grid: tuple[int, ...] = array.shards or array.chunks
        if self.dtype.kind not in "biuf" or not self.shape or 0 in (*self.shape[1:], *self._grid):
            raise InputError(f"{name} holds no rows of numbers. Leave it out, or save it again.")
        self.row_bytes = math.prod(self.shape[1:]) * self.dtype.itemsize
        if max(self.row_bytes, math.prod(self._grid) * self.dtype.itemsize) > limits.MAX_LINE_BYTES:
            raise InputError(
                f"A chunk or a row of {name} unpacks to more than the limit of "
                f"{limits.MAX_LINE_BYTES:,} bytes. Save it with smaller chunks."
            )
        self._block_rows = min(self._grid[0], limits.MAX_LINE_BYTES // self.row_bytes)
        self._first, self._block = -1, np.zeros(0)

    def blocks(self, start: int, stop: int) -> Iterator[Shaped[np.ndarray, "rows ..."]]:
        size = self._block_rows
        for first in range(start - start % size, stop, size):
            if first != self._first:
                with _reporting_damage(f"{self.name}, from row {first:,},"):
                    self._first, self._block = first, np.asarray(self._array[first : first + size])
            yield self._block[max(start - first, 0) : stop - first]

    def lost_chunk(self, start: int, stop: int) -> str | None:
        """The first file that these rows need and the store lacks."""
        rows = range(start // self._grid[0], math.ceil(stop / self._grid[0]))
        others = [math.ceil(n / size) for n, size in zip(self.shape, self._grid, strict=True)][1:]
        for row in rows:
            for number in range(math.prod(others)):
                place = map(int, np.unravel_index(number, others)) if others else ()
                key = self._array.metadata.encode_chunk_key((row, *place))
                if f"{self._array.path}/{key}" not in self._files:
                    return str(key)
        return None


class Store:
    """`root` is the buffer's place in a zip, and is empty for a folder."""

    def __init__(self, path: Path, root: str, stack: ExitStack) -> None:
        try:
            import zarr.storage
        except ImportError:
            raise missing_extra(f"Reading {path}", "the zarr library", "zarr") from None
        self.name, self._path, self._root = name_of(path, root), path, root
        self._stack = stack
        self._zip: zipfile.ZipFile | None = None
        self._store: Any
        if path.is_dir():
            self._files = {file.relative_to(path).as_posix() for file in folders.files_in(path)}
            described = (path.glob(f"*/**/{name}") for name in DESCRIPTIONS)
            self._files |= {f.relative_to(path).as_posix() for f in itertools.chain(*described)}
            self._store = zarr.storage.LocalStore(path, read_only=True)
        else:
            self._zip = stack.enter_context(archives.open_zip(path))
            for entry in self._zip.infolist():
                archives.check_entry(path, entry)
            self._files = set(self._zip.namelist())
            self._store = zarr.storage.ZipStore(path, mode="r")

    def keys_in(self, group: str) -> list[str]:
        """The paths of its arrays, at any depth."""
        prefix, found = f"{self._root}{group}/", []
        for file in sorted(self._files):
            folder, _, name = file.rpartition("/")
            described = name in DESCRIPTIONS and folder.startswith(prefix)
            if described and "shape" in self._description(file):
                found.append(folder.removeprefix(prefix))
        return list(dict.fromkeys(found))

    def array(self, key: str) -> Array:
        import zarr

        name, path = f"{self.name}: {key}", self._root + key
        version, file = next(
            (version, file)
            for version, name in enumerate(DESCRIPTIONS, 2)
            if (file := f"{path}/{name}") in self._files
        )
        with _reporting_damage(name), warnings.catch_warnings(action="ignore"):
            for codec in set(_codecs(self._description(file))) - CODECS:
                raise InputError(
                    f"{name} is stored with the codec {codec!r}, which Tutelage does not run. "
                    "Leave that array out with data.options.observations, or save it with Blosc."
                )
            opened = zarr.open_array(self._store, path=path, mode="r", zarr_format=version)  # type: ignore[arg-type]
        self._stack.enter_context(self._store)
        return Array(opened, name, self._files)

    def _description(self, file: str) -> dict[str, Any]:
        with (
            _reporting_damage(f"{self._path}: {file}"),
            self._zip.open(file) if self._zip else (self._path / file).open("rb") as opened,
        ):
            return msgspec.json.decode(opened.read(MAX_DESCRIPTION_BYTES), type=dict[str, Any])


def name_of(path: Path, root: str) -> str:
    return f"{path}, {root.rstrip('/')}" if root else str(path)


def _codecs(description: dict[str, Any]) -> Iterator[str]:
    """Those of Zarr 2 have an `id`. Those of Zarr 3 have a `name`, and a shard's hold others."""
    listed = [description.get("compressor")]
    for key in ("filters", "codecs", "index_codecs"):
        listed += description.get(key) or []
    for codec in filter(None, listed):
        yield from (codec[key] for key in ("id", "name") if key in codec)
        yield from _codecs(codec.get("configuration") or {})


@contextmanager
def _reporting_damage(name: str) -> Iterator[None]:
    try:
        yield
    except (InputError, MemoryError):
        raise
    except Exception as error:  # Each codec has errors of its own.
        raise damaged(name, error) from None
