"""Finding the files that a path means, and telling their format from their content.

A format's module has two functions: `recognises(path, head)`, given a file's first bytes, and
`read(files, **options)`, which gives a Dataset and raises InputError alone. One whose files do not
stand alone, or are large, has `pieces(files, **options)` too, for streaming.
"""

import glob
import importlib
import inspect
import os
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from types import ModuleType
from typing import Any

from tutelage.core.errors import InputError, suggest
from tutelage.core.files import as_path
from tutelage.data.dataset import Dataset, Piece, join

FORMATS = {
    "minari": "Minari",
    "lerobot": "LeRobot",
    "imitation_arrow": "imitation's Arrow folders",
    "tutelage": "Tutelage's own",
    "rllib_parquet": "RLlib Parquet",
    "robomimic": "robomimic HDF5",
    "d3rlpy": "d3rlpy HDF5",
    "d4rl": "D4RL HDF5",
    "imitation_npz": "imitation npz",
    "stable_baselines": "Stable Baselines npz",
    "d4rl_npz": "npz with D4RL's keys",
    "rllib_json": "RLlib JSON lines",
    "unity_demo": "Unity .demo",
    "table": "a table in CSV, TSV, Parquet, JSON lines or xlsx",
}
"""In the order in which they are tried: folders that describe themselves first, and the formats
with no magic number last."""

HEAD_BYTES = 4096


def find_files(path: str | os.PathLike[str]) -> list[Path]:
    """The file at a path, the visible files in a folder, or the matches of a glob."""
    text = os.fspath(path)
    if re.match(r"[A-Za-z][A-Za-z0-9+.-]+://", text):
        raise InputError(f"{text} is a URL. Download it first, and give the path of the copy.")
    literal = as_path(text)
    matches = [literal] if text and os.path.exists(literal) else _matches(literal)  # noqa: PTH110
    if not matches:
        raise InputError(f"No file matches '{text}'. Check the path; it starts from {Path.cwd()}.")
    files = [file for match in matches for file in _files_in(match)]
    if not files:
        raise InputError(f"{text} holds no files. Name the folder that holds the recordings.")
    return sorted(dict.fromkeys(files), key=_natural_order)


class Files:
    """Files of any formats. Among several, those of no known format give a warning."""

    def __init__(self, files: Sequence[Path], options: Mapping[str, Any]) -> None:
        self._options, self._first = dict(options), files[0]
        format = self._options.pop("format", None)
        if format is not None and format not in FORMATS:
            raise InputError(f"There is no format '{format}'. {suggest(format, FORMATS)}")
        self._groups: dict[str, list[Path]] = {}
        unknown = []
        with self._readable():
            for file in files:
                name = format or _recognise(file)
                (self._groups.setdefault(name, []) if name else unknown).append(file)
            if not self._groups:
                raise InputError(_why_unknown(unknown[0]))
        _check_options(list(self._groups), self._options)
        names = ", ".join(file.name for file in unknown[:5]) + (", ..." if unknown[5:] else "")
        left_out = f"Left out {len(unknown)} file(s) of no known format: {names}."
        self._warnings = (left_out,) if unknown else ()

    def read(self) -> Dataset:
        dataset = join(
            [self._read(name, self._reader(name, files)) for name, files in self._groups.items()]
        )
        dataset.warnings += self._warnings
        return dataset

    def pieces(self) -> list[Piece]:
        """Each file is one, unless its format knows better."""
        found = []
        with self._readable():
            for name, files in self._groups.items():
                if hasattr(module := _module(name), "pieces"):
                    own = module.pieces(files, **self._options_for(name))
                else:
                    own = [Piece(file.stat().st_size, self._reader(name, [file])) for file in files]
                found += [Piece(size, partial(self._read, name, read)) for size, read in own]
        return found

    def _options_for(self, format: str) -> dict[str, Any]:
        """In a mixed folder, each reader gets the options that it knows."""
        return {key: self._options[key] for key in _options_of(format) if key in self._options}

    def _reader(self, format: str, files: list[Path]) -> Callable[[], Dataset]:
        return partial(_module(format).read, files, **self._options_for(format))

    def _read(self, format: str, read: Callable[[], Dataset]) -> Dataset:
        with self._readable():
            dataset = read()
        dataset.format = format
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


def read_files(
    files: Sequence[Path], format: str | None = None, options: Mapping[str, Any] | None = None
) -> Dataset:
    return Files(files, {"format": format, **(options or {})}).read()


def _module(format: str) -> ModuleType:
    return importlib.import_module(f"{__package__}.{'parquet' if format == 'tutelage' else format}")


def _head(file: Path) -> bytes:
    with file.open("rb") as opened:
        return opened.read(HEAD_BYTES)


def _recognise(file: Path) -> str | None:
    head = _head(file)
    return next((name for name in FORMATS if _module(name).recognises(file, head)), None)


def _options_of(format: str) -> list[str]:
    return list(inspect.signature(_module(format).read).parameters)[1:]


def _check_options(formats: Sequence[str], options: Mapping[str, Any]) -> None:
    known = {option for format in formats for option in _options_of(format)}
    for option in options:
        if option not in known:
            raise InputError(
                f"The reader of {' and of '.join(FORMATS[format] for format in formats)} has no "
                f"option '{option}'. {suggest(option, ['format', *known])}"
            )


def _why_unknown(file: Path) -> str:
    head = _head(file)
    if not head.strip():
        return f"{file} is empty. Record it again, or check that it was copied whole."
    if head.startswith(b"version https://git-lfs"):
        return f"{file} is a Git LFS pointer, not the data. Run `git lfs pull` in its repository."
    return (
        f"{file} is in no format that Tutelage reads: {'; '.join(FORMATS.values())}. Load it "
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
    return [
        file
        for file in path.rglob("*")
        if file.is_file()
        and file.suffix != ".meta"  # Unity keeps one beside every asset.
        and not any(part.startswith((".", "__MACOSX")) for part in file.relative_to(path).parts)
    ]


def _natural_order(file: Path) -> list[Any]:
    """File 10 follows file 9, since an episode may go on in the next file."""
    return [int(p) if i % 2 else p for i, p in enumerate(re.split(r"([0-9]+)", str(file)))]
