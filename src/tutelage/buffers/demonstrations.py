"""The recordings of a run: opened, fitted to its spaces, and laid out for sampling."""

import hashlib
import itertools
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cached_property, partial
from typing import Any

import jax
import numpy as np
from jaxtyping import Bool

from tutelage.buffers.replay import put_rows
from tutelage.config.settings import DataSettings
from tutelage.core import tree
from tutelage.core.actions import ActionCodec
from tutelage.core.batch import Batch
from tutelage.core.conform import Layout
from tutelage.core.episode import Episode
from tutelage.core.errors import InputError
from tutelage.core.masks import ObservedMask, with_observed_masks
from tutelage.core.spaces import Space
from tutelage.data import columns, unflatten
from tutelage.data.checks import repair
from tutelage.data.checks.fit import check_within_guess, labels_are_guessed
from tutelage.data.checks.survey import Survey
from tutelage.data.checksums import of_episodes
from tutelage.data.columns import Columns
from tutelage.data.dataset import Dataset, facts, in_order, join, without_actions
from tutelage.data.rows import chain_breaks
from tutelage.data.shards import ShardStream
from tutelage.data.sources import Context, Stream, is_path, open_files, open_source
from tutelage.data.table import Selection, has_masks, to_table
from tutelage.nets.blueprint import Blueprint

MIN_EPISODES_TO_HOLD_OUT = 10

BLOCK = 250
"""Updates between changes to a shuffle buffer."""

OWN = "data"
"""The name of the run's own data, beside that of its losses."""


def held_places(episodes: int, count: int, seed: int) -> list[int]:
    return sorted(np.random.default_rng([seed, 2]).choice(episodes, count, replace=False).tolist())


class Recordings:
    """All of the sources that end, and the beginning of those that do not. `time_limit` is the
    environment's."""

    def __init__(
        self,
        settings: DataSettings,
        seed: int,
        shared: Callable[[Any], Any] | None = None,
        time_limit: int | None = None,
    ) -> None:
        self.settings, self.seed = settings, seed
        self.streams: list[Stream | ShardStream] = []
        self.changes: list[str] = []
        """What was mended."""
        self.labels_guessed, self.unread_steps = False, 0
        self._faults: list[repair.EndFaults | None] = []
        self._as_read: list[Dataset] = []
        whole: list[Dataset] = []
        begun: list[Dataset] = []
        for entry in settings.each():
            source, context = entry.source, Context(entry.options, seed=seed)
            opened: Dataset | Stream | ShardStream
            if is_path(source):
                opened = open_files(source, context, settings.stream)
            else:
                called = isinstance(source, str) or callable(source)
                opened = open_source(shared(source) if shared and called else source, context)
            dataset = (
                opened if isinstance(opened, Dataset) else opened.gather(settings.shuffle_buffer)
            )
            self.labels_guessed |= labels_are_guessed(dataset, entry.options)
            if isinstance(opened, Dataset) or opened.ended:
                self._as_read.append(dataset)
                whole.append(self._as_wanted(dataset, time_limit))
                continue
            begun.append(self._as_wanted(dataset, time_limit))
            self.streams.append(opened)
            self._faults.append(
                repair.EndFaults.of(Survey(dataset), time_limit) if settings.mend_ends else None
            )
            self.unread_steps += max(0, opened.steps - begun[-1].steps)
        self.dataset = join(whole + begun)
        self._restores: list[unflatten.Restore] = []
        self.whole_episodes = sum(map(len, whole))

    def conform(self, wanted: Columns) -> None:
        """Put the columns in the order in which a policy has the same names."""
        self.dataset = in_order(self.dataset, wanted, "the policy")

    def action_range(
        self, codec: ActionCodec, low: np.ndarray, high: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """That of `dataset`, widened by reading all streamed files once."""
        for stream in (each for each in self.streams if isinstance(each, ShardStream)):
            for piece in stream.once_through():
                episodes = self._restored(in_order(piece, self.dataset.columns, self.dataset.name))
                values = codec.separate(tree.concatenate([e.actions for e in episodes])).continuous
                low, high = (
                    np.minimum(low, values.min(axis=0)),
                    np.maximum(high, values.max(axis=0)),
                )
        return low, high

    @property
    def has_actions(self) -> bool:
        return self.dataset[0].actions is not None

    @property
    def ending_rate(self) -> float:
        return sum(episode.terminated for episode in self.dataset) / self.dataset.steps

    def checksums(self) -> list[int]:
        """Of all that is held whole, held out or not, and then of each stream."""
        return [self._checksum_of_whole, *(stream.checksum for stream in self.streams)]

    @cached_property
    def _checksum_of_whole(self) -> int:
        return of_episodes(itertools.chain(*self._as_read))

    def unflatten(self, observations: Space, actions: Space) -> None:
        """Give RLlib's flat vectors these spaces' structure, also those still to be streamed."""
        flat = self.dataset
        self.dataset = unflatten.unflattened(flat, observations, actions)
        if self.dataset is not flat:
            self._restores.append(unflatten.restorer(flat, observations, actions))

    def take_observed_masks(self, observations: Layout, actions: ActionCodec) -> None:
        """Let the masks that are a part of the observations count as such."""
        if self.has_actions and ObservedMask.find(observations, actions) is not None:
            masked = partial(with_observed_masks, observations=observations, actions=actions)
            self.dataset = Dataset(map(masked, self.dataset), **facts(self.dataset))
            self._restores.append(masked)

    def require_actions(self, reader: str) -> None:
        if not self.has_actions:
            raise InputError(
                f"{reader} needs recorded actions, and {self.dataset.name} comes without. "
                "To imitate states alone, use --algo gail with --env."
            )

    def more(self, steps: int) -> list[Episode]:
        """At least so many further steps, from each stream in turn."""
        episodes: list[Episode] = []
        orders = [
            columns.orders(each.columns, self.dataset.columns, each.name, self.dataset.name)
            for each in self.streams
        ]
        while steps > 0:
            for stream, order, faults in zip(self.streams, orders, self._faults, strict=True):
                episode = columns.reordered(next(stream), order) if order else next(stream)
                episodes += [episode] if faults is None else faults.mended([episode])
                steps -= len(episode)
        episodes = self._restored(episodes)
        return episodes if self.settings.actions else list(without_actions(episodes))

    def _restored(self, episodes: Iterable[Episode]) -> list[Episode]:
        for restore in self._restores:
            episodes = map(restore, episodes)
        return list(episodes)

    def _as_wanted(self, dataset: Dataset, time_limit: int | None) -> Dataset:
        episodes: Iterable[Episode] = dataset
        if self.settings.mend_ends:
            changes: list[str] = []
            mended = repair.mend_ends(Survey(dataset), time_limit, changes)
            mended = repair.separate(mended, time_limit, changes)
            episodes, self.changes = mended if changes else dataset, self.changes + changes
        episodes = episodes if self.settings.actions else without_actions(episodes)
        return dataset if episodes is dataset else Dataset(episodes, **facts(dataset))

    def split(self, hold_out: bool) -> tuple[list[Episode], list[Episode]]:
        """Episodes to train on, in order, and episodes to hold out. A stream's are never held."""
        held: set[int] = set()
        if hold_out and self.settings.held_out and self.whole_episodes >= MIN_EPISODES_TO_HOLD_OUT:
            count = round(self.settings.held_out * self.whole_episodes)
            count = min(max(count, 2), self.whole_episodes - 1)
            held = set(held_places(self.whole_episodes, count, self.seed))
        kept = [episode for i, episode in enumerate(self.dataset) if i not in held]
        return kept, [self.dataset[i] for i in sorted(held)]


class Demonstrations:
    """One table of steps on the device. Rows that came from streams are a shuffle buffer."""

    def __init__(
        self,
        recordings: Recordings,
        blueprint: Blueprint,
        normalized: bool,
        selection: Selection,
        hold_out: bool,
        bounds_guessed: bool = False,
    ) -> None:
        self._bounds_guessed = bounds_guessed
        self._selection = selection
        self.recordings, self._blueprint, self._normalized = recordings, blueprint, normalized
        self._masked = has_masks(recordings.dataset)
        kept, held = recordings.split(hold_out)
        self.held_out = self._tabulate(held) if held else None
        self._held_episodes = len(held)
        self.may_hold_out = hold_out and recordings.settings.held_out > 0
        self.table: Batch = jax.device_put(self._tabulate(kept))
        if not self.rows:
            raise InputError(
                f"No step of {recordings.dataset.name} comes with the observation that followed "
                "it. Record that too, as next_observations."
            )
        self._fixed_rows = int(selection.kept(kept[: recordings.whole_episodes - len(held)]).sum())
        self._turned = 0

    @property
    def host(self) -> Batch:
        """On a CPU these are views, which must not outlive a turn of the shuffle buffer."""
        arrays: Batch = jax.tree.map(np.asarray, self.table)
        return arrays

    @property
    def rows(self) -> int:
        return len(self.table.action.discrete)

    @property
    def all_rows(self) -> int:
        """With those of streamed files that are not in the table."""
        return self.rows + self.recordings.unread_steps // self._selection.thin

    @property
    def held(self) -> dict[str, int]:
        """From which `held_places` finds the held-out episodes again."""
        whole, seed = self.recordings.whole_episodes, self.recordings.seed
        return {"episodes": self._held_episodes, "of": whole, "seed": seed}

    def links(self) -> Bool[np.ndarray, " rows"]:
        """Which rows are known to be continued by the following one."""
        if (table := self.host).next_obs is None:
            return np.zeros(self.rows, bool)
        return np.append(
            ~(table.terminated | table.truncated)[:-1] & ~chain_breaks(table.obs, table.next_obs),
            False,
        )

    def summary(self) -> str:
        dataset = self.recordings.dataset
        text = f"Read {len(dataset):,} episodes, {dataset.steps:,} steps ({dataset.format})."
        if changes := self.recordings.changes:
            text += f" {' '.join(changes)} To learn the ends as stored, set data.mend_ends=false."
        if self._selection.thin > 1:
            text += f" Thinned to {self.rows:,}."
        if self._held_episodes:
            text += f" Holding out {self._held_episodes:,} episodes."
        if self.recordings.streams:
            more = self.recordings.unread_steps
            text += f" About {more:,} more steps" if more else " More"
            text += " will flow through a shuffle buffer."
        return text

    @cached_property
    def fingerprint(self) -> str:
        """Of the rows that never change, and of the sizes of streamed pieces."""
        digest = hashlib.sha256("".join(s.identity for s in self.recordings.streams).encode())
        # Returns to go follow from the rewards, and from a discount that may change.
        for column in jax.tree.leaves(self.host._replace(return_to_go=None)):
            digest.update(column[: self._fixed_rows].ravel().data)
        return digest.hexdigest()

    def turn_over(self, updates: int) -> None:
        """Bring the shuffle buffer to where it should be after so many updates in all."""
        if not self.recordings.streams or updates <= self._turned:
            return
        room = self.rows - self._fixed_rows
        wanted = min(room, (updates - self._turned) * self.recordings.settings.turnover)
        if not (episodes := self.recordings.more(wanted * self._selection.thin)):
            return
        if self._bounds_guessed:
            check_within_guess(episodes, self._blueprint.actions, self.recordings.dataset.name)
        fresh = self._tabulate(episodes)
        count = len(fresh.action.discrete)
        rng = np.random.default_rng([self.recordings.seed, 3, updates])
        chosen = rng.choice(count, min(count, room), replace=False)
        slots = self._fixed_rows + rng.choice(room, len(chosen), replace=False)
        self.table, self._turned = put_rows(self.table, slots, fresh, chosen), updates

    @property
    def state(self) -> dict[str, Any]:
        """The shuffle buffer, and how far each stream has been read."""
        if not self.recordings.streams:
            return {}
        return {
            "buffer": jax.tree.map(lambda column: column[self._fixed_rows :], self.host),
            "places": [stream.place for stream in self.recordings.streams],
            "turned": np.array(self._turned),
        }

    @state.setter
    def state(self, state: dict[str, Any]) -> None:
        if not state:
            return
        for stream, place in zip(self.recordings.streams, state["places"], strict=True):
            stream.seek(place)
        table = jax.tree.map(
            lambda column, rows: np.concatenate([column[: self._fixed_rows], rows]),
            self.host,
            state["buffer"],
        )
        self.table, self._turned = jax.device_put(table), int(state["turned"])

    def _tabulate(self, episodes: Sequence[Episode]) -> Batch:
        observations, actions = self._blueprint.observations, self._blueprint.actions
        return to_table(
            episodes, observations, actions, self._normalized, self._masked, self._selection
        )


class Datasets(dict[str, Demonstrations]):
    """All the Demonstrations of a run, by name."""

    def tables(self, updates: int) -> dict[str, Batch]:
        """As they are after so many updates."""
        for demonstrations in self.values():
            demonstrations.turn_over(updates - updates % BLOCK)
        return {name: demonstrations.table for name, demonstrations in self.items()}

    def fingerprints(self) -> dict[str, Any]:
        """What a checkpoint notes of the data, to tell later whether it has changed."""
        return {
            "data": " ".join(self[name].fingerprint for name in sorted(self)),
            "checksums": {name: self[name].recordings.checksums() for name in self},
            "held_out": self[OWN].held if OWN in self else None,
        }

    def changed(self, noted: Mapping[str, Any]) -> set[str]:
        """The names whose data is not what a checkpoint has noted. Streams must be at the places
        that they had then. A checkpoint of the first release has no checksums."""
        now, tables = (
            self.fingerprints(),
            dict(zip(sorted(self), noted["data"].split(), strict=False)),
        )
        checksums = noted.get("checksums", now["checksums"])
        return {
            name
            for name in self.keys() | checksums.keys()
            if name not in self
            or tables.get(name) != self[name].fingerprint
            or checksums.get(name) != now["checksums"][name]
        }

    @property
    def state(self) -> dict[str, Any]:
        return {name: demonstrations.state for name, demonstrations in self.items()}

    @state.setter
    def state(self, state: dict[str, Any]) -> None:
        for name, demonstrations in self.items():
            demonstrations.state = state[name]
