"""The life of a run around its driver: logging, evaluating, saving and stopping."""

import math
import time
from collections.abc import Mapping, Sequence
from typing import Any, Literal, NamedTuple, Protocol, TypeAlias

from tutelage.core.errors import RunError
from tutelage.nets.trained import Trained
from tutelage.run import checkpoints
from tutelage.run.checkpoints import Checkpoint
from tutelage.run.display import Display
from tutelage.run.experience import Experience
from tutelage.run.folder import RunFolder
from tutelage.run.health import Watch
from tutelage.run.interrupts import Interrupts
from tutelage.run.judging import Judging
from tutelage.run.keeper import Keeper, Snapshot
from tutelage.run.listeners import Listener
from tutelage.run.settings import Settings
from tutelage.run.stages import Place

Stop: TypeAlias = Literal["steps", "time", "return", "callback"]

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


class Stage(NamedTuple):
    """Ready to train. Nothing in its `settings` is left to choose."""

    settings: Settings
    place: Place
    driver: Driver
    judging: Judging | None
    fingerprint: str
    experience: Experience | None
    watches: list[Watch]


class Clock:
    """The seconds that a run has trained, in this process and before."""

    def __init__(self) -> None:
        self.earlier, self.began = 0.0, time.monotonic()


class Loop:
    def __init__(self, stage: Stage, folder: RunFolder, display: Display, clock: Clock) -> None:
        self._stage, self._folder, self._display, self._clock = stage, folder, display, clock
        self._driver, self._settings, self._judging = stage.driver, stage.settings, stage.judging
        self._keeper = Keeper(folder.path, stage.place.name, stage.judging is not None)
        self._interrupts, self._watches = Interrupts(), list(stage.watches)
        self._listeners: Sequence[Listener] = ()
        self._asked_to_stop, self.saved_steps = False, 0
        self.metrics: dict[str, float] = {}
        """The latest value of each."""

    @property
    def seconds(self) -> float:
        return self._clock.earlier + time.monotonic() - self._clock.began

    def restore(self, checkpoint: Checkpoint) -> None:
        self._driver.state = checkpoint.state(self._driver.state)
        with checkpoints.reading(checkpoint.folder):
            resume = checkpoint.record["resume"]
            self._clock.earlier = float(checkpoint.record["seconds"])
            self._keeper.restore(resume)
            if self._judging is not None:
                self._judging.restore(list(map(float, resume["recent_returns"])))
            self._folder.cut_log(resume["log_bytes"])
        if self._stage.experience is not None:
            self._stage.experience.rewind(self._driver.steps)

    def inherit(self, evaluation: Mapping[str, float]) -> None:
        """The policy that the stage starts with is the best until another is better."""
        self._keeper.consider(self._snapshot(), evaluation)

    def run(self, listeners: Sequence[Listener]) -> Stop:
        """Train until a rule stops it. However it ends, the last sound state is saved."""
        self._listeners = listeners
        with self._interrupts:
            try:
                with self._display.progress(self._driver.steps, self._settings.steps or 0):
                    return self._train()
            except RunError as error:
                kept = f"The checkpoint at step {self._driver.steps:,} is sound."
                raise RunError(f"{error} {kept}") from error.__cause__
            finally:
                if not self._interrupts.forced:
                    self._save(final=True)

    def _train(self) -> Stop:
        driver, settings = self._driver, self._settings
        total, deadline = (
            settings.steps or 0,
            self._clock.began + (settings.stop_after_seconds or math.inf),
        )
        periods = settings.log_every, settings.evaluation.every, settings.keep_every
        pace, saved = 1, -math.inf
        while True:
            if time.monotonic() - saved >= settings.checkpoint_seconds:
                self._save()
                saved = time.monotonic()

            before, clock = driver.steps, time.monotonic()
            due = [(before // every + 1) * every if every else math.inf for every in periods]
            with self._interrupts.held():
                driver.advance(int(min(before + pace, *due, total)))
            rate = (driver.steps - before) / max(time.monotonic() - clock, 1e-6)
            pace = max(1, int(rate * SLICE_SECONDS))

            stop: Stop | None = None
            if driver.steps >= total or time.monotonic() >= deadline:
                stop = "steps" if driver.steps >= total else "time"
            logging, evaluating, keeping = (driver.steps >= step for step in due)
            if keeping:
                self._keeper.keep(self._snapshot())
            self._collect(wait=evaluating or bool(stop))
            if logging or evaluating or stop:
                stop = self._measure(evaluating or bool(stop), stop)
            if self._asked_to_stop:
                stop = self._heed_callback(stop, evaluated=evaluating)
            self._display.advance(driver.steps, _headline(self.metrics, settings))
            if stop:
                return stop

    def _heed_callback(self, stop: Stop | None, evaluated: bool) -> Stop:
        """The run ends with an evaluation of its last policy, and no later stage begins."""
        if not stop and self._judging is not None and (self._judging.playing or not evaluated):
            self._collect(wait=True)
            self._measure(True, "callback")
        return stop if stop and self._stage.place.is_last else "callback"

    def _measure(self, evaluating: bool, stop: Stop | None) -> Stop | None:
        """A return that is reached in the background stops the run at the next evaluation, and
        not when the news arrives, so that no result depends on a worker's speed."""
        judging, line, snapshot = self._judging, self._driver.take_metrics(), self._snapshot()
        if evaluating and judging is not None:
            judging.start(snapshot)
            if stop or judging.reached or not judging.in_background:
                line |= judging.collect(wait=True)
                stop = "return" if judging.reached else stop
        self._log(snapshot, line)
        return stop

    def _collect(self, wait: bool) -> None:
        judging = self._judging
        if judging and (played := judging.playing) and (line := judging.collect(wait)):
            self._log(played, line)

    def _log(self, snapshot: Snapshot, line: dict[str, float]) -> None:
        whole = snapshot.progress | {"seconds": round(self.seconds, 3)} | line
        with self._interrupts.held():
            self._folder.log(whole)
            self._keeper.consider(snapshot, line)
        self.metrics |= line
        for listen in self._listeners:
            self._asked_to_stop |= listen(snapshot.steps, whole)
        for watch in list(self._watches):
            if warning := watch(snapshot.steps, line):
                self._display.warn(warning)
                self._watches.remove(watch)

    def _snapshot(self) -> Snapshot:
        driver, place = self._driver, self._stage.place
        reached = place.after(driver.updates, driver.env_steps)
        counts = {"updates": reached.updates, "env_steps": reached.env_steps}
        counts |= {"stage": place.number} if place.of > 1 else {}
        return Snapshot(
            driver.steps, driver.trained(), {"seconds": round(self.seconds, 3), **counts}
        )

    def _save(self, final: bool = False) -> None:
        resume = {
            "recent_returns": [] if self._judging is None else self._judging.recent,
            "log_bytes": self._folder.log_size(),
            "data": self._stage.fingerprint,
            "place": self._stage.place,
        }
        with self._interrupts.held():
            self._keeper.save(self._snapshot(), self._driver.state, resume)
            self.saved_steps = self._driver.steps
            if self._stage.experience is not None:
                self._stage.experience.write(final)


def _headline(metrics: dict[str, float], settings: Settings) -> dict[str, float]:
    """The metrics worth a place beside the progress bar: returns, side losses, other losses."""
    shown = [name for name in metrics if name.endswith("return_mean")]
    shown += [name for name in metrics if name in [f"{r}/accuracy" for r in settings.rewards]]
    shown += [name for name in metrics if name.partition("/")[0] in settings.losses]
    shown += [name for name in metrics if name.endswith("loss")]
    return {name: metrics[name] for name in shown}
