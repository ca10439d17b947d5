"""A ring of transitions that stays on the device. Images are kept as bytes."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool

from tutelage.core.batch import Batch
from tutelage.core.errors import InputError

DEFAULT_BYTES = 2**30
DEFAULT_ROWS = 1_000_000
MAX_BYTES = 2**38


def default_capacity(row: Batch) -> int:
    return max(1, min(DEFAULT_ROWS, DEFAULT_BYTES // _bytes(row)))


class Replay:
    """Each row holds its own next observation, so no neighbour can be mistaken for it."""

    def __init__(self, row: Batch, capacity: int) -> None:
        if capacity * _bytes(row) > MAX_BYTES:
            raise InputError(
                f"Replay of {capacity:,} steps needs {capacity * _bytes(row) / 2**30:,.0f} GiB. "
                "Lower learner.buffer_size."
            )
        self.capacity, self.size, self._cursor = capacity, 0, 0
        self.table: Batch = jax.jit(
            lambda: jax.tree.map(lambda c: jnp.zeros((capacity, *c.shape[1:]), c.dtype), row)
        )()

    def add(self, rows: Batch, real: Bool[np.ndarray, " rows"]) -> None:
        numbers = real.cumsum()
        count = int(numbers[-1])
        kept = real & (numbers > count - self.capacity)
        slots = np.where(kept, (self._cursor + numbers - 1) % self.capacity, self.capacity)
        self.table = _put(self.table, rows, slots.astype(np.int32))
        self._cursor = (self._cursor + count) % self.capacity
        self.size = min(self.size + count, self.capacity)

    @property
    def state(self) -> dict[str, Any]:
        """The filled rows only. On a CPU they are views, which must not outlive an `add`."""
        rows = jax.tree.map(lambda column: np.asarray(column)[: self.size], self.table)
        return {"rows": rows, "cursor": np.array(self._cursor)}

    @state.setter
    def state(self, state: dict[str, Any]) -> None:
        """Add the rows again, oldest first, since the capacity may have changed."""
        stored = len(state["rows"].reward)
        order = np.roll(np.arange(stored), -int(state["cursor"]))
        for start in range(0, stored, 1024):
            places = np.arange(start, start + 1024)
            chunk = order[places % stored]
            self.add(jax.tree.map(lambda c, chunk=chunk: c[chunk], state["rows"]), places < stored)


@jax.jit(donate_argnums=0)  # Without donation, every step would copy the whole table.
def _put(table: Batch, rows: Batch, slots: Array) -> Batch:
    written: Batch = jax.tree.map(lambda c, new: c.at[slots].set(new, mode="drop"), table, rows)
    return written


def _bytes(row: Batch) -> int:
    return sum(int(column.nbytes) for column in jax.tree.leaves(row))
