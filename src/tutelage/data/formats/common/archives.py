"""Reading from zip and gzip files as streams, without writing anything to disk."""

import gzip
import io
import re
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import partial
from pathlib import Path
from typing import IO, Any, NamedTuple

from tutelage.core.errors import InputError
from tutelage.core.words import natural_order
from tutelage.data import limits
from tutelage.data.formats.common import heads
from tutelage.data.formats.common.partial_reads import DamagedFile, damaged

ZIP_MAGIC = (b"PK\x03\x04", b"PK\x05\x06")  # A first member, or the end of an empty zip.
GZIP_MAGIC = b"\x1f\x8b"
MAX_DEFLATE_RATIO = 1032
"""No deflate stream unpacks to more than this many times its size."""

# zipfile raises all of these, according to which field of an archive is wrong.
_DAMAGE = (zipfile.BadZipFile, zlib.error, EOFError, OSError, ValueError, NotImplementedError)


class Member(NamedTuple):
    """A plain file, the content of a gzip file, or one member of a zip."""

    name: str
    open: Callable[[], AbstractContextManager[IO[bytes]]]
    in_zip: bool = False


def members(path: Path) -> Iterator[Member]:
    """What a file holds, with member 10 of a zip after member 9."""
    magic = heads.of(path, 4)
    if magic.startswith(GZIP_MAGIC):
        yield Member(str(path), partial(_open_gzip, path))
    elif magic in ZIP_MAGIC:
        with open_zip(path) as archive:
            entries = list(filter(_is_visible, archive.infolist()))
            entries.sort(key=lambda entry: natural_order(entry.filename))
            check_unpacked_size(sum(entry.file_size for entry in entries), path)
            for entry in entries:
                name = f"{path}, member {entry.filename}"
                yield Member(name, partial(open_entry, path, archive, entry), in_zip=True)
    else:
        yield Member(str(path), lambda: path.open("rb"))


def first_zip_name(head: bytes) -> str:
    """The name of a zip's first member, which survives when the end of the file is lost."""
    length = int.from_bytes(head[26:28], "little") if head.startswith(ZIP_MAGIC[0]) else 0
    return head[30 : 30 + length].decode(errors="replace") if len(head) >= 30 + length else ""


@contextmanager
def open_zip(path: Path) -> Iterator[zipfile.ZipFile]:
    with path.open("rb") as opened:
        with _reporting_damage(path):
            archive = zipfile.ZipFile(opened)
        with archive:
            yield archive


@contextmanager
def open_entry(path: Path, archive: zipfile.ZipFile, entry: zipfile.ZipInfo) -> Iterator[IO[bytes]]:
    """A stream that gives `entry.file_size` bytes at most, a size that the file can bear out."""
    check_entry(path, entry)
    with _reporting_damage(f"{path}, member {entry.filename}"), archive.open(entry) as stream:
        yield stream


def check_entry(path: Path, entry: zipfile.ZipInfo) -> None:
    name = f"{path}, member {entry.filename}"
    if entry.flag_bits & 1:
        raise InputError(f"{name} is encrypted. Unzip it, and give the path of the result.")
    # zipfile sets no bound on what one read unpacks with the other methods.
    if entry.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        raise InputError(
            f"{name} is compressed with another method than deflate. Unzip it, and give the path "
            "of the result."
        )
    with _reporting_damage(name):
        ratio = MAX_DEFLATE_RATIO if entry.compress_type == zipfile.ZIP_DEFLATED else 1
        if entry.file_size > ratio * min(entry.compress_size, path.stat().st_size):
            raise zipfile.BadZipFile(f"it claims {entry.file_size} bytes, more than it can hold")


def check_unpacked_size(size: int, path: Path) -> None:
    if size > limits.MAX_UNPACKED_BYTES:
        raise InputError(
            f"{path} unpacks to more than the limit of {limits.MAX_UNPACKED_BYTES:,} bytes. "
            "Split it into several files."
        )


class Allowance:
    """Counts what is unpacked from a file, to refuse a size before it is allocated."""

    def __init__(self, path: Path, stored: int | None = None) -> None:
        self._path, self._taken = path, 0
        self.stored = path.stat().st_size if stored is None else stored

    def take(self, size: int, name: object) -> None:
        total = self._taken + size
        if total > MAX_DEFLATE_RATIO * self.stored:
            raise DamagedFile(
                f"{name} needs {size:,} bytes, more than a file of {self.stored:,} can hold. "
                "Copy or save the file again."
            )
        if total > 2 * self.stored:  # What is stored as it is may have any size.
            check_unpacked_size(total, self._path)
        self._taken = total


@contextmanager
def _open_gzip(path: Path) -> Iterator[IO[bytes]]:
    with gzip.open(path) as stream, _reporting_damage(path):
        yield io.BufferedReader(_Metered(stream, path))


class _Metered(io.RawIOBase):
    """Counts what a gzip file unpacks to, since nothing in it states that reliably."""

    def __init__(self, stream: gzip.GzipFile, path: Path) -> None:
        self._stream, self._path = stream, path

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        count = self._stream.readinto1(buffer)
        check_unpacked_size(self._stream.tell(), self._path)
        return count


@contextmanager
def _reporting_damage(name: str | Path) -> Iterator[None]:
    try:
        yield
    except _DAMAGE as error:
        raise damaged(name, error) from None


def _is_visible(entry: zipfile.ZipInfo) -> bool:
    hidden = re.search(r"(^|[/\\])(__MACOSX|\.[^./\\])", entry.filename)
    return not (hidden or entry.filename.endswith("/"))
