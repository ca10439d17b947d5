"""Reading arrays from an HDF5 file, and from that file alone.

HDF5 can point at other files in three ways, and a few bytes of it can declare any size, so every
link and array is checked before it is used. h5py's low-level interface is several times faster
than its usual one on files of many small arrays.
"""

import io
import math
import os
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from jaxtyping import Shaped

from tutelage.core import tree
from tutelage.core.errors import InputError
from tutelage.core.words import natural_order
from tutelage.data.formats.common import archives
from tutelage.data.formats.common.partial_reads import DamagedFile, Salvage, damaged

MAGIC = b"\x89HDF\r\n\x1a\n"
MAGIC_OFFSETS = (0, 512, 1024, 2048)
"""A block of the writer's own may come first."""

MIN_LINK_BYTES = 8
"""No link is smaller, so to follow more than a file has room for is to go round in circles."""
MIN_EPISODE_BYTES = 256
"""The arrays of one episode take more than this, which bounds a count that a file states."""
RAGGED_ROWS = 64
"""Rows that declare no size are read so many at a time, and counted afterwards."""

# h5py raises all of these, according to which field of a file is wrong.
_DAMAGE = (OSError, LookupError, RuntimeError, ValueError, TypeError, ArithmeticError, MemoryError)


def is_hdf5(head: bytes) -> bool:
    return any(head.startswith(MAGIC, offset) for offset in MAGIC_OFFSETS)


def holds(path: Path, head: bytes, *names: str) -> bool:
    """Whether this is an HDF5 file, whole or cut off, that has any of these members."""
    return passes(path, head, lambda root: any(name in root for name in names))


def passes(path: Path, head: bytes, test: Callable[["Node"], bool]) -> bool:
    if not is_hdf5(head):
        return False
    try:
        with open_file(path, Salvage(partial=True)) as root:
            return test(root)
    except InputError:
        return False


@contextmanager
def open_file(path: Path, salvage: Salvage | None = None) -> Iterator["Node"]:
    """The root group. `salvage` may allow reading what is left of a file that has lost its end."""
    import h5py

    with ExitStack() as stack:
        with _Reporting(str(path)):
            try:
                file = h5py.File(path, "r")
            except BlockingIOError:
                raise InputError(f"{path} is being written. Close the program that does.") from None
            except OSError as error:
                if "truncated file" not in str(error):
                    raise
                damage = DamagedFile(
                    f"{path} is cut off after {path.stat().st_size:,} bytes. Copy or download it "
                    "again."
                )
                if salvage is None:
                    raise damage from None
                salvage.leave_out(damage, "its end")
                file = h5py.File(stack.enter_context(_Endless(path)), "r")
            stack.enter_context(file)
            root = h5py.h5o.open(file.id, b"/")
        yield Node(_Shared(path, root), root, "")


class _Endless(io.FileIO):
    """Claims to be long enough, since HDF5 opens no file that is shorter than it should be."""

    def seek(self, offset: int, whence: int = os.SEEK_SET, /) -> int:
        return super().seek(2**43 if whence == os.SEEK_END else offset)

    def readinto(self, buffer: Any, /) -> int:
        if (count := super().readinto(buffer)) is None or count < len(buffer):
            raise OSError("the file ends before it")
        return count


class _Reporting:
    def __init__(self, name: object) -> None:
        self._name = name

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, error: BaseException | None, trace: object) -> None:
        if isinstance(error, _DAMAGE) and not isinstance(error, PermissionError):
            raise damaged(self._name, error) from None


class _Shared:
    """What all the nodes of one file draw on."""

    def __init__(self, path: Path, root: Any) -> None:
        import h5py

        self.h5py, self.path, self.root = h5py, path, root
        self.allowance = archives.Allowance(path)
        self.links_left = self.allowance.stored // MIN_LINK_BYTES


class Node:
    """A group or an array. Its `str` names the file and the place in it."""

    def __init__(self, file: _Shared, identifier: Any, place: str) -> None:
        self._file, self._id, self._place = file, identifier, place
        self.is_group = isinstance(identifier, file.h5py.h5g.GroupID)
        self.allowance = file.allowance

    def __str__(self) -> str:
        return f"{self._file.path}, {self._place}" if self._place else str(self._file.path)

    def __contains__(self, path: str) -> bool:
        first, _, rest = path.partition("/")
        with _Reporting(self):
            found = self.is_group and self._id.links.exists(_encode(first))
        return found and (not rest or rest in self[first])

    def __getitem__(self, path: str) -> "Node":
        node = self
        for name in filter(None, path.split("/")):
            node = node._child(name, hops=0)
        return node

    def get(self, path: str) -> "Node | None":
        return self[path] if path in self else None  # noqa: SIM401 - this is that method

    def names(self) -> list[str]:
        """A group's members, with number 10 after number 9. An array has none."""
        found: list[bytes] = []
        if self.is_group:
            with _Reporting(self):
                self._id.links.iterate(found.append)
        texts = (name.decode(errors="surrogateescape") for name in found)
        return sorted(texts, key=natural_order)

    def arrays_under(self, path: str) -> list[str]:
        """The paths of all arrays in a group, at any depth, or that of an array itself."""
        if not (node := self[path]).is_group:
            return [path]
        inside = (f"{path}/{name}".lstrip("/") for name in node.names())
        return [found for each in inside for found in self.arrays_under(each)]

    def attribute(self, name: str) -> Any:
        """A group's attribute as plain Python values, or None."""
        with _Reporting(self):
            value = self._file.h5py.Group(self._id).attrs.get(name)
            value = value.tolist() if isinstance(value, np.ndarray | np.generic) else value
            return value.decode() if isinstance(value, bytes) else value

    def holds_numbers(self) -> bool:
        with _Reporting(self):
            return self._is_array() and self._id.dtype.kind in "biuf"

    def shape_and_type(self) -> tuple[tuple[int, ...], np.dtype[Any]]:
        with _Reporting(self):
            return self._declared("biuf")

    def numbers(self) -> Shaped[np.ndarray, "..."]:
        h5s = self._file.h5py.h5s
        with _Reporting(self):
            shape, dtype = self._declared("biuf")
            array = self._allocate(shape, dtype)
            self._id.read(h5s.ALL, h5s.ALL, array)
            return array

    def last_row(self) -> Shaped[np.ndarray, "1 ..."]:
        with _Reporting(self):
            shape, dtype = self._declared("biuf")
            array = self._allocate((1, *shape[1:]), dtype)
            array[:] = self._file.h5py.Dataset(self._id)[-1]
            return array

    def byte_strings(self) -> list[bytes]:
        """An array of texts, or of rows of bytes of any lengths."""
        strings: list[bytes] = []
        with _Reporting(self):
            (rows, *more), dtype = self._declared("SO")
            self.allowance.take(math.prod((rows, *more)) * dtype.itemsize, self)
            array = self._file.h5py.Dataset(self._id)
            for start in range(0, rows, RAGGED_ROWS):
                block = [bytes(row) for row in array[start : start + RAGGED_ROWS]]
                self.allowance.take(sum(map(len, block)), self)
                strings += block
        return strings

    def _child(self, name: str, hops: int) -> "Node":
        h5py, key = self._file.h5py, _encode(name)
        place = f"{self._place}/{name}" if self._place else name
        label = f"{self._file.path}, {place}"
        self._file.links_left -= 1
        if self._file.links_left < 0 or max(hops, place.count("/") - 3) > tree.MAX_DEPTH:
            raise InputError(
                f"{label} is nested more than {tree.MAX_DEPTH} deep, or its links go round in "
                "circles. Flatten it."
            )
        with _Reporting(label):
            if not (self.is_group and (links := self._id.links).exists(key)):
                raise DamagedFile(f"{self} has no {name}. Copy or save the file again.")
            kind = links.get_info(key).type
            if kind == h5py.h5l.TYPE_HARD:
                return Node(self._file, h5py.h5o.open(self._id, key), place)
            if kind != h5py.h5l.TYPE_SOFT:
                raise _elsewhere(label, "is a link to another file")
            # HDF5 itself would follow any link to another file that lies on the way.
            target = links.get_val(key).decode(errors="surrogateescape")
            node = Node(self._file, self._file.root, "") if target.startswith("/") else self
            for step in filter(None, target.split("/")):
                node = node._child(step, hops + 1)
            return node

    def _is_array(self) -> bool:
        return isinstance(self._id, self._file.h5py.h5d.DatasetID)

    def _declared(self, kinds: str) -> tuple[tuple[int, ...], np.dtype[Any]]:
        h5py = self._file.h5py
        if not self._is_array() or (dtype := self._id.dtype).kind not in kinds:
            needed = "numbers" if "f" in kinds else "strings or images"
            raise InputError(f"{self} is not an array of {needed}. Save it as one.")
        storage = self._id.get_create_plist()
        # To ask a virtual array for its shape may already open the other files.
        if storage.get_layout() == h5py.h5d.VIRTUAL or storage.get_external_count():
            raise _elsewhere(self, "keeps its values in other files")
        if filters := [storage.get_filter(n)[0] for n in range(storage.get_nfilters())]:
            if len(set(filters)) < len(filters) or not all(map(h5py.h5z.filter_avail, filters)):
                raise InputError(
                    f"{self} is compressed with the filters {filters}, which h5py lacks or which "
                    "repeat. Save it with gzip, or import hdf5plugin before reading."
                )
            archives.check_unpacked_size(
                math.prod(storage.get_chunk()) * dtype.itemsize, self._file.path
            )
        return self._id.shape, dtype

    def _allocate(self, shape: tuple[int, ...], dtype: np.dtype[Any]) -> Shaped[np.ndarray, "..."]:
        # Rows of no width count too, since each becomes a step.
        self.allowance.take(math.prod(max(size, 1) for size in shape) * dtype.itemsize, self)
        return np.zeros(shape, dtype.newbyteorder("="))


def _encode(name: str) -> bytes:
    return name.encode(errors="surrogateescape")


def _elsewhere(name: object, fault: str) -> InputError:
    return InputError(
        f"{name} {fault}, which Tutelage never opens. Save the values in the file itself."
    )
