"""The life of a run around its driver: logging, evaluating, saving and stopping."""

import math
import time
from collections.abc import Callable
from typing import Any, Literal, Protocol, TypeAlias

from safetensors import SafetensorError

from tutelage.core.errors import RunError
from tutelage.judge.rollouts import Evaluation
from tutelage.nets.policy import Trained
from tutelage.run import checkpoints
from tutelage.run.checkpoints import Checkpoint
from tutelage.run.display import Display
from tutelage.run.experience import Experience
from tutelage.run.folder import RunFolder
from tutelage.run.health import Watch
from tutelage.run.interrupts import Interrupts
from tutelage.run.settings import Settings

Stop: TypeAlias = Literal["steps", "time", "return"]
Evaluator: TypeAlias = Callable[[Trained], Evaluation]

SLICE_SECONDS = 0.25
"""About how long the driver works between looks at the clock and at Ctrl-C."""


class Driver(Protocol):
    """Feeds a learner. Its result must not depend on how its steps are sliced."""

    @property
    def steps(self) -> int: ...
    @property
    def updates(self) -> int: ...
    @property
    def env_steps(self) -> int: ...

    @property
    def state(self) -> dict[str, Any]:
        """All that changes, as one tree of arrays."""

    @state.setter
    def state(self, state: dict[str, Any]) -> None: ...

    def advance(self, until: int) -> None:
        """Work until `steps` is at least `until`. After a failure the state is still sound."""

    def take_metrics(self) -> dict[str, float]: ...

    def trained(self) -> Trained: ...


class Loop:
    """`settings` are resolved: nothing in them is left to choose."""

    def __init__(
        self,
        driver: Driver,
        settings: Settings,
        folder: RunFolder,
        evaluator: Evaluator | None,
        display: Display,
        fingerprint: str,
        experience: Experience | None,
        watches: list[Watch],
    ) -> None:
        self._watches = list(watches)
        self._driver, self._settings, self._folder = driver, settings, folder
        self._evaluator, self._display, self._fingerprint = evaluator, display, fingerprint
        self._experience, self.saved_steps = experience, 0
        self.metrics: dict[str, float] = {}
        """The latest value of each."""
        self.evaluation: Evaluation | None = None
        self._criterion = "eval/return_mean" if evaluator else "held_out/loss"
        self._best_score: float | None = None
        self._best_steps = 0
        self._unsaved_best: tuple[Trained, dict[str, Any]] | None = None
        self._earlier_seconds, self._began = 0.0, time.monotonic()

    @property
    def seconds(self) -> float:
        return self._earlier_seconds + time.monotonic() - self._began

    def restore(self, checkpoint: Checkpoint) -> None:
        self._driver.state = checkpoint.state(self._driver.state)
        with checkpoints.reading(checkpoint.folder):
            resume = checkpoint.record["resume"]
            self._earlier_seconds = float(checkpoint.record["seconds"])
            if resume["criterion"] == self._criterion:
                self._best_score, self._best_steps = resume["best_score"], resume["best_steps"]
            self._folder.cut_log(resume["log_bytes"])

    def run(self) -> Stop:
        """Train until a rule stops it. However it ends, the last sound state is saved."""
        with Interrupts() as interrupts:
            try:
                with self._display.progress(self._driver.steps, self._settings.steps or 0):
                    return self._train(interrupts)
            except RunError as error:
                kept = f"The checkpoint at step {self._driver.steps:,} is sound."
                raise RunError(f"{error} {kept}") from error.__cause__
            finally:
                if not interrupts.forced:
                    with interrupts.held():
                        self._save(final=True)

    def _train(self, interrupts: Interrupts) -> Stop:
        driver, settings = self._driver, self._settings
        total, log_every = settings.steps or 0, settings.log_every or 1
        evaluate_every = settings.evaluation.every or math.inf
        deadline = self._began + (settings.stop_after_seconds or math.inf)
        pace, saved = 1, -math.inf
        while True:
            if time.monotonic() - saved >= settings.checkpoint_seconds:
                with interrupts.held():
                    self._save()
                saved = time.monotonic()

            before, clock = driver.steps, time.monotonic()
            next_log, next_evaluation = (
                (before // every + 1) * every for every in (log_every, evaluate_every)
            )
            with interrupts.held():
                driver.advance(int(min(before + pace, next_log, next_evaluation, total)))
            rate = (driver.steps - before) / max(time.monotonic() - clock, 1e-6)
            pace = max(1, int(rate * SLICE_SECONDS))

            stop: Stop | None = None
            if driver.steps >= total or time.monotonic() >= deadline:
                stop = "steps" if driver.steps >= total else "time"
            evaluating = bool(stop) or driver.steps >= next_evaluation
            if evaluating or driver.steps >= next_log:
                line = self._measure(evaluating)
                with interrupts.held():
                    self._log(line)
                target = settings.stop_at_return
                if target is not None and line.get("eval/return_mean", -math.inf) >= target:
                    return "return"
            self._display.advance(driver.steps, _headline(self.metrics, settings))
            if stop:
                return stop

    def _measure(self, evaluating: bool) -> dict[str, float]:
        line = self._driver.take_metrics()
        if evaluating and self._evaluator is not None:
            self.evaluation = self._evaluator(self._driver.trained())
            line["eval/return_mean"] = self.evaluation.return_mean
            line["eval/length_mean"] = sum(self.evaluation.lengths) / self.evaluation.episodes
            if interval := self.evaluation.return_interval:
                line["eval/return_low"], line["eval/return_high"] = interval
        return line

    def _log(self, line: dict[str, float]) -> None:
        self._folder.log(self._progress() | line)
        self.metrics |= line
        for watch in list(self._watches):
            if warning := watch(self._driver.steps, line):
                self._display.warn(warning)
                self._watches.remove(watch)
        if math.isfinite(value := line.get(self._criterion, math.nan)):
            score = value if self._evaluator else -value
            if self._best_score is None or score >= self._best_score:
                self._best_score, self._best_steps = score, self._driver.steps
                self._unsaved_best = self._driver.trained(), self._progress()

    def _progress(self) -> dict[str, Any]:
        counts = {"updates": self._driver.updates, "env_steps": self._driver.env_steps}
        return {"seconds": round(self.seconds, 3), **counts}

    def _save(self, final: bool = False) -> None:
        steps, root = self._driver.steps, self._folder.path / checkpoints.FOLDER
        best_steps = steps if self._best_score is None else self._best_steps
        last, best = checkpoints.name_at(steps), checkpoints.name_at(best_steps)
        resume = {
            "steps": steps,
            "best_steps": best_steps,
            "best_score": self._best_score,
            "criterion": self._criterion,
            "log_bytes": self._folder.log_size(),
            "data": self._fingerprint,
        }
        try:
            if self._unsaved_best is not None and best != last:
                checkpoints.save(root / best, *self._unsaved_best)
            record = self._progress() | {"resume": resume}
            checkpoints.save(root / last, self._driver.trained(), record, self._driver.state)
            checkpoints.prune(self._folder.path, last, best)
        except (OSError, SafetensorError) as error:
            raise RunError(
                f"Cannot save to {root} ({error}). Make room there, then resume."
            ) from error
        self._unsaved_best, self.saved_steps = None, steps
        if self._experience is not None:
            self._experience.write(final)


def _headline(metrics: dict[str, float], settings: Settings) -> dict[str, float]:
    """The metrics worth a place beside the progress bar: returns, side losses, other losses."""
    shown = [name for name in metrics if name.endswith("return_mean")]
    shown += [name for name in metrics if name in [f"{r}/accuracy" for r in settings.rewards]]
    shown += [name for name in metrics if name.partition("/")[0] in settings.losses]
    shown += [name for name in metrics if name.endswith("loss")]
    return {name: metrics[name] for name in shown}
