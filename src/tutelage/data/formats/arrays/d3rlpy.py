"""d3rlpy's HDF5 files: flat arrays in version 1, and arrays for each episode in version 2.

Versions 1 and 2 of d3rlpy's files are read. Neither keeps final observations. A column of single
integers is a Discrete action. Version 2 does not mark actions as discrete, so whole numbers that
are stored as floats are continuous unless `--env` says otherwise. In version 2, `partial=true`
leaves out damaged episodes. A damaged file of version 1 is left out whole.

Before 1.0, d3rlpy stored each reward one row after its action. So a file with no version, and with
no reward in any episode's first row, is refused until you set `late_rewards`. If that is true, the
rewards move up a row, and each episode's last row gives its final observation.
"""

import itertools
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from tutelage.core import fields, tree
from tutelage.core.episode import Episode
from tutelage.core.errors import InputError
from tutelage.core.tree import Tree
from tutelage.data.dataset import Dataset
from tutelage.data.formats.arrays import flat_steps, hdf5
from tutelage.data.formats.common import episode_wise
from tutelage.data.formats.common.partial_reads import DamagedFile, Salvage, join_readable


def recognises(path: Path, head: bytes) -> bool:
    return hdf5.holds(path, head, "num_episodes", "discrete_action", "episode_terminals")


def read(files: Sequence[Path], partial: bool = False, late_rewards: bool | None = None) -> Dataset:
    """`late_rewards` says whether a file without a version stores each reward a row late."""
    late = fields.convert(late_rewards, bool | None, "late_rewards")
    dataset = join_readable(files, lambda file: _read_file(file, partial, late), partial)
    return flat_steps.with_single_choices(dataset)


def _read_file(file: Path, partial: bool, late: bool | None) -> Dataset:
    with hdf5.open_file(file, Salvage(partial)) as root:
        if "num_episodes" not in root:
            return _version_1(root, file, late)
        count = root["num_episodes"].numbers()
        if count.shape or count.dtype.kind == "f":
            raise DamagedFile(f"{file}: num_episodes is {count}. Copy or save the file again.")
        numbers = range(min(int(count), root.allowance.stored // hdf5.MIN_EPISODE_BYTES))
        episodes, warnings = episode_wise.gather(
            numbers, lambda number: _episode(root, number), file, partial, stated=int(count)
        )
    return Dataset(episodes, name=str(file), warnings=warnings)


def _version_1(root: hdf5.Node, file: Path, late: bool | None) -> Dataset:
    arrays = {key: root[key].numbers() for key in (*flat_steps.MAIN, "rewards", "terminals")}
    if "episode_terminals" in root:
        arrays["dones"] = root["episode_terminals"].numbers()
    if "discrete_action" in root and root["discrete_action"].numbers().all():
        actions = arrays["actions"]
        if actions.dtype.kind == "f" and np.all((actions % 1 == 0) & (abs(actions) < 2**31)):
            arrays["actions"] = actions.astype(np.int32)
    try:
        dataset = flat_steps.to_dataset(arrays, file)
    except InputError as error:
        raise DamagedFile(*error.args) from None
    if "version" in root or late is False:
        return dataset
    if late:
        moved = (_moved_up(episode) for episode in dataset if len(episode) > 1)
        return Dataset(moved, name=dataset.name, warnings=dataset.warnings)
    # Where rewards come a row late, nothing has been earned on an episode's first row.
    if arrays["rewards"].any() and not any(tree.take(e.rewards, 0) for e in dataset):
        raise InputError(
            f"{file} has no version, and no reward on any episode's first row, so it may be from "
            "before d3rlpy 1.0, which stored each reward one row after its action. Say whether it "
            "is, with --set data.options.late_rewards=true or false."
        )
    return dataset


def _moved_up(e: Episode) -> Episode:
    """The last row holds the final observation, beside an action that was never taken."""
    actions, rewards = tree.take(e.actions, slice(-1)), tree.take(e.rewards, slice(1, None))
    return Episode(e.observations, actions, rewards, e.terminated, e.truncated)


def _episode(root: hdf5.Node, number: int) -> Episode:
    def values(column: str) -> Tree:
        key = f"{column}_{number}"
        if key in root or f"{key}_0" not in root:
            return root[key].numbers()
        parts = itertools.takewhile(root.__contains__, (f"{key}_{n}" for n in itertools.count()))
        return tuple(root[part].numbers() for part in parts)

    columns = map(values, ("observations", "actions", "rewards", "terminated"))
    return episode_wise.make(f"{root}, episode {number}", *columns)
