"""Drawing runs, a sweep or recordings on one page."""

import importlib.util
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from tutelage.api.keywords import PathLike, given, partial_settings
from tutelage.api.reading import examine, find_rules, listed, read_all
from tutelage.config.combining import combine
from tutelage.config.settings import CONFIG, Settings
from tutelage.core.errors import InputError, TutelageError, missing_extra
from tutelage.core.terminal import quoted
from tutelage.data.checks.survey import Survey
from tutelage.data.sources import is_path
from tutelage.plant.model import is_model
from tutelage.store.trust import StoredConfig
from tutelage.sweeps.folder import SweepFolder, is_sweep
from tutelage.system import files, outputs, shortages, stopping, swap
from tutelage.system.display import Display
from tutelage.system.ray_on_demand import ray_on_demand

SIGNS = (CONFIG, "metrics.jsonl", "checkpoints", ".lock")
"""A folder with two of these is a run, if perhaps a damaged one."""


@stopping.heeded()
@shortages.explained()
@ray_on_demand()
def report(
    *runs: Any,
    out: PathLike,
    env: Any = None,
    trunk: Any = None,
    clip: bool = True,
    settings: Mapping[str, Any] | None = None,
    trust: bool = False,
    force: bool = False,
) -> Path:
    """Write one HTML page about runs, a sweep, a plant's model or recordings, and return its path.

    `clip=False` leaves out the clip of the policy. For a run that is not your own, no code is run
    and no outside file is opened, unless you `trust` it or name the same thing again, as `env`, as
    `trunk` or in `settings`.
    """
    path = files.as_path(out)
    if len(runs) == 1 and isinstance(runs[0], list | tuple):
        runs = tuple(runs[0])
    if not runs:
        raise InputError("There is nothing to report on. Give run folders, or recordings.")
    if importlib.util.find_spec("matplotlib") is None:
        raise missing_extra("A report", "matplotlib", "report")
    with outputs.file_output(path, [".html"], force) as output:
        if any(is_path(thing) and is_sweep(files.as_path(thing)) for thing in runs):
            text = _of_sweep(runs, bool(given(env=env, trunk=trunk) or settings), trust)
        elif is_model(runs[0]) and not _is_run(files.as_path(runs[0])):
            text = _of_model(runs, bool(given(env=env, trunk=trunk) or settings))
        else:
            text = _of_others(runs, env, trunk, clip, settings, trust)
        with output.written() as file:
            file.write(text.encode())
    return path


def _of_sweep(things: Sequence[Any], asked_more: bool, trust: bool) -> str:
    from tutelage.reporting import of_sweeps

    if things[1:]:
        raise InputError("A sweep has a page of its own. Give it alone, or name its trials' runs.")
    if asked_more:
        raise InputError("A sweep's page runs no policy. Leave --env, --trunk and --set out.")
    folder = SweepFolder.open(files.as_path(things[0]))
    folder.config(trust).check_links()
    return of_sweeps.page(folder)


def _of_model(things: Sequence[Any], asked_more: bool) -> str:
    from tutelage.plant import storing
    from tutelage.reporting import of_models

    if things[1:] or asked_more:
        raise InputError("A plant's model has a page of its own. Give it alone, with no settings.")
    return of_models.page(files.as_path(things[0]).absolute().name, storing.load(things[0]))


def _of_others(
    runs: tuple[Any, ...],
    env: Any,
    trunk: Any,
    clip: bool,
    settings: Mapping[str, Any] | None,
    trust: bool,
) -> str:
    folders = _run_folders(runs)
    data = None if folders else listed(runs)
    checked = partial_settings(settings, data=data, env=env, action_units=None)
    if folders:
        from tutelage.reporting.of_runs import RunsPage
        from tutelage.reporting.run_inputs import RunInputs

        for folder in folders:
            StoredConfig(folder, trust).check_links()
        page = RunsPage(folders, RunInputs(combine(given(env=env), settings or {}), trunk, trust))
        text = page.html(clip)
        for note in page.notes:
            Display().warn(note)
        return text
    if trunk is not None:
        raise InputError("--trunk is for runs, and these are recordings. Leave it out.")
    return _of_recordings(runs, checked, settings or {})


def _run_folders(things: Sequence[Any]) -> list[Path]:
    """All of them, or none if they are recordings."""
    paths = [files.as_path(thing) if is_path(thing) else None for thing in things]
    found = [path for path in paths if path is not None and _is_run(path)]
    for path in paths:
        if path in found:
            continue
        if path is not None and not os.path.lexists(path) and (found or "*" not in str(path)):
            raise InputError(f"There is no run and no recording at {path}. Check the path.")
        if found:
            raise InputError(
                f"{found[0]} is a run, but {path or 'another argument'} is not. Give only runs, "
                "or only recordings."
            )
        if path is not None and (inner := next(filter(_is_run, path.glob("*/")), None)):
            raise InputError(
                f"{path} is not a run, but holds some. Name them, such as {quoted(inner)}."
            )
    return found


def _is_run(path: Path) -> bool:
    swap.settle(path)
    return sum(os.path.lexists(path / sign) for sign in SIGNS) >= 2


def _of_recordings(sources: Sequence[Any], settings: Settings, given: Mapping[str, Any]) -> str:
    from tutelage.reporting import of_recordings

    dataset = read_all(settings.data, settings.data.shuffle_buffer, seed=0)
    survey, warnings, rules = Survey(dataset), list(dataset.warnings), None
    try:
        rules = find_rules(settings.env)
    except TutelageError as error:
        warnings.append(f"The recordings were not checked against the environment. {error}")
        Display().warn(warnings[-1])
    warnings += examine(survey, settings.action_units or dataset.action_units, rules)
    title = files.as_path(sources[0]).absolute().name if is_path(sources[0]) else "Recordings"
    more = f" and {len(sources) - 1} more" if sources[1:] and is_path(sources[0]) else ""
    return of_recordings.page(title + more, survey, warnings, given)
