"""Sources: anything that, given a Context, yields Episodes."""

import dataclasses
import inspect
import itertools
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar, TypeAlias

import numpy as np
from jaxtyping import Int

from tutelage.core import registry
from tutelage.core.episode import Episode
from tutelage.core.errors import InputError, TutelageError, describe
from tutelage.data import checksums, ray_data
from tutelage.data.columns import Columns
from tutelage.data.dataset import Dataset, Piece, check_episode
from tutelage.data.formats.detect import Files, find_files
from tutelage.data.formats.tables import reader as table
from tutelage.data.resizing import Resizing
from tutelage.data.shards import ShardStream, first_steps
from tutelage.system import outputs, stopping
from tutelage.system.files import unraced
from tutelage.system.ray_on_demand import closed_before_ray, ray_on_demand

MAX_WHOLE_BYTES = 2 * 2**30
"""Files that hold more are streamed. It is the same on every machine, so that runs repeat."""

MAX_WHOLE_CACHED_BYTES = 384 * 2**20
"""The same for resized video, which costs little to read again from the cache."""


@dataclass(frozen=True)
class Context:
    """What a Source is told. With the same Context it should yield the same Episodes."""

    options: Mapping[str, Any] = field(default_factory=dict)
    worker_index: int = 0
    worker_count: int = 1
    seed: int = 0

    def with_resizing(self, source: Any, default: Resizing | None) -> "Context":
        """With an `image_size`, if the source takes one and the user has given none."""
        if default is None or not is_resizable(source):
            return self
        return dataclasses.replace(self, options={"image_size": default, **self.options})


Source: TypeAlias = Callable[[Context], Iterable[Episode]]


class FileSource:
    """The built-in reader of every known format, for you to call, wrap or subclass.

    It reads `path` (a file, folder or glob, or a list of them), or else the option `path`, and
    gives each worker its share of the episodes. Other keywords go to the format's reader, as in
    `FileSource(path, partial=True)`; of the context's options it reads only `path`.
    """

    path: Any = None
    reader_options: Mapping[str, Any] = {}

    def __init__(self, path: Any = None, **reader_options: Any) -> None:
        self.path, self.reader_options = path, reader_options

    def files(self, context: Context) -> Sequence[Path]:
        path = context.options.get("path") if self.path is None else self.path
        if path is None:
            raise InputError("A FileSource needs a path: pass one, or set the option `path`.")
        paths = [path] if isinstance(path, str | os.PathLike) else path
        return [file for each in paths for file in find_files(each)]

    def __call__(self, context: Context) -> Sequence[Episode]:
        index, count = context.worker_index, context.worker_count
        files = outputs.reading(map(Path, self.files(context)))
        dataset = Files(files, self.reader_options).read()
        if count == 1:
            return dataset
        return dataset[index::count] if index < len(dataset) else ()


def is_path(source: Any) -> bool:
    """Whether files are meant. A file that exists wins over a name."""
    if not isinstance(source, str):
        return isinstance(source, os.PathLike)
    if os.path.exists(source):  # noqa: PTH110 - pathlib raises on overlong names
        return True
    named = registry.is_import_path(source) or source.startswith(registry.UNNAMED)
    return not named and source not in registry.names("source")


def is_resizable(source: Any) -> bool:
    """A user's Source is not, since its options are its own."""
    return isinstance(source, Dataset) or is_path(source)


def in_memory(source: Any, context: Context) -> Dataset | None:
    """A Dataset, a DataFrame or a Ray Dataset as a Dataset, and None for any other source."""
    if isinstance(source, Dataset):
        return Resizing.of(context.options.get("image_size"))(source)
    if ray_data.is_ray_dataset(source):
        return ray_data.as_last_read(source, context.options)
    return table.from_frame(source, **context.options) if table.is_frame(source) else None


def open_source(source: Any, context: Context) -> "Dataset | Stream":
    """Files and Datasets come whole. Any other Source comes as a Stream, since it may not end."""
    if ray_data.is_ray_dataset(source):
        return ray_data.read(source, context.options)
    if (dataset := in_memory(source, context)) is not None:
        return dataset
    if is_path(source):
        return read_files(source, context.options)
    stream = Stream(source, context)
    return stream if stream.whole is None else stream.whole


def read_files(path: Any, options: Mapping[str, Any]) -> Dataset:
    """Reads again if the files change meanwhile, as those of a running recording do."""
    return unraced(lambda: Files(find_files(path), options).read(), lambda: _states_of(path))


def _states_of(path: Any) -> list[tuple[Path, int]] | None:
    with suppress(InputError, OSError):
        return [(file, file.stat().st_ino) for file in find_files(path)]
    return None


def pieces_of(sources: Sequence[tuple[Any, Context]], stream: bool | None) -> list[list[Piece]]:
    """The pieces of each source, or none unless all are files and streaming is allowed."""
    if stream is False or not all(is_path(source) for source, _ in sources):
        return []
    with suppress(InputError):  # Reading them whole says why, or waits for a recording.
        return [Files(find_files(path), context.options).pieces() for path, context in sources]
    return []


def is_large(pieces: Sequence[Piece]) -> bool:
    most = MAX_WHOLE_CACHED_BYTES if all(each.cached for each in pieces) else MAX_WHOLE_BYTES
    return sum(piece.size for piece in pieces) > most


def open_files(path: Any, context: Context, stream: bool | None) -> Dataset | ShardStream:
    """Whole, or as a stream. None leaves that to their size."""
    files = Files(find_files(path), context.options)
    pieces = [] if stream is False else files.pieces()
    large = is_large(pieces)
    if len(pieces) > 1 and (stream or large):
        return ShardStream(pieces, os.fspath(path), context.seed, files.used)
    dataset = files.read()
    if pieces and (stream or large):
        dataset.warnings += (
            f"{os.fspath(path)} can only be read in one piece, so it is held whole, not streamed. "
            "To stream it, split it into several files, or `tutelage convert` it into shards.",
        )
    return dataset


class Stream:
    """Checked Episodes from a user's Source, with a count of those taken."""

    identity = ""
    steps = 0
    """Unlike those of a ShardStream, its content and its size are unknown."""
    columns: ClassVar[Columns] = {}

    def __init__(self, source: Any, context: Context) -> None:
        self.name = f"The source {registry.name_of(source)}"
        self._source, self._context = registry.resolve("source", source), context
        self.taken, self.ended = 0, False
        self.checksum = 0
        """Of the Episodes that were taken."""
        outputs.may_read(context.options)
        self._first: Episode | None = None
        self._passes = 0
        episodes = self._guarded(self._start)
        self.whole = episodes if isinstance(episodes, Dataset) else None
        self._episodes = self._guarded(lambda: iter(episodes))

    @property
    def place(self) -> Int[np.ndarray, " 1"]:
        return np.array([self.taken])

    def seek(self, place: Int[np.ndarray, " 1"]) -> None:
        while self.taken < place[0]:
            next(self)

    def gather(self, steps: int, size: float | None = None) -> Dataset:
        """The first `steps` steps or so, or all if the Source ends before."""
        return Dataset(
            first_steps(iter(self.following, None), steps, size), format="source", name=self.name
        )

    def __next__(self) -> Episode:
        """The next Episode. A Source that ends starts again, with the next seed."""
        if (episode := self.following()) is None:
            self._passes += 1
            self._episodes = self._guarded(lambda: iter(self._start()))
            if (episode := self.following()) is None:
                raise InputError(
                    f"{self.name} ended, and gave nothing when called again. Make it repeatable, "
                    "or raise data.shuffle_buffer so that all of it fits."
                )
        return episode

    def _start(self) -> Iterable[Episode]:
        source = self._source() if inspect.isclass(self._source) else self._source
        if not callable(source):
            raise InputError(
                f"it is a {type(source).__name__}. A Source is a path, a Dataset, or a "
                "function that takes a context and yields Episodes."
            )
        seed = self._context.seed + self._passes
        episodes: Iterable[Episode] = source(dataclasses.replace(self._context, seed=seed))
        if ray_data.is_ray_dataset(episodes):  # The other options are the function's own.
            options = self._context.options.items()
            return ray_data.read(episodes, {k: v for k, v in options if k in ray_data.OPTIONS})
        return closed_before_ray(episodes)

    def following(self) -> Episode | None:
        """None at the end of a pass."""
        following = self._guarded(lambda: list(itertools.islice(self._episodes, 1)))
        if not following:
            self.ended = True
            return None
        episode: Episode = following[0]
        self._first = episode if self._first is None else self._first
        check_episode(episode, self._first, f"{self.name}, episode {self.taken}")
        self.taken, self.checksum = self.taken + 1, checksums.of_episodes([episode], self.checksum)
        stopping.check()
        return episode

    def _guarded(self, call: Callable[[], Any]) -> Any:
        try:
            return call()
        except TutelageError as error:
            raise type(error)(f"{self.name}, after {self.taken} episodes: {error}") from error
        except (Exception, SystemExit) as error:
            raise InputError(
                f"{self.name} failed after {self.taken} episodes ({describe(error)}). It is called "
                "with a context and must yield Episodes: check it and its options."
            ) from error


@ray_on_demand()
def read_source(source: Any, context: Context, steps: int) -> Dataset:
    """A Source as a Dataset. One that goes on past `steps` is cut there, with a warning."""
    opened = open_source(source, context)
    if isinstance(opened, Dataset):
        return opened
    dataset = opened.gather(steps)
    if not opened.ended:
        cut = f"{opened.name} had not ended after {dataset.steps:,} steps; only those were read."
        dataset.warnings += (cut,)
    return dataset
