"""Keeping a proven policy in charge, while the one that learns may stumble.

Now and then a frozen copy of the learner's policy plays a trial of whole episodes, greedily. They
are steps of the run like any others. It takes charge if it does as well as the present one did.
"""

import math
from dataclasses import dataclass
from typing import Annotated, Any, Literal

import jax
import numpy as np
from jaxtyping import Bool, Float
from msgspec import Meta

from tutelage.core.batch import Action
from tutelage.envs.views import View
from tutelage.nets.acting import best_of
from tutelage.nets.actor import Actor
from tutelage.nets.normalizer import Normalizer
from tutelage.parts.optimize import follow
from tutelage.run.ticker import Ticker

AVERAGE_EVERY = 250
AVERAGE_RATE = 0.15
"""The candidate is an average of the learner's weights, which is steadier than the latest."""

MOST_TRIALS = 50


@dataclass(frozen=True)
class GuardSettings:
    episodes: Annotated[int, Meta(ge=0, le=1000)] = 0
    """Of a trial. 0: there is no guard."""
    share: Annotated[float, Meta(gt=0, lt=1)] = 0.35
    """About how much of the run goes to trials."""
    by: Literal["return", "length"] = "return"
    """`length` needs no reward: episodes should end when the demonstrations' do."""


class Guard:
    """The first trial is that of the starting policy, and sets the mark."""

    def __init__(
        self, settings: GuardSettings, ticker: Ticker, envs: int, total: int, ending_rate: float
    ) -> None:
        self._settings, self._ticker, self._total = settings, ticker, total
        self._ending_rate = ending_rate
        self._average_every = max(1, min(AVERAGE_EVERY, total // 100))
        self.champion: Actor = _on_host(ticker.networks.actor)
        self._average = self.champion
        self._record = np.full(settings.episodes, np.nan)
        """The champion's scores in its trial."""
        self._due = self._longest = self._promotions = self._averaged = 0
        self.on_trial = np.zeros(envs, bool)
        self._candidate: Actor | None = None
        self._metrics: dict[str, float] = {}

    def steer(
        self, view: View, fresh: Bool[np.ndarray, " envs"], normalizer: Normalizer, steps: int
    ) -> Action | None:
        """The candidate's actions, if any environment is on trial. New episodes may join it."""
        if steps >= self._averaged + self._average_every:
            latest = _on_host(self._ticker.networks.actor)
            self._average = follow(self._average, latest, AVERAGE_RATE)
            self._averaged = steps - steps % self._average_every
        if self._candidate is None and fresh.any() and self._is_due(steps):
            self._candidate = self._average if self._marked else self.champion
            self._best, self._scores = best_of(self._candidate, normalizer), list[float]()
            self._spent = 0
        if self._candidate is None:
            return None
        if fresh.any():
            wanted = self._settings.episodes - len(self._scores) - int(self.on_trial.sum())
            self.on_trial[np.flatnonzero(fresh & ~self.on_trial)[:wanted]] = True
        self._spent += int(self.on_trial.sum())
        return self._best(view.obs, view.mask) if self.on_trial.any() else None

    def finish(self, env: int, earned: float, length: int, steps: int) -> None:
        """Told of every episode's end."""
        self._longest = max(self._longest, length)
        if not self.on_trial[env]:
            return
        self.on_trial[env] = False
        self._scores.append(earned if self._settings.by == "return" else self._likeness(length))
        scores = np.array(self._scores)
        if len(scores) == self._settings.episodes:
            if not self._marked or _cautious(scores) >= _cautious(self._record):
                assert self._candidate is not None
                self._promotions += self._marked
                self.champion, self._record = self._candidate, scores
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
        actors = {"champion": self.champion, "average": self._average}
        return actors | {"record": self._record, "counts": counts}

    @state.setter
    def state(self, state: dict[str, Any]) -> None:
        self.champion, self._average = state["champion"], state["average"]
        self._due, self._longest, self._promotions, self._averaged = state["counts"].tolist()
        self._record = state["record"]

    @property
    def _marked(self) -> bool:
        return not math.isnan(self._record[0])

    def _likeness(self, length: int) -> float:
        return -abs(length - 1 / self._ending_rate) if self._ending_rate else length

    def _is_hopeless(self, scores: Float[np.ndarray, " done"]) -> bool:
        """Whether it would lose even if the rest matched the best that either has scored."""
        rest = np.full(len(self._record) - len(scores), max(scores.max(), self._record.max()))
        return _cautious(np.concatenate([scores, rest])) < _cautious(self._record)

    def _close(self, steps: int) -> None:
        self._metrics = {
            "guard/trial_mean": float(np.mean(self._scores)),
            "guard/champion_mean": float(self._record.mean()),
        }
        self._candidate, self.on_trial[:] = None, False
        pause = round(self._spent * (1 / self._settings.share - 1))
        self._due = steps + max(pause, self._total // MOST_TRIALS)

    def _is_due(self, steps: int) -> bool:
        """The run ends in trials, so that late learning counts; the one before leaves them room.
        A trial may have to wait a whole episode to start, and episodes may yet grow longer."""
        envs = len(self.on_trial)
        needed = 1.2 * (math.ceil(self._settings.episodes / envs) + 1) * envs * self._longest
        if needed > self._total / 3:
            return steps >= self._due
        left = self._total - steps
        return left <= needed or (steps >= self._due and left > 1.5 * needed)


def _cautious(scores: Float[np.ndarray, " episodes"]) -> float:
    """The mean less its standard error, so that of two equals the steadier wins."""
    return float(scores.mean() - scores.std() / math.sqrt(len(scores)))


def _on_host(actor: Actor) -> Actor:
    copy: Actor = jax.tree.map(np.asarray, actor)
    return copy
