"""A run as a Trainable of Ray Tune."""

import math
import os
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import ray
from ray import tune

from tutelage.cluster.job import PackedJob
from tutelage.config.combining import combine, to_settings
from tutelage.config.settings import Settings
from tutelage.core.errors import InputError
from tutelage.core.terminal import one_message
from tutelage.sweeps import payload
from tutelage.sweeps.folder import LOSS, RETURN
from tutelage.sweeps.trial_thread import Report, TrialThread

POINTER = "run.txt"
"""All that a checkpoint of Tune's holds: the path of the run, which has its own."""


def bundles(settings: Settings, cpus: int, joined: bool) -> list[dict[str, float]]:
    """What a trial reserves. Its workers are reserved with it, all or nothing, since trials that
    had filled a cluster would otherwise wait for them for ever."""
    workers = settings.workers + settings.evaluation.workers
    each = settings.cluster.cpus if joined else 0
    return [{"CPU": cpus}, *({"CPU": each} for _ in range(workers if each else 0))]


class Running(tune.Trainable):
    """A class, and not a function, since Tune ends a function without waiting for it to save."""

    def setup(self, config: dict[str, Any], job: PackedJob) -> None:  # type: ignore[override]
        cpus = self.trial_resources.bundles[0].get("CPU", 1) if self.trial_resources else 1
        os.environ["PJRT_NPROC"] = str(math.ceil(cpus))  # XLA would take a thread for each core.
        if not ray.get_gpu_ids():
            os.environ["JAX_PLATFORMS"] = "cpu"
        self._job = job
        self._thread: TrialThread | None = None

    def cleanup(self) -> None:
        if self._thread is not None:
            self._thread.halt()
        self._thread = None

    def reset_config(self, new_config: dict[str, Any]) -> bool:
        self.cleanup()
        return True


class TutelageRun(Running):
    """The job holds the settings that a trial's own are laid over, and the folder of runs."""

    def setup(self, config: dict[str, Any], job: PackedJob) -> None:  # type: ignore[override]
        super().setup(config, job)
        self._run: str | None = None

    def step(self) -> Report:
        self._thread = self._thread or TrialThread(self._work)
        report = self._thread.next()
        assert report is not None
        self._run = report["run"]
        return report

    def save_checkpoint(self, checkpoint_dir: str) -> None:
        Path(checkpoint_dir, POINTER).write_text(self._run or "", encoding="utf-8")

    def load_checkpoint(self, checkpoint: Any) -> None:
        if Path(Path(checkpoint, POINTER).read_text("utf-8")).name != self.trial_id:
            raise InputError(
                "A run cannot go on from another trial's checkpoint, as population-based training "
                "asks. Use a scheduler that only stops or pauses trials."
            )

    def _work(self, thread: TrialThread) -> Report:
        base, out = payload.unpack(self._job)
        values = combine(base, self.config)
        settings, run = to_settings(values), out / self.trial_id
        evaluated = settings.env.id is not None and settings.evaluation.every != 0
        latest: Report = {"run": str(run)}

        def hear(line: Mapping[str, float]) -> None:
            latest.update(line)
            if RETURN in line if evaluated else LOSS in line or LOSS not in latest:
                thread.report(dict(latest))

        try:
            thread.train(values, run, hear)
        finally:
            for warning in thread.warnings:
                print(f"Warning: {one_message(warning)}", file=sys.stderr)
        return latest | {"done": True}


def trainable(base: Mapping[str, Any], out: Path) -> type:
    job = payload.pack((base, out), [to_settings(base)], travels=True)
    sizes = {key: base[key] for key in ("workers", "evaluation", "cluster") if key in base}

    def resources(config: Mapping[str, Any]) -> tune.PlacementGroupFactory:
        settings = to_settings(combine(sizes, config))
        return tune.PlacementGroupFactory(bundles(settings, 1, bool(settings.cluster.address)))

    made: Any = tune.with_resources(tune.with_parameters(TutelageRun, job=job), resources)
    return made  # type: ignore[no-any-return]
