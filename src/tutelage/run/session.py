"""Starting a run or resuming one, and seeing it through."""

from collections.abc import Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from tutelage.core import fields, files, registry
from tutelage.core.errors import InputError
from tutelage.run import checkpoints, paying
from tutelage.run.assembly import Assembly
from tutelage.run.checkpoints import Checkpoint
from tutelage.run.compile_cache import use_compile_cache
from tutelage.run.display import Display
from tutelage.run.folder import RunFolder
from tutelage.run.judging import Judging
from tutelage.run.loop import Loop
from tutelage.run.result import Run
from tutelage.run.settings import CONFIG, Settings, combine, entries_in, read_config, to_settings

FIXED = (
    "algo", "init", "clone_updates", "seed", "envs", "action_units", "action_bounds", "out",
    "learner.hidden", "learner.activation", "learner.layer_norm", "learner.critic_activation",
    "learner.reward_scale", "explore.name", "trunk.options", "trunk.shared", "policy",
)  # fmt: skip
"""Settings that a run cannot change once it has begun."""


def start(settings: Settings, force: bool, display: Display) -> Run:
    if settings.out is not None:
        files.check_free(files.as_path(settings.out), force)
    use_compile_cache()
    with ExitStack() as stack:
        assembly = Assembly(settings, display, stack, resumed=None)
        folder = RunFolder(files.as_path(assembly.settings.out))
        folder.check_inputs_survive(assembly.settings)
        stack.enter_context(folder.locked())
        folder.clear()
        folder.cut_log(0)
        return _train(assembly, folder)


def resume(path: Path, changes: Mapping[str, Any], display: Display) -> Run:
    folder, changes = RunFolder(path), combine(changes)
    Checkpoint.find(path)  # Before locking, which would make the folder.
    use_compile_cache()
    with ExitStack() as stack:
        stack.enter_context(folder.locked())
        checkpoint, before = Checkpoint.find(path), read_config(path / CONFIG)
        _check_changes(before, changes)
        settings = to_settings(combine(before, changes, {"out": path}))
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
        assembly = Assembly(settings, display, stack, checkpoint)
        owners = [changes, *entries_in(changes)]
        named_again = any(owner.get("data", {}).keys() - {"turnover"} for owner in owners)
        if not named_again and assembly.library.fingerprint() != data:
            raise InputError(
                f"The data of {path} has changed since it was trained. Restore it, or accept the "
                "change by naming the data again: --set data=PATH."
            )
        return _train(assembly, folder)


def _train(assembly: Assembly, folder: RunFolder) -> Run:
    settings, display, driver = assembly.settings, assembly.display, assembly.driver
    judging = None if assembly.evaluator is None else Judging(assembly.evaluator, settings)
    fingerprint, experience = assembly.library.fingerprint(), assembly.experience
    loop = Loop(
        driver, settings, folder, judging, display, fingerprint, experience, assembly.watches
    )
    if assembly.resumed is not None:
        loop.restore(assembly.resumed)
    folder.write_config(settings)
    try:
        stopped = loop.run()
    except KeyboardInterrupt:
        command = f"tutelage resume {files.quoted(folder.path)}"
        display.note(f"Interrupted. To go on from step {loop.saved_steps:,}: {command}")
        raise
    if driver.updates == 0:
        display.warn("The run ended before its first update. Give it more --steps.")
    returns = None if assembly.dataset is None else assembly.dataset.returns
    run = Run(
        path=folder.path,
        updates=driver.updates,
        env_steps=driver.env_steps,
        seconds=loop.seconds,
        stopped=stopped,
        evaluation=None if judging is None else judging.latest,
        demonstration_return=None if returns is None else float(returns.mean()),
        metrics=loop.metrics,
        warnings=tuple(display.warnings),
    )
    display.note(str(run))
    return run


def _check_changes(before: Mapping[str, Any], changes: Mapping[str, Any]) -> None:
    after = combine(before, changes)
    keys = ("from", *paying.FIXED)
    of_rewards = [f"rewards.{name}.{key}" for name in before.get("rewards", {}) for key in keys]
    for name in (*FIXED, *of_rewards):
        old: Any = before
        new: Any = after
        for key in name.split("."):
            old, new = (side.get(key) if isinstance(side, Mapping) else None for side in (old, new))
        if old != fields.dump(new) and registry.UNNAMED not in str(old):
            raise InputError(f"A run cannot change '{name}' once it has begun. Train a new one.")
