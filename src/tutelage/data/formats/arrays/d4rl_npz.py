"""NumPy's npz files of plain arrays, under D4RL's keys or other usual ones.

Any npz file of plain arrays is read by the rules of [`d4rl`](#d4rl), except that it cannot have a
group for each episode.
"""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from tutelage.data.dataset import Dataset, join
from tutelage.data.formats.arrays import flat_steps, keys, npz
from tutelage.data.formats.arrays.keys import Names


def recognises(path: Path, head: bytes) -> bool:
    """Any npz, so that one with other keys gets an error that names them."""
    return npz.is_npz(path, head)


def is_stray(file: Path, **options: Any) -> bool:
    return keys.holds_no_steps(_store(file).keys, options)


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
    """Read each file on its own: no episode goes on from one into the next."""
    options = dict(locals())
    return join([flat_steps.read(_store(file), options) for file in files])


def _store(file: Path) -> keys.Store:
    groups: dict[str, list[str]] = {}
    for path in npz.keys(file):
        groups.setdefault(path.split("/")[0], []).append(path)
    return keys.Store(
        str(file),
        list(groups),
        groups.__getitem__,
        lambda paths, texts: npz.load(file, paths, texts=texts),
    )
