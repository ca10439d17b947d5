"""The output of a run or a sweep, which is written in place so that it can be watched and resumed.

`train` and `sweep` write at `--out`, or in `OUT/unfinished-replacement` if a run or a sweep is
there already. `tutelage resume OUT/unfinished-replacement` completes the new one, which then takes
the old one's place. Training with `--force` again starts it anew.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from tutelage.core.errors import RunError
from tutelage.core.terminal import quoted
from tutelage.system import files, stopping, swap
from tutelage.system.outputs import PLAIN_FOLDER, FolderKind, Output
from tutelage.system.shortages import cannot_write

REPLACEMENT = "unfinished-replacement"


class WorkFolder:
    def __init__(self, output: Output, kind: FolderKind, replacing: bool) -> None:
        self.output, self._kind, self.replacing = output, kind, replacing

    @classmethod
    def new(cls, output: Output) -> "WorkFolder":
        assert output.kind is not None
        replacing = bool(output.old) and not output.kind.is_unbegun(output.place)
        folder = cls(output, output.kind, replacing)
        if replacing:
            swap.settle(folder.path)
            output.protect(folder.entries())
        return folder

    @classmethod
    @contextmanager
    def reopened(cls, path: Path, kind: FolderKind) -> Iterator["WorkFolder"]:
        place = files.real(path)
        replacing = place.name == REPLACEMENT and bool(kind.entries(place.parent))
        outer = path.parent if path.name == REPLACEMENT else place.parent
        with Output(outer if replacing else path, PLAIN_FOLDER, force=True) as output:
            folder = cls(output, kind, replacing)
            with folder.writing():
                files.clear_scratch(folder.path)
            yield folder

    @property
    def path(self) -> Path:
        """Where to write now. It follows a folder that is renamed."""
        return self.output.place / REPLACEMENT if self.replacing else self.output.place

    @property
    def shown(self) -> Path:
        return self.output.shown / REPLACEMENT if self.replacing else self.output.shown

    @property
    def resume_command(self) -> str:
        return f"tutelage resume {quoted(self.shown)}"

    def entries(self) -> list[Path]:
        return self._kind.entries(self.path) if self.path.is_dir() else []

    def notices(self) -> list[str]:
        """What a user who is about to work here may not expect."""
        outer = self.output.shown
        if self.replacing:
            return [f"{outer} stays as it is until its replacement, {self.shown}, is complete."]
        if (self.path / REPLACEMENT).is_dir():
            return [
                f"An unfinished replacement of {outer} is left as it is. To go on with that "
                f"instead: tutelage resume {quoted(outer / REPLACEMENT)}"
            ]
        return []

    @contextmanager
    def begun(self) -> Iterator[Path]:
        """Give a folder to fill. It becomes all that this folder holds of its kind."""
        if not self.replacing:
            with self.output.staged(self.entries()) as new:
                new.mkdir()
                yield new
            return
        with self.writing(), files.scratch(self.output.workshop) as new:
            new.mkdir()
            yield new
            files.sync(new)
            if self.path.is_dir():
                files.clear_scratch(self.path)
                swap.swap(self.path, new, self.entries())
            else:
                new.replace(self.path)

    def complete(self) -> None:
        """A replacement now takes the place of what it replaces."""
        if self.replacing:
            with stopping.held(), self.writing():
                swap.swap(self.output.place, self.path, self._kind.entries(self.output.place))
                self.replacing = False

    @contextmanager
    def writing(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise RunError(cannot_write(self.shown, error)) from None
