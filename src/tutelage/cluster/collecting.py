"""Workers that collect for a learner, a fragment of several steps at a time. All are asked together
and waited for, and their steps are taken in their order, so that no result depends on their speed.
A fragment arrives whole or not at all.

An on-policy rollout has `workers` × `envs` × `learner.rollout_steps` steps. With parameter noise,
each worker adapts its own σ. A worker is sent the actor's weights and the statistics for each
fragment or rollout. For each step it sends back the observations before and after, the action, the
reward and a few flags, so the network's bandwidth matters only with images. Where the learner
cannot keep up with its workers, lower `learner.epochs` or `learner.updates_per_step`.
"""

from collections import deque
from collections.abc import Callable, Hashable, Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import jax
import numpy as np

from tutelage.buffers.rollouts import Collected
from tutelage.cluster.worker import Worker, answers, packed
from tutelage.collect.behaviour import ADAPT_EVERY, BehaviourPolicy
from tutelage.collect.local import CollectorSettings, LocalCollector, Step, StepRequest
from tutelage.core.batch import Batch
from tutelage.envs.episodes import Turn
from tutelage.envs.make import PortableEnv
from tutelage.envs.notices import Notices
from tutelage.envs.stepper import on_worker
from tutelage.envs.success import NO_FLAG, no_flags
from tutelage.envs.unity.side_channels import Statistic, Statistics
from tutelage.parts.explorer import Explorer
from tutelage.parts.table import Table
from tutelage.store.device import use_compile_cache
from tutelage.training.samplers import Means

ADAPT_ROWS = 128

WITHOUT_WORKERS = (
    "Check that every machine has what it needs, or set workers=0 to collect in the run's own "
    "process. If only one copy may exist, also set envs=1 and evaluation.every=0."
)


class FragmentRequest(NamedTuple):
    seed: int
    request: StepRequest
    length: int
    weights: list[np.ndarray]
    explorer_state: Any
    """For a worker that has only just started."""


class Fragment(NamedTuple):
    steps: Step
    """Every array has a leading axis of time. `success` and `broken` are never None, so that
    fragments can be concatenated."""
    turns: list[Turn]
    explored: list[dict[str, float]]
    explorer_state: Any
    warnings: list[str]
    info_keys: set[Hashable] | None
    statistics: list[Statistic]
    """Those of a game."""


class RemoteCollector:
    """Rollouts are collected with the weights that they will update. For replay, the next fragment
    is collected while the learner works on this one."""

    def __init__(
        self,
        start_workers: Callable[[], list[Worker]],
        envs: int,
        behaviour: BehaviourPolicy,
        total: int,
        fragment: int,
        notices: Notices,
    ) -> None:
        self._notices = notices
        self.envs, self._total, self._fragment = envs, total, fragment
        self._start_workers, self._behaviour = start_workers, behaviour
        self._arrived: deque[Step] = deque()
        self._explored, self._statistics = Means(), Statistics()

    def begin(self, seed: int, steps: int) -> None:
        self._workers, self._seed, self._asked = self._start_workers(), seed, False
        self._losses = np.zeros(len(self._workers), int)

    def step(self, request: StepRequest) -> Step:
        if not self._arrived:
            if not self._asked:
                self._ask(request)
            fragments: list[Fragment] = answers(self._workers)
            self._asked = False
            steps = request.steps + sum(int(f.steps.real.sum()) for f in fragments)
            self._arrived.extend(self._joined(fragments))
            if request.ahead is None and steps < self._total:
                self._ask(request._replace(steps=steps))
        return self._arrived.popleft()

    def take_metrics(self) -> dict[str, float]:
        metrics = self._explored.take() | self._statistics.take_metrics()
        return metrics | {"workers/restarts": int(self._losses.sum())}

    def _ask(self, request: StepRequest) -> None:
        length = min(
            request.ahead or self._fragment, -(-(self._total - request.steps) // self.envs)
        )
        weights = list(map(np.asarray, self._behaviour.weights()))
        state = list(map(np.asarray, self._behaviour.state.leaves))
        request = request._replace(normalizer=jax.tree.map(np.asarray, request.normalizer))
        asked = packed(FragmentRequest(self._seed, request, length, weights, state))
        for worker in self._workers:
            worker.ask(asked)
        self._asked = True

    def _joined(self, fragments: list[Fragment]) -> Iterator[Step]:
        self._behaviour.state.leaves = fragments[0].explorer_state
        for metrics in fragments[0].explored:
            self._explored.add(metrics)
        for worker, fragment in zip(self._workers, fragments, strict=True):
            for text in fragment.warnings:
                worker._terms.warn(text)
            self._notices.saw_info(fragment.info_keys)
            for statistic in fragment.statistics:
                self._statistics.add(statistic)
        before, self._losses = self._losses, np.array([worker.losses for worker in self._workers])
        broken = np.repeat(self._losses > before, self.envs // len(before))
        whole = jax.tree.map(lambda *parts: np.concatenate(parts, 1), *(f.steps for f in fragments))
        if whole.success.max() == NO_FLAG:
            whole = whole._replace(success=None)
        columns, structure = jax.tree.flatten(whole)
        for time, row in enumerate(zip(*columns, strict=True)):
            step: Step = jax.tree.unflatten(structure, row)
            if fragments[0].turns:
                step = step._replace(turns=tuple(fragment.turns[time] for fragment in fragments))
            assert step.broken is not None
            lost = step.broken | broken if time == 0 else step.broken
            yield step._replace(broken=lost if lost.any() else None)


class CollectorJob:
    """The job of one worker. Its explorer adapts by itself, to what it has just collected."""

    def __init__(
        self,
        env: PortableEnv,
        envs: int,
        workers: int,
        explorer: Explorer[Any],
        actor: Any,
        settings: CollectorSettings,
        index: int,
        losses: int,
    ) -> None:
        use_compile_cache()
        self._index, self._losses, self._workers = index, losses, workers
        self._weights: list[Any] = []
        here = env.arrive()
        if here.game:  # Every copy has a seed of its own, and the run's own copy has the first.
            seed = here.game["seed"] + 1 + envs * (index + workers * losses)
            here = replace(here, game=here.game | {"seed": seed, "port": None})
        self._stepper = on_worker(here, envs, WITHOUT_WORKERS, here.pool)
        slots, self._policy = self._stepper.count, settings.blueprint.step
        self._behaviour = BehaviourPolicy(
            explorer, actor, self._policy, slots, lambda: self._weights
        )
        self._collector = LocalCollector(self._stepper, self._behaviour, settings, index * slots)
        self._random_steps, self._begun = settings.random_steps, False

    def work(self, asked: FragmentRequest) -> Iterator[Fragment | None]:
        request, behaviour = asked.request, self._behaviour
        if not self._begun:
            self._rng = np.random.default_rng(
                [asked.seed, self._index, self._losses, request.steps]
            )
            if self._stepper.game is not None and request.lessons is not None:
                self._stepper.game.curriculum.go_to(request.lessons)
            self._collector.begin(int(self._rng.integers(2**31)), request.steps)
            behaviour.state.leaves, self._begun = asked.explorer_state, True
        self._weights, normalizer = jax.device_put((asked.weights, request.normalizer))
        trial = request.trial and request.trial.share(self._index, self._workers)
        request = request._replace(normalizer=normalizer, trial=trial)
        stride, made = self._workers * self._stepper.count, []
        for steps in range(request.steps, request.steps + asked.length * stride, stride):
            made.append(self._collector.step(request._replace(steps=steps)))
            yield None

        turns = [turn for step in made for turn in step.turns]
        none = no_flags(self._stepper.count)
        flags = _stack(*(none if step.success is None else step.success for step in made))
        whole = np.zeros(self._stepper.count, bool)
        broken = _stack(*(whole if step.broken is None else step.broken for step in made))
        plain = (step._replace(turns=(), success=None, broken=None) for step in made)
        stacked = jax.tree.map(_stack, *plain)._replace(success=flags, broken=broken)
        explored = []
        if request.ahead is None and steps >= self._random_steps:
            crossed = (steps + stride) // ADAPT_EVERY - request.steps // ADAPT_EVERY
            for _ in range(min(crossed, asked.length)):
                explored.append(self._adapt(stacked.rows, request))
        state = None if self._index else list(map(np.asarray, behaviour.state.leaves))
        said, game = self._stepper.notices, self._stepper.game
        statistics = [] if game is None else game.statistics.take()
        yield Fragment(stacked, turns, explored, state, said.warnings, said.info_keys, statistics)

    def close(self) -> None:
        self._stepper.close()

    def _adapt(self, made: Batch, request: StepRequest) -> dict[str, float]:
        times, envs = (self._rng.integers(size, size=ADAPT_ROWS) for size in made.reward.shape)
        slots = np.arange(made.reward.size) % self._stepper.count
        flat = jax.tree.map(lambda column: column.reshape(len(slots), *column.shape[2:]), made)
        drawn = times * self._stepper.count + envs
        table = Table(Collected(flat, slots, slots >= 0).with_history(drawn, self._policy))
        rows = np.arange(ADAPT_ROWS)
        found = self._behaviour.adapt(table, rows, request.normalizer, request.steps, self._rng)
        return {name: float(value) for name, value in found.items()}


def _stack(*rows: np.ndarray) -> np.ndarray:
    return np.array(rows)  # Several times faster than np.stack, for many small rows.
