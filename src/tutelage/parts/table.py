"""The one table of linked steps, for demonstrations, replay and rollouts.

Each step is stored once. Windows, past actions, chunks, n-step returns and sequences are gathered
by following links, which never leave an episode. A table may hold NumPy or JAX arrays.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeAlias, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from tutelage.core import tree
from tutelage.core.batch import Action, Batch
from tutelage.nets.normalizer import Normalizer
from tutelage.nets.step import PolicyStep

T = TypeVar("T")
Rows: TypeAlias = Int[Any, " rows"]


class Links(NamedTuple):
    """What to add to a row's number to reach its neighbours in the episode. 0 where it has none."""

    previous: Rows
    following: Rows

    @classmethod
    def in_order(cls, continued: Bool[np.ndarray, " rows"]) -> "Links":
        """For rows that are each `continued` by the next, or not. The last is not."""
        following = continued.astype(np.int8)
        return cls(-np.roll(following, 1), following)

    @classmethod
    def of_episodes(cls, episodes: Sequence[Any]) -> "Links":
        continued = np.ones(sum(map(len, episodes)), bool)
        continued[np.cumsum(list(map(len, episodes))) - 1] = False
        return cls.in_order(continued)


def chain(offsets: Rows, rows: Rows, length: int) -> Int[Any, "length rows"]:
    """The rows, and then those that the links lead to. Where the links end, the last repeats."""
    if isinstance(offsets, np.ndarray):
        found = [rows]
        for _ in range(length - 1):
            found.append(found[-1] + offsets[found[-1]])
        return np.array(found)

    def follow(rows: Array, _: None) -> tuple[Array, Array]:
        return rows + gather(offsets, rows), rows

    return jax.lax.scan(follow, rows, length=length, unroll=8)[1]


def gather(columns: T, rows: Int[Any, "..."] | slice) -> T:
    def take(column: Any) -> Any:
        if isinstance(column, np.ndarray):
            return column[rows]
        return column.at[rows].get(mode="promise_in_bounds")

    gathered: T = jax.tree.map(take, columns)
    return gathered


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Table:
    steps: Batch
    links: Links | None = None
    """None for a policy that takes one step at a time, which then spends no time on them."""
    drawable: Rows | None = None
    """The rows that may be drawn. None: all."""
    policy: PolicyStep | None = field(default=None, metadata={"static": True})
    """Whose windows and chunks the links serve."""
    length: int = field(default=1, metadata={"static": True})
    """Of a recurrent policy's sequences."""
    frames: tree.Tree = None
    """Shaped like an observation. Where it has a leaf, `steps` hold the numbers of its rows."""

    @property
    def count(self) -> int:
        """How many rows may be drawn."""
        return len(self.steps.action.discrete if self.drawable is None else self.drawable)

    def drawn(self, numbers: Int[Any, "..."]) -> Int[Any, "..."]:
        """The rows for numbers below `count`."""
        return numbers if self.drawable is None else gather(self.drawable, numbers)

    def at_random(self, count: int, key: PRNGKeyArray) -> Rows:
        return self.drawn(jax.random.randint(key, (count,), 0, self.count))

    def with_frames(self, steps: Batch) -> Batch:
        """Some of `steps`, with images in place of their numbers."""
        return steps._replace(
            obs=self._looked_up(steps.obs), next_obs=self._looked_up(steps.next_obs)
        )

    def _looked_up(self, obs: tree.Tree) -> tree.Tree:
        if self.frames is None:
            return obs
        return tree.apply(lambda x, held: x if held is None else gather(held, x), obs, self.frames)

    def rows(self, rows: Rows) -> Batch:
        """Single steps, each with its history and its chunk."""
        batch = self.with_frames(gather(self.steps, rows))
        if self.links is None or self.policy is None:
            return batch
        batch = batch._replace(counts=None)
        if self.policy.form.has_history:
            batch = self._with_history(batch, rows)
        return batch._replace(action=self.chunks(rows)) if self.policy.form.chunk > 1 else batch

    def sample(self, rows: Rows, key: PRNGKeyArray) -> Batch:
        """A batch to learn from. For a recurrent policy it is sequences, one after another.

        A rollout holds its recurrent states, and `rows` are whole sequences already. Otherwise a
        sequence is laid around each of the first few rows.
        """
        if self.policy is None or not self.policy.form.is_recurrent:
            return self.rows(rows)
        batch = self.rows(rows) if self.links is None else self._sequences(rows, key)
        assert batch.history is not None
        cuts = batch.history.restarts
        restarts = jnp.zeros(len(batch.history.memory), bool) if cuts is None else cuts
        restarts = restarts.reshape(-1, self.length).at[:, 0].set(True)
        return batch._replace(history=batch.history._replace(restarts=restarts))

    def chunks(self, rows: Rows) -> Action:
        """Each row's action and those after it. An episode's last stands in for later ones."""
        assert self.links is not None and self.policy is not None
        ahead = chain(self.links.following, rows, self.policy.form.chunk).T
        parts = gather(self.steps.action, ahead)
        return Action(*(part.reshape(len(rows), part.shape[1] * part.shape[2]) for part in parts))

    def folded(self, chains: Int[Array, "n rows"], rewards: Array, discount: float) -> Batch:
        """Each chain of rows as one long step, for n-step returns."""
        counts = jnp.concatenate([jnp.ones_like(chains[:1], bool), chains[1:] != chains[:-1]])
        weights = counts * discount ** jnp.arange(len(chains))[:, None]
        first = self.rows(chains[0])
        return self.rows(chains[-1])._replace(
            obs=first.obs,
            history=first.history,
            action=first.action,
            mask=first.mask,
            reward=(weights * rewards.reshape(chains.shape)).sum(axis=0),
            span=counts.sum(axis=0, dtype=jnp.float32),
        )

    def _with_history(self, batch: Batch, rows: Rows) -> Batch:
        assert self.links is not None and self.policy is not None
        form = self.policy.form
        back = chain(self.links.previous, rows, form.reach + 1)
        earlier = (gather(self.steps.obs, back[n]) for n in reversed(range(1, form.window)))
        frames = [*map(self._looked_up, earlier), batch.obs]
        actions, next_actions = self._past_actions(back)
        memory = batch.memory
        if form.is_recurrent and memory is None:
            memory = np.zeros((len(rows), form.state_size), np.float32)
        batch = batch._replace(history=self.policy.history(frames, actions, memory))
        if batch.next_obs is None:
            return batch
        next_memory = memory if batch.next_memory is None else batch.next_memory
        then = self.policy.history([*frames[1:], batch.next_obs], next_actions, next_memory)
        return batch._replace(next_history=then)

    def _past_actions(self, back: Int[Any, "steps rows"]) -> tuple[Any, Any]:
        """As a step sees them, and as the next one does. Recordings of states alone have none."""
        assert self.policy is not None
        applied = self.steps.applied or self.steps.action
        if len(back) == 1 or not any(part.shape[1] for part in applied):
            return None, None
        xp, steady = np if isinstance(back, np.ndarray) else jnp, self.policy.form.head == "move"
        vectors: list[Float[Any, "rows action"]] = [self.policy.vector(gather(applied, back[0]))]
        for n in range(1, len(back)):
            exists = (back[n] != back[n - 1])[:, None]
            vectors.insert(0, (exists | steady) * self.policy.vector(gather(applied, back[n])))
        if steady:  # The first action stands in for earlier ones, once it has been taken.
            return (back[1] != back[0])[:, None] * xp.hstack(vectors[:-1]), xp.hstack(vectors[1:])
        return xp.hstack(vectors[:-1]), xp.hstack(vectors[1:])

    def _sequences(self, rows: Rows, key: PRNGKeyArray) -> Batch:
        """A sequence begins with its episode if that is within reach. Otherwise it begins from a
        blank state, and its first half only warms that up (Kapturowski et al., 2019)."""
        assert self.links is not None
        (previous, following), length = self.links, self.length
        back = chain(previous, rows[: max(1, len(rows) // length)], length)
        sequences = back.shape[1]
        distance = jax.random.randint(
            jax.random.fold_in(key, 3000), (sequences,), length // 2, length
        )
        whole = gather(previous, back[-1]) == 0
        starts = jnp.where(whole, back[-1], back[distance, jnp.arange(sequences)])
        places = chain(following, starts, length).T
        counts = (jnp.diff(places, prepend=-1) != 0) & (
            whole[:, None] | (jnp.arange(length) >= length // 2)[None]
        )
        counts &= gather(self.steps.counts, places)
        return self.rows(places.ravel())._replace(counts=counts.ravel())


def standardize(batch: Batch, normalizer: Normalizer) -> Batch:
    """As learners and losses get a batch."""
    now = normalizer(batch.inputs)
    then = None if batch.next_obs is None else normalizer(batch.next_inputs)
    if batch.history is None:
        return batch._replace(obs=now, next_obs=then)
    next_obs = None if then is None else then.obs
    return batch._replace(obs=now.obs, next_obs=next_obs, history=now, next_history=then)
