"""The two ways from played steps to updates: through rollouts, and through replay."""

import math
from collections import defaultdict
from collections.abc import Callable, Mapping
from typing import Any

import jax
import numpy as np
from jaxtyping import Bool

from tutelage.buffers.demonstrations import Demonstrations
from tutelage.buffers.replay import Replay
from tutelage.collect.behaviour import ADAPT_EVERY, BehaviourPolicy
from tutelage.core.batch import Batch
from tutelage.maths.reward_units import RewardMeter
from tutelage.parts.context import standardize
from tutelage.parts.interfaces import OffPolicy, OnPolicy
from tutelage.parts.updater import BatchSource, Indices, Updater

STATISTICS_EVERY = 256
"""Steps between changes of the observation statistics, for a learner from replay."""

Supply = Callable[[Batch], BatchSource]


class Means:
    """Of the metrics that were added since they were last taken."""

    def __init__(self) -> None:
        self._values: dict[str, list[float]] = defaultdict(list)

    def add(self, metrics: Mapping[str, Any]) -> None:
        for name, value in metrics.items():
            self._values[name].append(float(value))

    def take(self) -> dict[str, float]:
        values, self._values = self._values, defaultdict(list)
        return {name: float(np.mean(each)) for name, each in values.items()}


class RolloutFeed:
    """Gathers so many steps of each environment, then passes over them in shuffled batches."""

    def __init__(self, learner: OnPolicy, updater: Updater, envs: int, meter: RewardMeter) -> None:
        self._meter = meter
        self._learner, self._updater, self._envs = learner, updater, envs
        self._rows: list[Batch] = []
        self._real: list[Bool[np.ndarray, " envs"]] = []
        self._counts = np.zeros(envs, int)
        self.ahead: int | None = learner.rollout_steps
        """The steps that each environment must still make, at least."""
        self.state: dict[str, Any] = {}
        self._paid = Means()

        @jax.jit
        def prepare(leaves: Any, source: BatchSource) -> Any:
            state = updater.state.around(leaves)
            around = updater.reward_inputs(state, source, jax.random.key(0))
            rollout, paid = updater.rewards.relabel(state.rewards, source.table, around)
            seen = standardize(source.in_units(rollout), source.normalizer)
            learned, advantage, target = learner.prepare(state.learner, seen, envs)
            table = rollout._replace(advantage=advantage, value_target=target)
            return jax.tree.leaves(state._replace(learner=learned)), table, paid

        self._prepare = prepare

    def take(
        self, rows: Batch, real: np.ndarray, made: range, supply: Supply, rng: np.random.Generator
    ) -> bool:
        """Whether the statistics may change now. They must not within a rollout, or the policy
        that is scored would not be the one that played."""
        length = self._learner.rollout_steps
        if not real.any():
            return False
        self._rows.append(rows)
        self._real.append(real)
        self._counts += real if len(real) == self._envs else real.reshape(-1, self._envs).sum(0)
        self.ahead = length - int(self._counts.min())
        if self.ahead > 0:
            return False
        # Each environment's first real steps, in order; a few more may have been played.
        times = np.argsort(~np.concatenate(self._real).reshape(-1, self._envs), 0, kind="stable")[
            :length
        ]
        places = (times * self._envs + np.arange(self._envs)).ravel()
        rollout = jax.tree.map(lambda *columns: np.concatenate(columns)[places], *self._rows)
        self._rows, self._real, self._counts[:], self.ahead = [], [], 0, length

        self._meter.add(rollout.reward, rollout.terminated)
        source = supply(rollout)
        state = self._updater.state
        state.leaves, table, paid = self._prepare(state.leaves, source)
        for name in (name for name, mean in paid.items() if not math.isfinite(mean)):
            raise self._updater.diverged(name)
        self._paid.add(paid)
        size = min(self._learner.batch_size, len(places))
        shape = (math.ceil(len(places) / size), size)  # The last batch is filled from the first.
        epochs = [
            np.resize(rng.permutation(len(places)), shape) for _ in range(self._learner.epochs)
        ]
        indices = Indices.of(np.concatenate(epochs), rng)
        began = made.stop - len(places)  # Or an annealed rate would be 0 for the last rollout.
        self._updater.run(source._replace(table=table), indices, range(len(indices.rows)), began)
        return True

    def cut(self, broken: Bool[np.ndarray, " envs"]) -> None:
        """These episodes go no further, so their last steps count as truncated."""
        for time in reversed(range(len(self._rows))):
            rows, last = self._rows[time], broken & self._real[time]
            self._rows[time], broken = (
                rows._replace(truncated=rows.truncated | last),
                broken & ~last,
            )

    def take_metrics(self) -> dict[str, float]:
        return self._paid.take()


class ReplayFeed:
    """Stores every step, and after the warm-up makes a burst of updates for each. It adapts
    the explorer too, unless workers do."""

    ahead = None

    def __init__(
        self,
        learner: OffPolicy,
        updater: Updater,
        behaviour: BehaviourPolicy | None,
        replay: Replay,
        envs: int,
        shown: Demonstrations | None,
        meter: RewardMeter,
    ) -> None:
        self._meter = meter
        self._shown, self._pinned = shown, object()
        self._learner, self._updater, self._behaviour = learner, updater, behaviour
        self._replay, self.warmup_steps = replay, learner.warmup_steps or 0
        self._envs, self._explored = envs, Means()
        limit = np.where(updater.networks.actor.bounded, 1, np.inf).astype(np.float32)
        self._limits = -limit, limit

    def take(
        self, rows: Batch, real: np.ndarray, made: range, supply: Supply, rng: np.random.Generator
    ) -> bool:
        """Whether the statistics may change now."""
        learner, replay = self._learner, self._replay
        self._meter.add(rows.reward[real], rows.terminated[real])
        clipped = rows.action._replace(continuous=rows.action.continuous.clip(*self._limits))
        replay.add(rows._replace(action=clipped, log_prob=None), real, self._envs)
        before, steps = made.start, made.stop
        if steps > self.warmup_steps and replay.size + replay.pinned:
            source = supply(replay.table)
            if self._shown is not None and self._shown.table is not self._pinned:
                replay.pin(self._shown.host, self._shown.links())  # Anew whenever a stream flows.
                source, self._pinned = source._replace(table=replay.table), self._shown.table
            longest = math.ceil(len(real) * learner.updates_per_step) + 1
            drawn = replay.draw((longest, learner.batch_size), learner.demo_share, rng)
            indices = Indices.of(replay.chains(drawn, learner.n_steps), rng)
            self._updater.run(source, indices, range(self._due(steps) - self._due(before)), steps)
            if self._behaviour and steps // ADAPT_EVERY > before // ADAPT_EVERY:
                found = self._behaviour.adapt(
                    replay.table, indices.rows[0, 0], source.normalizer, steps, rng
                )
                self._explored.add(found)
        warm = before < self.warmup_steps <= steps
        return warm or steps // STATISTICS_EVERY > before // STATISTICS_EVERY

    def cut(self, broken: Bool[np.ndarray, " envs"]) -> None:
        self._replay.cut(broken)

    def take_metrics(self) -> dict[str, float]:
        return self._explored.take()

    @property
    def state(self) -> dict[str, Any]:
        return self._replay.state

    @state.setter
    def state(self, state: dict[str, Any]) -> None:
        self._replay.state = state

    def _due(self, steps: int) -> int:
        return int(max(0, steps - self.warmup_steps) * self._learner.updates_per_step)
