"""One trial of a sweep, on whichever machine Tune has put it.

A trial is *finished* when `steps`, `stop_at_return`, `stop_after_seconds` or
`sweep.stop_after_iterations` ends it. If it has *failed*, its message is printed, and its traceback
is in its `trial.json`.
"""

import traceback
from collections.abc import Mapping

from tutelage.core.errors import InputError, RunError, TutelageError, describe
from tutelage.sweeps import payload
from tutelage.sweeps.folder import OUTCOME, Gauge, SweepFolder, is_sweep
from tutelage.sweeps.plan import Trial
from tutelage.sweeps.trainable import Running
from tutelage.sweeps.trial_thread import Report, TrialThread
from tutelage.system import files

BEAT_SECONDS = 1.0
"""Tune can stop a trial only between two steps, so none takes longer than this."""


class SweepTrial(Running):
    """It writes its own ending, so that it is finished whether or not the driver hears of it. A
    failure is an ending too, and leaves the process fit for the next trial."""

    def step(self) -> Report:
        if self.iteration == 0:
            return {"begun": False}  # Its variant may have been given up while it waited.
        self._thread = self._thread or TrialThread(self._work)
        return self._thread.next(BEAT_SECONDS) or {"begun": True}

    def _work(self, thread: TrialThread) -> Report:
        folder: SweepFolder = payload.unpack(self._job)
        trial = Trial(*self.config["trial"])
        if not is_sweep(folder.path):  # A machine that has joined since they were all asked.
            raise InputError(f"{folder.path} is not shared with the machine of this trial.")
        files.remove(folder.run_of(trial) / OUTCOME)
        try:
            _train(folder, trial, thread)
            outcome = folder.gauge(trial).outcome("finished", warnings=tuple(thread.warnings))
            if outcome.score is None:
                raise RunError(f"The trial logged no finite {folder.recorded.metric}.")
        except (Exception, SystemExit) as error:
            text = str(error) if isinstance(error, TutelageError) else describe(error)
            trace = "".join(traceback.format_exception(error))
            outcome = folder.gauge(trial).outcome("failed", error=text, traceback=trace)
        folder.end(trial, outcome)
        return {"done": True}


def _train(folder: SweepFolder, trial: Trial, thread: TrialThread) -> None:
    plan, values = folder.plan, folder.plan.values(trial)
    target, limit = plan.settings(trial.variant).stop_at_return, plan.sweep.stop_after_iterations
    gauge: Gauge | None = None

    def hear(line: Mapping[str, float]) -> bool:
        nonlocal gauge
        if gauge is None:  # Only now is the run's length settled. This line is in the log already.
            gauge = folder.gauge(trial)
        else:
            gauge.hear(line)
        if folder.recorded.metric not in line or not gauge.history:
            return False
        last = gauge.history[-1]
        if last.share < 1 and (target is None or last.score < target):
            thread.report(last._asdict())
        return limit is not None and len(gauge.history) >= limit

    thread.train(values, folder.run_of(trial), hear)
