"""The life of a run around its driver: logging, evaluating, saving and stopping."""

import math
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Literal, NamedTuple, TypeAlias

from tutelage.config.settings import Settings
from tutelage.core import fields
from tutelage.core.errors import RunError
from tutelage.core.form import Form
from tutelage.envs.unity.parameters import LESSON
from tutelage.judge.improvement import Improvement
from tutelage.judge.rollouts import Evaluation
from tutelage.nets.trained import Trained
from tutelage.store import experience
from tutelage.store.arrays import reading
from tutelage.store.checkpoint_manager import CheckpointManager, Snapshot
from tutelage.store.checkpoints import Checkpoint
from tutelage.store.folder import RunFolder, log_size, strict
from tutelage.store.loggers import Listener
from tutelage.system import stopping
from tutelage.system.display import Display
from tutelage.training.stage import Stage
from tutelage.training.verdict import Verdict

Stop: TypeAlias = Literal["steps", "time", "return", "callback"]

SLICE_SECONDS = 0.25
"""About how long the driver works between looks at the clock and at Ctrl-C."""


class Clock:
    """The seconds that a run has trained, in this process and before."""

    def __init__(self) -> None:
        self.earlier, self.began = 0.0, time.monotonic()


class Due(NamedTuple):
    """A line of the log whose step has been reached. A run that stops before the line is written
    saves it, and completes it when it is resumed."""

    line: dict[str, float]
    evaluating: bool


class Loop:
    def __init__(self, stage: Stage, folder: RunFolder, display: Display, clock: Clock) -> None:
        self.verdict: Verdict | None = None
        """One that is still to be given when the stage ends."""
        self.improvement: Improvement | None = None
        self._stage, self._folder, self._display, self._clock = stage, folder, display, clock
        self._driver, self._settings, self._evaluations = (
            stage.driver,
            stage.settings,
            stage.evaluations,
        )
        self._checkpoints = CheckpointManager(stage.place.name, stage.evaluations is not None)
        self._watches = list(stage.watches)
        self._due: Due | None = None
        stage.datasets.fingerprints()  # The first takes long, and a stop need not wait for it here.
        if stage.experience is not None:
            stage.experience.write_with = folder.write
        self._listeners: Sequence[Listener] = ()
        self._asked_to_stop, self.saved_steps = False, 0
        self.metrics: dict[str, float] = {}
        """The latest value of each."""

    @property
    def seconds(self) -> float:
        return self._clock.earlier + time.monotonic() - self._clock.began

    @property
    def trained(self) -> Trained:
        return self._snapshot().trained

    @property
    def is_over(self) -> bool:
        return self._driver.steps >= (self._settings.steps or 0) and self._due is None

    def restore(self, checkpoint: Checkpoint) -> None:
        """The driver has the checkpoint's state already."""
        with reading(checkpoint.folder):
            resume = checkpoint.record["resume"]
            self._clock.earlier = float(checkpoint.record["seconds"])
            self._checkpoints.restore(resume)
            if self._evaluations is not None:
                recent = list(map(float, resume["recent_returns"]))
                episodes = list(map(float, resume.get("recent_episode_returns", ())))
                self._evaluations.restore(recent, episodes, resume.get("success_rate"))
            if self._stage.tuning is not None:
                self._stage.tuning.restore(fields.build(Form, checkpoint.form))
            if due := resume.get("due"):
                line = {k: math.nan if v is None else float(v) for k, v in due["line"].items()}
                self._due = Due(line, bool(due["evaluating"]))
            log_bytes, judged = int(resume["log_bytes"]), resume.get("judged")
        self._folder.cut_log(log_bytes)
        if self._evaluations is not None and judged is not None:
            kept = Checkpoint.at(self._folder.work.path, judged, self._stage.place.name)
            progress = {key: kept.record[key] for key in self._snapshot().progress}
            self._evaluations.start(
                Snapshot(judged, kept.policy(self._settings.trunk.name), progress)
            )
        if self._stage.experience is not None:
            self._folder.write(lambda run: experience.end_at(run, checkpoint.record["env_steps"]))

    def inherit(self, evaluation: Mapping[str, float]) -> None:
        """The policy that the stage starts with is the best until another is better."""
        self._checkpoints.consider(self._snapshot(), evaluation)
        if self._evaluations is not None:
            self._evaluations.success_rate = evaluation.get("eval/success_rate")

    def run(self, listeners: Sequence[Listener]) -> Stop:
        """Train until a rule stops it. However it ends, the last sound state is saved."""
        self._listeners = listeners
        with stopping.heeded():
            try:
                with self._display.progress(self._driver.steps, self._settings.steps or 0):
                    return self._train()
            except RunError as error:
                kept = f"The checkpoint at step {self._driver.steps:,} is sound."
                raise RunError(f"{error} {kept}") from error.__cause__
            finally:
                if not stopping.is_forced():
                    self._save_at_end()

    def _train(self) -> Stop:
        driver, settings = self._driver, self._settings
        deadline = self._clock.began + (settings.stop_after_seconds or math.inf)
        pace, saved = 1, -math.inf
        while True:
            if time.monotonic() - saved >= settings.checkpoint_seconds:
                self.save()
                saved = time.monotonic()
            stopping.check()
            with stopping.held():
                if self._due is None:
                    pace = self._advance(pace)
                stop: Stop | None = "time" if time.monotonic() >= deadline else None
                stop = "steps" if driver.steps >= (settings.steps or 0) else stop
                if stop:
                    self._fall_due(evaluating=True)

            evaluating = self._due is not None and self._due.evaluating
            self._collect(wait=evaluating)
            if stop == "steps":
                self._tune()
                self._judge()  # If that is interrupted, the last line is still due on resuming.
            stop = self._measure(stop)
            if self._asked_to_stop:
                stop = self._heed_callback(stop, evaluated=evaluating)
            self._display.advance(driver.steps, _headline(self.metrics, settings))
            if stop:
                self._judge()
                return stop

    def _advance(self, pace: int) -> int:
        """Work for a slice of about so many steps, and give the pace for the next."""
        driver, settings = self._driver, self._settings
        before, clock = driver.steps, time.monotonic()
        periods = settings.log_every, settings.evaluation.every, settings.keep_every
        due = [(before // every + 1) * every if every else math.inf for every in periods]
        driver.advance(int(min(before + pace, *due, settings.steps or 0)))
        rate = (driver.steps - before) / max(time.monotonic() - clock, 1e-6)
        logging, evaluating, keeping = (driver.steps >= step for step in due)
        if keeping:
            self._checkpoints.keep(self._snapshot())
        if logging or evaluating:
            self._fall_due(evaluating)
        return max(1, int(rate * SLICE_SECONDS))

    def _fall_due(self, evaluating: bool) -> None:
        self._due = Due(self._due.line if self._due else self._driver.take_metrics(), evaluating)

    def _tune(self) -> None:
        """Before the last evaluation. If it is interrupted, its line is still due on resuming."""
        if (tuning := self._stage.tuning) is not None and self._due is not None:
            self._due.line.update(tuning.run(self._driver.trained(), self._display))

    def _judge(self) -> None:
        if self.verdict is not None:
            snapshot, length = self._snapshot(), self.metrics.get("eval/length_mean", 0)
            steps = int(snapshot.progress["env_steps"])
            self.improvement = self.verdict.run(snapshot.trained, steps, length, self._display)
            self.verdict = None

    def _heed_callback(self, stop: Stop | None, evaluated: bool) -> Stop:
        """The run ends with an evaluation of its last policy, and no later stage begins."""
        if (
            not stop
            and self._evaluations is not None
            and (self._evaluations.pending or not evaluated)
        ):
            self._collect(wait=True)
            self._fall_due(evaluating=True)
            self._measure("callback")
        return stop if stop and self._stage.place.is_last else "callback"

    def _measure(self, stop: Stop | None) -> Stop | None:
        """Write the line that is due. A return that is reached in the background stops the run at
        the next evaluation, and not when the news arrives, so that no result depends on a worker's
        speed."""
        if self._due is None:
            return stop
        evaluations, snapshot, found = self._evaluations, self._snapshot(), None
        if self._due.evaluating and evaluations is not None:
            evaluations.start(snapshot)
            if stop or evaluations.reached or not evaluations.in_background:
                found = evaluations.result(wait=True)
        with stopping.held():
            line = self._write(snapshot, self._due.line, found)
            self._due = None
            self._tell(snapshot, line)
        return "return" if found and evaluations and evaluations.reached else stop

    def _collect(self, wait: bool) -> None:
        evaluations = self._evaluations
        if evaluations and (pending := evaluations.pending) and (found := evaluations.result(wait)):
            with stopping.held():
                self._tell(pending, self._write(pending, {}, found))

    def _write(
        self, snapshot: Snapshot, line: dict[str, float], found: Evaluation | None
    ) -> dict[str, float]:
        """Gives the whole line."""
        if found is not None and self._evaluations is not None:
            line = line | self._evaluations.count(found)
        whole = snapshot.progress | {"seconds": round(self.seconds, 3)} | line
        self._folder.log(whole)
        self._checkpoints.consider(snapshot, line)
        self.metrics |= line
        return whole

    def _tell(self, snapshot: Snapshot, line: dict[str, float]) -> None:
        for listen in self._listeners:
            self._asked_to_stop |= listen(snapshot.steps, line)
        for watch in list(self._watches):
            if warning := watch(snapshot.steps, line):
                self._display.warn(warning)
                self._watches.remove(watch)

    def _snapshot(self) -> Snapshot:
        driver, place = self._driver, self._stage.place
        reached = place.after(driver.updates, driver.env_steps)
        counts = {"updates": reached.updates, "env_steps": reached.env_steps}
        counts |= {"stage": place.number} if place.of > 1 else {}
        if (curriculum := self._stage.curriculum) is not None:
            counts |= {LESSON + name: number for name, number in curriculum.lessons.items()}
        trained, tuning = driver.trained(), self._stage.tuning
        trained = trained if tuning is None else tuning.applied(trained)
        return Snapshot(driver.steps, trained, {"seconds": round(self.seconds, 3), **counts})

    def save(self) -> None:
        stage, due, snapshot = self._stage, self._due, self._snapshot()
        judged = None if self._evaluations is None else self._evaluations.pending
        if judged is not None and due is not None and judged.steps == snapshot.steps:
            judged = None  # The line that is due starts it again.
        resume = {
            "recent_returns": [] if self._evaluations is None else self._evaluations.recent,
            "recent_episode_returns": self._evaluations.episodes if self._evaluations else [],
            "success_rate": self._evaluations and self._evaluations.success_rate,
            "place": stage.place,
            "improvement": self.improvement and vars(self.improvement),
            "due": due and {"line": strict(due.line), "evaluating": due.evaluating},
            "judged": judged and judged.steps,
            **stage.datasets.fingerprints(),
        }

        def save(run: Path) -> None:
            if stage.experience is not None:
                stage.experience.write(run)
            logged = {"log_bytes": log_size(run)}
            self._checkpoints.save(run, snapshot, self._driver.state, resume | logged, judged)
            experience.forget_unfinished_before(run, snapshot.progress["env_steps"])

        with stopping.held():
            self._folder.write(save)
            self.saved_steps = snapshot.steps

    def _save_at_end(self) -> None:
        """A line that is still due is written as far as it goes, after the checkpoint's end of
        the log, so that resuming replaces it."""
        with stopping.held():
            self.save()
            progress = self._snapshot().progress
            if self._due is not None:
                self._folder.log(progress | self._due.line)
            if self._stage.experience is not None:
                self._folder.write(lambda run: experience.end_at(run, progress["env_steps"]))


def _headline(metrics: dict[str, float], settings: Settings) -> dict[str, float]:
    """The metrics worth a place beside the progress bar: successes, returns, then losses."""
    shown = [name for name in metrics if name.endswith("/success_rate")]
    shown += [name for name in metrics if name.endswith("return_mean")]
    shown += [name for name in metrics if name in [f"{r}/accuracy" for r in settings.rewards]]
    shown += [name for name in metrics if name.partition("/")[0] in settings.losses]
    shown += [name for name in metrics if name.endswith("loss")]
    return {name: metrics[name] for name in shown}
