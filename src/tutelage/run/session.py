"""Starting a run or resuming one, and seeing it through."""

import dataclasses
from collections.abc import Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from tutelage.core import fields, files, registry
from tutelage.core.errors import InputError
from tutelage.core.terminal import quoted
from tutelage.run import checkpoints, listeners, paying, plan, presets, stages
from tutelage.run.assembly import Assembly
from tutelage.run.checkpoints import Checkpoint
from tutelage.run.commons import Commons, Hiring
from tutelage.run.device import device, use_compile_cache
from tutelage.run.display import Display
from tutelage.run.folder import RunFolder
from tutelage.run.loop import Clock, Loop, Stage, Stop
from tutelage.run.result import Run
from tutelage.run.settings import CONFIG, Settings, combine, entries_in, read_config, to_settings
from tutelage.run.stages import Handover, Place

FIXED = (
    "algo", "init", "seed", "envs", "action_units", "action_bounds", "out",
    "learner.hidden", "learner.activation", "learner.layer_norm", "learner.critic_activation",
    "learner.reward_scale", "explore.name", "trunk.options", "trunk.shared", "policy",
    "guard.episodes", "guard.by",
)  # fmt: skip
"""Settings that a run cannot change once it has begun."""


def start(settings: Settings, force: bool, display: Display, callback: Any, hire: Hiring) -> Run:
    if settings.out is not None:
        files.check_free(files.as_path(settings.out), force)
    use_compile_cache()
    with ExitStack() as stack:
        commons = Commons(settings, display, stack, hire)
        asked, settings = settings.algo, presets.expand(settings, commons)
        out = settings.out or files.unused(registry.name_of(asked or settings.algo))
        settings = dataclasses.replace(settings, out=out)
        session = Session(settings, commons, callback, resumed=None)
        if len(session.stages) > 1:
            display.note(f"The plan:\n{stages.describe(session.stages)}")
        folder = RunFolder(files.as_path(settings.out))
        folder.check_inputs_survive(stages.join(session.stages))
        stack.enter_context(folder.locked())
        folder.clear()
        folder.cut_log(0)
        return session.train(folder)


def resume(
    path: Path, changes: Mapping[str, Any], display: Display, callback: Any, hire: Hiring
) -> Run:
    folder, changes = RunFolder(path), combine(changes)
    Checkpoint.find(path)  # Before locking, which would make the folder.
    use_compile_cache()
    with ExitStack() as stack:
        stack.enter_context(folder.locked())
        checkpoint, before = Checkpoint.find(path), read_config(path / CONFIG)
        _check_changes(before, changes)
        settings = to_settings(combine(before, changes, {"out": path}))
        with checkpoints.reading(checkpoint.folder):
            place, data = _place_of(checkpoint), checkpoint.record["resume"]["data"]
            done = checkpoint.record["env_steps" if plan.will_play(settings.algo) else "updates"]
        if len(settings.stages or ()) + 1 != place.of:
            raise InputError("A run cannot change its number of stages. Train a new one.")
        if "steps" in changes and (settings.steps or 0) < done:
            raise InputError(
                f"{path} has made {done:,} steps already, and --steps is the run's total. "
                "Give a larger number."
            )
        if place.is_last and (settings.steps or 0) <= done:
            display.note(f"{path} has made its {done:,} steps. Give a larger --steps to go on.")
            return Run(
                path, *(checkpoint.record[key] for key in ("updates", "env_steps", "seconds"))
            )
        session = Session(settings, Commons(settings, display, stack, hire), callback, checkpoint)
        owners = [changes, *entries_in(changes)]
        named_again = any(owner.get("data", {}).keys() - {"turnover"} for owner in owners)
        if not named_again and session.current.stage.fingerprint != data:
            raise InputError(
                f"The data of {path} has changed since it was trained. Restore it, or accept the "
                "change by naming the data again: --set data=PATH."
            )
        return session.train(folder)


class Session:
    """The stages that are still to come. Each later one is assembled at once, from an untrained
    policy, so that whatever it would refuse is refused now; and again when its turn comes."""

    def __init__(
        self, settings: Settings, commons: Commons, callback: Any, resumed: Checkpoint | None
    ) -> None:
        self._commons, self._display, self._resumed = commons, commons.display, resumed
        self._callbacks = [] if callback is None else [listeners.calling(callback)]
        if settings.tensorboard:
            listeners.check_tensorboard()
        self.stages, self._counted = stages.split(settings), False
        """Settled as they are assembled. Until the last is `_counted`, its steps are the run's."""
        first = Place(of=len(self.stages)) if resumed is None else _place_of(resumed)
        self.current = rehearsed = self._assemble(first, resumed)
        while not (place := rehearsed.stage.place).is_last:
            rehearsed = self._assemble(place.after(0, 0), rehearsed.handover())
        if rehearsed is not self.current and plan.will_play(self.current.stage.settings.algo):
            self.current = self._assemble(first, resumed)  # Its environments may be closed.
        if settings.workers and commons.cluster is not None and not commons.cluster.used:
            self._display.warn(
                "The workers have nothing to do: they play for a learner, and read a Source that "
                "asks for its worker_index. Leave `workers` out."
            )

    def train(self, folder: RunFolder) -> Run:
        self._display.note(f"Training on the {device()}.")
        clock, resumed, inherited = Clock(), self._resumed, dict[str, float]()
        while True:
            stage = self.current.stage
            loop = Loop(stage, folder, self._display, clock)
            loop.inherit(inherited)
            if resumed is not None:
                loop.restore(resumed)
            if resumed is not None or stage.place.number == 1:
                folder.write_config(stages.join(self.stages))
            over = stage.driver.steps >= (stage.settings.steps or 0)
            stopped = "steps" if over else self._run(loop, stage, folder)
            reached = stage.place.after(stage.driver.updates, stage.driver.env_steps)
            if stage.place.is_last or stopped != "steps":
                return self._result(loop, stage, reached, stopped, folder)
            if stage.judging is not None and stage.judging.latest is not None:
                self._display.note(f"After stage {stage.place.number}: {stage.judging.latest}")
            returns = [] if stage.judging is None else stage.judging.recent
            inherited = {"eval/return_mean": returns[-1]} if returns else {}
            self.current, resumed = self._assemble(reached, self.current.handover()), None

    def _assemble(self, place: Place, start: Checkpoint | Handover | None) -> Assembly:
        settings = self.stages[place.number - 1]
        if place.is_last and not self._counted:
            settings, self._counted = stages.own_steps(settings, self.stages[:-1]), True
        assembly = Assembly(settings, self._commons, place, start)
        self.stages[place.number - 1] = assembly.stage.settings
        return assembly

    def _run(self, loop: Loop, stage: Stage, folder: RunFolder) -> Stop:
        with ExitStack() as stack:
            hearing = list(self._callbacks)
            if stage.settings.tensorboard:
                events = folder.path / listeners.TENSORBOARD / (stage.place.name or "")
                hearing.insert(
                    0, stack.enter_context(listeners.tensorboard(events, stage.driver.steps))
                )
            try:
                return loop.run(hearing)
            except KeyboardInterrupt:
                command = f"tutelage resume {quoted(folder.path)}"
                at = f" of stage {stage.place.number}" if stage.place.of > 1 else ""
                self._display.note(
                    f"Interrupted. To go on from step {loop.saved_steps:,}{at}: {command}"
                )
                raise

    def _result(
        self, loop: Loop, stage: Stage, reached: Place, stopped: str, folder: RunFolder
    ) -> Run:
        remedy = "Give the run more --steps." if stopped == "steps" else "Resume it to go on."
        if stage.driver.updates == 0:
            what = "The run" if stage.place.updates == 0 else "The stage"
            self._display.warn(f"{what} ended before its first update. {remedy}")
        if loop.metrics.get("guard/promotions", 0) == 0 and stage.settings.guard.get("episodes"):
            self._display.note(
                f"No new policy has won a trial, so the starting one is still in charge. {remedy}"
            )
        recordings = self._commons.recordings
        returns = None if recordings is None else recordings.dataset.returns
        run = Run(
            path=folder.path,
            updates=reached.updates,
            env_steps=reached.env_steps,
            seconds=loop.seconds,
            stopped=stopped,
            evaluation=None if stage.judging is None else stage.judging.latest,
            demonstration_return=None if returns is None else float(returns.mean()),
            metrics=loop.metrics,
            warnings=tuple(self._display.warnings),
        )
        self._display.note(str(run))
        return run


def _place_of(checkpoint: Checkpoint) -> Place:
    return Place(*map(int, checkpoint.record["resume"]["place"]))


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
