"""Counting collected steps and episodes, for the log, the guard, the tether and the recording."""

import itertools

import numpy as np
from jaxtyping import Bool

from tutelage.collect.guard import Guard
from tutelage.collect.local import Collector, Step, StepRequest
from tutelage.collect.tether import Tether
from tutelage.envs.success import NO_FLAG, SUCCESS, succeeded
from tutelage.envs.unity.parameters import Curriculum
from tutelage.nets.normalizer import Normalizer, Statistics
from tutelage.store.experience import Experience


class EpisodeStatistics:
    def __init__(
        self,
        collector: Collector,
        guard: Guard | None,
        tether: Tether | None,
        experience: Experience | None,
        total: int,
        curriculum: Curriculum | None = None,
    ) -> None:
        self._total, self._curriculum = total, curriculum
        self.guard, self.tether, self.steps = guard, tether, 0
        self._collector, self._experience = collector, experience
        self._finished: list[tuple[float, int, bool]] = []
        self._has_flag = False
        """Whether any step has had a success flag. An episode without one is then a failure."""
        self._labels = self._asked_about = 0

    def begin(self, seed: int) -> None:
        self._collector.begin(seed, self.steps)
        self._returns, self._lengths = [0.0] * self._collector.envs, [0] * self._collector.envs
        self._flags = [NO_FLAG] * self._collector.envs

    def step(
        self, statistics: Statistics, normalizer: Normalizer, ahead: int | None
    ) -> tuple[Step, Bool[np.ndarray, " envs"]]:
        """With the rows that may be learned from: the real steps, but only those with a label,
        and for a learner that looks `ahead` only those of its own policy."""
        trial = caution = None
        if self.guard is not None:
            trial = self.guard.trial_at(self.steps, 0 in self._lengths, statistics)
            caution = self.guard.caution
        request = StepRequest(self.steps, normalizer, trial, ahead, caution)
        if self._curriculum is not None:
            self._curriculum.review(self.steps / self._total)
            request = request._replace(lessons=self._curriculum.lessons)
        step = self._collector.step(request)
        if step.broken is not None:
            self._forget(step.broken)
        if len(step.real) > (left := self._total - self.steps):  # Agents answer when they will.
            step = step._replace(real=step.real & (step.real.cumsum() <= left))
        self._tally(step)
        if self.guard is not None and self.steps >= self._total:
            self.guard.end()
        if self._experience is not None:
            self._experience.add(step.turns, self.steps)
        if step.labelled is not None:
            labelled = step.real & step.labelled
            self._labels += int(labelled.sum())
            self._asked_about += int(step.real.sum())
            return step, labelled
        if self.guard is not None and ahead is not None:
            return step, step.real & (step.trials == 0)
        return step, step.real

    def take_metrics(self) -> dict[str, float]:
        metrics: dict[str, float] = {}
        if self._finished:
            returns, lengths, successes = np.mean(self._finished, axis=0).tolist()
            metrics = {"train/return_mean": returns, "train/length_mean": lengths}
            if self._has_flag:
                metrics["train/success_rate"] = successes
        if self._asked_about:
            metrics["expert/labelled"] = self._labels / self._asked_about
        self._finished, self._labels, self._asked_about = [], 0, 0
        for source in (self._collector, self.guard, self.tether):
            metrics |= {} if source is None else source.take_metrics()
        return metrics

    def _tally(self, step: Step) -> None:
        """In plain Python, which for a few environments is faster than NumPy."""
        if self.guard is not None:
            self.guard.watch(step.rows.obs, step.real, step.trials)
        columns = step.real, step.reward, step.rows.terminated, step.rows.truncated
        flags = [NO_FLAG] * len(step.real) if step.success is None else step.success.tolist()
        rows = zip(*[column.tolist() for column in columns], flags, strict=True)
        envs = itertools.cycle(range(self._collector.envs))
        for env, (real, reward, terminated, truncated, flag) in zip(envs, rows, strict=False):
            if not real:
                continue
            self.steps += 1
            self._returns[env] += reward
            self._lengths[env] += 1
            if flag > self._flags[env]:
                self._flags[env], self._has_flag = flag, True
            if terminated or truncated:
                if step.partial is None or not step.partial[env]:
                    self._finish(env, step.trials[env])
                self._returns[env], self._lengths[env], self._flags[env] = 0.0, 0, NO_FLAG

    def _finish(self, env: int, trial: int) -> None:
        episode = self._returns[env], self._lengths[env]
        caution = self.guard.caution if self.guard else None
        if caution or not trial:  # On a real machine every episode matters.
            self._finished.append((*episode, self._flags[env] == SUCCESS))
        if self._curriculum is not None:
            self._curriculum.finish(episode[0])
        if self.tether is not None:
            self.tether.finish(*episode, bool(trial), caution.reach if caution else 1)
        if self.guard is not None:
            tried = self.guard.finish(trial, *episode, self.steps, succeeded(self._flags[env]))
            if tried and self.tether is not None and self.guard.scores_returns:
                self.tether.hear_of_trial(tried.mean + tried.error)

    def _forget(self, broken: Bool[np.ndarray, " envs"]) -> None:
        for env in np.flatnonzero(broken).tolist():
            self._returns[env], self._lengths[env], self._flags[env] = 0.0, 0, NO_FLAG
        if self.guard is not None:
            self.guard.call_off()
        if self._experience is not None:
            self._experience.cut(broken)
