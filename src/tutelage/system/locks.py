"""A folder that one process holds. The system lets go of it when that process dies."""

import os
from contextlib import suppress
from pathlib import Path

from tutelage.core.errors import RunError
from tutelage.system import files

LOCK = ".lock"


class Taken(Exception):
    """Another process or thread holds the folder."""


class FolderLock:
    """It follows the folder if that is renamed."""

    def __init__(self, folder: Path) -> None:
        import filelock  # It is slow to import, and most commands that read never need it.

        file = folder / LOCK
        self._folder, self._lock = folder, filelock.FileLock(file, thread_local=False)
        if file.is_symlink():
            file.unlink()
        try:
            file.touch()
            before = file.stat()
            self._lock.acquire(blocking=False)
        except (filelock.Timeout, FileNotFoundError):
            raise Taken from None
        if not _is_at(file, before):  # Its last holder removed the file meanwhile.
            self._lock.release()
            raise Taken
        self._identity = folder.stat()
        self._handle = os.open(folder, os.O_RDONLY) if os.name == "posix" else None

    @property
    def folder(self) -> Path:
        """Where it is now. Linux tells the path of an open folder; Windows lets none be renamed."""
        if not _is_at(self._folder, self._identity):
            moved = files.real(f"/proc/self/fd/{self._handle}")
            if not _is_at(moved, self._identity):
                raise RunError(
                    f"{self._folder} was deleted or moved away while it was being written to. "
                    "If it was moved, go on from its new place."
                )
            self._folder = moved
        return self._folder

    def release(self) -> None:
        with suppress(OSError, RunError):
            (self.folder / LOCK).unlink()
        self._lock.release()
        if self._handle is not None:
            os.close(self._handle)


def is_locked(folder: Path) -> bool:
    """The file of a lock whose process has died is removed."""
    try:
        if files.is_folder(folder) and (folder / LOCK).exists():
            FolderLock(folder).release()
    except Taken:
        return True
    return False


def _is_at(path: Path, identity: os.stat_result) -> bool:
    try:
        return os.path.samestat(path.stat(), identity)
    except OSError:
        return False
