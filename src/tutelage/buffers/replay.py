"""The replay buffer: a ring of transitions that stays on the device."""

import math
from collections.abc import Callable
from dataclasses import replace
from operator import itemgetter
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Bool, Int

from tutelage.buffers.frames import NOWHERE, FramePool, is_pooled, put
from tutelage.buffers.mirror import Mirror
from tutelage.core import tree
from tutelage.core.batch import Batch
from tutelage.core.errors import InputError
from tutelage.nets.step import PolicyStep
from tutelage.parts.table import Links, Table, chain, gather

DEFAULT_BYTES = 2**30
DEFAULT_ROWS = 1_000_000
MAX_BYTES = 2**38
CHUNK = 1024


def default_capacity(row: Batch) -> int:
    return max(1, min(DEFAULT_ROWS, DEFAULT_BYTES // _bytes(row)))


class Replay:
    """Each row holds its own next observation, so no neighbour can be mistaken for it. In place
    of an image it holds its number in a FramePool. The `pinned` rows, which are demonstrated ones,
    lie behind the ring."""

    def __init__(self, row: Batch, capacity: int, policy: PolicyStep, pinned: int = 0) -> None:
        if capacity * _bytes(row) > MAX_BYTES:
            raise InputError(
                f"A replay buffer of {capacity:,} steps needs "
                f"{capacity * _bytes(row) / 2**30:,.0f} GiB. Lower learner.buffer_size."
            )
        self.capacity, self.pinned, self._added = capacity, pinned, 0
        length, linked = capacity + pinned, policy.form.is_linked
        self._links = Links(*np.zeros((2, length), np.int32))
        self._counts = np.ones(length, bool) if linked else None
        self._mirror = Mirror(capacity)
        self._latest: dict[int, int] = {}
        """For each environment whose episode goes on, the number of its latest row."""
        self._row = row = row._replace(counts=np.ones(1, bool)) if linked else row
        self._pools = [FramePool(x, length) if is_pooled(x) else None for x in tree.leaves(row.obs)]
        row = self._numbered(row, np.array([NOWHERE]))
        steps = jax.jit(
            lambda: jax.tree.map(lambda c: jnp.zeros((length, *c.shape[1:]), c.dtype), row)
        )()
        self.table = Table(steps, None, None, policy, policy.form.sequence_length, self._frames)
        self._send_links()

    @property
    def size(self) -> int:
        return min(self._added, self.capacity)

    @property
    def is_empty(self) -> bool:
        return not (self.pinned or (self.size if self._counts is None else self._drawable()[0]))

    def add(
        self,
        rows: Batch,
        real: Bool[np.ndarray, " rows"],
        envs: int | None = None,
        counts: Bool[np.ndarray, " rows"] | None = None,
    ) -> None:
        """Rows from each environment in turn: one each, unless there are fewer `envs`. A real row
        that `counts` for nothing is kept only if others need it as their history."""
        counts = real if counts is None else counts
        real = counts if self._counts is None else real
        relinked = self._link((rows.terminated | rows.truncated).tolist(), real, envs or len(real))
        numbers = real.cumsum()
        count = int(numbers[-1])
        kept = real & (numbers > count - self.capacity)
        slots = np.where(kept, (self._added + numbers - 1) % self.capacity, NOWHERE).astype(
            np.int32
        )
        self._added += count
        self._mirror.written(slots)
        links = self.table.links
        if self._counts is not None:
            self._counts[slots[kept]], rows = counts[kept], rows._replace(counts=counts)
            changed = np.resize(np.array(relinked or [0], np.int32), 3 * len(real))
            links = put(links, gather(self._links, changed), changed)
        steps = put(self.table.steps, self._numbered(rows, slots), slots)
        self.table = Table(steps, links, None, self.table.policy, self.table.length, self._frames)

    def _numbered(self, rows: Batch, slots: Int[np.ndarray, " rows"]) -> Batch:
        """With their images put into the pools."""
        if not any(self._pools):
            return rows
        leaves = zip(self._pools, tree.leaves(rows.obs), tree.leaves(rows.next_obs), strict=True)
        pairs = [pool.put(slots, *pair) if pool else pair for pool, *pair in leaves]
        obs, next_obs = (tree.rebuild(rows.obs, side) for side in zip(*pairs, strict=True))
        return rows._replace(obs=obs, next_obs=next_obs)

    @property
    def _frames(self) -> tree.Tree:
        return self._of_pools(lambda pool: pool.array) if any(self._pools) else None

    def _of_pools(self, part: Callable[[FramePool], Any]) -> tree.Tree:
        return tree.rebuild(self._row.obs, [pool and part(pool) for pool in self._pools])

    def _link(self, ended: list[bool], real: Bool[np.ndarray, " rows"], envs: int) -> list[int]:
        """Join the rows that are about to be added to their episodes. Gives the changed slots."""
        (previous, following), changed = self._links, list[int]()
        for number, row in enumerate(real.nonzero()[0].tolist(), self._added):
            slot, latest = number % self.capacity, self._latest.pop(row % envs, number)
            orphan = slot + following.item(slot)
            before = latest % self.capacity if number - latest < self.capacity else slot
            previous[orphan] = following[slot] = 0
            previous[slot], following[before] = before - slot, slot - before
            changed += slot, orphan, before
            if not ended[row]:
                self._latest[row % envs] = number
        return changed

    def cut(self, broken: Bool[np.ndarray, " envs"]) -> None:
        """The next rows of these environments do not continue their last."""
        for env in broken.nonzero()[0].tolist():
            self._latest.pop(env, None)

    def pin(self, demos: Batch, links: Links) -> None:
        """Columns that `demos` lacks are blank."""

        def blank(column: np.ndarray) -> np.ndarray:
            return np.zeros((self.pinned, *column.shape[1:]), column.dtype)

        ours = self._row
        demos = demos._replace(applied=ours.applied and demos.action)
        pairs: Any = zip(demos, ours, strict=True)
        whole = Batch(*(jax.tree.map(blank, own) if its is None else its for its, own in pairs))
        if demos.mask is None and whole.mask is not None:
            whole = whole._replace(mask=~whole.mask, next_mask=~whole.next_mask)
        rows = np.arange(self.pinned)
        self._fill(self.capacity + rows, Table(whole), rows, links)

    def draw(
        self, shape: tuple[int, int], demo_share: float | None, rng: np.random.Generator
    ) -> Int[np.ndarray, "updates batch"]:
        """None for `demo_share` makes all rows equally likely."""
        own, shown, among = self._drawable()
        if demo_share is None or not own:
            numbers = rng.integers(own + shown, size=shape)
        else:
            numbers = rng.integers(own, size=shape)
            if count := math.ceil(demo_share * shape[1]):
                places = self._places(count, shape[1])
                numbers[:, places] = own + rng.integers(shown, size=(shape[0], len(places)))
        if among is not None:
            numbers = among[numbers]
        if not self.pinned:
            return numbers
        return np.where(numbers < self.size, numbers, numbers - self.size + self.capacity)

    def _places(self, count: int, batch: int) -> Int[np.ndarray, " rows"]:
        """Of the demonstrated rows in a batch. Sequences are laid around its first rows alone."""
        assert self.table.policy is not None
        sequences = max(1, batch // self.table.length)
        recurrent = self.table.policy.form.is_recurrent
        return np.arange(math.ceil(count * sequences / batch) if recurrent else count)

    def _drawable(self) -> tuple[int, int, Int[np.ndarray, " rows"] | None]:
        """How many collected and pinned rows count, and which, unless all do."""
        if self._counts is None:
            return self.size, self.pinned, None
        own, shown = self._counts[: self.size], self._counts[self.capacity :]
        if own.all() and shown.all():
            return self.size, self.pinned, None
        among = np.flatnonzero(np.append(own, shown))
        count = int(among.searchsorted(self.size))
        return count, len(among) - count, among

    def chains(
        self, rows: Int[np.ndarray, "updates batch"], n: int
    ) -> Int[np.ndarray, "updates n batch"]:
        """Each row and the next n − 1 of its episode. Past the last that there is, that one."""
        return chain(self._links.following, rows, n).swapaxes(0, 1) if n > 1 else rows[:, None]

    @property
    def state(self) -> dict[str, Any]:
        """The filled rows only. They are views, which must not outlive an `add`."""
        rows = self._mirror.first(self.size, self.table.steps)
        ahead = self._links.following[: self.size] % self.capacity
        cursor = np.array(self._added % self.capacity)
        frames = self._of_pools(lambda pool: pool.filled)
        return {"rows": rows, "frames": frames, "ahead": ahead, "cursor": cursor}

    @state.setter
    def state(self, state: dict[str, Any]) -> None:
        """Add the rows again, oldest first, since the capacity may have changed."""
        self._added = stored = len(state["rows"].reward)
        numbers = np.arange(stored - self.size, stored)
        rows = np.roll(np.arange(stored), -int(state["cursor"]))[numbers]
        slots, ahead = numbers % self.capacity, state["ahead"][rows]
        following, previous = (numbers + ahead) % self.capacity - slots, np.zeros_like(slots)
        linked = np.flatnonzero(ahead)
        previous[linked + ahead[linked]] = -following[linked]
        self._fill(
            slots, Table(state["rows"], frames=state["frames"]), rows, Links(previous, following)
        )

    def _fill(self, slots: np.ndarray, source: Table, rows: np.ndarray, links: Links) -> None:
        self._links.previous[slots], self._links.following[slots] = links
        self._mirror.written(slots)
        if self._counts is not None:
            self._counts[slots] = source.steps.counts[rows]

        def numbered(chunk: Batch, slots: Int[np.ndarray, " rows"]) -> Batch:
            return self._numbered(source.with_frames(chunk), slots)

        steps = put_rows(self.table.steps, slots, source.steps, rows, numbered)
        self.table = replace(self.table, steps=steps, frames=self._frames)
        self._send_links()

    def _send_links(self) -> None:
        if self._counts is not None:
            self.table = replace(self.table, links=jax.tree.map(jnp.array, self._links))


def put_rows(
    table: Batch,
    slots: Int[np.ndarray, " rows"],
    source: Batch,
    rows: Int[np.ndarray, " rows"],
    prepared: Callable[[Batch, np.ndarray], Batch] = lambda chunk, _: chunk,
) -> Batch:
    """table[slots] = source[rows], in place and in chunks of one shape."""
    for start in range(0, len(rows), CHUNK):
        places = np.arange(start, start + CHUNK)
        chunk = jax.tree.map(itemgetter(rows[places % len(rows)]), source)
        into = np.where(places < len(rows), slots[places % len(rows)], NOWHERE)
        table = put(table, prepared(chunk, into), into.astype(np.int32))
    return table


def _bytes(row: Batch) -> int:
    shared = sum(leaf.nbytes for leaf in tree.leaves(row.obs) if is_pooled(leaf))
    return sum(int(column.nbytes) for column in jax.tree.leaves(row)) - int(shared)
