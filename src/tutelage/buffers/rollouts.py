"""The rollout buffer. It fills by total rows, so an agent that waits or leaves stalls nothing."""

import math
from typing import NamedTuple

import jax
import numpy as np
from jaxtyping import Bool, Int

from tutelage.core.batch import Batch
from tutelage.nets.step import PolicyStep
from tutelage.parts.table import Links, Table, gather


class Collected(NamedTuple):
    """Steps in order of time."""

    rows: Batch
    slots: Int[np.ndarray, " rows"]
    """Which environment or agent made each."""
    counts: Bool[np.ndarray, " rows"]

    def links(self) -> Links:
        by_slot = np.argsort(self.slots, kind="stable")
        earlier, later = by_slot[:-1], by_slot[1:]
        ended = self.rows.terminated | self.rows.truncated
        joined = (self.slots[earlier] == self.slots[later]) & ~ended[earlier]
        previous, following = np.zeros((2, len(by_slot)), int)
        following[earlier[joined]] = (later - earlier)[joined]
        previous[later[joined]] = (earlier - later)[joined]
        return Links(previous, following)

    def with_history(self, rows: Int[np.ndarray, " rows"], policy: PolicyStep) -> Batch:
        return Table(self.rows, self.links(), policy=policy).rows(rows)

    def later_rows(self) -> Int[np.ndarray, " rows"]:
        """How many rows of its slot come after each."""
        by_slot, later = np.argsort(self.slots, kind="stable"), np.empty(len(self.slots), int)
        ends = np.bincount(self.slots).cumsum()
        later[by_slot] = ends[self.slots[by_slot]] - 1 - np.arange(len(by_slot))
        return later


class RolloutBuffer:
    """A rollout is `length` × `envs` steps. They are joined agent by agent, cut into `envs` columns
    of equal length, and laid out by time, then column. Where every environment makes every step,
    each column is one environment. A rollout that is given its `size` is a single column."""

    def __init__(
        self,
        envs: int,
        length: int,
        policy: PolicyStep,
        size: int | None = None,
        horizon: int | None = None,
    ) -> None:
        self._envs, self._policy, self._horizon = envs, policy, horizon
        self.columns, self._length = (envs, length) if size is None else (1, size)
        self.size = self.missing = self.columns * self._length
        self._held: list[Collected] = []
        self._added: list[tuple[Batch, np.ndarray, np.ndarray]] = []

    def add(
        self, rows: Batch, real: Bool[np.ndarray, " rows"], counts: Bool[np.ndarray, " rows"]
    ) -> None:
        """Rows from each environment in turn. Real ones that do not count serve as history."""
        places = real.nonzero()[0]
        if len(places) < len(real):  # Few of a game's agents may have stepped.
            rows, counts = gather(rows, places), counts[places]
        self._added.append((rows, places, counts))
        self.missing -= int(np.count_nonzero(counts))

    def cut(self, broken: Bool[np.ndarray, " envs"]) -> None:
        """These episodes go no further, so their last steps count as truncated."""
        if self._held or self._added:
            held = self._collected()
            last = broken[held.slots] & (held.later_rows() == 0) & ~held.rows.terminated
            held.rows.truncated[last] = True

    def take(self) -> Table:
        """The oldest steps that count. Any surplus begins the next rollout."""
        held = self._collected()
        chosen, waiting = np.split(np.flatnonzero(held.counts), [self.size])
        chosen = chosen[np.argsort(held.slots[chosen], kind="stable")]
        continued = np.append((chosen + held.links().following[chosen])[:-1] == chosen[1:], False)
        inside = np.arange(1, self.size + 1) % self._length > 0
        rollout = held.with_history(self._by_time(chosen), self._policy)
        cut = self._by_time((inside & ~continued) | self._at_horizon(continued))
        cut &= ~rollout.ended
        rollout = rollout._replace(
            truncated=rollout.truncated | cut, cut=cut, memory=None, next_memory=None
        )
        if rollout.history is not None and self._policy.form.is_recurrent:
            restarts = self._by_time(~np.roll(continued, 1))
            rollout = rollout._replace(history=rollout.history._replace(restarts=restarts))
        self._keep(held, waiting)
        return Table(rollout, policy=self._policy, length=self._sequence_length)

    def epoch(self, batch_size: int, rng: np.random.Generator) -> Int[np.ndarray, "updates batch"]:
        """One pass over a rollout in shuffled batches. The last is filled from the first."""
        if not self._policy.form.is_recurrent:
            return _batches(self.size, batch_size, rng)
        length = self._sequence_length
        by_agent = np.arange(self.size).reshape(self._length, self.columns).T.ravel()
        shifted = np.roll(by_agent, rng.integers(length))  # So that no step is always a cut.
        sequences = np.resize(shifted, (math.ceil(self.size / length), length))
        batches = _batches(len(sequences), max(1, batch_size // length), rng)
        return np.asarray(sequences[batches].reshape(len(batches), -1))

    @property
    def _sequence_length(self) -> int:
        return min(self._policy.form.sequence_length, self.size)

    def _by_time(self, by_agent: np.ndarray) -> np.ndarray:
        return by_agent.reshape(self.columns, self._length).T.ravel()

    def _at_horizon(self, continued: Bool[np.ndarray, " rows"]) -> Bool[np.ndarray, " rows"]:
        """Of each run of steps that continue one another, every `horizon`-th."""
        if self._horizon is None:
            return np.zeros_like(continued)
        places = np.arange(len(continued))
        began = np.maximum.accumulate(places * ~np.roll(continued, 1))
        return np.asarray((places - began + 1) % self._horizon == 0)

    def _collected(self) -> Collected:
        if self._added:
            rows, places, counts = jax.tree.map(lambda *parts: np.concatenate(parts), *self._added)
            self._held.append(Collected(rows, places % self._envs, counts))
        if len(self._held) > 1:
            self._held = [jax.tree.map(lambda *parts: np.concatenate(parts), *self._held)]
        self._added = []
        return self._held[0]

    def _keep(self, held: Collected, waiting: Int[np.ndarray, " rows"]) -> None:
        """The surplus, and the steps that it or later ones need as their history."""
        later, depth = held.later_rows(), np.zeros(self._envs, int)
        np.maximum.at(depth, held.slots[waiting], later[waiting] + 1)
        kept = np.flatnonzero(later < depth[held.slots] + self._policy.form.reach)
        counts = np.isin(kept, waiting)
        self._held = [gather(held, kept)._replace(counts=counts)] if len(kept) else []
        self.missing = self.size - len(waiting)


def _batches(count: int, size: int, rng: np.random.Generator) -> Int[np.ndarray, "batches size"]:
    size = min(size, count)
    return np.resize(rng.permutation(count), (math.ceil(count / size), size))
