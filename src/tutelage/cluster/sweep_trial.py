"""One trial of a sweep, on whichever machine Tune has put it."""

import traceback
from collections.abc import Mapping

from tutelage.cluster import luggage
from tutelage.cluster.errand import Errand, Report
from tutelage.cluster.trainable import Running
from tutelage.core import files
from tutelage.core.errors import InputError, RunError, TutelageError, describe
from tutelage.run.sweep_folder import OUTCOME, Gauge, Outcome, SweepFolder, is_sweep
from tutelage.run.sweep_plan import Trial

BEAT_SECONDS = 1.0
"""Tune can stop a trial only between two steps, so none takes longer than this."""


class SweepTrial(Running):
    """It writes its own ending, so that it is finished whether or not the driver hears of it. A
    failure is an ending too, and leaves the process fit for the next trial."""

    def step(self) -> Report:
        if self.iteration == 0:
            return {"begun": False}  # Its variant may have been given up while it waited.
        self._errand = self._errand or Errand(self._work)
        return self._errand.next(BEAT_SECONDS) or {"begun": True}

    def _work(self, errand: Errand) -> Report:
        folder: SweepFolder = luggage.unpack(self._parcel)
        trial = Trial(*self.config["trial"])
        if not is_sweep(folder.path):  # A machine that has joined since they were all asked.
            raise InputError(f"{folder.path} is not shared with the machine of this trial.")
        files.remove(folder.run_of(trial) / OUTCOME)
        try:
            _train(folder, trial, errand)
            score, steps = folder.gauge(trial).last
            if score is None:
                raise RunError(f"It logged no finite {folder.recorded.metric}.")
            outcome = Outcome("finished", score, steps, warnings=tuple(errand.warnings))
        except (Exception, SystemExit) as error:
            text = str(error) if isinstance(error, TutelageError) else describe(error)
            trace = "".join(traceback.format_exception(error))
            outcome = Outcome("failed", *folder.gauge(trial).last, text, trace)
        folder.end(trial, outcome)
        return {"done": True}


def _train(folder: SweepFolder, trial: Trial, errand: Errand) -> None:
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
            errand.report(last._asdict())
        return limit is not None and len(gauge.history) >= limit

    errand.train(values, folder.run_of(trial), hear)
