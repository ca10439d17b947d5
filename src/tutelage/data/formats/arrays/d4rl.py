"""HDF5 files of plain arrays. `keys` chooses among them, and `shapes` finds their episodes.

Any HDF5 file of plain arrays is read as this format. Its keys may be D4RL's (`observations`,
`actions`, `next_observations`, `rewards`, `terminals`, `timeouts`), `acs`, or [the usual names of a
table's columns](#columns) other than numbered ones and times, perhaps after a prefix such as
`expert_` or `demo_`. The options name any other key, a path such as `data/state`, a pattern, or a
list of them. A group, or several arrays, give a dict.

- If two keys could mean the same and neither is D4RL's, the file is refused until an option chooses
  one. `infos` and `metadata` are not read, and a warning names any other key that is left out.
- An episode ends at either flag, even where a maze dataset sets one at a goal without a reset. It
  also ends where a next observation is not the following row's, where `episode` changes, where a
  `step` that counts in ones jumps, and where `episode_starts`, `episode_ends` or `episode_lengths`
  say so. No episode continues into another file.
- A file of one episode may have one more observation than actions and a single end flag, as those
  of `imitation`'s DAgger do. A file may also have a numbered group for each episode, such as
  `traj_0`.
- Arrays may have the shape (episodes, steps, ...). Steps past `episode_lengths` are then padding.
  Without that key, an episode's last steps are padding if they are all zeros.
"""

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
