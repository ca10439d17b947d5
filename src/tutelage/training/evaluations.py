"""Evaluations during a run: one at a time, each credited to the policy that it rolled out."""

import statistics
from collections.abc import Callable
from dataclasses import replace
from typing import Protocol

from tutelage.config.settings import Settings
from tutelage.envs.stepper import Stepper
from tutelage.judge.greedy import greedy_controller
from tutelage.judge.rollouts import EpisodeRunner, Evaluation
from tutelage.nets.trained import Trained
from tutelage.store.checkpoint_manager import Snapshot

EVALUATION_SEED = 500_000
"""Added to the run's seed, so that evaluation has starts of its own."""


class Evaluator(Protocol):
    def start(self, trained: Trained, episodes: int, seed: int) -> None: ...

    def result(self, wait: bool) -> Evaluation | None:
        """Of the evaluation that was last started; None if it is not over."""


def evaluated(evaluator: Evaluator, trained: Trained, episodes: int, seed: int) -> Evaluation:
    """Start an evaluation, and wait for it."""
    evaluator.start(trained, episodes, seed)
    found = evaluator.result(wait=True)
    assert found is not None
    return found


class InProcess:
    """Runs when it is asked for the result. `learners` gives what the learner trains in."""

    def __init__(self, stepper: Stepper, learners: Callable[[], Stepper | None]) -> None:
        self._runner, self._learners = EpisodeRunner(stepper), learners

    def start(self, trained: Trained, episodes: int, seed: int) -> None:
        self._evaluate: Callable[[], Evaluation] = lambda: self._runner.evaluate(
            greedy_controller(trained), episodes, seed
        )

    def result(self, wait: bool) -> Evaluation:
        ours, theirs = self._runner.stepper, self._learners()
        if ours.count == 1 and not ours.follows_seed and theirs and ours.first_start is not None:
            # A single copy has no other to be compared with, but for those of the learner.
            self._runner.alone |= ours.first_start == theirs.first_start
        return self._evaluate()


class Evaluations:
    def __init__(self, evaluator: Evaluator, settings: Settings) -> None:
        self._evaluator, self._settings = evaluator, settings
        self.in_background = settings.evaluation.workers > 0
        self.pending: Snapshot | None = None
        self.latest: Evaluation | None = None
        self.recent: list[float] = []
        """The mean returns of the last `smoothing` evaluations."""
        self.episodes: list[float] = []
        """With `smoothing_episodes`, the returns of the episodes in that window."""
        self.success_rate: float | None = None
        """The latest. Once there is one, an evaluation without any flag has only failures."""
        self.reached = False
        self._actor: object = None

    def restore(
        self, recent: list[float], episodes: list[float], success_rate: float | None
    ) -> None:
        """In the background, a target that was met may not have stopped the run yet."""
        self.recent = recent[-self._settings.evaluation.smoothing :]
        self.episodes = self._in_window(episodes, self._settings.evaluation.episodes)
        self.success_rate = None if success_rate is None else float(success_rate)
        self.reached = self.in_background and self._meets_target()

    def start(self, snapshot: Snapshot) -> None:
        """A policy that a guard has kept deployed is not evaluated from the same starts again."""
        episodes, seed = self._settings.evaluation.episodes, EVALUATION_SEED + self._settings.seed
        actor = snapshot.trained.networks.actor
        self._known = self.latest if actor is self._actor else None
        if self._known is None:
            self._evaluator.start(snapshot.trained, episodes, seed)
        self.pending, self._actor = snapshot, actor

    def result(self, wait: bool) -> Evaluation | None:
        """Of the evaluation that is under way, if it is over."""
        return None if self.pending is None else self._known or self._evaluator.result(wait)

    def count(self, found: Evaluation) -> dict[str, float]:
        """Take that result in, and give its metrics."""
        if found.successes is None and self.success_rate is not None:
            found = replace(found, successes=(False,) * found.episodes)
        self.pending, self.latest, self.success_rate = None, found, found.success_rate
        self.recent = [*self.recent, found.return_mean][-self._settings.evaluation.smoothing :]
        self.episodes = self._in_window([*self.episodes, *found.returns], found.episodes)
        self.reached |= self._meets_target()
        line = {
            "eval/return_mean": found.return_mean,
            "eval/return_smoothed": self._smoothed,
            "eval/length_mean": sum(found.lengths) / found.episodes,
        }
        if interval := found.return_interval:
            line["eval/return_low"], line["eval/return_high"] = interval
        rate, best = found.success_rate, found.best_reward_mean
        if rate is not None and best is not None and (interval := found.success_interval):
            line |= {"eval/success_rate": rate, "eval/best_reward_mean": best}
            line["eval/success_low"], line["eval/success_high"] = interval
        return line

    @property
    def standing(self) -> dict[str, float]:
        """What the latest policy is ranked by, under the names of the log."""
        line = {"eval/return_mean": self.recent[-1]} if self.recent else {}
        if self.success_rate is not None:
            line["eval/success_rate"] = self.success_rate
        return line

    @property
    def _smoothed(self) -> float:
        return statistics.fmean(self.episodes or self.recent)

    def _in_window(self, returns: list[float], latest: int) -> list[float]:
        """The `latest` returns are of one evaluation, and count even if the window is smaller."""
        window = self._settings.evaluation.smoothing_episodes
        return [] if window is None else returns[-max(window, latest) :]

    def _meets_target(self) -> bool:
        target, full = self._settings.stop_at_return, self._settings.evaluation.smoothing
        return target is not None and len(self.recent) == full and self._smoothed >= target
