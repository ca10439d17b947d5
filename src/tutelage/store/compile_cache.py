"""The folder of compiled programs: private, of a bounded size, and free of torn entries. JAX writes
an entry in place, never replaces one, and runs whatever it finds. Its own size limit reads a file
for every entry at each write, and fails for good if one of those is missing.

[The cache](../runs.md#the-cache-of-compiled-programs) holds up to 256 MiB.
`JAX_COMPILATION_CACHE_MAX_SIZE` sets another limit in bytes, and 0 turns the cache off. When a run
starts and when its process ends, the least recently used entries beyond the limit are removed, and
so are any that a kill or a full disk cut short.

Nothing is kept or loaded if the folder `tutelage` belongs to another user, if others can write to
it, or if anybody can rename a folder above it. Every run then compiles anew, until you `chmod 700`
the folder or set `XDG_CACHE_HOME`. If `compiled` itself is open to others or holds a file of
theirs, it is emptied. A folder that you give JAX yourself, as with `JAX_COMPILATION_CACHE_DIR`, is
left wholly to JAX.
"""

import contextlib
import os
import secrets
import shutil
import stat
import zlib
from collections.abc import Iterator
from pathlib import Path

import filelock
import msgspec

from tutelage.system.files import private_folder

MAX_BYTES = 2**28

PROGRAMS, CHECKED, LOCK = "compiled", "checked.json", "compiled.lock"

ENTRY = "-cache"
"""How JAX ends the name of a program's file."""

LOCK_SECONDS = 10

_ZSTD = b"\x28\xb5\x2f\xfd"


def prepared(max_bytes: int) -> Path | None:
    """The folder, fit for JAX to load from. None if there can be no such folder."""
    if (ours := private_folder("XDG_CACHE_HOME", ".cache")) is None:
        return None
    folder = ours.resolve() / PROGRAMS
    return folder if tidy(folder, max_bytes) else None


def tidy(folder: Path, max_bytes: int) -> bool:
    """Remove what is torn or not ours, and the least recently used. False if that cannot be."""
    try:
        if any(map(_lets_anybody_rename, folder.parents)):
            return False
        with filelock.FileLock(folder.with_name(LOCK), timeout=LOCK_SECONDS):
            _tidy(folder, max_bytes)
    except (OSError, NotImplementedError):  # The second is of a file system without locks.
        return False
    return True


def _tidy(folder: Path, max_bytes: int) -> None:
    ours = folder.parent
    for stray in [*ours.glob(f"*{ENTRY}"), *ours.glob("discarded-*")]:
        _remove(stray)
    found = _private_files(folder)
    found.pop(CHECKED, None)
    checked = _read_checked(folder / CHECKED)
    kept, room = {}, max_bytes
    for name, facts in sorted(found.items(), key=lambda pair: -_last_use(pair[1])):
        state = facts.st_size, facts.st_mtime_ns
        # JAX never changes an entry, so one that was whole and has changed is not to be trusted.
        if facts.st_size <= room and (
            not name.endswith(ENTRY)
            or (checked[name] == state if name in checked else _is_whole(folder / name))
        ):
            kept[name], room = state, room - facts.st_size
        else:
            (folder / name).unlink(missing_ok=True)
    if kept != checked:
        with contextlib.suppress(OSError):  # On a full disk, the entries are checked again.
            (folder / CHECKED).write_bytes(msgspec.json.encode(kept))


def _private_files(folder: Path) -> dict[str, os.stat_result]:
    """A folder that is open to others, or holds anything of theirs, is replaced by an empty one."""
    if os.path.lexists(folder):
        top = folder.lstat()
        closed = os.name != "posix" or not top.st_mode & (stat.S_IWGRP | stat.S_IWOTH)
        if closed and stat.S_ISDIR(top.st_mode) and _is_ours(top):
            found = dict(_contents(folder, ""))
            if all(map(_is_ours, found.values())):
                return {name: each for name, each in found.items() if stat.S_ISREG(each.st_mode)}
        # Another's files may not be ours to delete, but they can be put out of JAX's sight.
        _remove(folder.rename(folder.with_name(f"discarded-{secrets.token_hex(4)}")))
    folder.mkdir(mode=0o700)
    return {}


def _contents(folder: Path, prefix: str) -> Iterator[tuple[str, os.stat_result]]:
    """On a GPU, XLA keeps files of its own in a folder within."""
    with os.scandir(folder) as entries:
        for entry in entries:
            with contextlib.suppress(FileNotFoundError):
                yield prefix + entry.name, (facts := entry.stat(follow_symlinks=False))
                if stat.S_ISDIR(facts.st_mode) and _is_ours(facts):
                    yield from _contents(folder / entry.name, f"{prefix}{entry.name}/")


def _is_ours(facts: os.stat_result) -> bool:
    plain = stat.S_ISREG(facts.st_mode) or stat.S_ISDIR(facts.st_mode)
    return plain and (os.name != "posix" or facts.st_uid == os.getuid())


def _lets_anybody_rename(folder: Path) -> bool:
    mode = folder.stat().st_mode
    return os.name == "posix" and bool(mode & stat.S_IWOTH) and not mode & stat.S_ISVTX


def _last_use(facts: os.stat_result) -> int:
    return max(facts.st_atime_ns, facts.st_mtime_ns)


def _read_checked(path: Path) -> dict[str, tuple[int, int]]:
    """The size and the time of each entry that was found whole, so that none is unpacked twice."""
    try:
        return msgspec.json.decode(path.read_bytes(), type=dict[str, tuple[int, int]])
    except (OSError, ValueError):
        return {}


def _is_whole(entry: Path) -> bool:
    """JAX compresses with Zstandard where Python has it, and otherwise with zlib."""
    try:
        packed = entry.read_bytes()
        if not packed.startswith(_ZSTD):
            return bool(zlib.decompress(packed))
        import pyarrow

        return bool(pyarrow.input_stream(pyarrow.py_buffer(packed), compression="zstd").read())
    except (OSError, zlib.error):
        return False


def _remove(path: Path) -> None:
    shutil.rmtree(path, ignore_errors=True)
    with contextlib.suppress(OSError):
        path.unlink()
