"""The compiled path: many updates in one call, on rows that are already on the device."""

import copy
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int, UInt32

from tutelage.core.batch import Batch
from tutelage.core.errors import RunError
from tutelage.maths.keys import key_from
from tutelage.maths.reward_units import RewardUnits
from tutelage.nets.normalizer import Normalizer
from tutelage.nets.trained import Networks
from tutelage.parts.augmentation import UNCHANGED, Augmentation
from tutelage.parts.closed_loop import Plant
from tutelage.parts.context import UpdateContext
from tutelage.parts.flat import Fixed, Flat
from tutelage.parts.learner import Learner, discount_of
from tutelage.parts.optimize import Metrics, Occasional
from tutelage.parts.rewarding import RewardInputs, Rewards
from tutelage.parts.side_losses import SideLoss
from tutelage.parts.table import Table, standardize

ENV_ALONE = Rewards()

COMPILER_OPTIONS = {"xla_gpu_deterministic_ops": True, "xla_cpu_prefer_vector_width": 512}
"""On a GPU, XLA would otherwise add in any order, and choose its kernels by timing them. On a CPU,
it would use half of each register of AVX-512."""


class Indices(NamedTuple):
    """All the chance in a series of updates. NumPy draws it faster than XLA does on a CPU."""

    rows: Int[np.ndarray, "updates *n batch"]
    """Numbers among a table's drawable rows. From replay, each row comes with
    the n − 1 that followed it."""
    keys: UInt32[np.ndarray, "updates 2"]

    @classmethod
    def of(cls, rows: Int[np.ndarray, "updates *n batch"], rng: np.random.Generator) -> "Indices":
        return cls(rows.astype(np.int32), rng.integers(2**32, size=(len(rows), 2), dtype=np.uint32))


class BatchSource(NamedTuple):
    """What updates read."""

    table: Table
    demos: Mapping[str, Table]
    normalizer: Normalizer
    tether: Float[Array, ""] | None = None
    """What the weights of imitation are multiplied by."""
    reward_units: RewardUnits | None = None
    env_scale: Float[Array, ""] | None = None
    """What the environment's rewards are multiplied by, beside their weight."""
    plant: Plant | None = None

    def in_units(self, batch: Batch) -> Batch:
        if self.reward_units is None:
            return batch
        return batch._replace(reward=self.reward_units.applied(batch.reward, batch.terminated))


class TrainState(NamedTuple):
    learner: Any
    rewards: dict[str, Any]


class Updater:
    """Holds the state of a learner and its rewards, and applies updates to it. How they are
    grouped into calls makes no difference to the result.

    With `looped` false each update is a call of its own, since XLA's convolutions, which a
    user's trunk may hold, are many times slower inside a loop.
    """

    def __init__(
        self,
        learner: Learner,
        state: Any,
        losses: tuple[SideLoss, ...],
        total: int,
        looped: bool,
        rewards: Rewards = ENV_ALONE,
        reward_states: Mapping[str, Any] | None = None,
        augment: Augmentation = UNCHANGED,
    ) -> None:
        self._augment = augment
        self.updates, self.learner, self.rewards = 0, learner, rewards
        self._losses, self._total, self._looped = losses, total, looped
        self.fixed = Fixed(state)
        self.state = Flat(TrainState(self.fixed.taken_from(state), dict(reward_states or {})))
        numbered = self.state.around(range(len(self.state.leaves)))
        self._actor_places = jax.tree.leaves(self._networks(numbered).actor)
        self._picked: tuple[object, list[Array]] = None, []
        self._names: list[str] = []
        self._totals = np.zeros((2, 1))
        self._burst = jax.jit(self._trace_burst, compiler_options=COMPILER_OPTIONS)

    def twin(self) -> "Updater":
        """One that goes its own way from here, with the same compiled program."""
        twin = copy.copy(self)
        twin.state = copy.copy(self.state)
        return twin

    @property
    def has_side_losses(self) -> bool:
        return any(loss.joining.weight for loss in self._losses)

    @property
    def networks(self) -> Networks:
        return self._networks(self.state.get())

    def _networks(self, state: TrainState) -> Networks:
        return self.learner.networks(self.fixed.added_to(state.learner))

    @property
    def saved(self) -> dict[str, Any]:
        return {**self.state.get()._asdict(), "updates": np.array(self.updates)}

    @saved.setter
    def saved(self, saved: Mapping[str, Any]) -> None:
        self.state.put(TrainState(saved["learner"], saved["rewards"]))
        self.updates = int(saved["updates"])

    def reward_inputs(self, state: TrainState, source: BatchSource, key: Array) -> RewardInputs:
        return RewardInputs(
            key,
            source.demos,
            self._networks(state).actor,
            source.normalizer,
            source.tether,
            source.env_scale,
            self._augment,
        )

    def actor_leaves(self) -> list[Array]:
        """The same list, for as long as the state is the same."""
        if self._picked[0] is not (leaves := self.state.leaves):
            self._picked = leaves, [leaves[place] for place in self._actor_places]
        return self._picked[1]

    def run(self, source: BatchSource, indices: Indices, span: range, env_steps: int = -1) -> None:
        """Make the updates that `span` picks from the draws. Schedules follow `env_steps` if it
        is given, and otherwise the count of updates."""
        for start in span[:1] if self._looped else span:
            stop = span.stop if self._looped else start + 1
            clock = np.array([start, stop, self.updates - start, env_steps, self._total], np.int32)
            self.state.leaves, report = self._burst(self.state.leaves, source, indices, clock)
            report = np.asarray(report, np.float64)
            self.updates, totals = self.updates + int(report[1, 0]), report[:, 1:]
            if not (finite := np.isfinite(totals[0])).all():
                names = [name for name, sound in zip(self._names, finite, strict=True) if not sound]
                names.sort(key=lambda name: ("reward" not in name, "loss" not in name))
                raise self.diverged(" and ".join(names[:3]))
            self._totals = self._totals + totals

    @contextmanager
    def undone_on_failure(self) -> Iterator[None]:
        """Keep the updates made within only if all went well and the state is finite."""
        before = self.state.leaves, self.updates
        try:
            yield
            if not all(np.isfinite(np.asarray(leaf)).all() for leaf in self.state.leaves):
                raise self.diverged("the weights")
        except BaseException:
            self.state.leaves, self.updates = before
            raise

    def take_metrics(self) -> dict[str, float]:
        """The mean of each metric since this was last called."""
        (sums, counts), self._totals = self._totals.tolist(), np.zeros((2, 1))
        measured = zip(self._names, sums, counts, strict=False)
        return {name: total / count for name, total, count in measured if count}

    def diverged(self, what: str) -> RunError:
        return RunError(
            f"At update {self.updates}, {what} became NaN or infinite. Lower "
            "learner.learning_rate, and check any trunk, loss or reward of your own."
        )

    def _trace_burst(
        self, leaves: list[Array], source: BatchSource, indices: Any, clock: Int[Array, " 5"]
    ) -> tuple[list[Array], Float[Array, "2 metrics"]]:
        start, stop, updates_before, env_steps, total = clock
        (table, demos, normalizer, tether, *_), weight = source, self.rewards.env_weight

        @jax.jit  # So that it is traced once, though called both for its shapes and in the loop.
        def update(leaves: list[Array], i: Int[Array, ""]) -> tuple[list[Array], Array]:
            key, updates = key_from(indices.keys[i]), updates_before + i
            steps = jnp.where(env_steps >= 0, env_steps, updates).astype(jnp.float32)
            progress = jnp.minimum(steps / total, 1)
            state, rows = self.state.around(leaves), table.drawn(indices.rows[i])
            batch = table.sample(drawn := rows if rows.ndim == 1 else rows[0], key)
            around = self.reward_inputs(state, source, key)
            # Sequences from replay are padded with their last steps, which would mislead a Reward.
            steps_alone = batch if batch.counts is None else table.rows(drawn)
            rewards, metrics = self.rewards.update(state.rewards, steps_alone, around)
            if self.learner.spec.regime == "off-policy":  # A rollout is relabelled before it comes.
                batch = batch if len(rows) == 1 else table.rows(rows.ravel())
                batch, reward_metrics = self.rewards.relabel(rewards, batch, around)
                batch, metrics = source.in_units(batch), metrics | reward_metrics
                if len(rows) > 1:
                    batch = table.folded(rows, batch.reward, discount_of(self.learner))
            learned, more = self.learner.update(
                self.fixed.added_to(state.learner),
                standardize(self._augment(batch, key), normalizer),
                UpdateContext(
                    key,
                    updates,
                    steps,
                    progress,
                    self._losses,
                    demos,
                    normalizer,
                    tether,
                    source.plant,
                    self._augment,
                    lambda shown: source.in_units(shown._replace(reward=weight * shown.reward)),
                ),
            )
            after = TrainState(self.fixed.taken_from(learned), rewards)
            return jax.tree.leaves(after), self._pack(more | metrics)

        if not self._looped:
            packed: tuple[list[Array], Array] = update(leaves, start)
            return packed

        def step(carry: Any) -> Any:
            leaves, i, totals = carry
            leaves, metrics = update(leaves, i)
            return leaves, i + 1, totals + metrics

        leaves, _, totals = jax.lax.while_loop(
            lambda carry: (carry[1] < stop) & jnp.isfinite(carry[2]).all(),
            step,
            (leaves, start, jnp.zeros_like(jax.eval_shape(update, leaves, start)[1])),
        )
        return leaves, totals

    def _pack(self, metrics: Metrics) -> Float[Array, "2 metrics"]:
        """Each metric's value, above a 1 if this update measured it. The first column counts the
        updates themselves."""
        self._names[:] = metrics  # In place, since a twin shares the list.
        pairs = [m if isinstance(m, Occasional) else (m, True) for m in (0.0, *metrics.values())]
        return jnp.array(
            [[jnp.mean(value) for value, _ in pairs], [n for _, n in pairs]], jnp.float32
        )
