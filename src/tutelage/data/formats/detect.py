"""Finding the files that a path means, and telling their format from their content.

A format's module has two functions: `recognises(path, head)`, given a file's first bytes, and
`read(files, **options)`, which gives a Dataset and raises InputError alone. One whose files do not
stand alone, or are large, has `pieces(files, **options)` too, for streaming. One that
recognises other files of its container too has `is_stray(file, **options)`, to tell them apart.
"""

import glob
import importlib
import inspect
import os
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple

from tutelage.core import fields, outputs, swap
from tutelage.core.errors import InputError, suggest
from tutelage.core.files import as_path
from tutelage.core.words import natural_order, some_of
from tutelage.data.dataset import Dataset, Piece, join
from tutelage.data.formats.common import heads


class Format(NamedTuple):
    module: str
    title: str


FORMATS = {
    "minari": Format("minari.reader", "Minari"),
    "lerobot": Format("lerobot.reader", "LeRobot"),
    "imitation_arrow": Format("arrays.imitation_arrow", "imitation's Arrow folders"),
    "tutelage": Format("own.reader", "Tutelage's own"),
    "rllib_parquet": Format("rllib.parquet_reader", "RLlib Parquet"),
    "robomimic": Format("arrays.robomimic", "robomimic HDF5"),
    "d3rlpy": Format("arrays.d3rlpy", "d3rlpy HDF5"),
    "d4rl": Format("arrays.d4rl", "D4RL HDF5"),
    "imitation_npz": Format("arrays.imitation_npz", "imitation npz"),
    "stable_baselines": Format("arrays.stable_baselines", "Stable Baselines npz"),
    "d4rl_npz": Format("arrays.d4rl_npz", "npz with D4RL's keys"),
    "rllib_json": Format("rllib.json_reader", "RLlib JSON lines"),
    "unity_demo": Format("unity.reader", "Unity .demo"),
    "table": Format("tables.reader", "a table in CSV, TSV, Parquet, JSON lines or xlsx"),
}
"""In the order in which they are tried: folders that describe themselves first, and the formats
with no magic number last."""


def find_files(path: str | os.PathLike[str]) -> list[Path]:
    """The file at a path, the visible files in a folder, or the matches of a glob.

    They come in the order of their numbers, since an episode may go on in the next file.
    """
    text = os.fspath(path)
    if re.match(r"[A-Za-z][A-Za-z0-9+.-]+://", text):
        raise InputError(f"{text} is a URL. Download it first, and give the path of the copy.")
    literal = as_path(text)
    swap.settle(next((p for p in literal.parents if os.path.isdir(p)), Path()))  # noqa: PTH112
    matches = [literal] if text and os.path.exists(literal) else _matches(literal)  # noqa: PTH110
    if not matches:
        raise InputError(f"No file matches '{text}'. Check the path; it starts from {Path.cwd()}.")
    if [folder for folder in {match.parent for match in matches} if swap.settle(folder)]:
        matches = _matches(literal) or matches
    files = outputs.reading(file for match in matches for file in _files_in(match))
    if not files:
        raise InputError(f"{text} holds no files. Name the folder that holds the recordings.")
    return sorted(dict.fromkeys(files), key=natural_order)


class Files:
    """Files of any formats. Those that hold no steps, beside others that do, give a warning."""

    def __init__(self, files: Sequence[Path], options: Mapping[str, Any]) -> None:
        self._options, self._first = dict(options), files[0]
        format = self._options.pop("format", None)
        self._by_name = fields.convert(self._options.pop("by_name", True), bool, "by_name")
        format = "table" if format == "csv" else format  # As `convert` names it.
        if format is not None and str(format) not in FORMATS:
            raise InputError(f"There is no format '{format}'. {suggest(format, FORMATS)}")
        self._groups: dict[str, list[Path]] = {}
        unknown: list[Path] = []
        with self._readable():
            for file in files:
                name = format or _recognise(file)
                (self._groups.setdefault(name, []) if name else unknown).append(file)
            if not self._groups:
                raise InputError(_why_unknown(unknown[0]))
        _check_options(list(self._groups), self._options)
        self._warnings = _left_out(unknown, "of no known format")
        if len(self._groups) > 1:
            self._leave_out_strays()

    @property
    def used(self) -> list[Path]:
        """Those that are not left out."""
        return [file for files in self._groups.values() for file in files]

    def read(self) -> Dataset:
        return join(
            [self._read(name, self._reader(name, files)) for name, files in self._groups.items()]
        )

    def pieces(self) -> list[Piece]:
        """Each file is one, unless its format knows better."""
        if len(self._groups) == 1 and len(*self._groups.values()) > 1:
            self._leave_out_strays()  # Alone in a piece, one would be refused.
        found = []
        with self._readable():
            for name, files in self._groups.items():
                if hasattr(module := _module(name), "pieces"):
                    own = module.pieces(files, **self._options_for(name))
                else:
                    own = [Piece(file.stat().st_size, self._reader(name, [file])) for file in files]
                found += [Piece(size, partial(self._read, name, read)) for size, read in own]
        return found

    def _leave_out_strays(self) -> None:
        """Unless there is nothing else, in which case a reader will say what they lack."""
        strays: set[Path] = set()
        with self._readable():
            for name, files in self._groups.items():
                if is_stray := getattr(_module(name), "is_stray", None):
                    options = self._options_for(name)
                    for file in files:
                        with suppress(InputError):  # A damaged file may well hold steps.
                            strays |= {file} if is_stray(file, **options) else set()
        kept = {name: [f for f in files if f not in strays] for name, files in self._groups.items()}
        if any(kept.values()):
            self._groups = {name: files for name, files in kept.items() if files}
            self._warnings += _left_out(sorted(strays), "with no observations or actions")

    def _options_for(self, format: str) -> dict[str, Any]:
        """In a mixed folder, each reader gets the options that it knows."""
        return {key: self._options[key] for key in _options_of(format) if key in self._options}

    def _reader(self, format: str, files: list[Path]) -> Callable[[], Dataset]:
        return partial(_module(format).read, files, **self._options_for(format))

    def _read(self, format: str, read: Callable[[], Dataset]) -> Dataset:
        with self._readable():
            dataset = read()
        dataset.format = format
        dataset.columns = dataset.columns if self._by_name else {}
        dataset.warnings += self._warnings
        return dataset

    @contextmanager
    def _readable(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise InputError(
                f"Cannot read {error.filename or self._first} ({error.strerror or error}). "
                "Check the file and its permissions."
            ) from None


def _left_out(files: Sequence[Path], reason: str) -> tuple[str, ...]:
    names = some_of([file.name for file in files], 5)
    return (f"Left out {len(files)} file(s) {reason}: {names}.",) if files else ()


def _module(format: str) -> ModuleType:
    return importlib.import_module(f"{__package__}.{FORMATS[format].module}")


def _recognise(file: Path) -> str | None:
    head = heads.of(file)
    return next((name for name in FORMATS if _module(name).recognises(file, head)), None)


def _options_of(format: str) -> list[str]:
    return list(inspect.signature(_module(format).read).parameters)[1:]


def _check_options(formats: Sequence[str], options: Mapping[str, Any]) -> None:
    known = {option for format in formats for option in _options_of(format)}
    for option in options:
        if option not in known:
            titles = " and of ".join(FORMATS[format].title for format in formats)
            raise InputError(
                f"The reader of {titles} has no option '{option}'. "
                f"{suggest(option, ['format', 'by_name', *known])}"
            )


def _why_unknown(file: Path) -> str:
    head = heads.of(file)
    if not head.strip():
        return f"{file} is empty. Record it again, or check that it was copied whole."
    if head.startswith(heads.LFS_POINTER):
        return heads.lfs_advice(file)
    titles = "; ".join(format.title for format in FORMATS.values())
    return (
        f"{file} is in no format that Tutelage reads: {titles}. Load it "
        "yourself and pass the arrays to tutelage.Dataset.from_arrays, or write a Source."
    )


def _matches(pattern: Path) -> list[Path]:
    """Folders that exist are taken literally, so `my runs [1]/*.json` finds its files."""
    root = next((p for p in pattern.parents if os.path.isdir(p)), Path())  # noqa: PTH112
    if not pattern.name or not pattern.is_relative_to(root):
        return []
    rest = str(pattern.relative_to(root))
    return [root / match for match in glob.glob(rest, root_dir=root, recursive=True)]  # noqa: PTH207


def _files_in(path: Path) -> list[Path]:
    if not path.is_dir():
        return [path]
    entries = list(path.rglob("*"))
    if [entry for entry in entries if entry.name == swap.INCOMING and swap.settle(entry.parent)]:
        entries = list(path.rglob("*"))
    return [
        file
        for file in entries
        if file.is_file()
        and file.suffix != ".meta"  # Unity keeps one beside every asset.
        and not any(part.startswith((".", "__MACOSX")) for part in file.relative_to(path).parts)
    ]
