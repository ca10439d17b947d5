"""Keeping a proven policy deployed, while the one that learns may stumble.

Now and then a frozen copy of the learner's policy is rolled out greedily, in a trial of whole
episodes. They are steps of the run like any others. It is deployed if it does as well as the
present one did: by its successes, if the environment reports them, and then by its scores.
"""

import math
from dataclasses import dataclass
from typing import Annotated, Any, Literal, NamedTuple

import jax
import numpy as np
from jaxtyping import Bool, Float, Int
from msgspec import Meta

from tutelage.collect.likeness import Likeness
from tutelage.core.batch import Action
from tutelage.core.tree import Tree
from tutelage.envs.views import View
from tutelage.nets.acting import Greedy
from tutelage.nets.actor import Actor
from tutelage.nets.blueprint import Blueprint
from tutelage.nets.normalizer import Normalizer
from tutelage.nets.step import Previous
from tutelage.parts.optimize import polyak_update
from tutelage.parts.updater import Updater

AVERAGE_EVERY = 250
AVERAGE_RATE = 0.15
"""The candidate is an average of the learner's weights, which is steadier than the latest."""

MOST_TRIALS = 50

LEEWAY = 0.2
"""How much further from the demonstrations a candidate may be than the nearest deployed one was."""


@dataclass(frozen=True)
class GuardSettings:
    episodes: Annotated[int, Meta(ge=0, le=1000)] = 0
    """How many episodes a candidate policy is tried for before it may replace the deployed one.
    0 turns the guard off."""
    share: Annotated[float, Meta(gt=0, lt=1)] = 0.35
    """About what share of the run's steps goes to trials of candidate policies."""
    by: Literal["return", "likeness"] = "return"
    """What a candidate's trial is scored by. With `return`, successes count first where there are
    any. `likeness` needs neither: episodes should last and look as the demonstrations do."""


class Trial(NamedTuple):
    number: int
    candidate: Actor
    episodes: int

    def share(self, worker: int, workers: int) -> "Trial":
        return self._replace(episodes=len(range(worker, self.episodes, workers)))


class TrialSlots:
    """Which of some environments are in a trial. Only a new episode can join one."""

    def __init__(self, blueprint: Blueprint, envs: int) -> None:
        self.trials = self._nobody = np.zeros(envs, np.int32)
        self._blueprint, self._number = blueprint, 0

    def admit(
        self, trial: Trial | None, starting: Bool[np.ndarray, " envs"], normalizer: Normalizer
    ) -> None:
        """`starting` is true once for each episode."""
        if trial is None:
            self.trials = self._nobody
            return
        if trial.number != self._number:
            self._number, self._open, self.trials = trial.number, trial.episodes, self._nobody
            self._candidate = Greedy(self._blueprint, trial.candidate, normalizer)
        if starting.any():
            self.trials, joining = self.trials * ~starting, np.flatnonzero(starting)[: self._open]
            self.trials[joining] = trial.number
            self._open -= len(joining)

    def act(
        self, view: View, fresh: Bool[np.ndarray, " envs"], previous: Previous | None
    ) -> Action | None:
        """The candidate's actions, if any environment is on trial."""
        if self.trials is self._nobody or not self.trials.any():
            return None
        if fresh.any():
            self._candidate.begin(fresh, self.trials)
        return self._candidate.choose(view.obs, view.mask, view.deciding, previous)


class Guard:
    """The first trial is that of the starting policy, and sets the mark."""

    def __init__(
        self,
        settings: GuardSettings,
        updater: Updater,
        envs: int,
        total: int,
        likeness: Likeness | None,
    ) -> None:
        self._settings, self._updater, self._total = settings, updater, total
        self._envs, self._likeness, self._nearest = envs, likeness, math.inf
        self._average_every = max(1, min(AVERAGE_EVERY, total // 100))
        self.deployed: Actor = _on_host(updater.networks.actor)
        self._average = self.deployed
        self._record = np.full(settings.episodes, np.nan)
        """The deployed policy's scores in its trial."""
        self._record_successes = math.nan
        """How many of those episodes succeeded. The states of earlier releases do not say."""
        self._has_flag = False
        self._due = self._longest = self._promotions = self._averaged = self._opened = 0
        self._trial: Trial | None = None
        self._metrics: dict[str, float] = {}

    def trial_at(self, steps: int, starting: bool) -> Trial | None:
        """The one that is under way. It opens only when an episode is `starting`."""
        if steps >= self._averaged + self._average_every:
            latest = _on_host(self._updater.networks.actor)
            self._average = polyak_update(self._average, latest, AVERAGE_RATE)
            self._averaged = steps - steps % self._average_every
        if self._trial is None and starting and self._is_due(steps):
            self._opened += 1
            candidate = self._average if self._marked else self.deployed
            self._trial = Trial(self._opened, candidate, self._settings.episodes)
            self._scores, self._successes, self._spent = list[float](), 0, 0
            if self._likeness is not None:
                self._likeness.forget()
        return self._trial

    def watch(
        self, obs: Tree, real: Bool[np.ndarray, " envs"], trials: Int[np.ndarray, " envs"]
    ) -> None:
        """Told of every step, with the number of the trial that each environment is in."""
        if self._trial is None:
            return
        self._spent += int(np.count_nonzero(trials * real))
        if self._likeness is not None:
            on_trial = real & (trials == self._trial.number)
            self._likeness.watch(jax.tree.map(lambda rows: rows[on_trial], obs))

    def call_off(self) -> None:
        """Some of the trial's episodes may never end, so another must open."""
        self._trial = None

    def finish(
        self, trial: int, earned: float, length: int, steps: int, success: bool | None = None
    ) -> None:
        """Told of every episode's end, with the number of its trial."""
        self._longest = max(self._longest, length)
        if success is not None and self._likeness is None:
            self._has_flag = True
            if self._marked and math.isnan(self._record_successes):
                # The deployed policy must set its mark again, for its successes to be known.
                self._record, self._trial, self._due = np.full(len(self._record), np.nan), None, 0
        if self._trial is None or trial != self._trial.number:
            return
        self._scores.append(self._likeness.score(length) if self._likeness else earned)
        self._successes += bool(success) and self._likeness is None
        scores = np.array(self._scores)
        if len(scores) == self._settings.episodes:
            distance = self._likeness.distance() if self._likeness else 0.0
            as_good = not self._marked or (self._successes, _lower_bound(scores)) >= self._mark
            if as_good and distance <= self._nearest + LEEWAY:
                self._promotions += self._marked
                self._nearest = min(self._nearest, distance)
                self.deployed, self._record = self._trial.candidate, scores
                self._record_successes = self._successes
            self._close(steps)
        elif self._marked and self._is_hopeless(scores):
            self._close(steps)

    def take_metrics(self) -> dict[str, float]:
        metrics, self._metrics = self._metrics, {}
        return metrics | {"guard/promotions": self._promotions}

    @property
    def state(self) -> dict[str, Any]:
        """A trial that is under way starts again on resuming, as episodes do."""
        counts = np.array([self._due, self._longest, self._promotions, self._averaged])
        actors = {"champion": self.deployed, "average": self._average}
        nearest = self._likeness and np.array(self._nearest)
        record = {"record": self._record, "successes": np.array(self._record_successes, float)}
        return actors | record | {"counts": counts, "nearest": nearest}

    @state.setter
    def state(self, state: dict[str, Any]) -> None:
        self.deployed, self._average = state["champion"], state["average"]
        self._due, self._longest, self._promotions, self._averaged = state["counts"].tolist()
        self._record, self._record_successes = state["record"], float(state["successes"])
        if self._likeness is not None:
            self._nearest = float(state["nearest"])

    @property
    def _marked(self) -> bool:
        return not math.isnan(self._record[0])

    @property
    def _mark(self) -> tuple[float, float]:
        """What a candidate must match: the successes, and among equals the score."""
        return float(np.nan_to_num(self._record_successes)), _lower_bound(self._record)

    def _is_hopeless(self, scores: Float[np.ndarray, " done"]) -> bool:
        """Whether it would lose even if the rest matched the best that either has done. So the
        rest count as successes only if either has had one: while neither has, a candidate that
        does far worse is still stopped early."""
        rest = np.full(len(self._record) - len(scores), max(scores.max(), self._record.max()))
        successes = self._successes + (len(rest) if self._successes or self._mark[0] else 0)
        return (successes, _lower_bound(np.concatenate([scores, rest]))) < self._mark

    def _close(self, steps: int) -> None:
        self._metrics = {
            "guard/trial_mean": float(np.mean(self._scores)),
            "guard/champion_mean": float(self._record.mean()),
        }
        if self._has_flag or self._mark[0]:
            self._metrics["guard/trial_success_rate"] = self._successes / len(self._scores)
            self._metrics["guard/champion_success_rate"] = self._mark[0] / len(self._record)
        if self._likeness is not None:
            self._metrics["guard/trial_distance"] = self._likeness.distance()
        self._trial = None
        pause = round(self._spent * (1 / self._settings.share - 1))
        self._due = steps + max(pause, self._total // MOST_TRIALS)

    def _is_due(self, steps: int) -> bool:
        """The run ends in trials, so that late learning counts; the one before leaves them room.
        A trial may have to wait a whole episode to start, and episodes may yet grow longer."""
        envs = self._envs
        needed = 1.2 * (math.ceil(self._settings.episodes / envs) + 1) * envs * self._longest
        if needed > self._total / 3:
            return steps >= self._due
        left = self._total - steps
        return left <= needed or (steps >= self._due and left > 1.5 * needed)


def _lower_bound(scores: Float[np.ndarray, " episodes"]) -> float:
    """The mean less its standard error, so that of two equals the steadier wins."""
    return float(scores.mean() - scores.std() / math.sqrt(len(scores)))


def _on_host(actor: Actor) -> Actor:
    copy: Actor = jax.tree.map(np.asarray, actor)
    return copy
