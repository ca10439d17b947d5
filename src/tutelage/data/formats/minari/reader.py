"""Minari's datasets: a folder with metadata.json, and main_data.hdf5 or a folder an episode.

Name a Minari dataset's folder, its `metadata.json`, its `main_data.hdf5`, or a folder of several
datasets. Those of version 0.4, which keep their metadata in the HDF5 file, are read too. The spaces
and the environment's id come from the metadata, and JPEG images are decoded.

- `infos` are not read. Text parts of an observation are left out with a warning.
- Only the flags of an episode's last step count. If both are set, the episode is terminated.
- An episode with as many observations as actions is refused, since nothing tells which observation
  is missing.
- `partial=true` leaves out damaged episodes.
"""

import re
from collections.abc import Callable, Container, Sequence
from pathlib import Path
from typing import NamedTuple

from tutelage.core.errors import InputError
from tutelage.data.dataset import Dataset, Piece
from tutelage.data.formats.arrays import hdf5
from tutelage.data.formats.common import episode_wise
from tutelage.data.formats.common.partial_reads import DamagedFile, Salvage, join_readable
from tutelage.data.formats.minari import metadata as minari_metadata
from tutelage.data.formats.minari.episodes import Reader
from tutelage.data.formats.minari.in_hdf5 import Hdf5Episode
from tutelage.data.formats.minari.metadata import HDF5_FILE, METADATA_FILE

PARTS = ("part-0.arrow", "part-0.parquet")
NAMESPACE_FILE = "namespace_metadata.json"


class _Listing(NamedTuple):
    """One dataset's episodes, before they are read."""

    path: Path
    names: Sequence[str]
    stated: int
    """How many there should be."""
    read: Callable[[Sequence[str], int], Dataset]
    """Given some of the names, and how many there should be."""

    def whole(self) -> Dataset:
        return self.read(self.names, self.stated)

    def pieces(self, partial: bool) -> list[Piece]:
        # With `partial`, a range of episodes might come to nothing.
        if partial or not self.names:
            return [Piece(0, self.whole)]
        if len(self.names) < self.stated:
            lack = episode_wise.shortfall(self.path, len(self.names), self.stated)
            Salvage(partial).leave_out(lack, "the others")
        return episode_wise.ranges(self.names, lambda names: self.read(names, 0))


def recognises(path: Path, head: bytes) -> bool:
    if hdf5.is_hdf5(head):
        return path.name == HDF5_FILE or hdf5.holds(path, head, "episode_0/terminations")
    if path.name in PARTS:  # Parquet files of any kind get this name from PyArrow.
        return _is_numbered(path) and path.with_name(METADATA_FILE).is_file()
    if path.name != METADATA_FILE:
        return path.name == NAMESPACE_FILE
    if b'"minari_version"' in head or (_is_numbered(path) and b'"total_steps"' in head):
        return True
    if b'"total_episodes"' in head and b'"data_format"' in head:
        return True
    return any((path.parent / name).is_file() for name in (HDF5_FILE, *(f"0/{p}" for p in PARTS)))


def read(files: Sequence[Path], partial: bool = False) -> Dataset:
    return join_readable(_datasets(files).items(), lambda at: _list(*at, partial).whole(), partial)


def pieces(files: Sequence[Path], partial: bool = False) -> list[Piece]:
    return [p for at in _datasets(files).items() for p in _list(*at, partial).pieces(partial)]


def _datasets(files: Sequence[Path]) -> dict[Path, list[Path]]:
    """A main file stands for its whole dataset, and an episode's own file for that episode."""
    sources: dict[Path, list[Path]] = {}
    for file in map(_anchored, files):
        if file.name in PARTS:
            sources.setdefault(file.parent.parent, []).append(file)
        elif file.name not in (METADATA_FILE, NAMESPACE_FILE):
            sources[file] = []
        elif file.name == NAMESPACE_FILE or _is_of_an_episode(file, sources):
            continue
        elif file.with_name(HDF5_FILE).is_file():
            sources[file.with_name(HDF5_FILE)] = []
        else:
            sources.setdefault(file.parent, []).append(file)
    if not sources:
        raise InputError(f"{files[0]} holds no episodes. Name the folder of a Minari dataset.")
    return sources


def _list(source: Path, named: Sequence[Path], partial: bool) -> _Listing:
    return _list_arrow(source, named, partial) if named else _list_hdf5(source, partial)


def _anchored(file: Path) -> Path:
    """A path that spells out the two folders above its file."""
    if len(file.parts) > 2 and ".." not in file.parts[-3:]:
        return file
    return file.parent.resolve() / file.name


def _is_numbered(file: Path) -> bool:
    return _anchored(file).parts[-2].isdecimal()


def _is_of_an_episode(metadata: Path, datasets: Container[Path]) -> bool:
    above = metadata.parent.parent
    return _is_numbered(metadata) and (above in datasets or (above / METADATA_FILE).is_file())


def _list_hdf5(file: Path, partial: bool) -> _Listing:
    beside = file.with_name(METADATA_FILE)
    with hdf5.open_file(file, Salvage(partial)) as root:
        if file.name == HDF5_FILE and beside.is_file():
            metadata = minari_metadata.load(beside)
        else:
            metadata = minari_metadata.parse(root.attribute, file)
        try:
            names = [name for name in root.names() if re.fullmatch("episode_[0-9]+", name)]
        except InputError as error:
            Salvage(partial).leave_out(error, "its list of episodes")
            # Where the list of episodes is damaged, some can still be looked up by name.
            count = min(metadata.episodes, root.allowance.stored // hdf5.MIN_EPISODE_BYTES)
            names = [f"episode_{number}" for number in range(count)]

    def read(some: Sequence[str], stated: int) -> Dataset:
        with hdf5.open_file(file, Salvage(partial)) as root:
            reader = Reader(metadata, lambda name: Hdf5Episode(root[name]))
            return reader.read(some, file, partial, stated)

    return _Listing(file, names, metadata.episodes, read)


def _list_arrow(folder: Path, named: Sequence[Path], partial: bool) -> _Listing:
    from tutelage.data.formats.minari.in_arrow import ArrowEpisode  # PyArrow is slow to import.

    metadata = minari_metadata.load(folder / METADATA_FILE)
    whole = any(file.name == METADATA_FILE for file in named)
    files = {file.parts[-2]: file for file in named if file.name in PARTS}
    if whole and not files:
        found = [file for part in PARTS for file in folder.glob(f"[0-9]*/{part}")]
        if not found:
            raise DamagedFile(
                f"{folder} has neither {HDF5_FILE} nor folders of episodes beside its "
                f"{METADATA_FILE}. Copy or download the dataset again."
            )
        files = {file.parent.name: file for file in found}
    names = sorted(files, key=lambda name: (len(name), name))

    def read(some: Sequence[str], stated: int) -> Dataset:
        reader = Reader(metadata, lambda name: ArrowEpisode(files[name]))
        return reader.read(some, folder, partial, stated)

    return _Listing(folder, names, metadata.episodes if whole else 0, read)
