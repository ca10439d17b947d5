"""The two ways from collected steps to updates: through rollouts, and through replay."""

import math
from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import jax
import numpy as np
from jaxtyping import Bool

from tutelage.buffers.demonstrations import Demonstrations
from tutelage.buffers.replay import Replay
from tutelage.buffers.rollouts import RolloutBuffer
from tutelage.collect.behaviour import ADAPT_EVERY, BehaviourPolicy
from tutelage.collect.local import Step
from tutelage.collect.success_bonus import SuccessBonus
from tutelage.maths.reward_units import RewardMeter
from tutelage.nets.step import PolicyStep
from tutelage.parts.learner import OffPolicy, OnPolicy
from tutelage.parts.table import Table, standardize
from tutelage.parts.updater import COMPILER_OPTIONS, BatchSource, Indices, Updater

STATISTICS_EVERY = 256
"""Steps between changes of the observation statistics, for an off-policy learner."""

LONGEST_SPAN = 8
"""A longer chunk gets more than one share of updates, since its critics have more to learn."""

Supply = Callable[[Table], BatchSource]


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


class RolloutSampler:
    """Fills a rollout, then passes over it in shuffled batches."""

    def __init__(
        self, learner: OnPolicy, updater: Updater, envs: int, policy: PolicyStep, meter: RewardMeter
    ) -> None:
        self._learner, self._updater, self._envs, self._meter = learner, updater, envs, meter
        self._buffer = buffer = RolloutBuffer(
            envs, learner.rollout_steps, policy, learner.rollout_size, learner.time_horizon
        )
        self.state: dict[str, Any] = {}
        self._rewards = Means()

        def prepare(leaves: Any, source: BatchSource) -> Any:
            state = updater.state.around(leaves)
            around = updater.reward_inputs(state, source, jax.random.key(0))
            rollout, rewards = updater.rewards.relabel(state.rewards, source.table.steps, around)
            rollout = source.in_units(rollout)
            seen = standardize(rollout, source.normalizer)
            learned, columns = learner.prepare(
                updater.fixed.added_to(state.learner), seen, buffer.columns
            )
            steps = rollout._replace(**columns)
            leaves = jax.tree.leaves(state._replace(learner=updater.fixed.taken_from(learned)))
            return leaves, replace(source.table, steps=steps), rewards

        self._prepare = jax.jit(prepare, compiler_options=COMPILER_OPTIONS)

    @property
    def ahead(self) -> int | None:
        """How many more times all environments must step, at least, to fill the rollout."""
        return -(-self._buffer.missing // self._envs)

    def add(
        self, step: Step, counts: np.ndarray, made: range, supply: Supply, rng: np.random.Generator
    ) -> bool:
        """Whether the statistics may change now. They must not within a rollout, or the policy
        that is scored would not be the one that acted."""
        self._buffer.add(step.rows, step.real, counts)
        is_full = self._buffer.missing <= 0
        while self._buffer.missing <= 0:  # One step of many agents may fill several small ones.
            self._learn(made.stop, supply, rng)
        return is_full

    def _learn(self, steps: int, supply: Supply, rng: np.random.Generator) -> None:
        buffer, state, learner = self._buffer, self._updater.state, self._learner
        rollout = buffer.take()
        self._meter.add(rollout.steps.reward, rollout.steps.terminated)
        source = supply(rollout)
        state.leaves, table, rewards = self._prepare(state.leaves, source)
        for name in (name for name, mean in rewards.items() if not math.isfinite(mean)):
            raise self._updater.diverged(name)
        self._rewards.add(rewards)
        epochs = [buffer.epoch(learner.batch_size, rng) for _ in range(learner.epochs)]
        indices = Indices.of(np.concatenate(epochs), rng)
        began = steps - buffer.size  # Or an annealed rate would be 0 for the last rollout.
        self._updater.run(source._replace(table=table), indices, range(len(indices.rows)), began)

    def cut(self, broken: Bool[np.ndarray, " envs"]) -> None:
        self._buffer.cut(broken)

    def take_metrics(self) -> dict[str, float]:
        return self._rewards.take()


class ReplaySampler:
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
        bonus: SuccessBonus | None = None,
    ) -> None:
        self._meter, self._bonus, self._shown = meter, bonus, shown
        self._pinned: tuple[object, float | None] = None, None
        self.trusts_demonstrations = True
        self._learner, self._updater, self._behaviour = learner, updater, behaviour
        self._replay, self.warmup_steps = replay, learner.warmup_steps or 0
        self._envs, self._explored = envs, Means()
        assert replay.table.policy is not None
        self._span = replay.table.policy.form.actions_taken
        """To a learner, the executed part of a chunk is one step."""
        self._rate = learner.updates_per_step / min(self._span, LONGEST_SPAN)
        bounded = updater.networks.actor.bounded[: len(replay.table.policy.low)]  # Of one step.
        limit = np.where(bounded, 1, np.inf).astype(np.float32)
        self._limits = -limit, limit

    def add(
        self, step: Step, counts: np.ndarray, made: range, supply: Supply, rng: np.random.Generator
    ) -> bool:
        """Whether the statistics may change now."""
        learner, replay, rows = self._learner, self._replay, step.rows
        self._meter.add(step.reward[counts], rows.terminated[counts])
        clipped = rows.action._replace(continuous=rows.action.continuous.clip(*self._limits))
        rows = rows._replace(action=clipped, log_prob=None, memory=None, next_memory=None)
        replay.add(rows, step.real, self._envs, counts)
        before, steps = made.start, made.stop
        if before < self.warmup_steps:  # Greedy trials do not show what other actions would do.
            self.warmup_steps += int(np.count_nonzero(step.trials * step.real))
        if steps > self.warmup_steps and not replay.is_empty:
            source = supply(replay.table)
            if self._pin():
                source = source._replace(table=replay.table)
            longest = math.ceil(len(counts) * self._rate) + 1
            share = learner.demo_share if self.trusts_demonstrations else 0
            drawn = replay.draw((longest, learner.batch_size), share, rng)
            indices = Indices.of(replay.chains(drawn, learner.n_steps * self._span), rng)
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

    def _pin(self) -> bool:
        """The demonstrations go into replay anew whenever a stream flows or the bonus changes."""
        shown, bonus = self._shown, self._bonus
        amount = bonus.amount if bonus else 0.0
        if shown is None or (shown.table is self._pinned[0] and amount == self._pinned[1]):
            return False
        rows = bonus.added_to_demonstrations(shown.host) if bonus else shown.host
        self._replay.pin(rows, shown.links())
        self._pinned = shown.table, amount
        return True

    def _due(self, steps: int) -> int:
        return int(max(0, steps - self.warmup_steps) * self._rate)
