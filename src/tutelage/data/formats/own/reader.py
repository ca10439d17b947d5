"""Our own dataset format: a folder of Parquet shards, one step a row.

The shards are named part-00000.parquet and so on. Each holds whole episodes and describes itself,
so the folder needs no other file, and any program that reads Parquet opens it. Version 1 has
these columns:

    episode, step            int64; episodes count from 0 through the folder, steps in each episode
    observation, action      what was seen, and the answer to it
    reward, log_prob         float64; null throughout an episode that has none
    terminated, truncated    bool; false except on an episode's last row
    action_mask              list of bool; null throughout an episode that has none
    final_observation        null except on an episode's last row, and there too if it was not kept
    final_action_mask        the mask of the final observation

A structured value has a column for each leaf, such as observation/camera/0. `columns` says
how a leaf is stored, and `header` what the metadata holds.
"""

import math
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial as bound
from pathlib import Path

from tutelage.core import spaces, tree
from tutelage.core.episode import Episode
from tutelage.core.errors import InputError
from tutelage.data.dataset import Dataset, Piece, join
from tutelage.data.formats.common import heads
from tutelage.data.formats.common.partial_reads import Salvage
from tutelage.data.formats.own.header import SHARD_NAME, Header, shard_name

THREADS = 4
"""Shards that are unpacked at once. Most of a shard is one column, which takes one thread."""

Shards = dict[Path, Header]


def recognises(path: Path, head: bytes) -> bool:
    """A shard that was cut short has lost the metadata at its end, and is known by its name."""
    named = bool(SHARD_NAME.fullmatch(path.name))
    if not head.startswith(heads.PARQUET):
        return named and not head
    from tutelage.data.formats.own.shard import is_shard  # PyArrow is slow to import.

    return is_shard(path, if_damaged=named)


def read(files: Sequence[Path], partial: bool = False) -> Dataset:
    """Read the shards of one dataset or of several."""
    return join([_read(*each, partial) for each in _datasets(files, partial)])


def pieces(files: Sequence[Path], partial: bool = False) -> list[Piece]:
    return [
        Piece(_size(header), bound(_read, {file: header}, warnings, False))
        for shards, warnings in _datasets(files, partial)
        for file, header in shards.items()
    ]


def _datasets(files: Sequence[Path], partial: bool) -> Iterator[tuple[Shards, list[str]]]:
    """The shards of each dataset in their order, with warnings about those that are not there."""
    from tutelage.data.formats.own.shard import read_header

    datasets: dict[tuple[Path, str], Shards] = {}
    salvage = Salvage(partial)
    for file in files:
        try:
            header = read_header(file)
            datasets.setdefault((file.parent, header.dataset), {})[file] = header
        except InputError as error:
            if len(files) == 1:
                raise
            salvage.leave_out(error, "that shard")
    salvage.check_anything_left(len(datasets))
    for shards in datasets.values():
        ordered = dict(sorted(shards.items(), key=lambda pair: pair[1].shard))
        yield ordered, salvage.warnings or _check_complete(ordered, salvage)


def _read(shards: Shards, warnings: list[str], partial: bool) -> Dataset:
    from tutelage.data.formats.own.shard import read_episodes

    episodes: list[Episode] = []
    salvage, pool = Salvage(partial), ThreadPoolExecutor(THREADS)
    try:
        reads = {file: pool.submit(read_episodes, file, header) for file, header in shards.items()}
        for file, header in shards.items():
            try:
                episodes += reads[file].result()
            except InputError as error:
                if len(shards) == 1:
                    raise
                salvage.leave_out(error, f"its {header.steps:,} steps")
    finally:
        pool.shutdown(cancel_futures=True)
    salvage.check_anything_left(len(episodes))
    name = str(file if len(shards) == 1 else file.parent)
    return as_dataset(episodes, header, name, [*warnings, *salvage.warnings])


def as_dataset(episodes: list[Episode], header: Header, name: str, warnings: list[str]) -> Dataset:
    observation_space, action_space = header.spaces()
    return Dataset(
        episodes,
        observation_space=observation_space,
        action_space=action_space,
        action_units=header.action_units,
        action_labels=header.action_labels,
        columns=header.columns,
        env_id=header.env_id,
        format="tutelage",
        name=name,
        warnings=warnings,
    )


def _size(header: Header) -> int:
    stated = [space for space in header.spaces() if space is not None]
    leaves = [leaf for space in stated for leaf in tree.leaves(spaces.unfold(space))]
    return header.steps * sum(int(math.prod(leaf.shape) * leaf.dtype.itemsize) for leaf in leaves)


def _check_complete(shards: Shards, salvage: Salvage) -> list[str]:
    """Refuse a dataset that has lost a shard, and warn where only some shards were asked for."""
    file, headers = next(iter(shards)), list(shards.values())
    folder, numbers = file.parent, {header.shard for header in headers}
    if len(numbers) < len(headers):
        raise InputError(f"{folder} holds the same shard under two names. Remove the copy.")
    count = headers[-1].shard + (1 if headers[-1].last else 2)
    if len(numbers) == count:
        return []
    first = next(shard_name(number) for number in range(count) if number not in numbers)
    taken_out = len(shards) == 1 and not SHARD_NAME.fullmatch(file.name)
    if taken_out or _was_passed_over(folder / first, headers[0]):
        return [
            f"Read only part of the dataset in {folder}, {len(numbers)} of at least {count} "
            f"shards: {first} is not among the files."
        ]
    lack = InputError(f"The dataset in {folder} lacks its shard {first}. Copy the folder again.")
    salvage.leave_out(lack, f"{count - len(numbers)} of at least {count} shards")
    return salvage.warnings


def _was_passed_over(file: Path, sibling: Header) -> bool:
    from tutelage.data.formats.own.shard import read_header

    return file.is_file() and read_header(file).dataset == sibling.dataset
