"""Replacing several files of a folder as one, while its other files stay where they are. One rename
brings the new files into the folder as `INCOMING`, with a list of the old ones that must go. Before
it the old contents count, and after it the new.

A result of several files is moved into place from the hidden folder `.tutelage-incoming`. If a kill
falls among those moves, Tutelage finishes them when it next opens the folder. Until then, other
programs see a mixture of old and new files. A single file is replaced in one step, and on most
Linux file systems so is a Minari dataset.
"""

import ctypes
import os
import secrets
import sys
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import msgspec

from tutelage.core.errors import InputError
from tutelage.system import files

INCOMING = ".tutelage-incoming"
STALE = ".stale-"
"""How the name of that list starts."""

AT_FDCWD, RENAME_EXCHANGE = -100, 2


def swap(folder: Path, source: Path, old: Sequence[Path]) -> None:
    """Give `folder` all that is in the folder `source`, in place of its entries `old`.

    Raises FileExistsError, and changes nothing, if any other file would be written over.
    """
    for earlier_list in source.glob(f"{STALE}*"):
        earlier_list.unlink()
    new = {file.relative_to(source) for file in files.within(source)}
    gone = {file.relative_to(folder) for entry in old for file in files.within(entry)}
    for name in new - gone:
        if os.path.lexists(folder / name) and gone.isdisjoint(name.parents):
            raise FileExistsError(f"{folder / name} is in the way")
    if _in_one_rename(folder, source, old):
        return
    gone |= {each.relative_to(folder) for entry in old for each in _folders_in(entry)}
    stale = source / f"{STALE}{secrets.token_hex(4)}"
    stale.write_bytes(msgspec.json.encode([os.fsencode(name) for name in gone - new]))
    files.sync(stale)
    source.replace(folder / INCOMING)
    _finish(folder)


def settle(folder: Path) -> bool:
    """Finish a swap that is under way in a folder or was cut short, and say if there was one."""
    if not os.path.isdir(folder / INCOMING) or (folder / INCOMING).is_symlink():  # noqa: PTH112
        return False
    try:
        with suppress(FileNotFoundError):  # Its writer has just finished it.
            if (folder / INCOMING).stat().st_uid != folder.stat().st_uid and not _is_mine(folder):
                raise PermissionError("it is another user's")
            _finish(folder)
    except (OSError, msgspec.DecodeError) as error:
        raise InputError(
            f"A command was killed while it replaced the contents of {folder}, and that cannot be "
            f"finished now ({error}). Copy the folder whole to a place that you may change."
        ) from None
    return True


def _finish(folder: Path) -> None:
    """Every step may be made twice, or by two processes at once."""
    incoming, emptied = folder / INCOMING, set[Path]()
    for listing in incoming.glob(f"{STALE}*"):
        with suppress(FileNotFoundError):
            for name in msgspec.json.decode(listing.read_bytes(), type=list[bytes]):
                stale = _inside(folder, Path(os.fsdecode(name)))
                if not files.is_folder(stale):
                    stale.unlink(missing_ok=True)
                emptied |= {stale, *stale.parents}
            _remove_empty(emptied, folder)
            listing.unlink()
    for file in files.within(incoming):
        if not file.name.startswith(STALE):
            target = _inside(folder, file.relative_to(incoming))
            target.parent.mkdir(parents=True, exist_ok=True)
            with suppress(FileNotFoundError):
                file.replace(target)
    _remove_empty(_folders_in(incoming), folder)


def _inside(folder: Path, name: Path) -> Path:
    """The folder may be a stranger's, whose list or links point elsewhere."""
    path = folder / name
    if ".." in name.parts or not files.real(path.parent).is_relative_to(files.real(folder)):
        raise PermissionError(f"{name} lies outside it")
    return path


def _is_mine(folder: Path) -> bool:
    return (folder / INCOMING).stat().st_uid == os.getuid()


def _folders_in(path: Path) -> set[Path]:
    return set() if path.is_symlink() else {Path(top) for top, _, _ in os.walk(path)}


def _remove_empty(folders: set[Path], top: Path) -> None:
    for folder in sorted(folders - {top, *top.parents}, reverse=True):
        with suppress(OSError):
            folder.rmdir()


def _in_one_rename(folder: Path, source: Path, old: Sequence[Path]) -> bool:
    """A lone entry is replaced at one instant for other programs too, which settle nothing."""
    entries = list(source.iterdir())
    if len(entries) != 1 or set(old) - {target := folder / entries[0].name}:
        return False
    if not files.is_folder(entries[0]) or not os.path.lexists(target):
        entries[0].replace(target)
    elif not (old and _exchanged(entries[0], target)):
        return False
    files.remove(source)
    return True


def _exchanged(first: Path, second: Path) -> bool:
    """Linux can make two folders trade places, on most file systems. Python has no call for it."""
    call = getattr(ctypes.CDLL(None), "renameat2", None) if sys.platform == "linux" else None
    paths = AT_FDCWD, os.fsencode(first), AT_FDCWD, os.fsencode(second)
    return call is not None and call(*paths, RENAME_EXCHANGE) == 0
