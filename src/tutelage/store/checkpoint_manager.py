"""Which checkpoints a run keeps: the last, the best, and one every so many steps."""

import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from tutelage.envs.unity.parameters import LESSON
from tutelage.nets.trained import Trained
from tutelage.store import checkpoints
from tutelage.store.layout import CHECKPOINTS


class Snapshot(NamedTuple):
    """A policy, and how far the run had come."""

    steps: int
    trained: Trained
    progress: dict[str, Any]


class CheckpointManager:
    """The best has the highest success rate, and of equals the highest evaluated return. Without
    evaluations it has the lowest loss. A later lesson of a curriculum goes before all that. A stage
    before the last keeps only its latest."""

    def __init__(self, stage: str | None, evaluated: bool) -> None:
        self._stage = stage
        self._criterion, self._sign = (
            ("eval/return_mean", 1) if evaluated else ("held_out/loss", -1)
        )
        self._best_score: float | None = None
        self._best_success: float | None = 0.0
        """None if an earlier release chose the best, and so did not count its successes."""
        self._best_steps = self._best_lessons = 0
        self._kept: list[int] = []
        self._unsaved: dict[int, Snapshot] = {}

    def restore(self, resume: Mapping[str, Any]) -> None:
        self._kept = list(map(int, resume["kept"]))
        if resume["criterion"] == self._criterion:
            self._best_score, self._best_steps = resume["best_score"], resume["best_steps"]
            self._best_success = resume.get("best_success")
            self._best_lessons = resume.get("best_lessons", 0)

    def keep(self, snapshot: Snapshot) -> None:
        self._kept.append(snapshot.steps)
        self._unsaved[snapshot.steps] = snapshot

    def consider(self, snapshot: Snapshot, line: Mapping[str, float]) -> None:
        score = self._sign * line.get(self._criterion, math.nan)
        success = line.get("eval/success_rate", 0.0)
        if not math.isfinite(score):
            return
        lessons = sum(n for key, n in snapshot.progress.items() if key.startswith(LESSON))
        if self._best_score is not None and lessons <= self._best_lessons:
            if (success, score) < (self._best_success or 0.0, self._best_score):
                return
            if self._best_success is None and success and self._best_steps not in self._kept:
                self._kept.append(self._best_steps)  # It may have succeeded more often.
        if self._best_steps not in self._kept:
            self._unsaved.pop(self._best_steps, None)
        self._best_success, self._best_score, self._best_steps = success, score, snapshot.steps
        self._best_lessons, self._unsaved[snapshot.steps] = lessons, snapshot

    def save(
        self,
        run: Path,
        last: Snapshot,
        state: Any,
        resume: Mapping[str, Any],
        judged: Snapshot | None,
    ) -> None:
        """`judged` is a policy whose evaluation is not over, and would be run again."""
        plain = self._best_score is None or self._stage is not None
        best_steps = last.steps if plain else self._best_steps
        resume = {
            "steps": last.steps,
            "best_steps": best_steps,
            "best_score": None if plain else self._best_score,
            "best_success": self._best_success,
            "best_lessons": self._best_lessons,
            "criterion": self._criterion,
            "kept": self._kept,
            **resume,
        }
        others = self._unsaved | ({} if judged is None else {judged.steps: judged})
        for steps, trained, progress in others.values():
            folder = run / CHECKPOINTS / checkpoints.name_at(steps, self._stage)
            if steps != last.steps and not folder.exists():  # Or it holds the same already.
                checkpoints.save(folder, trained, progress)
        folder = run / CHECKPOINTS / checkpoints.name_at(last.steps, self._stage)
        checkpoints.save(folder, last.trained, last.progress | {"resume": resume}, state)
        prune(run, resume, self._stage)
        self._unsaved = {}


def prune(run: Path, resume: Mapping[str, Any], stage: str | None) -> None:
    """Remove what the last checkpoint, whose record `resume` is from, makes needless."""
    kept = [resume["best_steps"], *resume["kept"], resume.get("judged")]
    names = [checkpoints.name_at(steps, stage) for steps in kept if steps is not None]
    checkpoints.prune(run, checkpoints.name_at(resume["steps"], stage), names)
