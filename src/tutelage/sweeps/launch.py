"""Starting a sweep or resuming one, and seeing it through.

After a stop or a kill, `tutelage resume DIR` goes on, and so does the same `sweep` command if the
configuration has not changed. Finished and stopped trials are not repeated, unfinished ones go on
from their checkpoints, and failed ones are tried again. Early stopping takes its standings from the
logs.

Only `sweep.at_once`, `sweep.cpus` and `cluster.*` can be changed. Python objects must be passed
again, in `settings`. The sweep resumes in the working folder that it was started from, if that
still exists. A sweep whose own folder is renamed saves its trials and stops.
"""

import contextlib
import dataclasses
import os
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from tutelage.cluster.connection import connected, require_ray
from tutelage.config.combining import combine
from tutelage.config.text import is_unnamed, leaves
from tutelage.core.errors import InputError, RunError
from tutelage.core.terminal import quoted
from tutelage.data.dataset import Dataset
from tutelage.data.sources import is_path
from tutelage.sweeps import check, payload, results
from tutelage.sweeps.folder import SWEEP_KIND, Metric, SweepFolder, is_sweep
from tutelage.sweeps.plan import Plan, Trial
from tutelage.system import outputs, stopping
from tutelage.system.display import Display
from tutelage.system.outputs import Output
from tutelage.system.work_folder import WorkFolder

FREE = ("sweep.at_once", "sweep.cpus", "cluster.")
"""How the settings start that a sweep may change once it has begun."""


def start(
    plan: Plan, out: Path, force: bool, display: Display, inputs: Sequence[Path] = ()
) -> dict[str, Any]:
    """A sweep that `out` holds already goes on, if it is the same. `inputs` have been read."""
    require_ray("A sweep")
    if is_sweep(out) and not force:
        _check_same(earlier := SweepFolder.open(out), plan)
        earlier.config(trust=False).check_links()
        return _go_on(dataclasses.replace(earlier, plan=plan), display)
    if not force and out.is_dir():
        SWEEP_KIND.entries(out)  # Or the refusal would offer --force in vain.
    with Output(out, SWEEP_KIND, force) as output:
        work = WorkFolder.new(output)
        outputs.reading(inputs)
        with ExitStack() as stack:
            launch = Launch(plan, plan.trials, display, stack)
            folder = SweepFolder.new(work.path, plan, launch.check())
            output.stop_protecting()
            launch.connect(output)
            with work.begun() as new:
                begun = dataclasses.replace(folder, path=new)
                begun.write_plan()
                begun.write_results(results.results(begun))
            launch.run(folder, work)
        return _conclude(folder, work, display)


def resume(
    path: Path, changes: Mapping[str, Any], display: Display, trust: bool = False
) -> dict[str, Any]:
    earlier = SweepFolder.open(path)
    before = earlier.plan.written()
    objects = tuple(key for key, value in leaves(before) if is_unnamed(value))
    for key, _ in leaves(combine(changes)):
        if not key.startswith(FREE + objects):
            raise InputError(
                f"A sweep cannot change '{key}' once it has begun. Start a new one, or resume "
                "one of its trials, which is an ordinary run."
            )
    folder = dataclasses.replace(earlier, plan=Plan(before, changes))
    _check_trust(folder, combine(changes), trust)
    return _go_on(folder, display)


def _check_trust(folder: SweepFolder, given: Mapping[str, Any], trust: bool) -> None:
    """Its working folder counts as code, since modules are imported from there."""
    config, home = folder.config(trust), folder.recorded.working_folder
    config.check_links()
    if folder.pending() and not config.is_trusted:
        config.check_to_repeat(folder.plan.everything(), given)
        if os.path.isdir(home) and not Path.cwd().samefile(home):  # noqa: PTH112
            raise config.refusal(
                f"it runs in {home}, whose modules it may import", ", or resume it from there"
            )


def _check_same(earlier: SweepFolder, plan: Plan) -> None:
    then, now = (dict(leaves(each.written())) for each in (earlier.plan, plan))
    differing = [k for k in then | now if then.get(k) != now.get(k) and not k.startswith(FREE)]
    if differing or earlier.plan.varied != plan.varied:
        reason = f"whose {differing[0] if differing else 'order of settings'} differs"
    elif is_unnamed(now):
        reason = "whose Python objects may differ from these"
    elif earlier.recorded.working_folder != str(Path.cwd()):
        reason = f"that was started in {earlier.recorded.working_folder}"
    else:
        return
    raise InputError(
        f"{earlier.path} holds a sweep {reason}. Continue it with `tutelage resume "
        f"{quoted(earlier.path)}`, choose another --out, or pass --force to replace it."
    )


def _go_on(folder: SweepFolder, display: Display) -> dict[str, Any]:
    home = Path(folder.recorded.working_folder)
    with WorkFolder.reopened(folder.path, SWEEP_KIND) as work:
        folder = dataclasses.replace(folder, path=work.path)
        with ExitStack() as stack:
            if trials := folder.pending():
                require_ray("A sweep")
                stack.enter_context(contextlib.chdir(home if home.is_dir() else Path.cwd()))
                launch = Launch(folder.plan, trials, display, stack)
                launch.check()
                launch.connect(work.output)
                launch.run(folder, work)
            else:
                display.note(f"Every trial of {work.shown} has ended.")
                folder.write_results(results.results(folder))
        return _conclude(folder, work, display)


class Launch:
    """Some trials of a plan, on a Ray that lives for as long as `stack`."""

    def __init__(self, plan: Plan, trials: list[Trial], display: Display, stack: ExitStack) -> None:
        self._plan, self._trials, self._display, self._stack = plan, trials, display, stack
        self._settings = check.settings_of(plan, dict.fromkeys(t.variant for t in trials))
        self._address = self._settings[trials[0].variant].cluster.address
        self._at_once = plan.sweep.at_once
        if self._at_once is None and not self._address:
            workers = max(s.workers + s.evaluation.workers for s in self._settings.values())
            self._at_once = max(1, _cores() // (plan.sweep.cpus + workers))
        self._at_once = self._at_once and min(self._at_once, len(trials))

    def check(self) -> Metric:
        sources = (entry.source for s in self._settings.values() for entry in s.data.each())
        if not all(is_path(source) or isinstance(source, Dataset) for source in sources):
            self._start_ray()  # Or a Source that uses Ray Data would start a Ray of its own.
        return check.check(self._plan, self._settings, self._display)

    def connect(self, output: Output) -> None:
        self._start_ray()

        from tutelage.sweeps import nodes
        from tutelage.sweeps.trainable import bundles

        cpus, joined = self._plan.sweep.cpus, bool(self._address)
        self._needs = {v: bundles(each, cpus, joined) for v, each in self._settings.items()}
        nodes.check_room({str(need): need for need in self._needs.values()}.values())
        nodes.check_shared(output, always=joined)

    def run(self, folder: SweepFolder, work: WorkFolder) -> None:
        """Trials know the folder by its path, so they are saved and stopped if it is renamed."""
        from tutelage.sweeps.tuning import tune_trials

        for notice in work.notices():
            self._display.note(notice)
        job = payload.pack(folder, self._settings.values(), travels=bool(self._address))
        needs = {trial: self._needs[trial.variant] for trial in self._trials}
        self._display.note(_in_words(self._plan, len(needs), self._at_once))
        try:
            tune_trials(folder, job, needs, self._at_once, self._display)
        except KeyboardInterrupt:
            self._display.note(f"Interrupted. To go on: {work.resume_command}")
            raise
        except Exception:
            if work.path == folder.path:
                raise
            raise RunError(
                f"The sweep's folder was moved. To go on: {work.resume_command}"
            ) from None
        finally:
            now = dataclasses.replace(folder, path=work.path)
            with stopping.held(), work.writing():
                now.write_results(results.results(now))

    def _start_ray(self) -> None:
        """A private one has CPUs to spare, for whatever Ray tasks a trial's own code starts."""
        cpus = (self._at_once or 0) * self._plan.sweep.cpus + _cores()
        self._stack.enter_context(connected(self._address, cpus))


def _conclude(folder: SweepFolder, work: WorkFolder, display: Display) -> dict[str, Any]:
    table = results.results(folder)
    for warning in table["warnings"]:
        display.warn(warning)
    if "finished" not in table["trials"]:
        raise RunError("\n  ".join(["No trial finished.", *results.failures(table)]))
    work.complete()
    return {"sweep": str(work.shown), **table}


def _in_words(plan: Plan, left: int, at_once: int | None) -> str:
    total = len(plan.trials)
    count = f"{left:,} of {total:,}" if left < total else f"{total:,}"
    pace = f", {at_once:,} at once" if at_once else ""
    made = f"variants: {len(plan.variants):,}, seeds: {len(plan.seeds):,}"
    return f"Trials to run: {count} ({made}){pace}."


def _cores() -> int:
    """Those that this process may use."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
