"""Writing a Dataset in any format, so that it appears whole or not at all and harms nothing.

A format's writer has `write(dataset, out)`, which makes `out` and says what it could not hold.
"""

import contextlib
import importlib
import inspect
import os
import secrets
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from tutelage.core import files
from tutelage.core.errors import InputError, RunError, describe, suggest
from tutelage.data.dataset import Dataset, in_exact_shapes
from tutelage.data.formats.own import parquet_writer
from tutelage.data.formats.own.header import SHARD_NAME

WRITERS = {
    "minari": "minari.writer",
    "rllib_json": "rllib.json_writer",
    "unity_demo": "unity.writer",
    "d4rl_npz": "arrays.d4rl_npz_writer",
    "csv": "tables.csv_writer",
}

FOLDERS = ("tutelage", "minari")

BY_SUFFIX = {
    ".json": "rllib_json",
    ".jsonl": "rllib_json",
    ".demo": "unity_demo",
    ".npz": "d4rl_npz",
    ".csv": "csv",
}


@dataclass(frozen=True)
class Target:
    path: Path
    format: str
    force: bool

    @classmethod
    def choose(cls, path: Path, format: str | None, force: bool) -> "Target":
        known = {*FOLDERS, *BY_SUFFIX.values()}
        if format is not None and str(format) not in known:
            raise InputError(
                f"Tutelage cannot write the format '{format}'. {suggest(format, known)}"
            )
        return cls(path, format or BY_SUFFIX.get(path.suffix.lower(), "tutelage"), force)

    def check(self, sources: Sequence[Path]) -> None:
        """Refuse, even with `force`, to replace a source or a folder of another kind."""
        try:
            self._check(sources)
        except OSError as error:
            raise InputError(
                f"Cannot use {self.path} ({error.strerror}). Choose another --out."
            ) from None

    def write(self, dataset: Dataset) -> list[str]:
        """What the format could not hold."""
        place = Path(os.path.realpath(self.path))
        try:
            with _parents_of(place):
                if self.format == "tutelage":
                    parquet_writer.write_dataset(dataset, self.path, force=self.force)
                    return []
                writer = importlib.import_module(f"tutelage.data.formats.{WRITERS[self.format]}")
                named = "name" in inspect.signature(writer.write).parameters
                name = place.name if self.format in FOLDERS else place.stem
                with _replacing(place) as partial:
                    naming = {"name": name} if named else {}
                    return list(writer.write(in_exact_shapes(dataset), partial, **naming))
        except OSError as error:
            raise RunError(
                f"Cannot write to {self.path} ({describe(error)}). Check that the disk has room, "
                "and that you may write there."
            ) from None

    def _check(self, sources: Sequence[Path]) -> None:
        path = self.path
        if not path.exists():
            return
        for source in sources:
            places = (source, *source.absolute().parents, *source.resolve().parents)
            if any(path.samefile(place) for place in places):
                raise InputError(
                    f"{path} {'holds' if path.is_dir() else 'is'} the source {source}, which is "
                    "never replaced. Choose another --out."
                )
        if self.format in FOLDERS:
            files.check_free(path, force=True)
            if any(path.iterdir()) and not self._holds_own_kind():
                raise InputError(
                    f"{path} holds other files than a {self.format} dataset's, so not even "
                    "--force replaces it. Choose another --out."
                )
            files.check_free(path, self.force)
        elif not path.is_file():
            raise InputError(
                f"{path} is no file, but {self.format} is written as one. Choose another --out."
            )
        elif not self.force:
            raise InputError(
                f"{path} already exists. Choose another --out, or pass --force to replace it."
            )

    def _holds_own_kind(self) -> bool:
        if self.format == "tutelage":  # Its writer leaves other files where they are.
            return any(SHARD_NAME.fullmatch(file.name) for file in self.path.iterdir())
        held = {p.relative_to(self.path).as_posix() for p in self.path.rglob("*") if not p.is_dir()}
        return held == {"data/metadata.json", "data/main_data.hdf5"}


@contextlib.contextmanager
def _replacing(place: Path) -> Iterator[Path]:
    """As `files.staged`, but a folder that is there steps aside, and comes back on failure."""
    old = place.with_name(files.PARTIAL + secrets.token_hex(4))
    try:
        with files.staged(place) as partial:
            yield partial
            if place.is_dir():
                place.replace(old)
    finally:
        if old.exists() and place.exists():
            files.remove(old)
        elif old.exists():
            old.replace(place)


@contextlib.contextmanager
def _parents_of(place: Path) -> Iterator[None]:
    """On failure, remove the folders that were made on the way to a place."""
    missing = [folder for folder in place.parents if not os.path.lexists(folder)]
    try:
        yield
    except BaseException:
        for folder in missing:
            with contextlib.suppress(OSError):
                folder.rmdir()
        raise
