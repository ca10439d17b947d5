"""Recordings, laid out as a table to draw batches from."""

import hashlib
import itertools
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import jax
import numpy as np

from tutelage.buffers.features import Features
from tutelage.buffers.recordings import Recordings
from tutelage.buffers.shuffle_buffer import ShuffleBuffer
from tutelage.core import tree
from tutelage.core.batch import Batch, Need
from tutelage.core.episode import Episode
from tutelage.core.errors import InputError
from tutelage.core.words import counted, mid_sentence
from tutelage.data.checks.fit import check_within_guess
from tutelage.data.checks.pauses import idle_start
from tutelage.data.checksums import of_observations
from tutelage.data.dataset import has_next_observations
from tutelage.data.rows import chain_breaks
from tutelage.data.table import EVERY_STEP, Selection, has_masks, to_table
from tutelage.maths.statistics import block_rows
from tutelage.nets.blueprint import Blueprint
from tutelage.parts.table import Links, Table, gather


def tabulate(
    episodes: Sequence[Episode],
    blueprint: Blueprint,
    normalized: bool,
    masked: bool,
    selection: Selection = EVERY_STEP,
    endless: bool = False,
) -> Table:
    """On the host, and with links if the policy needs them. `endless` says that more will come."""
    form, policy = blueprint.form, blueprint.step
    selection = replace(selection, linked=form.is_linked)
    spaces = blueprint.observations, blueprint.actions
    steps = to_table(episodes, *spaces, normalized, masked, selection)
    if not form.is_linked:
        return Table(steps)
    drawable = None if steps.counts.all() else np.flatnonzero(steps.counts).astype(np.int32)
    longest = form.sequence_length if endless else max(map(len, episodes))
    links = Links.of_episodes(episodes)
    return Table(steps, links, drawable, policy, min(form.sequence_length, longest))


class Demonstrations:
    """One table of steps on the device. The rows that came from streams are a ShuffleBuffer."""

    def __init__(
        self,
        recordings: Recordings,
        blueprint: Blueprint,
        normalized: bool,
        selection: Selection,
        hold_out: bool,
        bounds_guessed: bool = False,
        features: Features | None = None,
        held_episodes: int | None = None,
    ) -> None:
        self._bounds_guessed, self._features = bounds_guessed, features
        self._selection = selection
        self.recordings, self._blueprint, self._normalized = recordings, blueprint, normalized
        self._masked = has_masks(recordings.dataset)
        places = set(recordings.held_out(held_episodes) if hold_out else ())
        kept = [episode for i, episode in enumerate(recordings.dataset) if i not in places]
        held = [recordings.dataset[i] for i in sorted(places)]
        streamed = sum(place >= recordings.whole_episodes for place in places)
        self._withheld = set(map(of_observations, held if streamed else ()))
        self.held_out = self._tabulate(held) if held else None
        self._held_episodes = len(held)
        self.may_hold_out = hold_out and recordings.settings.held_share > 0
        self.table: Table = jax.device_put(self._tabulate(kept))
        if not self.rows:
            raise InputError(
                f"No step of {mid_sentence(recordings.dataset.name)} comes with the observation "
                "that followed it. Record that too, as next_observations."
            )
        fixed = kept[: recordings.whole_episodes - len(held) + streamed]
        linked = self.table.links is not None
        fixed_rows = sum(map(len, fixed)) if linked else int(selection.kept(fixed).sum())
        self._buffer = ShuffleBuffer(fixed_rows, recordings.seed)

    @property
    def on_host(self) -> Table:
        """On a CPU these are views, which must not outlive a refill of the shuffle buffer."""
        table: Table = jax.tree.map(np.asarray, self.table)
        return table

    @property
    def host(self) -> Batch:
        return self.on_host.steps

    def available(self, columns: Iterable[Need]) -> frozenset[Need]:
        """Those of the columns that these recordings can supply."""
        dataset = self.recordings.dataset
        return frozenset(c for c in columns if c != "reward" or dataset.returns is not None)

    @property
    def rows(self) -> int:
        """How many rows may be sampled."""
        return self.table.count

    @property
    def size(self) -> int:
        """How many rows are stored, including those that only serve as history."""
        return len(self.table.steps.action.discrete)

    @property
    def all_rows(self) -> int:
        """`rows`, plus the steps of streamed files that are not in the table."""
        return self.rows + self.recordings.unread_steps // self._selection.thin

    @property
    def held(self) -> dict[str, Any]:
        """What a checkpoint stores so that the held-out episodes can be found again."""
        if self._withheld:
            return {"sights": sorted(self._withheld)}
        whole, seed = self.recordings.whole_episodes, self.recordings.seed
        return {"episodes": self._held_episodes, "of": whole, "seed": seed}

    def spread(self, count: int) -> Batch:
        """At most so many steps, from all over the table, each with its history and its chunk."""
        table = self.on_host
        numbers = np.random.default_rng(0).permutation(self.rows)[:count]
        return table.rows(table.drawn(np.sort(numbers)))

    def transitions(self, count: int) -> Batch | None:
        """Some episodes, of about so many steps in all, with rewards and any next observations.
        None if the recordings have no rewards or no actions."""
        dataset = self.recordings.dataset
        if dataset.returns is None or not self.recordings.has_actions:
            return None
        episodes = list(dataset)[:: max(1, dataset.steps // count)]
        paired = has_next_observations(episodes)
        spaces = self._blueprint.observations, self._blueprint.actions
        selection = Selection(frozenset(["reward", "next_obs"] if paired else ["reward"]))
        return to_table(episodes, *spaces, self._normalized, self._masked, selection)

    def links(self) -> Links:
        """For replay, whose n-step returns may only pass rows that have a next observation."""
        steps, links = self.host, self.on_host.links
        if links is not None and steps.next_obs is not None:
            onward = steps.counts[np.arange(self.size) + links.following]
            return links._replace(following=links.following * onward)
        if links is not None or steps.next_obs is None:
            return links or Links.in_order(np.zeros(self.size, bool))
        ended = (steps.terminated | steps.truncated)[:-1]
        return Links.in_order(np.append(~ended & ~chain_breaks(steps.obs, steps.next_obs), False))

    def frames(self, rows: int | None = None) -> Iterator[Iterable[np.ndarray]]:
        """Each leaf that networks see of the drawable steps among the first `rows`, before any has
        been replaced. It comes in blocks of rows, so that a window is never held whole."""
        table, policy = self.on_host, self._blueprint.step
        leaves = tree.leaves(table.steps.obs)
        if table.links is None:
            yield from ([leaf[:rows]] for leaf in leaves)
            return
        places = np.flatnonzero(table.steps.counts[:rows])
        starts = np.maximum.accumulate(np.arange(self.size) * (table.links.previous == 0))

        def blocks(leaf: np.ndarray, back: int, changes: bool) -> Iterator[np.ndarray]:
            size = block_rows(leaf[0].size)
            for block in np.split(places, range(size, len(places), size)):
                older, newer = (np.maximum(block - n, starts[block]) for n in (back, back - 1))
                yield leaf[newer] - leaf[older] if changes else leaf[older]

        for back in reversed(range(policy.form.window)):
            for leaf, moves in zip(leaves, policy.moving, strict=True):
                yield blocks(leaf, back, moves and back > 0)

    def summary(self) -> str:
        dataset = self.recordings.dataset
        text = f"Read {len(dataset):,} episodes, {dataset.steps:,} steps ({dataset.format})."
        if changes := self.recordings.changes:
            text += f" {' '.join(changes)} To keep the stored end flags, set data.mend_ends=false."
        if self._selection.skip_idle and (idle := sum(map(idle_start, dataset))):
            text += (
                f" Leaving out {idle:,} idle steps at the starts of episodes, from which the policy"
                " would learn to wait for ever. To keep them, set data.skip_idle=false."
            )
        if self._selection.thin > 1:
            text += f" Thinned to {self.rows:,}."
        if self._held_episodes:
            text += f" Holding out {counted(self._held_episodes, 'episode')}."
        if self.recordings.streams:
            more = self.recordings.unread_steps
            text += f" About {more:,} more steps" if more else " More steps"
            text += " will be streamed through a shuffle buffer."
        return text

    @cached_property
    def fingerprint(self) -> str:
        """Of the rows that never change, and of the sizes of streamed pieces."""
        digest = hashlib.sha256("".join(s.identity for s in self.recordings.streams).encode())
        table, rows = self.on_host, self._buffer.start
        # Returns to go follow from the rewards, and from a discount that may change.
        others = table.steps._replace(obs=None, return_to_go=None, counts=None)
        if table.links is None:
            others = jax.tree.map(lambda column: column[:rows], others)
        else:
            places = np.flatnonzero(table.steps.counts[:rows])
            others = gather(others, places)._replace(action=table.chunks(places))
        # Features differ in their last digits between machines. The checksums cover their frames.
        encoded, count = (
            self._features.sensors if self._features else (),
            len(self._blueprint.observations.leaves),
        )
        seen = (each for n, each in enumerate(self.frames(rows)) if n % count not in encoded)
        for column in itertools.chain(*seen, jax.tree.leaves(others)):
            digest.update(column.ravel().data)
        return digest.hexdigest()

    def refill(self, updates: int) -> None:
        """Bring the shuffle buffer to where it should be after so many updates in all."""
        buffer, turnover = self._buffer, self.recordings.settings.turnover
        if not self.recordings.streams or updates <= buffer.updates:
            return
        wanted = min(buffer.size(self.table), (updates - buffer.updates) * turnover)
        if not (episodes := self._more(wanted * self._selection.thin)):
            return
        if self._bounds_guessed:
            check_within_guess(episodes, self._blueprint.actions, self.recordings.dataset.name)
        self.table = buffer.refill(self.table, self._tabulate(episodes), updates)

    def _more(self, steps: int) -> list[Episode]:
        while (episodes := self.recordings.more(steps)) and self._withheld:
            if kept := [each for each in episodes if of_observations(each) not in self._withheld]:
                return kept
        return episodes

    @property
    def state(self) -> dict[str, Any]:
        """The shuffle buffer, and how far each stream has been read."""
        if not self.recordings.streams:
            return {}
        places = [stream.place for stream in self.recordings.streams]
        return self._buffer.state(self.on_host) | {"places": places}

    @state.setter
    def state(self, state: dict[str, Any]) -> None:
        if not state:
            return
        for stream, place in zip(self.recordings.streams, state["places"], strict=True):
            stream.seek(place)
        self.table = self._buffer.restore(self.on_host, state)

    def _tabulate(self, episodes: Sequence[Episode]) -> Table:
        reading = self._normalized, self._masked, self._selection
        table = tabulate(episodes, self._blueprint, *reading, bool(self.recordings.streams))
        return replace(table, steps=self._features(table.steps)) if self._features else table
