"""Reading a buffer for a checkpoint without moving all of it off an accelerator."""

from typing import Any

import jax
import numpy as np
from jaxtyping import Int

CHUNK = 1024
"""Rows are fetched so many at a time, so that one compiled gather serves every checkpoint."""


def is_on_host() -> bool:
    return jax.default_backend() == "cpu"


class Mirror:
    """A copy on the host of some columns on the device. Only the rows that were written since the
    last reading are fetched. On a CPU there is no copy, and a reading gives views."""

    def __init__(self, rows: int) -> None:
        self._stale = None if is_on_host() else np.zeros(rows, bool)
        self._copy: Any = None

    def written(self, slots: Int[np.ndarray, " rows"]) -> None:
        """Slots past the last row are passed over."""
        if self._stale is not None:
            self._stale[slots[slots < len(self._stale)]] = True

    def first(self, count: int, columns: Any) -> Any:
        """So many rows of each column. They must not outlive the next writing."""
        if self._stale is None:
            return jax.tree.map(lambda column: np.asarray(column)[:count], columns)
        if self._copy is None:  # Pages that are never written take no memory.
            rows = len(self._stale)
            self._copy = jax.tree.map(lambda c: np.zeros((rows, *c.shape[1:]), c.dtype), columns)
        stale = np.flatnonzero(self._stale)
        for start in range(0, len(stale), CHUNK):
            slots = np.resize(stale[start : start + CHUNK], CHUNK)
            for copy, column in zip(*map(jax.tree.leaves, (self._copy, columns)), strict=True):
                copy[slots] = column[slots]
        self._stale[:] = False
        return jax.tree.map(lambda copy: copy[:count], self._copy)
