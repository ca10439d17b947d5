"""Finding the files that a path means, and telling their format from their content.

A path names a file, a glob, or a folder, which is searched to any depth. Symbolic links are
followed, and a file that is reached in two ways is read once. Hidden files and Unity's `.meta`
files are skipped.

A folder may mix formats, and each reader gets the options that it knows. The files of one format
are read in the order of their numbers: `log.json`, `log2.json`, `log10.json`. Files of no known
format are left out with a warning. So are tables and arrays that hold no observations or actions,
such as a `progress.csv` or an `evaluations.npz`.

Reading never runs code from a file. RLlib's pickled arrays are decoded as plain numbers, and all
other pickles are refused.
"""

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

from tutelage.core import fields
from tutelage.core.errors import InputError, suggest
from tutelage.core.words import natural_order, some_of
from tutelage.data.dataset import Dataset, Piece, join
from tutelage.data.formats.common import damage, episode_wise, folders, heads
from tutelage.data.formats.common.key_map import KeyMap
from tutelage.data.formats.common.partial_reads import DamagedFile, Salvage, join_readable
from tutelage.data.formats.options import OF_ALL_FILES
from tutelage.data.resizing import Resizing
from tutelage.system import outputs, swap
from tutelage.system.files import as_path


class Format(NamedTuple):
    module: str
    title: str


FORMATS = {
    "minari": Format("minari.reader", "Minari"),
    "lerobot": Format("lerobot.reader", "LeRobot"),
    "zarr": Format("diffusion_policy.reader", "Diffusion Policy's Zarr"),
    "imitation_arrow": Format("arrays.imitation_arrow", "imitation's Arrow folders"),
    "tutelage": Format("own.reader", "Tutelage's own"),
    "rllib_parquet": Format("rllib.parquet_reader", "RLlib Parquet"),
    "robomimic": Format("arrays.robomimic", "robomimic HDF5"),
    "d3rlpy": Format("arrays.d3rlpy", "d3rlpy HDF5"),
    "aloha": Format("arrays.aloha", "ALOHA HDF5"),
    "d4rl": Format("arrays.d4rl", "HDF5 of plain arrays, such as D4RL's"),
    "imitation_npz": Format("arrays.imitation_npz", "imitation npz"),
    "stable_baselines": Format("arrays.stable_baselines", "Stable Baselines npz"),
    "d4rl_npz": Format("arrays.d4rl_npz", "npz of plain arrays"),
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
    matches = [literal] if text and os.path.exists(literal) else folders.matches(literal)  # noqa: PTH110
    if not matches:
        raise InputError(f"No file matches '{text}'. Check the path; it starts from {Path.cwd()}.")
    if [folder for folder in {match.parent for match in matches} if swap.settle(folder)]:
        matches = folders.matches(literal) or matches
    found = folders.each_once(file for match in matches for file in folders.files_in(match))
    files = outputs.reading(found)
    if not files:
        raise InputError(f"{text} holds no files. Name the folder that holds the recordings.")
    return sorted(files, key=natural_order)


def is_table(path: str | os.PathLike[str]) -> bool:
    """Whether any of the files there is a person's own table."""
    with suppress(OSError):
        return any(_recognise(file, heads.of(file)) == "table" for file in find_files(path))
    return False


class Files:
    """Files of any formats. Those that are no recordings, beside others that are, give a warning.

    One that is damaged past recognition, or cannot be reached, is refused unless `partial` is set.
    """

    def __init__(self, files: Sequence[Path], options: Mapping[str, Any]) -> None:
        self._options, self._first = dict(options), files[0]
        format = self._options.pop("format", None)
        by_name = self._options.pop("by_name", OF_ALL_FILES["by_name"])
        self._by_name = fields.convert(by_name, bool, "by_name")
        self._resizing = Resizing.of(self._options.pop("image_size", None))
        format = "table" if format == "csv" else format  # As `convert` names it.
        if format is not None and str(format) not in FORMATS:
            raise InputError(f"There is no format '{format}'. {suggest(format, FORMATS)}")
        self._groups: dict[str, list[Path]] = {}
        self._salvage = Salvage(self._options.get("partial", False))
        unknown: list[Path] = []
        faults: list[InputError] = []
        with self._readable():
            for file in files:
                try:
                    head = heads.of(file)
                except OSError as error:
                    if len(files) > 1 and damage.is_bystander(file):
                        continue
                    faults.append(damage.of_unopened(file, error))
                    continue
                name = format or _recognise(file, head)
                (self._groups.setdefault(name, []) if name else unknown).append(file)
            if not self._groups:
                raise faults[0] if faults else _why_unknown(unknown or files)
            self._key_map = None
            mapped = isinstance(self._options.get("observations"), Mapping)
            if mapped and "table" not in self._groups:
                self._key_map = KeyMap(self._options.pop("observations"))
            _check_options(list(self._groups), self._options)
            kin = damage.families(self.used) if unknown else set()
            verdicts = {file: damage.of_unknown(file, kin) for file in unknown}
        for fault in (*faults, *filter(None, verdicts.values())):
            self._salvage.leave_out(fault, "all of it")
        self._left_out([file for file in unknown if not verdicts[file]], "of no known format")
        # The reader of tables tells its own strays apart.
        if len(self.used) > 1 and list(self._groups) != ["table"]:
            self._leave_out_strays()

    @property
    def used(self) -> list[Path]:
        """Those that are not left out."""
        return [file for files in self._groups.values() for file in files]

    def read(self) -> Dataset:
        reads = [partial(self._read, name, partial(self._whole, name)) for name in self._groups]
        return join_readable(reads, lambda read: read(), self._salvage.partial)

    def pieces(self) -> list[Piece]:
        """Each file is one, unless its format knows better."""
        if list(self._groups) == ["table"] and len(self.used) > 1:
            self._leave_out_strays()  # Alone in a piece, one would be refused.
        found = []
        with self._readable():
            for name in self._groups:
                own = self._readable_pieces(name)
                found += [each._replace(read=partial(self._read, name, each.read)) for each in own]
        return found

    def _readable_pieces(self, format: str) -> list[Piece]:
        """Where `partial` may leave out a whole file, all files of the format are one piece."""
        if not self._skips_files(format):
            try:
                return self._pieces(format)
            except DamagedFile:
                if not self._salvage.partial:
                    raise
        return [Piece(0, partial(self._whole, format))]

    def _pieces(self, format: str) -> list[Piece]:
        files = self._groups[format]
        if hasattr(module := _module(format), "pieces"):
            return list(module.pieces(files, **self._options_for(format)))
        return [Piece(file.stat().st_size, self._reader(format, [file])) for file in files]

    def _skips_files(self, format: str) -> bool:
        """Where a reader can save nothing of a damaged file, `partial` leaves the file out."""
        return self._salvage.partial and "partial" not in _options_of(format)

    def _whole(self, format: str) -> Dataset:
        if not self._skips_files(format):
            return self._reader(format, self._groups[format])()
        sound, warnings = episode_wise.gather(
            self._pieces(format), lambda piece: piece.read(), self._first, True, unit="files"
        )
        dataset = join(sound)
        dataset.warnings += tuple(warnings)
        return dataset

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
            kin = damage.families(self.used)
            for file in sorted(strays):
                if fault := damage.of_stray(file, kin):
                    self._salvage.leave_out(fault, "all of it")
                    strays.remove(file)
            self._left_out(sorted(strays), "with no observations or actions")

    def _left_out(self, files: Sequence[Path], reason: str) -> None:
        if files:
            names = some_of([file.name for file in files], 5)
            self._salvage.warnings.append(f"Left out {len(files)} file(s) {reason}: {names}.")

    def _options_for(self, format: str) -> dict[str, Any]:
        """In a mixed folder, each reader gets the options that it knows."""
        options = self._options | {"image_size": self._resizing}
        if self._key_map is not None:
            narrow = getattr(_module(format), "options_for", lambda keys: {"observations": keys})
            options = narrow(self._key_map.keys) | options
        return {key: options[key] for key in _options_of(format) if key in options}

    def _reader(self, format: str, files: list[Path]) -> Callable[[], Dataset]:
        return partial(_module(format).read, files, **self._options_for(format))

    def _read(self, format: str, read: Callable[[], Dataset]) -> Dataset:
        with self._readable():
            dataset = read()
        dataset = dataset if self._key_map is None else self._key_map(dataset)
        if not (self._resizing.longest and getattr(_module(format), "KEEPS_IMAGE_SIZE", False)):
            dataset = self._resizing(dataset)
        dataset.format = format
        dataset.columns = dataset.columns if self._by_name else {}
        dataset.warnings += tuple(self._salvage.warnings)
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


def _module(format: str) -> ModuleType:
    return importlib.import_module(f"{__package__}.{FORMATS[format].module}")


def _recognise(file: Path, head: bytes) -> str | None:
    return next((name for name in FORMATS if _module(name).recognises(file, head)), None)


def _options_of(format: str) -> list[str]:
    return list(inspect.signature(_module(format).read).parameters)[1:]


def _check_options(formats: Sequence[str], options: Mapping[str, Any]) -> None:
    known = {"partial", *(option for format in formats for option in _options_of(format))}
    for option in options:
        if option not in known:
            titles = " and of ".join(FORMATS[format].title for format in formats)
            raise InputError(
                f"The reader of {titles} has no option '{option}'. "
                f"{suggest(option, {*OF_ALL_FILES, *known})}"
            )


def _why_unknown(files: Sequence[Path]) -> InputError:
    file = next((file for file in files if not damage.is_bystander(file)), files[0])
    titles = "; ".join(format.title for format in FORMATS.values())
    return damage.of_blank(file) or InputError(
        f"{file} is in no format that Tutelage reads: {titles}. Load it "
        "yourself and pass the arrays to tutelage.Dataset.from_arrays, or write a Source."
    )
