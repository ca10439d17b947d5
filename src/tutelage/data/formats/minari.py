"""Minari's datasets: a folder with metadata.json, and main_data.hdf5 or a folder an episode.

Up to version 0.4 the metadata are attributes of the HDF5 file instead.
"""

import re
from collections.abc import Callable, Container, Iterable, Sequence
from pathlib import Path
from typing import Protocol

import numpy as np
from jaxtyping import Shaped

from tutelage.core import tree
from tutelage.core.episode import Episode
from tutelage.core.errors import InputError
from tutelage.core.spaces import Space, fold
from tutelage.core.tree import Place, Tree
from tutelage.data.dataset import Dataset, join
from tutelage.data.formats import episode_wise, hdf5, minari_metadata
from tutelage.data.formats.minari_hdf5 import Hdf5Episode
from tutelage.data.formats.minari_metadata import HDF5_FILE, METADATA_FILE, Leaf, Metadata
from tutelage.data.formats.partial_reads import Salvage

PARTS = ("part-0.arrow", "part-0.parquet")
NAMESPACE_FILE = "namespace_metadata.json"
REWARDS, TERMINATIONS = Leaf(("rewards",)), Leaf(("terminations",))


class Stored(Protocol):
    """An episode in either storage. Its `str` names the file and the episode."""

    def parts(self, place: Place) -> list[str | int]:
        """The keys or positions under a place, or none at a leaf."""

    def read(self, leaf: Leaf) -> Shaped[np.ndarray, "..."]: ...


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
    return join(
        [
            _read_arrow(source, named, partial) if named else _read_hdf5(source, partial)
            for source, named in sources.items()
        ]
    )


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


def _read_hdf5(file: Path, partial: bool) -> Dataset:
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
        reader = _Reader(metadata, lambda name: Hdf5Episode(root[name]))
        return reader.read(names, file, partial, metadata.episodes)


def _read_arrow(folder: Path, named: Sequence[Path], partial: bool) -> Dataset:
    from tutelage.data.formats.minari_arrow import ArrowEpisode  # PyArrow is slow to import.

    metadata = minari_metadata.load(folder / METADATA_FILE)
    whole = any(file.name == METADATA_FILE for file in named)
    files = {file.parts[-2]: file for file in named if file.name in PARTS}
    if whole and not files:
        found = [file for part in PARTS for file in folder.glob(f"[0-9]*/{part}")]
        if not found:
            raise InputError(
                f"{folder} has neither {HDF5_FILE} nor folders of episodes beside its "
                f"{METADATA_FILE}. Copy or download the dataset again."
            )
        files = {file.parent.name: file for file in found}
    names = sorted(files, key=lambda name: (len(name), name))
    reader = _Reader(metadata, lambda name: ArrowEpisode(files[name]))
    return reader.read(names, folder, partial, metadata.episodes if whole else 0)


class _Reader:
    def __init__(self, metadata: Metadata, open_episode: Callable[[str], Stored]) -> None:
        self._metadata, self._open = metadata, open_episode
        self._leaves = {"observations": metadata.observations, "actions": metadata.actions}
        self._flagged_early: list[str] = []

    def read(self, names: Iterable[str], path: Path, partial: bool, stated: int) -> Dataset:
        episodes, warnings = episode_wise.gather(names, self._episode, path, partial, stated)
        if texts := [tree.label("observations", place[1:]) for place in self._metadata.texts]:
            warnings.append(f"{path}: left out {', '.join(texts)}, which is text.")
        if early := self._flagged_early:
            warnings.append(
                f"{len(early)} episode(s) go on after a termination flag, first {early[0]}. Only "
                "the flag of the last step is used."
            )

        def space(column: str) -> Space | None:
            leaves = tree.leaves(self._leaves[column])
            if not episodes or leaves[0].space is None:
                return None
            for leaf, values in zip(leaves, tree.leaves(getattr(episodes[0], column)), strict=True):
                if leaf.shape != values.shape[1:]:
                    warnings.append(
                        f"{path}: {tree.label(column, leaf.place[1:])} has the shape "
                        f"{values.shape[1:]}, but the metadata says {leaf.shape}. The space is "
                        "inferred from the values instead."
                    )
                    return None
            return fold(tree.apply(lambda leaf: leaf.space, self._leaves[column]))

        return Dataset(
            episodes,
            observation_space=space("observations"),
            action_space=space("actions"),
            action_units=self._metadata.action_units,
            env_id=self._metadata.env_id,
            name=str(path),
            warnings=warnings,
        )

    def _episode(self, name: str) -> Episode:
        stored = self._open(name)
        for column, leaves in self._leaves.items():
            self._leaves[column] = leaves or _discover(stored, (column,))
        observations, actions = (tree.apply(stored.read, part) for part in self._leaves.values())
        flags = stored.read(TERMINATIONS).ravel()
        episode = episode_wise.make(
            stored, observations, actions, stored.read(REWARDS), flags[-1:] if flags.size else False
        )
        if len(flags) != len(episode):
            raise InputError(
                f"{stored} has {len(flags)} terminations for {len(episode)} actions. Save it again."
            )
        if flags[:-1].any():
            self._flagged_early.append(str(stored))
        return episode_wise.need_final(episode, stored)


def _discover(stored: Stored, place: Place) -> Tree:
    """The leaves of a column for which the metadata states no space."""
    if len(place) > tree.MAX_DEPTH + 1:
        raise InputError(f"{stored} is nested more than {tree.MAX_DEPTH} deep. Flatten it.")
    parts = {step: _discover(stored, (*place, step)) for step in stored.parts(place)}
    return tuple(parts.values()) if 0 in parts else parts or Leaf(place)
