"""Rolling out a run's first policy and its last, once nothing is left to choose."""

from collections.abc import Callable

import jax
import numpy as np

from tutelage.config.settings import Settings
from tutelage.core.words import counted
from tutelage.judge.improvement import Improvement
from tutelage.nets.trained import Trained
from tutelage.system.display import Display
from tutelage.training.evaluations import Evaluator, evaluated

VERDICT_SEED, PILOT_SEED = 625_000, 562_500
"""Added to the run's seed, so that no policy or checkpoint was selected on these starts."""

SHARE, MOST_EPISODES = 0.1, 1000


class Verdict:
    """The number of episodes is fixed in advance, or the interval would not be valid."""

    def __init__(
        self,
        evaluator: Evaluator,
        settings: Settings,
        start: Callable[[], Trained],
        success_forfeits_reward: Callable[[], bool],
    ) -> None:
        self._evaluator, self._settings = evaluator, settings
        self._start, self._forfeits = start, success_forfeits_reward

    def run(
        self, end: Trained, env_steps: int, length: float, display: Display
    ) -> Improvement | None:
        """`length` is that of the last policy's episodes, or 0. There is no verdict by a reward
        that the run has ignored and that is always 0."""
        asked, start = self._settings.evaluation, self._start()
        if not (episodes := asked.verdict_episodes):
            pilot = evaluated(self._evaluator, start, 2, PILOT_SEED + self._settings.seed)
            affordable = round(SHARE * env_steps / max(length, sum(pilot.lengths) / 2))
            episodes = max(min(affordable, MOST_EPISODES), asked.episodes)
        trial = max(episodes, 2), VERDICT_SEED + self._settings.seed
        display.note(f"Comparing with the starting policy, on {counted(trial[0], 'new episode')}.")
        before = evaluated(self._evaluator, start, *trial)
        after = before if _is_same(start, end) else evaluated(self._evaluator, end, *trial)
        ignored = self._settings.rewards.get("env", {}).get("weight") == 0
        if ignored and not any(any(each.returns) or each.successes for each in (before, after)):
            return None
        return Improvement.of(before, after, self._forfeits())


def _is_same(one: Trained, other: Trained) -> bool:
    """An untrained picker takes its flow's own chunk, and some outputs serve training alone."""

    def acting(trained: Trained) -> list[np.ndarray]:
        actor = trained.networks.actor.fitted_with(False, False, np.random.default_rng(0))
        if actor.picker is not None and not actor.picker.has_learned:
            actor = actor.with_picker(None)
        return jax.tree.leaves((actor, trained.statistics))

    these, those = acting(one), acting(other)
    alike = len(these) == len(those) and all(map(np.array_equal, these, those))
    return alike and one.blueprint.form == other.blueprint.form
