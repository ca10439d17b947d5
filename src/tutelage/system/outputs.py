"""The one way in which a command writes its result, be that a file or a folder. An `Output` is
claimed when it is chosen, so that no other command takes it meanwhile. The new contents are made
under a hidden name, and take the place of the old at one instant. Nothing that the command reads is
replaced.

These details add to [the rules for `--force`](../runs.md#replacing-results):

- After a kill at any instant, either the old result or the new one can be opened.
- A file that the command reads is never replaced, whether it was named directly, by a glob, by a
  folder above it or through a link. For a Source of your own, that covers what it reads through
  Tutelage, and whatever its options name.
- A `config.yaml` of your own in the folder makes the command refuse.
- If another program writes to `--out` meanwhile, its work stays, and the error says where the
  command's result is.

`convert`, `model`, `export`, `report` and `evaluate --video` write under a hidden name until they
are done. If a kill leaves that behind, the same command clears it.
"""

import glob
import hashlib
import itertools
import os
import re
import shutil
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path
from typing import BinaryIO, NamedTuple, Self, TypeAlias

from tutelage.core.errors import InputError, RunError
from tutelage.system import files, stopping, swap
from tutelage.system.locks import LOCK, FolderLock, Taken
from tutelage.system.shortages import cannot_write

Identity: TypeAlias = tuple[int, int]
"""The device and the inode, which are the same by whatever name a file is reached."""


class FolderKind(NamedTuple):
    entries: Callable[[Path], list[Path]]
    """What an earlier output of this kind has in a folder. It raises InputError if something
    that is not ours stands where the new output would go."""
    is_unbegun: Callable[[Path], bool] = lambda _: False
    """Whether those entries hold no work, and so may go without --force."""


PLAIN_FOLDER = FolderKind(lambda _: [])
"""Of a folder in which nothing is to be replaced."""

CLAIM = re.compile(r"\.claim-[0-9a-f]{16}")
"""The name of the hidden folder that stands for a file, or for a folder that is not there yet."""

_claimed: ContextVar[tuple["Output", ...]] = ContextVar("claimed", default=())


class Busy(InputError):
    """The place is another command's, or holds something."""


class Output:
    """It is claimed within `with`. With no `kind` it is a file, and `flag` is what names it. If the
    path is a link, what that leads to is replaced, or else without `follow` the link itself."""

    def __init__(
        self,
        path: Path,
        kind: FolderKind | None,
        force: bool,
        flag: str = "--out",
        follow: bool = True,
    ) -> None:
        self.path, self.kind, self._force, self._flag = path, kind, force, flag
        self._place = files.real(path) if follow else files.real(path.parent) / path.name
        self._inner: FolderLock | None = None
        """On the folder itself, once it exists."""
        self._outer: FolderLock | None = None
        """Until then, and for a file, on a hidden folder beside it."""
        self._protected: set[Identity] = set()
        self._own: set[Identity] = set()
        self.old: list[Path] = []
        """What the new contents will replace."""

    def __enter__(self) -> Self:
        with ExitStack() as stack:
            try:
                self._claim(stack)
            except Taken:
                raise Busy(
                    f"Another process is writing to {self.path}. Stop it, or choose another "
                    f"{self._flag}."
                ) from None
            except OSError as error:
                raise InputError(cannot_write(self.path, error)) from None
            stack.callback(_claimed.reset, _claimed.set((*_claimed.get(), self)))
            self._release = stack.pop_all().close
        return self

    def __exit__(self, *_: object) -> None:
        with stopping.held():
            self._release()

    @property
    def place(self) -> Path:
        """The real path, as it is now."""
        return self._place if self._inner is None else self._inner.folder

    @property
    def shown(self) -> Path:
        """The path as it was given, unless the folder has been renamed since."""
        if (place := self.place) == self._place:
            return self.path
        return place.relative_to(Path.cwd()) if place.is_relative_to(Path.cwd()) else place

    @property
    def workshop(self) -> Path:
        """A folder on the same disk, in which hidden work can be made."""
        lock = self._inner or self._outer
        assert lock is not None
        return lock.folder

    @contextmanager
    def staged(self, old: Sequence[Path] | None = None) -> Iterator[Path]:
        """Give a path at which to make the new file or folder, and install it on success."""
        try:
            with files.scratch(self.workshop) as partial:
                yield partial
                files.sync(partial)
                self.install(partial, old)
        except OSError as error:
            raise RunError(cannot_write(self.path, error)) from None

    @contextmanager
    def written(self) -> Iterator[BinaryIO]:
        with self.staged() as partial, partial.open("wb") as file:
            yield file

    def install(self, source: Path, old: Sequence[Path] | None = None) -> None:
        """Put a whole file or folder in the place of the old contents, or of just `old`."""
        stopping.check()
        with stopping.held():
            try:
                self._install(source, self.old if old is None else old)
            except FileExistsError:
                kept = next(p for p in beside(self.place, "new") if not os.path.lexists(p))
                source.replace(kept)
                raise RunError(
                    f"Something else was written to {self.path} meanwhile, and is left as it is. "
                    f"The result is in {kept}."
                ) from None
            self.old = []

    def take_over(self, other: "Output") -> None:
        """Install what another output holds, which then is no more."""
        place = other.place
        with stopping.held():
            other._unlock()
            try:
                self.install(place)
            except OSError as error:
                raise RunError(cannot_write(self.path, error)) from None

    def protect(self, entries: Iterable[Path]) -> None:
        """Refuse from now on to read these, which are going to be replaced."""
        for entry in entries:
            self._protected |= {_identity(file.lstat()) for file in [entry, *files.within(entry)]}

    def pass_over(self, entries: Iterable[Path]) -> None:
        """Keep what this command has written out of a folder or a glob that it reads."""
        self._own |= {_identity(entry.lstat()) for entry in entries}

    def stop_protecting(self) -> None:
        """All inputs are known. What is read from now on is the business of the user's code."""
        self._protected, self._own = set(), set()

    def check_outside(self, folder: Path) -> None:
        """For a folder of which it is not known what is read."""
        inner = files.real(folder)
        if self._protected and any(entry.is_relative_to(inner) for entry in self.old):
            raise InputError(
                f"The Source may read anything in {folder}, where {self.path} would be replaced. "
                f"Choose another {self._flag}."
            )

    def admits(self, path: Path) -> bool:
        if not (self._protected or self._own) or not os.path.exists(path):  # noqa: PTH110
            return True
        found = {_identity(path.stat()), _identity(path.lstat())}
        if found & self._own:
            return False
        if found & self._protected:
            raise InputError(
                f"{self.path} {'is' if self.kind is None else 'holds'} the source {path}, which "
                f"this command reads and so never replaces. Choose another {self._flag}."
            )
        return True

    def _claim(self, stack: ExitStack) -> None:
        place = self._place
        with suppress(FileNotFoundError, NotADirectoryError):
            place.lstat()  # It raises for a name that is too long, which `exists` may not.
        if os.path.lexists(place) and not (place.is_dir() if self.kind else place.is_file()):
            what = "is a file, but a folder is needed" if self.kind else "exists, and is not a file"
            raise Busy(f"{self.path} {what}. Choose another {self._flag}.")
        hidden = _claim_of(place)
        if not place.is_dir() or hidden.exists():
            stack.callback(_remove_empty, [p for p in (place, *place.parents) if not p.exists()])
            try:
                hidden.mkdir(parents=True, exist_ok=True)
            except NotADirectoryError as error:
                raise InputError(
                    f"Cannot make the folder {self.path.parent} ({error.strerror}). "
                    f"Choose another {self._flag}."
                ) from None
            stack.callback(_remove_empty, [hidden])
            self._outer = FolderLock(hidden)
            files.clear_scratch(hidden)
        stack.callback(self._unlock)
        if self.kind is None:
            self.old = [place] if place.exists() else []
            occupied = bool(self.old)
        elif place.is_dir():
            self._move_in()
            swap.settle(place)
            files.clear_scratch(place)
            occupied = bool(contents(place)) and not self.kind.is_unbegun(place)
            self.old = self.kind.entries(place) if self._force or not occupied else []
        else:
            occupied = False
        if occupied and not self._force:
            raise Busy(
                f"{self.path} already exists. Choose another {self._flag}, or pass --force to "
                "replace it."
            )
        self.protect(self.old)

    def _install(self, source: Path, old: Sequence[Path]) -> None:
        place = self.place
        if self.kind is None:
            if os.path.lexists(place) and not self._force:
                raise FileExistsError
            with suppress(FileNotFoundError):
                shutil.copymode(place, source)
            source.replace(place)
        elif self._inner is not None:
            swap.swap(place, source, old)
        elif os.path.lexists(place) and (not place.is_dir() or any(place.iterdir())):
            raise FileExistsError
        else:
            source.replace(place)
            self._move_in()

    def _move_in(self) -> None:
        """The lock of a folder lies inside it, so that it holds under any name."""
        self._inner = FolderLock(self._place)
        if (outer := self._outer) is not None:
            self._outer, hidden = None, outer.folder
            outer.release()
            _remove_empty([hidden])

    def _unlock(self) -> None:
        locks, self._inner, self._outer = (self._inner, self._outer), None, None
        for lock in filter(None, locks):
            lock.release()


def file_output(path: Path, suffixes: Sequence[str], force: bool, flag: str = "--out") -> Output:
    """The suffix also keeps --force from replacing a log or a recording."""
    if path.suffix.lower() not in suffixes:
        *others, last = suffixes
        choices = f"{', '.join(others)} or {last}" if others else last
        raise InputError(f"The name {path} must end in {choices}. Choose another {flag}.")
    return Output(path, None, force, flag, follow=False)


@contextmanager
def first_free(paths: Iterable[Path], kind: FolderKind) -> Iterator[Output]:
    """Claim the first of these folders that holds nothing and is not claimed."""
    with ExitStack() as stack:
        for path in paths:
            with suppress(Busy):
                # One that is in use is not even locked, unless that clears a leftover.
                if not (path.is_dir() and contents(path)) or _claim_of(files.real(path)).exists():
                    output = stack.enter_context(Output(path, kind, force=False))
                    break
        yield output


def in_runs(name: str) -> Iterator[Path]:
    """runs/name, runs/name-2 and so on."""
    stem = re.sub(r"[^\w-]+", "-", name).strip("-")
    return (Path("runs", stem if n == 1 else f"{stem}-{n}") for n in itertools.count(1))


def beside(path: Path, word: str) -> Iterator[Path]:
    """demos.word, demos.word-2 and so on. A file keeps its suffix at the end."""
    stem, suffix = (path.stem, path.suffix) if path.is_file() else (path.name, "")
    words = (word if n == 1 else f"{word}-{n}" for n in itertools.count(1))
    return (path.with_name(f"{stem}.{each}{suffix}") for each in words)


def reading(paths: Iterable[Path]) -> list[Path]:
    """Every file that a command reads is passed through here. One that the command would replace
    is refused, and one that it has just written is left out."""
    outputs = _claimed.get()
    return [path for path in paths if all(output.admits(path) for output in outputs)]


def may_read(value: object) -> None:
    """The same for the options of a user's Source, any of which may be a path or a glob."""
    if isinstance(value, Mapping | list | tuple):
        for item in value.values() if isinstance(value, Mapping) else value:
            may_read(item)
    elif isinstance(value, str | os.PathLike) and value and "\0" not in str(value):
        for output in (output for output in _claimed.get() if output.old):
            path = files.as_path(value)
            for match in [path, *map(Path, glob.glob(str(path), recursive=True))]:  # noqa: PTH207
                output.admits(match)
                if os.path.isdir(match):  # noqa: PTH112
                    output.check_outside(match)


def contents(folder: Path) -> list[Path]:
    """Its entries, but for locks and unfinished work."""
    hidden = files.PARTIAL, CLAIM, re.compile(re.escape(LOCK))
    return [e for e in folder.iterdir() if not any(name.fullmatch(e.name) for name in hidden)]


def _claim_of(place: Path) -> Path:
    """Its name has a fixed length, since that of the place may be as long as a name can be."""
    return place.parent / f".claim-{hashlib.sha256(os.fsencode(place.name)).hexdigest()[:16]}"


def _remove_empty(folders: Iterable[Path]) -> None:
    for folder in folders:
        with suppress(OSError):
            folder.rmdir()


def _identity(found: os.stat_result) -> Identity:
    return found.st_dev, found.st_ino
