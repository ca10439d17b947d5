"""Files and folders that appear and disappear at one instant, and are never seen half made."""

import os
import re
import secrets
import shutil
import stat
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TypeVar

from tutelage.core.errors import InputError

T = TypeVar("T")

PARTIAL = re.compile(r"\.partial-[0-9a-f]{8}")
"""The name of unfinished work, which readers pass over."""

ATTEMPTS = 100


@contextmanager
def staged(target: Path) -> Iterator[Path]:
    """Give a path at which to make a file or a new folder, and rename it to `target` on success.
    It serves inside a folder that is claimed; a command's own output is an `Output`."""
    with scratch(target.parent) as partial:
        yield partial
        sync(partial)
        partial.replace(target)


@contextmanager
def scratch(folder: Path) -> Iterator[Path]:
    """A hidden path in the folder. Whatever is left at it is removed."""
    partial = folder / f".partial-{secrets.token_hex(4)}"
    try:
        yield partial
    finally:
        remove(partial)


def clear_scratch(folder: Path) -> None:
    """Remove what a killed process has left in a folder that is now claimed."""
    for entry in folder.glob(".*"):
        if PARTIAL.fullmatch(entry.name):
            remove(entry)


def sync(path: Path) -> None:
    """Have the disk hold the contents before a rename makes them count."""
    for file in within(path):
        if not file.is_symlink():
            with file.open("rb+") as opened:
                os.fsync(opened.fileno())


def within(path: Path) -> list[Path]:
    """The file at a path, or those in a folder at any depth. A link counts as a file."""
    if not is_folder(path):
        return [path] if os.path.lexists(path) else []
    found = (Path(top, name) for top, *names in os.walk(path) for kind in names for name in kind)
    return [entry for entry in found if not is_folder(entry)]


def is_folder(path: Path) -> bool:
    return path.is_dir() and not path.is_symlink()


def remove(path: Path) -> None:
    if is_folder(path):
        shutil.rmtree(path)
    elif os.path.lexists(path):
        path.unlink(missing_ok=True)


def discard(path: Path) -> None:
    """Remove a folder so that no part of it is ever left under its name."""
    with scratch(path.parent) as partial:
        path.replace(partial)


def unraced(read: Callable[[], T], look: Callable[[], object]) -> T:
    """Read what another process may be writing. A failure counts only if what `look` gives has
    stayed the same meanwhile."""
    for _ in range(ATTEMPTS):
        before = look()
        try:
            return read()
        except (InputError, FileNotFoundError):
            if look() == before:
                raise
    return read()


def as_path(value: object) -> Path:
    """A setting as a path. YAML may have taken a name such as 2024 for a number."""
    text = os.fspath(value) if isinstance(value, os.PathLike) else str(value)
    return Path(os.path.expanduser(text))  # noqa: PTH111 - leaves an unknown ~name alone


def real(path: str | os.PathLike[str]) -> Path:
    """Absolute, and through every link. Unlike `Path.resolve`, it lets a loop of links pass."""
    return Path(os.path.realpath(path))


def private_folder(variable: str, default: str) -> Path | None:
    """Our folder under an XDG base folder, to which nobody but this user can write. `default` is
    the base's place in the home folder. None if there can be no such folder."""
    try:
        base = Path(os.environ.get(variable, ""))
        folder = (base if base.is_absolute() else Path.home() / default) / "tutelage"
        folder.mkdir(parents=True, exist_ok=True, mode=0o700)
        found = folder.stat()
    except (OSError, RuntimeError):
        return None
    open_to_others = found.st_mode & (stat.S_IWGRP | stat.S_IWOTH)
    return (
        None if os.name == "posix" and (found.st_uid != os.getuid() or open_to_others) else folder
    )
