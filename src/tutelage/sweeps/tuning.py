"""Handing the trials of a sweep to Ray Tune. None of Tune's state is kept, or needed to resume.

With `sweep.stop_early`, Tune's ASHA scheduler looks at a variant's first seed a quarter and half of
the way through. It stops that seed if it is below the median of those that got there before, by
success rate and then by return. The variant's other seeds are then *stopped* or *skipped* too, so a
variant is ranked on all its seeds or not at all. A slow starter may be lost in this way. With
several trials at once, which are stopped depends on their timing.
"""

import logging
import os
import shutil
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple, cast
from unittest import mock

from ray import tune
from ray.tune.schedulers import ASHAScheduler, FIFOScheduler

from tutelage.cluster.job import PackedJob
from tutelage.core.errors import RunError, describe
from tutelage.sweeps.folder import RETURN, SWEEP, Outcome, SweepFolder
from tutelage.sweeps.plan import Trial, label
from tutelage.sweeps.results import metric_name
from tutelage.sweeps.trial import SweepTrial
from tutelage.system import stopping
from tutelage.system.display import Display

QUIET = {
    "RAY_AIR_NEW_OUTPUT": "0",
    "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1",
    "TUNE_DISABLE_SIGINT_HANDLER": "1",
    "TUNE_GLOBAL_CHECKPOINT_S": "1000000000",
    "TUNE_RESULT_BUFFER_LENGTH": "1",
}

SUCCESS_WEIGHT = 1e12
"""ASHA takes one number. With this weight, returns decide only between equal success rates."""


def tune_trials(
    folder: SweepFolder,
    job: PackedJob,
    needs: Mapping[Trial, list[dict[str, float]]],
    at_once: int | None,
    display: Display,
) -> None:
    """Run the trials of `needs`, in their order. On Ctrl-C, each is saved first."""
    trials, total = list(needs), len(folder.plan.trials)

    def resources(config: Mapping[str, Any]) -> tune.PlacementGroupFactory:
        return tune.PlacementGroupFactory(needs[Trial(*config["trial"])])

    trainable = tune.with_parameters(SweepTrial, job=job)
    with ExitStack() as stack:
        storage = stack.enter_context(tempfile.TemporaryDirectory(prefix="tutelage-"))
        stack.enter_context(_quiet())
        stack.enter_context(display.progress(total - len(trials), total))
        stack.enter_context(stopping.heeded())
        watch = _Watch(folder, display, total - len(trials))
        stack.callback(watch.tidy)
        try:
            with stopping.held():
                tune.run(
                    tune.with_resources(trainable, resources),
                    config={"trial": tune.grid_search(list(map(tuple, trials)))},
                    scheduler=FirstSeeds(folder) if folder.plan.sweep.stop_early else None,
                    max_concurrent_trials=at_once,
                    reuse_actors=True,
                    callbacks=[watch],
                    storage_path=storage,
                    name=Path(storage).name,
                    raise_on_failed_trial=False,
                    verbose=0,
                )
        except _Interrupted:
            raise KeyboardInterrupt from None


class _Contestant(NamedTuple):
    """Stands for one of Tune's trials, under a name that lasts from one resume to the next."""

    trial_id: int


class FirstSeeds(FIFOScheduler):
    """Lets Tune's ASHA judge each variant by its first seed, at a quarter and at half of its run.
    If every seed were judged, only a variant's luckier ones would be left to be ranked."""

    def __init__(self, folder: SweepFolder) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self._folder, self._first = folder, folder.plan.seeds[0]
        mode = "max" if folder.recorded.metric == RETURN else "min"
        self._asha = cast(Any, ASHAScheduler)(
            "percent", "score", mode, 100, 25, reduction_factor=2, stop_last_trials=False
        )
        for variant in folder.plan.variants:
            self._asha.on_trial_add(None, _Contestant(variant))
            for score, _, share, success in folder.gauge(Trial(variant, self._first)).history:
                self._judge(variant, score, min(share, 0.99), success)

    def on_trial_result(self, tune_controller: Any, trial: Any, result: dict[str, Any]) -> str:
        variant, seed = own = Trial(*trial.config["trial"])
        if seed != self._first:
            return self.STOP if self._folder.is_given_up(variant) else self.CONTINUE
        score, success = result.get("score"), result.get("success")
        if score is None or self._judge(variant, score, result["share"], success):
            return self.CONTINUE
        self._folder.end(own, Outcome("stopped", score, result["steps"], success=success))
        return self.STOP

    def _judge(self, variant: int, score: float, share: float, success: float | None) -> bool:
        """Whether it may go on."""
        if success and self._folder.recorded.by_success:
            score += SUCCESS_WEIGHT * success
        result = {"percent": 100 * share, "score": score}
        return bool(self._asha.on_trial_result(None, _Contestant(variant), result) != self.STOP)


class _Interrupted(Exception):
    """Tune stops its trials in good order on an Exception, and not on KeyboardInterrupt."""


class _Watch(tune.Callback):
    def __init__(self, folder: SweepFolder, display: Display, done: int) -> None:
        self._folder, self._display = folder, display
        self._done, self._total = done, len(folder.plan.trials)
        self._trials: Sequence[Any] = ()

    def on_step_end(self, iteration: int, trials: list[Any], **info: Any) -> None:
        self._trials = trials
        if stopping.is_requested():
            raise _Interrupted
        if not (self._folder.path / SWEEP).exists():
            raise RunError(f"{self._folder.path} was moved or deleted while its trials ran.")

    def on_trial_error(self, iteration: int, trials: list[Any], trial: Any, **info: Any) -> None:
        error = trial.get_error()
        cause = describe(getattr(error, "cause", None) or error)
        outcome = Outcome("failed", error=f"Its process was lost ({cause}).", traceback=str(error))
        if self._folder.ending(own := Trial(*trial.config["trial"])) is None:
            self._folder.end(own, outcome)
        self.on_trial_complete(iteration, trials, trial)

    def on_trial_complete(self, iteration: int, trials: list[Any], trial: Any, **info: Any) -> None:
        folder, own = self._folder, Trial(*trial.config["trial"])
        outcome, self._done = folder.outcome(own), self._done + 1
        text = f"{self._done}/{self._total}  {folder.run_of(own).name} {outcome.status}"
        if outcome.status != "failed" and outcome.score is not None:
            text += f" with a {metric_name(folder.recorded.metric)} of {outcome.score:.4g}"
            text += "" if outcome.success is None else f" and {outcome.success:.1%} success"
        values = label(folder.plan.variants[own.variant])
        text += f" ({values})" * bool(values)
        self._display.note(text + f": {outcome.error}" * bool(outcome.error))
        self._display.advance(self._done, {})

    def tidy(self) -> None:
        """Tune has a second copy of its state, among Ray's logs."""
        for trial in self._trials[:1]:
            staged = Path(trial.storage.experiment_driver_staging_path)
            shutil.rmtree(staged.parent, ignore_errors=True)
            with suppress(OSError):
                staged.parent.parent.rmdir()


@contextmanager
def _quiet() -> Iterator[None]:
    """Tune's advice is about its own way of resuming, and its own files."""
    logger = logging.getLogger("ray.tune")
    level = logger.level
    logger.setLevel(logging.CRITICAL)
    try:
        with mock.patch.dict(os.environ, QUIET):
            yield
    finally:
        logger.setLevel(level)
