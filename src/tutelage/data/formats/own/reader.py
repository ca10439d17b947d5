"""Our own dataset format. `columns` says how a leaf is stored, and `header` what the metadata
holds.

This is what `tutelage record` writes: a folder of Parquet shards with one step a row, named
`part-00000.parquet` and so on. Each shard holds whole episodes and describes itself, so any program
that reads Parquet can open it.

| Column | Holds |
|---|---|
| `episode`, `step` | Numbers from 0: episodes through the folder, and steps within an episode |
| `observation`, `action` | The values. There is no `action` if only states were recorded |
| `reward`, `log_prob` | A float64, or null throughout an episode that has none |
| `action_mask` | A list of booleans, or null throughout an episode that has none |
| `terminated`, `truncated` | A boolean, which can be true only in an episode's last row |
| `final_observation`, `final_action_mask` | What followed the last step. Null in other rows |

An array is a flat list in C order, except that an image of bytes is one binary value. A dict or a
tuple has a column for each of its arrays, such as `observation/camera/0`.

The metadata key `tutelage` holds the format's version (1), the spaces, the actions' units, the
environment's id and the shard's number, by which a missing shard is noticed. `record` stores
actions in the environment's units. `convert` stores the units of its sources, or that they are
unknown. `partial=true` leaves out damaged and missing shards.
"""

import math
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial as bound
from pathlib import Path

from tutelage.core import spaces, tree
from tutelage.core.episode import Episode
from tutelage.core.errors import InputError
from tutelage.data.dataset import Dataset, Piece
from tutelage.data.formats.common import heads
from tutelage.data.formats.common.partial_reads import Salvage, join_readable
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
    return join_readable(
        list(_datasets(files, partial)), lambda each: _read(*each, partial), partial
    )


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
