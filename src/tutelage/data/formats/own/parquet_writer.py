"""Streaming episodes into a folder of shards, which appears only once it is whole."""

import secrets
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from tutelage.core import spaces, tree
from tutelage.core.episode import Episode
from tutelage.core.errors import InputError, describe
from tutelage.core.spaces import Space
from tutelage.data.dataset import ActionUnits, Dataset, Restored, check_episode, in_exact_shapes
from tutelage.data.formats.own.header import OWN_NAME, VERSION, Header, shard_name
from tutelage.data.rows import row_shapes
from tutelage.system import stopping
from tutelage.system.outputs import FolderKind, Output

SHARD_BYTES = 64 * 2**20
"""Before compression. Episodes are never split, so a longer one makes a larger shard."""

ROW_BYTES = 32
"""What each row takes besides an episode's arrays: its numbers, flags and list offsets."""


def write(
    episodes: Iterable[Episode],
    folder: Path,
    *,
    observation_space: Space,
    action_space: Space | None,
    action_units: ActionUnits | None = "env",
    action_labels: Sequence[str] | None = None,
    env_id: str | None = None,
    force: bool = False,
) -> None:
    """Write a dataset, holding one shard's episodes at a time.

    The folder is claimed before an episode is asked for. With `force`, the shards already there
    are replaced once the new ones are whole, and other files stay.
    """
    header = first_header(observation_space, action_space, action_units, action_labels, env_id)
    with Output(folder, DATASET, force) as output, output.staged() as partial:
        if not _write_all(checked(episodes, observation_space, action_space), partial, header):
            raise InputError(f"There are no episodes to write to {folder}. Record at least one.")


def write_shards(dataset: Dataset, out: Path, restored: Restored | None = None) -> None:
    """Make the folder `out`."""
    stated = dataset.observation_space, dataset.action_space
    header = first_header(*stated, dataset.action_units, dataset.action_labels, dataset.env_id)
    header = msgspec.structs.replace(header, columns=dataset.columns)
    episodes = restored(dataset) if restored else in_exact_shapes(dataset)
    _write_all(checked(episodes, *stated), out, header)


def _write_all(episodes: Iterable[Episode], out: Path, header: Header) -> int:
    out.mkdir()
    written = 0
    for number, (shard, last) in enumerate(_gather(episodes)):
        stopping.check()
        shard.write(out / shard_name(number), written, header, number, last)
        written += len(shard.episodes)
        shard.episodes.clear()
    return written


def first_header(
    observation_space: Space,
    action_space: Space | None,
    units: ActionUnits | None,
    labels: Sequence[str] | None,
    env_id: str | None,
) -> Header:
    """Reading the header back now refuses what could be written but never read."""
    actions = None if action_space is None else spaces.to_json(action_space)
    stored = spaces.to_json(observation_space), actions
    name, named = secrets.token_hex(8), None if labels is None else tuple(labels)
    header = Header(VERSION, name, 0, False, 1, *stored, units, env_id, action_labels=named)
    try:
        restored = msgspec.json.decode(msgspec.json.encode(header), type=Header)
    except (msgspec.MsgspecError, TypeError, ValueError) as error:
        raise InputError(
            f"Cannot describe this dataset ({describe(error)}). Give action_units as 'env', "
            "'normalized' or None, and env_id, action_labels and the keys of Dict spaces as text."
        ) from None
    if (restored.observation_space, restored.action_space) != stored:
        raise InputError("A Dict space has a key that is not text. Use strings as its keys.")
    restored.spaces()
    return restored


def checked(
    episodes: Iterable[Episode], observation_space: Space, action_space: Space | None
) -> Iterator[Episode]:
    stated = {
        name: None if space is None else tree.apply(lambda s: list(s.shape), spaces.unfold(space))
        for name, space in (("observations", observation_space), ("actions", action_space))
    }
    for number, episode in enumerate(episodes):
        check_episode(episode, episode, f"Episode {number}")
        for name, wanted in stated.items():
            shapes = row_shapes(getattr(episode, name))
            if shapes != wanted:
                raise InputError(
                    f"Episode {number} has {name} of shape {shapes}, but their space has "
                    f"{wanted}. Give the spaces of the task that was recorded."
                )
        for label, array in _arrays(episode).items():
            if array.itemsize > 8:
                raise InputError(
                    f"Episode {number} has {label} of dtype {array.dtype}, which Parquet lacks. "
                    "Convert them to float64."
                )
        yield episode


def _arrays(episode: Episode) -> dict[str, np.ndarray]:
    return {
        tree.label(name, place): leaf
        for name in ("observations", "actions", "rewards", "log_probs", "action_masks")
        for place, leaf in tree.walk(getattr(episode, name))
        if leaf is not None
    }


@dataclass
class Shard:
    """Episodes that wait to be written together."""

    episodes: list[Episode] = field(default_factory=list)
    size: int = 0
    kinds: dict[str, tuple[np.dtype[Any], tuple[int, ...]]] = field(default_factory=dict)

    def take(self, episode: Episode, room: int) -> bool:
        """Add an episode, unless there is no room or a column would need a second dtype."""
        arrays = _arrays(episode)
        kinds = {label: (array.dtype, array.shape[1:]) for label, array in arrays.items()}
        size = self.size + sum(a.nbytes for a in arrays.values()) + ROW_BYTES * len(episode)
        agrees = all(self.kinds.get(label, kind) == kind for label, kind in kinds.items())
        if self.episodes and (size > room or not agrees):
            return False
        self.episodes.append(episode)
        self.size, self.kinds = size, self.kinds | kinds
        return True

    def write(self, file: Path, first: int, header: Header, number: int, last: bool) -> None:
        """As the shard of that number, whose episodes count from `first`."""
        from tutelage.data.formats.own.shard import write_shard  # PyArrow is slow to import.

        fields = {"reward_dtype": "rewards", "log_prob_dtype": "log_probs"}
        floats = {key: self.kinds[of][0].name for key, of in fields.items() if of in self.kinds}
        facts = {"shard": number, "last": last, "steps": sum(map(len, self.episodes)), **floats}
        write_shard(file, self.episodes, first, msgspec.structs.replace(header, **facts))


def _gather(episodes: Iterable[Episode]) -> Iterator[tuple[Shard, bool]]:
    """Each shard, and whether it is the last."""
    shard = Shard()
    for episode in episodes:
        while not shard.take(episode, SHARD_BYTES):
            yield shard, False
            shard = Shard()
    if shard.episodes:
        yield shard, True


def _own_shards(folder: Path) -> list[Path]:
    from tutelage.data.formats.own.shard import is_shard

    named = sorted(file for file in folder.iterdir() if OWN_NAME.fullmatch(file.name))
    for file in named:
        if not is_shard(file):
            raise InputError(
                f"{file} is damaged or another program's, so --force does not replace it. "
                "Move it away, or choose another --out."
            )
    return named


DATASET = FolderKind(_own_shards)
