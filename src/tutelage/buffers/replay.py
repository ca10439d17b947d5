"""A ring of transitions that stays on the device. Images are kept as bytes."""

import math
from operator import itemgetter
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Int

from tutelage.core.batch import Batch
from tutelage.core.errors import InputError

DEFAULT_BYTES = 2**30
DEFAULT_ROWS = 1_000_000
MAX_BYTES = 2**38
CHUNK = 1024


def default_capacity(row: Batch) -> int:
    return max(1, min(DEFAULT_ROWS, DEFAULT_BYTES // _bytes(row)))


class Replay:
    """Each row holds its own next observation, so no neighbour can be mistaken for it. The `pinned`
    rows, which are demonstrated ones, lie behind the ring."""

    def __init__(self, row: Batch, capacity: int, pinned: int = 0) -> None:
        if capacity * _bytes(row) > MAX_BYTES:
            raise InputError(
                f"Replay of {capacity:,} steps needs {capacity * _bytes(row) / 2**30:,.0f} GiB. "
                "Lower learner.buffer_size."
            )
        self.capacity, self._added = capacity, 0
        self.pinned = pinned
        self._ahead = np.zeros(length := capacity + self.pinned, np.int32)
        """How many rows further on each row's episode continues; 0 if it does not, or not yet."""
        self._latest: dict[int, int] = {}
        self.table: Batch = jax.jit(
            lambda: jax.tree.map(lambda c: jnp.zeros((length, *c.shape[1:]), c.dtype), row)
        )()

    @property
    def size(self) -> int:
        return min(self._added, self.capacity)

    def add(self, rows: Batch, real: Bool[np.ndarray, " rows"], envs: int | None = None) -> None:
        """Rows from each environment in turn: one each, unless there are fewer `envs`."""
        ended = (rows.terminated | rows.truncated).tolist()
        for number, row in enumerate(real.nonzero()[0].tolist(), self._added):
            env = row % (envs or len(real))
            if (gap := number - self._latest.pop(env, number)) < self.capacity:
                self._ahead[(number - gap) % self.capacity] = gap
            self._ahead[number % self.capacity] = 0
            if not ended[row]:
                self._latest[env] = number
        self._write(rows, real)

    def cut(self, broken: Bool[np.ndarray, " envs"]) -> None:
        """The next rows of these environments do not continue their last."""
        for env in broken.nonzero()[0].tolist():
            self._latest.pop(env, None)

    def pin(self, demos: Batch, links: Bool[np.ndarray, " rows"]) -> None:
        """`links` says which rows the next continues. Columns that `demos` lacks are blank."""

        def blank(column: Array) -> np.ndarray:
            return np.zeros((self.pinned, *column.shape[1:]), column.dtype)

        pairs = zip(demos, self.table, strict=True)
        whole = Batch(*(jax.tree.map(blank, ours) if its is None else its for its, ours in pairs))
        if demos.mask is None and whole.mask is not None:
            whole = whole._replace(mask=~whole.mask, next_mask=~whole.next_mask)
        self._ahead[self.capacity :], rows = links, np.arange(self.pinned)
        self.table = put_rows(self.table, self.capacity + rows, whole, rows)

    def draw(
        self, shape: tuple[int, int], demo_share: float | None, rng: np.random.Generator
    ) -> Int[np.ndarray, "updates batch"]:
        """None for `demo_share` makes all rows equally likely."""
        if demo_share is None or not self.size:
            rows = rng.integers(self.size + self.pinned, size=shape)
            return np.where(rows < self.size, rows, rows - self.size + self.capacity)
        rows = rng.integers(self.size, size=shape)
        if count := math.ceil(demo_share * shape[1]):
            rows[:, :count] = self.capacity + rng.integers(self.pinned, size=(shape[0], count))
        return rows

    def chains(
        self, rows: Int[np.ndarray, "updates batch"], n: int
    ) -> Int[np.ndarray, "updates n batch"]:
        """Each row and the next n − 1 of its episode. Past the last that there is, that one."""
        chains = [rows]
        for _ in range(n - 1):
            following = chains[-1] + self._ahead[chains[-1]]
            chains.append(np.where(rows < self.capacity, following % self.capacity, following))
        return np.stack(chains, axis=1) if n > 1 else rows[:, None]

    @property
    def state(self) -> dict[str, Any]:
        """The filled rows only. On a CPU they are views, which must not outlive an `add`."""
        rows = jax.tree.map(lambda column: np.asarray(column)[: self.size], self.table)
        cursor = np.array(self._added % self.capacity)
        return {"rows": rows, "ahead": self._ahead[: self.size], "cursor": cursor}

    @state.setter
    def state(self, state: dict[str, Any]) -> None:
        """Add the rows again, oldest first, since the capacity may have changed."""
        stored = len(state["rows"].reward)
        order = np.roll(np.arange(stored), -int(state["cursor"]))
        self._added = stored
        kept = np.arange(stored - self.size, stored)
        self.table = put_rows(self.table, kept % self.capacity, state["rows"], order[kept])
        self._ahead[kept % self.capacity] = state["ahead"][order[kept]]

    def _write(self, rows: Batch, real: Bool[np.ndarray, " rows"]) -> None:
        numbers = real.cumsum()
        count = int(numbers[-1])
        kept = real & (numbers > count - self.capacity)
        slots = np.where(kept, (self._added + numbers - 1) % self.capacity, len(self._ahead))
        self.table = _put(self.table, rows, slots.astype(np.int32))
        self._added += count


def put_rows(
    table: Batch, slots: Int[np.ndarray, " rows"], source: Batch, rows: Int[np.ndarray, " rows"]
) -> Batch:
    """table[slots] = source[rows], in place and in chunks of one shape."""
    for start in range(0, len(rows), CHUNK):
        places = np.arange(start, start + CHUNK)
        chunk = jax.tree.map(itemgetter(rows[places % len(rows)]), source)
        into = np.where(places < len(rows), slots[places % len(rows)], len(table.action.discrete))
        table = _put(table, chunk, into.astype(np.int32))
    return table


@jax.jit(donate_argnums=0)  # Without donation, every step would copy the whole table.
def _put(table: Batch, rows: Batch, slots: Array) -> Batch:
    written: Batch = jax.tree.map(lambda c, new: c.at[slots].set(new, mode="drop"), table, rows)
    return written


def _bytes(row: Batch) -> int:
    return sum(int(column.nbytes) for column in jax.tree.leaves(row))
