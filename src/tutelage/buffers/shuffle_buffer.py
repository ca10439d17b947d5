"""The rows of a table of demonstrations that streamed episodes replace."""

from dataclasses import replace
from typing import Any

import jax
import numpy as np

from tutelage.buffers.replay import put_rows
from tutelage.core.batch import Batch
from tutelage.parts.table import Links, Table, gather


class ShuffleBuffer:
    """A table's rows from `start` on. New rows replace old ones at random or, if they are linked,
    whole episodes from the oldest on."""

    def __init__(self, start: int, seed: int) -> None:
        self.start, self._seed = start, seed
        self.updates = 0
        """How many there had been when it was last refilled."""
        self._cursor = 0

    def size(self, table: Table) -> int:
        return len(table.steps.action.discrete) - self.start

    def refill(self, table: Table, fresh: Table, updates: int) -> Table:
        """The arrays of `table` are donated."""
        self.updates, size, count = updates, self.size(table), len(fresh.steps.action.discrete)
        if fresh.links is not None:
            return self._replace_oldest(table, fresh.steps, fresh.links, min(count, size))
        rng = self._rng()
        chosen = rng.choice(count, min(count, size), replace=False)
        slots = self.start + rng.choice(size, len(chosen), replace=False)
        return Table(put_rows(table.steps, slots, fresh.steps, chosen))

    def state(self, on_host: Table) -> dict[str, Any]:
        rows, linked = slice(self.start, None), on_host.links is not None
        return {
            "buffer": gather(on_host.steps, rows),
            "links": gather(_wide_links(on_host), rows) if linked else None,
            "cursor": np.array(self._cursor) if linked else None,
            "turned": np.array(self.updates),
        }

    def restore(self, on_host: Table, state: dict[str, Any]) -> Table:
        def joined(whole: Any, stored: Any) -> Any:
            fixed = gather(whole, slice(self.start))
            return jax.tree.map(lambda *parts: np.concatenate(parts), fixed, stored)

        steps, self.updates = joined(on_host.steps, state["buffer"]), int(state["turned"])
        if state["links"] is None:
            unlinked: Table = jax.device_put(Table(steps))
            return unlinked
        self._cursor = int(state["cursor"])
        return self._relinked(on_host, steps, joined(_wide_links(on_host), state["links"]))

    def _replace_oldest(self, table: Table, fresh: Batch, links: Links, count: int) -> Table:
        """The buffer is a ring, so what is left of an episode is always its end."""
        size = self.size(table)
        places = self.start + (self._cursor + np.arange(count + 1)) % size
        slots, continued = places[:-1], links.following[: count - 1] > 0
        previous, following = _wide_links(table)
        previous[places] = following[slots] = 0
        following[slots[:-1]] = continued * np.diff(slots)
        previous[slots[1:]] = -following[slots[:-1]]
        self._cursor = (self._cursor + count) % size
        steps = put_rows(table.steps, slots, fresh, np.arange(count))
        return self._relinked(table, steps, Links(previous, following))

    def _relinked(self, table: Table, steps: Batch, links: Links) -> Table:
        """The number of drawable rows stays as it was, or every refill would compile anew."""
        rows = np.flatnonzero(steps.counts).astype(np.int32)
        drawable = np.resize(self._rng().permutation(rows) if self.updates else rows, table.count)
        placed: Table = jax.device_put(replace(table, steps=steps, links=links, drawable=drawable))
        return placed

    def _rng(self) -> np.random.Generator:
        return np.random.default_rng([self._seed, 3, self.updates])


def _wide_links(table: Table) -> Links:
    return Links(*np.array(table.links, np.int32))
