"""Writing so that an interruption leaves the old contents or the new, never a mixture."""

import itertools
import os
import re
import secrets
import shutil
import stat
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from tutelage.core.errors import InputError

PARTIAL = ".partial-"
"""How the name of unfinished work starts. Readers pass over it."""


@contextmanager
def staged(target: Path) -> Iterator[Path]:
    """Give a path at which to make a file or folder, and rename it to `target` on success."""
    make_folder(target.parent)
    partial = target.with_name(PARTIAL + secrets.token_hex(4))
    try:
        yield partial
        for file in partial.rglob("*") if partial.is_dir() else [partial]:
            if file.is_file():
                with file.open("rb+") as opened:
                    os.fsync(opened.fileno())
        partial.replace(target)
    finally:
        remove(partial)


def as_path(value: object) -> Path:
    """A setting as a path. YAML may have taken a name such as 2024 for a number."""
    text = os.fspath(value) if isinstance(value, os.PathLike) else str(value)
    return Path(os.path.expanduser(text))  # noqa: PTH111 - leaves an unknown ~name alone


def make_folder(path: Path) -> None:
    try:
        path.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(
            f"Cannot make the folder {path} ({error.strerror}). Choose another place."
        ) from None


def remove(path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


def check_free(folder: Path, force: bool) -> None:
    """Refuse to write into a folder that holds something, unless forced."""
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder} is a file, but a folder is needed. Choose another --out.")
    if not force and folder.is_dir() and any(folder.iterdir()):
        raise InputError(
            f"{folder} already exists. Choose another --out, or pass --force to replace it."
        )


def unused(name: str) -> Path:
    """The first of runs/name, runs/name-2 and so on that does not exist."""
    stem = re.sub(r"[^\w-]+", "-", name).strip("-")
    paths = (Path("runs", stem if n == 1 else f"{stem}-{n}") for n in itertools.count(1))
    return next(path for path in paths if not path.exists())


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
