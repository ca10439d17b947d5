"""Keeping a proven policy deployed, while the one that learns may stumble.

Now and then a frozen copy of the learner's policy is rolled out greedily, in a trial of whole
episodes. They are steps of the run like any others. It is deployed if it does as well as the
present one: by its successes, if the environment reports them, and then by its scores. While luck
could explain the difference, whichever of the two has fewer episodes gets another round.
"""

import math
from dataclasses import dataclass
from typing import Annotated, Any, Literal

import jax
import numpy as np
from jaxtyping import Bool, Int
from msgspec import Meta

from tutelage.collect.likeness import Likeness
from tutelage.collect.overruling import Caution, Trial
from tutelage.collect.reach import Reach
from tutelage.collect.record import Record
from tutelage.core.tree import Tree
from tutelage.nets.actor import Actor
from tutelage.nets.critics import Critics
from tutelage.nets.normalizer import Statistics
from tutelage.parts.optimize import polyak_update
from tutelage.parts.updater import Updater

AVERAGE_EVERY = 250
AVERAGE_RATE = 0.15
"""The candidate is an average of the learner's weights, which is steadier than the latest."""

MOST_TRIALS = 50

CLEAR = 2.0
"""The lead, in standard errors, that ends a trial. Half of it will do for a deployed policy whose
record is longer than the candidate's: that record is no stroke of luck, and another candidate will
come."""

BEYOND_DOUBT, CHEAP_TRIAL = 3.0, 0.01
"""The lead that it takes while a trial has cost less than this share of the run's steps. Short
episodes allow many looks, in one of which luck would give a smaller lead."""

LONGEST_TRIAL = 0.05
"""The share of the run's steps after which a trial is decided by what is known."""

LEEWAY = 0.2
"""How much further from the demonstrations a candidate may be than the nearest deployed one was."""


@dataclass(frozen=True)
class GuardSettings:
    episodes: Annotated[int, Meta(ge=0, le=1000)] = 0
    """How many episodes a candidate policy rolls out before it may replace the deployed one. While
    luck could explain their difference, one of the two rolls out as many again. 0 turns the guard
    off."""
    share: Annotated[float, Meta(gt=0, lt=1)] = 0.35
    """About what share of the run's steps goes to trials of candidate policies."""
    by: Literal["return", "likeness"] = "return"
    """What a candidate's trial is scored by. With `return`, successes count first where there are
    any. `likeness` needs no reward: episodes should last and look as the demonstrations do."""
    careful: bool = False
    """Whether training episodes are protected too, as on a real machine. They then depart from the
    deployed policy only as far as has proved harmless, and progress is slower."""


@dataclass
class Contest:
    """A trial that is under way."""

    candidate: Actor
    statistics: Statistics
    critics: Critics | None
    began: int
    record: Record = Record()  # noqa: RUF009
    spent: int = 0
    defending: bool = False
    """Whether the present round is the deployed policy's."""
    rounds: int = 0
    left: int = 0
    """The episodes of the present round that have not ended."""

    def cost(self, steps: int) -> float:
        """Its own steps. With many environments or with workers, far more pass during each round,
        in which no other candidate can be tried, so a fifth of those count if that is more."""
        return max(self.spent, (steps - self.began) / 5)


class Guard:
    """The first trial is that of the starting policy, and gives the baseline."""

    def __init__(
        self,
        settings: GuardSettings,
        updater: Updater,
        statistics: Statistics,
        envs: int,
        total: int,
        likeness: Likeness | None,
    ) -> None:
        self._settings, self._updater, self._total = settings, updater, total
        self._envs, self._likeness, self._nearest = envs, likeness, math.inf
        self._average_every = max(1, min(AVERAGE_EVERY, total // 100))
        self.deployed: Actor = _on_host(updater.networks.actor)
        self.statistics, self.critics = statistics, updater.networks.critics
        """The deployed policy's statistics, and the last critics that were trained under them."""
        self._average = self.deployed
        self._record, self._best = Record(), -math.inf
        """The deployed policy's record, and the highest score in any trial."""
        self._reach = Reach() if settings.careful else None
        self._has_flag = False
        self.ignores_scores = False
        """Set where a success forfeits reward, so that the higher return may be the slower."""
        self._due = self._longest = self._promotions = self._averaged = 0
        self._opened = 0
        self._contest: Contest | None = None
        self._trial: Trial | None = None
        self._metrics: dict[str, float] = {}

    @property
    def scores_returns(self) -> bool:
        return self._likeness is None

    @property
    def caution(self) -> Caution | None:
        reach = self._reach
        return None if reach is None else Caution(self._promotions, self.deployed, reach.share)

    def trial_at(self, steps: int, starting: bool, statistics: Statistics) -> Trial | None:
        """The round that is under way. One opens only when an episode is `starting`."""
        if steps >= self._averaged + self._average_every:
            latest = _on_host(self._updater.networks.actor)
            self._average = polyak_update(self._average, latest, AVERAGE_RATE)
            self._averaged = steps - steps % self._average_every
        if self._contest is None and starting and self._is_due(steps):
            statistics = statistics if self._record.episodes else self.statistics
            critics = self._updater.networks.critics
            self._contest = Contest(self._candidate(), statistics, critics, steps)
            if self._likeness is not None:
                self._likeness.forget()
        if (contest := self._contest) is not None and self._trial is None and starting:
            self._opened, contest.left = self._opened + 1, self._settings.episodes
            actor, statistics = contest.candidate, contest.statistics
            if contest.defending:
                actor, statistics = self.deployed, self.statistics
            self._trial = Trial(self._opened, actor, statistics.normalizer(), contest.left)
        return self._trial

    def watch(
        self, obs: Tree, real: Bool[np.ndarray, " envs"], trials: Int[np.ndarray, " envs"]
    ) -> None:
        """Told of every step, with the number of the round that each environment is in."""
        if self._trial is None or self._contest is None:
            return
        self._contest.spent += int(np.count_nonzero(trials * real))
        if self._likeness is not None and not self._contest.defending:
            on_trial = real & (trials == self._trial.number)
            self._likeness.watch(jax.tree.map(lambda rows: rows[on_trial], obs))

    def call_off(self) -> None:
        """Some of the trial's episodes may never end, so another must open."""
        self._trial = self._contest = None

    def finish(
        self, trial: int, earned: float, length: int, steps: int, success: bool | None = None
    ) -> Record | None:
        """Told of every episode's end, with the number of its round. If that ends a trial, it gives
        the candidate's record."""
        self._longest = max(self._longest, length)
        score = self._likeness.score(length) if self._likeness else earned
        if success is not None and self._likeness is None:
            self._has_flag = True
            if math.isnan(self._record.successes):  # An earlier release did not count them.
                self._record, self._due = Record(), 0
                self.call_off()
        episode = Record().add(score, bool(success) and self._likeness is None)
        if self._reach is not None and self._record.episodes:
            self._reach.adapt(*self._compared(episode, by_successes=self.ignores_scores))
        contest = self._contest
        if contest is None or self._trial is None or trial != self._trial.number:
            return None
        self._best, contest.left = max(self._best, score), contest.left - 1
        if contest.defending:
            self._record = self._record.join(episode)
        else:
            contest.record = contest.record.join(episode)
        if (won := self._outcome(contest, steps)) is None:
            return None
        self._close(contest, won, steps)
        return contest.record

    def end(self) -> None:
        """The run's steps are over. A candidate that is still on trial wins if it leads clearly
        even with its unfinished episodes counted as the deployed policy's."""
        contest, record = self._contest, self._record
        if contest is None or not (record.episodes and contest.record.episodes):
            return
        left = 0 if contest.defending else contest.left
        rest = Record(left, record.mean, 0, left * record.success_rate)
        ours, theirs = self._compared(contest.record.join(rest))
        won = (ours.lead_over(theirs) or 0) >= CLEAR and self._distance() <= self._nearest + LEEWAY
        self._close(contest, won, self._total)

    def take_metrics(self) -> dict[str, float]:
        metrics, self._metrics = self._metrics, {}
        metrics |= {"guard/reach": self._reach.share} if self._reach else {}
        return metrics | {"guard/promotions": self._promotions}

    @property
    def state(self) -> dict[str, Any]:
        """A trial that is under way starts again on resuming, as episodes do."""
        return {
            "champion": self.deployed,
            "average": self._average,
            "standing": np.array([*self._record, self._best], float),
            "counts": np.array([self._due, self._longest, self._promotions, self._averaged]),
            "reach": np.array((self._reach or Reach()).share),
            "nearest": self._likeness and np.array(self._nearest),
        }

    @state.setter
    def state(self, state: dict[str, Any]) -> None:
        self.deployed, self._average = state["champion"], state["average"]
        self._due, self._longest, self._promotions, self._averaged = state["counts"].tolist()
        *record, self._best = state["standing"].tolist()
        self._record, self._reach = Record(*record), self._reach and Reach(float(state["reach"]))
        if self._likeness is not None:
            self._nearest = float(state["nearest"])

    def _candidate(self) -> Actor:
        """A careful one goes no further from the deployed policy than training episodes do."""
        if not self._record.episodes:
            return self.deployed
        if self._reach is None or self.deployed.flow is not None:
            return self._average
        return polyak_update(self.deployed, self._average, self._reach.share)

    def _outcome(self, contest: Contest, steps: int) -> bool | None:
        """Whether the candidate has won; None while the trial goes on."""
        if not self._record.episodes:
            return None if contest.left else True
        cheap = contest.cost(steps) < CHEAP_TRIAL * self._total
        if contest.left:
            return False if not contest.defending and self._is_hopeless(contest, cheap) else None
        ours, theirs = self._compared(contest.record)
        lead, contest.rounds = ours.lead_over(theirs), contest.rounds + 1
        if self._loses(contest.record, cheap) or self._distance() > self._nearest + LEEWAY:
            return False
        if lead is None or lead >= (BEYOND_DOUBT if cheap else CLEAR):
            return True
        affordable = contest.cost(steps) < LONGEST_TRIAL * self._total
        measured_once = theirs.episodes <= self._settings.episodes
        fits = 1.2 * (steps - contest.began) / contest.rounds < self._total - steps
        if not (fits and (affordable or measured_once)):
            if ours.mean == theirs.mean and not self.ignores_scores:  # Scores break a tie.
                ours, theirs = contest.record, self._record
            return ours.lower_bound >= theirs.lower_bound
        contest.defending, self._trial = theirs.episodes <= ours.episodes, None
        return None

    def _compared(self, record: Record, by_successes: bool | None = None) -> tuple[Record, Record]:
        """A record and the deployed policy's, with successes as the scores if those differ."""
        if by_successes is None:
            both = record.join(self._record)
            by_successes = 0 < both.success_rate < 1 or (self.ignores_scores and both.successes > 0)
        if by_successes:
            return record.of_successes, self._record.of_successes
        return record, self._record

    def _loses(self, record: Record, cheap: bool) -> bool:
        ours, theirs = self._compared(record)
        margin = CLEAR / 2 if theirs.episodes > ours.episodes else CLEAR
        margin = BEYOND_DOUBT if cheap else margin
        return (ours.lead_over(theirs) or 0) <= -margin

    def _is_hopeless(self, contest: Contest, cheap: bool) -> bool:
        """In the middle of a round. A careful guard does not wait for a second fall."""
        ours, theirs = self._compared(contest.record)
        has_fallen = self._reach is not None and (ours.lead_over(theirs) or 0) <= -CLEAR
        return has_fallen or self._loses(self._at_best(contest), cheap)

    def _at_best(self, contest: Contest) -> Record:
        """If the rest of the round matched the best that any policy has done. Short episodes end
        first, so those that have ended are no fair sample."""
        succeeds = contest.record.successes > 0 or self._record.successes > 0
        return contest.record.join(Record(contest.left, self._best, 0, contest.left * succeeds))

    def _distance(self) -> float:
        return self._likeness.distance() if self._likeness else 0.0

    def _close(self, contest: Contest, won: bool, steps: int) -> None:
        if won:
            if self._record.episodes:
                self._promotions += 1
                self.statistics, self.critics = contest.statistics, contest.critics
            self._nearest = min(self._nearest, self._distance())
            self.deployed, self._record = contest.candidate, contest.record
        self._metrics = {
            "guard/trial_mean": contest.record.mean,
            "guard/trial_episodes": contest.record.episodes,
            "guard/champion_mean": self._record.mean,
        }
        if self._has_flag or self._record.successes > 0:
            self._metrics["guard/trial_success_rate"] = contest.record.success_rate
            self._metrics["guard/champion_success_rate"] = self._record.success_rate
        if self._likeness is not None:
            self._metrics["guard/trial_distance"] = self._distance()
        self.call_off()
        pause = round(contest.spent * (1 / self._settings.share - 1))
        self._due = steps + max(pause, self._total // MOST_TRIALS)

    def _is_due(self, steps: int) -> bool:
        """The run ends in trials, so that late learning counts; the one before leaves them room.
        A trial may have to wait a whole episode to start, and episodes may yet grow longer."""
        envs = self._envs
        needed = 1.2 * (math.ceil(self._settings.episodes / envs) + 1) * envs * self._longest
        needed = min(max(needed, LONGEST_TRIAL * self._total), self._total / 4)
        left = self._total - steps
        return left <= needed or (steps >= self._due and left > 1.5 * needed)


def _on_host(actor: Actor) -> Actor:
    copy: Actor = jax.tree.map(np.asarray, actor)
    return copy
