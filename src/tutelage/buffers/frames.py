"""The images of a replay buffer, each held once however many rows refer to it."""

import hashlib
from typing import TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Int, Shaped

from tutelage.buffers.mirror import Mirror

T = TypeVar("T")

NOWHERE = np.iinfo(np.int32).max
"""A slot that stands for not writing."""

SMALLEST_BYTES = 1024
"""Smaller images are not pooled, since that would save next to nothing."""


def is_pooled(column: Shaped[np.ndarray, "rows ..."]) -> bool:
    return column.ndim > 2 and column[0].nbytes >= SMALLEST_BYTES


class FramePool:
    """One camera's frames for a table of so many `rows`, each of which has two: its observation and
    the next. Frames are known by their content, so it does not matter how rows follow each other.

    An episode has one frame more than it has steps, so the pool grows if episodes are short.
    """

    def __init__(self, like: Shaped[np.ndarray, "1 *shape"], rows: int) -> None:
        self.array = jnp.zeros((rows + rows // 16 + 2, *like.shape[1:]), like.dtype)
        self._held = np.full((rows, 2), -1, np.int32)
        self._mirror = Mirror(self._held.size)
        self._numbers: dict[bytes, int] = {}
        self._digests: list[bytes] = []
        self._users: list[int] = []
        self._free: list[int] = []

    @property
    def filled(self) -> Shaped[np.ndarray, "frames *shape"]:
        """It is a view, which must not outlive a `put`."""
        frames: np.ndarray = self._mirror.first(len(self._users), self.array)
        return frames

    def put(
        self, slots: Int[np.ndarray, " rows"], *pair: Shaped[np.ndarray, "rows *shape"]
    ) -> Int[np.ndarray, "2 rows"]:
        """The numbers of the frames of new rows, which replace those that the `slots` had."""
        rows = np.flatnonzero(slots != NOWHERE)
        for number in self._held[slots[rows]].ravel().tolist():
            self._release(number)
        numbers = np.zeros((2, len(slots)), np.int32)
        for side, column in enumerate(pair):
            frames = np.ascontiguousarray(column, self.array.dtype)
            places = np.full(len(slots), NOWHERE, np.int32)
            for row in rows.tolist():
                digest = hashlib.sha256(frames[row]).digest()
                if digest not in self._numbers:
                    places[row] = self._admit(digest)
                numbers[side, row] = number = self._numbers[digest]
                self._users[number] += 1
            self._make_room()
            self._mirror.written(places)
            self.array = put(self.array, frames, places)
        self._held[slots[rows]] = numbers[:, rows].T
        return numbers

    def _release(self, number: int) -> None:
        if number >= 0:
            self._users[number] -= 1
            if not self._users[number]:
                del self._numbers[self._digests[number]]
                self._free.append(number)

    def _admit(self, digest: bytes) -> int:
        if not self._free:
            self._free.append(len(self._users))
            self._users.append(0)
            self._digests.append(digest)
        number = self._numbers[digest] = self._free.pop()
        self._digests[number] = digest
        return number

    def _make_room(self) -> None:
        """In large steps, since updates are compiled anew for each size."""
        if len(self._users) > len(self.array):
            size = min(len(self._users) * 5 // 4, self._held.size)
            more = [(0, size - len(self.array))] + [(0, 0)] * (self.array.ndim - 1)
            self.array = jnp.pad(self.array, more)


@jax.jit(donate_argnums=0)  # Without donation, every step would copy the whole table.
def put(table: T, rows: T, slots: Int[Array, " rows"]) -> T:
    written: T = jax.tree.map(lambda c, new: c.at[slots].set(new, mode="drop"), table, rows)
    return written
