"""The recordings of a run: opened, mended, and fitted to its spaces."""

import itertools
from collections.abc import Callable, Iterable
from functools import cached_property, partial
from typing import Any

import numpy as np

from tutelage.config.settings import DataSettings
from tutelage.core import tree
from tutelage.core.actions import ActionCodec
from tutelage.core.conform import Layout
from tutelage.core.episode import Episode
from tutelage.core.errors import InputError
from tutelage.core.masks import ObservedMask, with_observed_masks
from tutelage.core.spaces import Space
from tutelage.core.words import mid_sentence
from tutelage.data import columns, unflatten
from tutelage.data.checks import repair
from tutelage.data.checks.fit import labels_are_guessed
from tutelage.data.checks.survey import Survey
from tutelage.data.checksums import of_episodes, of_observations
from tutelage.data.columns import Columns
from tutelage.data.dataset import Dataset, facts, in_order, join, without_actions
from tutelage.data.resizing import Resizing
from tutelage.data.shards import ShardStream
from tutelage.data.sources import Context, Stream, is_path, is_resizable, open_files, open_source

MIN_EPISODES_TO_HOLD_OUT = 10


def held_places(episodes: int, count: int, seed: int) -> list[int]:
    return sorted(np.random.default_rng([seed, 2]).choice(episodes, count, replace=False).tolist())


class Recordings:
    """Finite sources in full, and the first episodes of streamed ones. `time_limit` is the
    environment's, and `resizing` is for the sources that have no option `image_size`."""

    def __init__(
        self,
        settings: DataSettings,
        seed: int,
        shared: Callable[[Any], Any] | None = None,
        time_limit: int | None = None,
        resizing: Resizing | None = None,
    ) -> None:
        self.settings, self.seed = settings, seed
        self.streams: list[Stream | ShardStream] = []
        self.changes: list[str] = []
        """A sentence for each repair of the episodes' ends."""
        self.labels_guessed, self.unread_steps = False, 0
        self._faults: list[repair.EndFaults | None] = []
        self._as_read: list[Dataset] = []
        whole: list[Dataset] = []
        begun: list[Dataset] = []
        if not all(is_resizable(entry.source) for entry in settings.each()):
            resizing = None
        for entry in settings.each():
            source = entry.source
            context = Context(entry.options, seed=seed).with_resizing(source, resizing)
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
        """`low` and `high`, widened to the actions of all streamed files, which are read once."""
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
        """One for all finite sources, held-out episodes included, and then one for each stream."""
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
        """Use the action masks that are a part of the observations."""
        if self.has_actions and ObservedMask.find(observations, actions) is not None:
            masked = partial(with_observed_masks, observations=observations, actions=actions)
            self.dataset = Dataset(map(masked, self.dataset), **facts(self.dataset))
            self._restores.append(masked)

    def require_actions(self, reader: str) -> None:
        if not self.has_actions:
            raise InputError(
                f"{reader} needs recorded actions, and {mid_sentence(self.dataset.name)} comes "
                "without. To imitate states alone, use --algo gail with --env."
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

    def held_out(self, count: int | None = None) -> list[int]:
        """The places of the episodes to hold out. A stream's are held only if a `count` is given,
        and then with their copies, since a stream may come round again."""
        whole, share = self.whole_episodes, self.settings.held_share
        if count is None:
            if not share or whole < MIN_EPISODES_TO_HOLD_OUT:
                return []
            count = min(max(round(share * whole), 2), whole - 1)
        if count >= len(self.dataset):
            raise InputError(
                f"data.held_episodes is {count}, but only {len(self.dataset)} episodes are in "
                "memory, which leaves none to learn from. Lower it."
            )
        if whole > count:
            return held_places(whole, count, self.seed)
        sums = list(map(of_observations, self.dataset))
        held = {sums[i] for i in held_places(len(sums), count, self.seed)}
        return [i for i, each in enumerate(sums) if each in held] if set(sums) - held else []
