"""Resized frames on disk. An entry is named by the video's identity and by what was taken from it,
and ends with a checksum. So one that is stale is never looked for, and one that is torn is noticed.

A LeRobot video or an ALOHA camera that is resized is decoded only once, into `tutelage/frames`
under `XDG_CACHE_HOME` (by default `~/.cache`), which only you can read. Above 384 MiB of resized
frames, training [streams](#streaming) from there. Other formats are resized each time they are
read.

The cache keeps at most 16 GiB, and drops what was used longest ago. The environment variable
`TUTELAGE_FRAME_CACHE_GIB` sets another limit, and 0 turns the cache off. A file is decoded again if
it has changed or its entry is damaged. You may delete the folder at any time.
"""

import functools
import hashlib
import math
import os
import threading
import zlib
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
from jaxtyping import Shaped

from tutelage.core.errors import InputError
from tutelage.system.files import private_folder

VARIABLE, GIBIBYTES = "TUTELAGE_FRAME_CACHE_GIB", 16

VERSION = 1
"""Raise it when decoding or resizing gives other pixels."""


def frames(
    video: Path, taken: bytes, like: Shaped[np.ndarray, "rows ..."], fill: Callable[[Any], None]
) -> Shaped[np.ndarray, "rows ..."]:
    """`like`, filled from the cache or else by `fill`. `taken` tells which frames are meant."""
    cache, identity = _cache(), _identity(video)
    if cache is None or identity is None or like.nbytes > cache.limit:
        fill(like)
        return like
    key = repr((VERSION, identity, like.shape, like.dtype.str)).encode() + taken
    entry = cache.folder / hashlib.sha256(key).hexdigest()
    if not _load(entry, like):
        fill(like)
        if _identity(video) == identity:
            cache.save(entry, like)
    return like


def _identity(video: Path) -> tuple[int, ...] | None:
    """Unlike the time of modification, the time of change cannot be set back."""
    with suppress(OSError):
        facts = video.stat()
        return facts.st_dev, facts.st_ino, facts.st_size, facts.st_mtime_ns, facts.st_ctime_ns
    return None


def _load(entry: Path, into: np.ndarray) -> bool:
    with suppress(OSError), entry.open("rb") as file:
        if file.readinto(into.data) == into.nbytes and file.read(5) == _checksum(into):
            entry.touch()
            return True
    return False


def _checksum(pixels: np.ndarray) -> bytes:
    return zlib.crc32(pixels.data).to_bytes(4)


class _Cache:
    """It counts what this process adds, and looks at the folder only when that may be full."""

    def __init__(self, folder: Path, limit: float) -> None:
        self.folder, self.limit = folder, limit
        self._held, self._lock = math.inf, threading.Lock()

    def save(self, entry: Path, pixels: np.ndarray) -> None:
        with self._lock:
            if self._held + pixels.nbytes > self.limit:
                self._make_room(pixels.nbytes)
            self._held += pixels.nbytes
        try:
            self.folder.mkdir(exist_ok=True, mode=0o700)
            with entry.open("wb") as file:
                file.writelines([pixels.data, _checksum(pixels)])
        except OSError as error:
            with suppress(OSError):
                entry.unlink()
            raise InputError(
                f"Cannot keep decoded frames in {self.folder} ({error.strerror or error}). Free "
                f"some space there, set XDG_CACHE_HOME to another disk, or set {VARIABLE}=0 to "
                "decode them anew each time."
            ) from None

    def _make_room(self, size: int) -> None:
        """The least recently used go, and a tenth more so that this is seldom needed."""
        found = []
        for entry in self.folder.glob("*"):
            with suppress(OSError):  # Another run may be making room too.
                found.append((entry.stat().st_mtime_ns, entry.stat().st_size, entry))
        self._held = sum(held for _, held, _ in found)
        for _, held, entry in sorted(found) if self._held + size > self.limit else ():
            if self._held + size > 0.9 * self.limit:
                self._held -= held
                with suppress(OSError):
                    entry.unlink()


def _cache() -> _Cache | None:
    text = os.environ.get(VARIABLE) or str(GIBIBYTES)
    try:
        limit = float(text) * 2**30
    except ValueError:
        raise InputError(f"{VARIABLE} is {text!r}. Give a number, or 0 for no cache.") from None
    ours = private_folder("XDG_CACHE_HOME", ".cache") if limit > 0 else None
    return None if ours is None else _shared(ours / "frames", limit)


_shared = functools.cache(_Cache)
