"""HDF5 files of plain arrays, under D4RL's keys or other usual ones, perhaps a group an episode."""

import re
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from tutelage.data.dataset import Dataset, join
from tutelage.data.formats.arrays import flat_steps, hdf5, keys
from tutelage.data.formats.arrays.keys import Names

_NUMBERED = re.compile(r"\D*\d+")


def recognises(path: Path, head: bytes) -> bool:
    """Any HDF5 file, so that one with other keys gets an error that names them."""
    return hdf5.is_hdf5(head)


def is_stray(file: Path, **options: Any) -> bool:
    with hdf5.open_file(file) as root:
        return keys.holds_no_steps((_episodes(root, options) or [root])[0].names(), options)


def read(
    files: Sequence[Path],
    step_limit: int | None = None,
    *,
    observations: Names = None,
    actions: Names = None,
    next_observations: Names = None,
    reward: Names = None,
    episode: Names = None,
    step: Names = None,
    terminated: Names = None,
    truncated: Names = None,
    done: Names = None,
    by_episode: bool | None = None,
) -> Dataset:
    """`step_limit` is the environment's, for early files that have no timeouts."""
    options = dict(locals())
    return join([_read_file(file, options) for file in files])


def _read_file(file: Path, options: dict[str, Any]) -> Dataset:
    with hdf5.open_file(file) as root:
        if not (groups := _episodes(root, options)):
            return flat_steps.read(_store(root), options, needs_timeouts=True)
        parts = [flat_steps.read(_store(group), options, is_episode=True) for group in groups]
    dataset = join(parts)
    dataset.name, dataset.warnings = str(file), parts[0].warnings
    return dataset


def _episodes(root: hdf5.Node, options: dict[str, Any]) -> list[hdf5.Node]:
    """Groups such as traj_0 and traj_1, in a file that has no steps outside them."""
    names = root.names()
    if not keys.holds_no_steps(names, options):
        return []
    return [group for n in filter(_NUMBERED.fullmatch, names) if (group := root[n]).is_group]


def _store(group: hdf5.Node) -> keys.Store:
    def load(paths: Collection[str], texts: Collection[str]) -> dict[str, np.ndarray]:
        return {
            path: np.array(group[path].byte_strings(), object)
            if path in texts and not group[path].holds_numbers()
            else group[path].numbers()
            for path in paths
        }

    return keys.Store(str(group), group.names(), group.arrays_under, load)
