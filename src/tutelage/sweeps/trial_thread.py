"""A run in a thread of its own, which goes on only while it is asked to, and saves when halted."""

import dataclasses
import queue
import threading
import time
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import Any, TypeAlias

from tutelage.config.combining import to_settings
from tutelage.config.settings import Settings
from tutelage.config.text import is_unnamed, leaves
from tutelage.run.result import Run
from tutelage.system import swap
from tutelage.system.display import Display
from tutelage.system.locks import is_locked

Report: TypeAlias = dict[str, Any]

LOCK_SECONDS = 60.0
"""For which the trial of a driver that was killed may go on holding its folder."""


class TrialThread(Display):
    """It is also the run's display, since that is called between slices of work, where the run
    can be saved. It shows nothing, and keeps the warnings."""

    def __init__(self, work: Callable[["TrialThread"], Report]) -> None:
        """What `work` returns is the last report."""
        super().__init__(quiet=True)
        self._reports = queue.SimpleQueue[Report | BaseException]()
        self._turns, self._halted, self._waiting = threading.Semaphore(0), False, False
        self._thread = threading.Thread(target=self._main, args=[work], daemon=True)
        self._thread.start()

    def next(self, seconds: float | None = None) -> Report | None:
        """Let the run go on to its next report. None if that takes longer than `seconds`."""
        if self._waiting:
            self._waiting = False
            self._turns.release()
        try:
            report = self._reports.get(timeout=seconds)
        except queue.Empty:
            return None
        if isinstance(report, BaseException):
            raise report
        self._waiting = True
        return report

    def halt(self) -> None:
        """As Ctrl-C would. It returns once the run is saved."""
        self._halted = True
        self._turns.release()
        self._thread.join()

    def train(self, values: Mapping[str, Any], out: Path, callback: Any) -> Run:
        """In the thread: start the run, or resume it if it has a checkpoint."""
        from tutelage.run import resuming, session
        from tutelage.store import layout

        deadline = time.monotonic() + LOCK_SECONDS
        while is_locked(out) and time.monotonic() < deadline:
            time.sleep(0.1)
        swap.settle(out)
        if layout.checkpoints_in(out):
            again = {k: v for k, v in leaves(values) if is_unnamed(v) or k.startswith("cluster.")}
            return resuming.resume(out, again, self, callback, _make_cluster, vouched=values)
        return session.start(
            to_settings({**values, "out": out}), True, self, callback, _make_cluster
        )

    def report(self, report: Report) -> None:
        """In the thread: hand a report over, and wait for the answer."""
        if not self._halted:
            self._reports.put(report)
            self._turns.acquire()
        self._heed()

    def advance(self, done: int, metrics: Mapping[str, float]) -> None:
        self._heed()

    def warn(self, text: str) -> None:
        if text not in self.warnings:
            self.warnings.append(text)

    def _heed(self) -> None:
        if self._halted:
            raise KeyboardInterrupt

    def _main(self, work: Callable[["TrialThread"], Report]) -> None:
        try:
            self._reports.put(work(self))
        except BaseException as error:
            self._reports.put(error)


def _make_cluster(settings: Settings, display: Display, stack: ExitStack) -> Any:
    """The trial holds the CPUs of its workers already, so they ask for none."""
    from tutelage.cluster.ray_cluster import RayCluster

    if not (settings.workers or (settings.evaluation.workers and settings.cluster.address)):
        return None
    unreserved = dataclasses.replace(settings.cluster, cpus=0.0)
    return RayCluster(dataclasses.replace(settings, cluster=unreserved), display, stack)
