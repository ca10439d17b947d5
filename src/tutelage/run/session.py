"""Putting a run together, new or resumed, and seeing it through."""

import contextlib
import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from tutelage.core import files, registry
from tutelage.core.errors import InputError
from tutelage.data.dataset import Dataset
from tutelage.data.fit import check_fit
from tutelage.envs.stepper import Stepper
from tutelage.judge.greedy import greedy_player
from tutelage.judge.rollouts import Evaluation, roll_out
from tutelage.nets.normalizer import Statistics
from tutelage.nets.policy import Trained
from tutelage.run import checkpoints, plan, task
from tutelage.run.checkpoints import Checkpoint
from tutelage.run.compile_cache import use_compile_cache
from tutelage.run.demonstrations import Demonstrations, Recordings
from tutelage.run.display import Display
from tutelage.run.folder import RunFolder
from tutelage.run.loop import Evaluator, Loop
from tutelage.run.offline import OfflineDriver
from tutelage.run.result import Run
from tutelage.run.settings import CONFIG, Settings, combine, read_config, to_settings
from tutelage.run.ticker import Ticker

EVALUATION_SEED = 500_000
"""Added to the run's seed, so that evaluation has starts of its own."""

FIXED = (
    "algo", "seed", "action_units", "action_bounds", "out",
    "learner.hidden", "learner.activation", "learner.layer_norm", "trunk.options",
)  # fmt: skip
"""Settings that a run cannot change once it has begun."""


def start(settings: Settings, force: bool, display: Display) -> Run:
    settings = plan.choose_algo(settings, display)
    out = files.unused(registry.name_of(settings.algo)) if settings.out is None else settings.out
    folder = RunFolder(Path(out if isinstance(out, os.PathLike) else str(out)).expanduser())
    files.check_free(folder.path, force)
    with contextlib.ExitStack() as stack:
        session = _assemble(settings, folder, None, display, stack)
        stack.enter_context(folder.locked())
        folder.clear()
        folder.cut_log(0)
        return session.finish(folder, display)


def resume(path: Path, changes: Mapping[str, Any], display: Display) -> Run:
    folder, changes = RunFolder(path), combine(changes)
    Checkpoint.find(path)
    with contextlib.ExitStack() as stack:
        stack.enter_context(folder.locked())
        checkpoint, before = Checkpoint.find(path), read_config(path / CONFIG)
        _check_changes(before, changes)
        settings = to_settings(combine(before, changes))
        with checkpoints.reading(checkpoint.folder):
            done, data = (checkpoint.record["resume"][key] for key in ("steps", "data"))
        if "steps" in changes and (settings.steps or 0) < done:
            raise InputError(
                f"{path} has made {done:,} steps already, and --steps is the run's total. "
                "Give a larger number."
            )
        if (settings.steps or 0) <= done:
            display.note(f"{path} has made its {done:,} steps. Give a larger --steps to go on.")
            return Run.unchanged(path, checkpoint.record)
        session = _assemble(settings, folder, checkpoint, display, stack)
        if "data" not in changes and session.fingerprint != data:
            raise InputError(
                f"The data of {path} has changed since it was trained. Restore it, or accept the "
                "change by naming the data again: --set data=PATH."
            )
        session.loop.restore(checkpoint)
        return session.finish(folder, display)


@dataclass(frozen=True)
class _Session:
    settings: Settings
    driver: OfflineDriver
    loop: Loop
    dataset: Dataset
    fingerprint: str

    def finish(self, folder: RunFolder, display: Display) -> Run:
        folder.write_config(self.settings)
        try:
            stopped = self.loop.run()
        except KeyboardInterrupt:
            display.note(f"Interrupted. To go on: tutelage resume {files.quoted(folder.path)}")
            raise
        returns = self.dataset.returns
        run = Run(
            path=folder.path,
            updates=self.driver.updates,
            env_steps=self.driver.env_steps,
            seconds=self.loop.seconds,
            stopped=stopped,
            evaluation=self.loop.evaluation,
            demonstration_return=None if returns is None else float(returns.mean()),
            metrics=self.loop.metrics,
            warnings=tuple(display.warnings),
        )
        display.note(str(run))
        return run


def _assemble(
    settings: Settings,
    folder: RunFolder,
    checkpoint: Checkpoint | None,
    display: Display,
    stack: contextlib.ExitStack,
) -> _Session:
    """Make every part. Whatever can be refused is refused here, before anything is written."""
    use_compile_cache()
    learner = plan.make_part("learner", settings.algo, settings.learner, "learner.")
    stepper = None
    if settings.env.id is not None:
        stepper = stack.enter_context(Stepper(settings.env, settings.evaluation.copies))
    recordings = Recordings(settings.data, settings.seed)
    dataset = recordings.dataset
    for warning in dataset.warnings:
        display.warn(warning)

    earlier = None if checkpoint is None else checkpoint.policy(settings.trunk.name)
    if earlier is None:
        blueprint = task.choose_blueprint(settings, dataset, stepper, display)
    else:
        blueprint = earlier.blueprint
        check_fit(dataset, blueprint.observations, blueprint.actions, "the run")
        if stepper is not None:
            task.check_playable(blueprint, stepper)
    normalized = task.check_units(settings.action_units, dataset, blueprint.actions, display)
    demonstrations = Demonstrations(recordings, blueprint, normalized, hold_out=True)
    statistics = Statistics.empty(blueprint.observations).add(demonstrations.host.obs)
    statistics = statistics if earlier is None else earlier.statistics
    settings = plan.complete(settings, learner, blueprint, demonstrations.rows)
    display.note(demonstrations.summary())

    state = learner.init(blueprint, np.random.default_rng([settings.seed, 0]))
    ticker = Ticker(learner, state, looped=not plan.has_images(blueprint))
    driver = OfflineDriver(learner, ticker, blueprint, statistics, demonstrations, settings.seed)
    evaluator = _evaluator(settings, stepper) if stepper and settings.evaluation.every else None
    fingerprint = demonstrations.fingerprint()
    loop = Loop(driver, settings, folder, evaluator, display, fingerprint)
    return _Session(settings, driver, loop, dataset, fingerprint)


def _evaluator(settings: Settings, stepper: Stepper) -> Evaluator:
    def evaluate(trained: Trained) -> Evaluation:
        seed = EVALUATION_SEED + settings.seed
        return roll_out(stepper, greedy_player(trained), settings.evaluation.episodes, seed)

    return evaluate


def _check_changes(before: Mapping[str, Any], changes: Mapping[str, Any]) -> None:
    after = combine(before, changes)
    for name in FIXED:
        old: Any = before
        new: Any = after
        for key in name.split("."):
            old, new = (side.get(key) if isinstance(side, Mapping) else None for side in (old, new))
        if old != (list(new) if isinstance(new, tuple) else new) and registry.UNNAMED not in str(
            old
        ):
            raise InputError(f"A run cannot change '{name}' once it has begun. Train a new one.")
