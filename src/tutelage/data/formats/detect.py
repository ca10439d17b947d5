"""Finding the files that a path means, and telling their format from their content.

A format's module has two functions: `recognises(path, head)`, given a file's first bytes, and
`read(files, **options)`, which gives a Dataset and raises InputError alone.
"""

import glob
import importlib
import inspect
import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from types import ModuleType
from typing import Any

from tutelage.core.errors import InputError, suggest
from tutelage.core.files import as_path
from tutelage.data.dataset import Dataset, join

FORMATS = {
    "tutelage": "a dataset written by `tutelage record`",
    "d4rl_npz": "npz with D4RL's keys",
    "rllib_json": "RLlib JSON lines",
    "unity_demo": "Unity .demo",
}
"""In the order in which they are tried: a .demo file has no magic number, so it comes last."""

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


def read_files(
    files: Sequence[Path], format: str | None = None, options: Mapping[str, Any] | None = None
) -> Dataset:
    """Read files of any formats. Among several, those of no known format give a warning."""
    if format is not None and format not in FORMATS:
        raise InputError(f"There is no format '{format}'. {suggest(format, FORMATS)}")
    groups: dict[str | None, list[Path]] = {}
    try:
        for file in files:
            groups.setdefault(format or _recognise(file), []).append(file)
        unknown = groups.pop(None, [])
        if not groups:
            raise InputError(_why_unknown(unknown[0]))
        dataset = join([_read(str(name), group, options or {}) for name, group in groups.items()])
    except OSError as error:
        raise InputError(
            f"Cannot read {error.filename or files[0]} ({error.strerror or error}). "
            "Check the file and its permissions."
        ) from None
    if unknown:
        names = ", ".join(file.name for file in unknown[:5]) + (", ..." if unknown[5:] else "")
        dataset.warnings += (f"Left out {len(unknown)} file(s) of no known format: {names}.",)
    return dataset


def _module(format: str) -> ModuleType:
    return importlib.import_module(f"{__package__}.{'parquet' if format == 'tutelage' else format}")


def _head(file: Path) -> bytes:
    with file.open("rb") as opened:
        return opened.read(HEAD_BYTES)


def _recognise(file: Path) -> str | None:
    head = _head(file)
    return next((name for name in FORMATS if _module(name).recognises(file, head)), None)


def _read(format: str, files: list[Path], options: Mapping[str, Any]) -> Dataset:
    read = _module(format).read
    known = list(inspect.signature(read).parameters)[1:]
    for option in options:
        if option not in known:
            raise InputError(
                f"The reader of {FORMATS[format]} has no option '{option}'. "
                + suggest(option, ["format", *known])
            )
    dataset: Dataset = read(files, **options)
    dataset.format = format
    return dataset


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
