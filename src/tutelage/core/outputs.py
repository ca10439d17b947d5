"""Commands whose result is a single file."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from tutelage.core import files
from tutelage.core.errors import InputError


def check_free(path: Path, suffixes: Sequence[str], force: bool, flag: str) -> None:
    """The suffix also keeps --force from replacing a log or a recording."""
    if path.suffix.lower() not in suffixes:
        *others, last = suffixes
        choices = f"{', '.join(others)} or {last}" if others else last
        raise InputError(f"The name {path} must end in {choices}. Choose another {flag}.")
    if not os.path.lexists(path):
        return
    if not path.is_file():
        raise InputError(f"{path} exists, and is no file. Choose another {flag}.")
    if not force:
        raise InputError(
            f"{path} already exists. Choose another {flag}, or pass --force to replace it."
        )


@contextmanager
def written(path: Path) -> Iterator[BinaryIO]:
    """A file that appears at `path` only once it is whole."""
    try:
        with files.staged(path) as partial, partial.open("wb") as file:
            yield file
    except OSError as error:
        raise InputError(
            f"Cannot write {path} ({error.strerror or error}). Choose another place."
        ) from None
