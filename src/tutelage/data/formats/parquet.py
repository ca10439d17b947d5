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

A structured value has a column for each leaf, such as observation/camera/0. `parquet_columns` says
how a leaf is stored, and `parquet_header` what the metadata holds.
"""

from collections.abc import Sequence
from pathlib import Path

from tutelage.core.errors import InputError
from tutelage.data.dataset import Dataset, join
from tutelage.data.formats.parquet_header import Header, shard_name
from tutelage.data.formats.parquet_writer import write

__all__ = ["read", "recognises", "write"]


def recognises(path: Path, head: bytes) -> bool:
    """Any Parquet file, since a shard that was cut short has lost the metadata at its end."""
    return head.startswith(b"PAR1")


def read(files: Sequence[Path]) -> Dataset:
    """Read the shards of one dataset or of several."""
    from tutelage.data.formats.parquet_shard import read_header  # PyArrow is slow to import.

    datasets: dict[tuple[Path, str], dict[Path, Header]] = {}
    for file in files:
        header = read_header(file)
        datasets.setdefault((file.parent, header.dataset), {})[file] = header
    return join([_read_dataset(shards, alone=len(files) == 1) for shards in datasets.values()])


def _read_dataset(shards: dict[Path, Header], alone: bool) -> Dataset:
    from tutelage.data.formats.parquet_shard import read_episodes

    files = sorted(shards, key=lambda file: shards[file].shard)
    folder, header = files[0].parent, shards[files[0]]
    warnings = _check_complete(folder, [shards[file] for file in files], alone)
    observation_space, action_space = header.spaces()
    return Dataset(
        (episode for file in files for episode in read_episodes(file, shards[file])),
        observation_space=observation_space,
        action_space=action_space,
        action_units=header.action_units,
        env_id=header.env_id,
        name=str(files[0] if len(files) == 1 else folder),
        warnings=warnings,
    )


def _check_complete(folder: Path, headers: Sequence[Header], alone: bool) -> list[str]:
    """Refuse a dataset that has lost a shard, and warn where only some shards were asked for."""
    numbers = {header.shard for header in headers}
    if len(numbers) < len(headers):
        raise InputError(f"{folder} holds the same shard under two names. Remove the copy.")
    count = headers[-1].shard + (1 if headers[-1].last else 2)
    if len(numbers) == count:
        return []
    unread = (shard_name(number) for number in range(count) if number not in numbers)
    first = next(unread)
    if alone or _was_passed_over(folder / first, headers[0]):
        return [f"Read only part of the dataset in {folder}: {first} is not among the files."]
    raise InputError(
        f"The dataset in {folder} lacks its shard {first}. Copy the folder again, or name the "
        "remaining shards one by one to do without it."
    )


def _was_passed_over(file: Path, sibling: Header) -> bool:
    from tutelage.data.formats.parquet_shard import read_header

    return file.is_file() and read_header(file).dataset == sibling.dataset
