"""Fitting a simulator to a plant's log."""

import importlib.util
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from tutelage.api.keywords import PathLike, given, partial_settings, sections_of
from tutelage.api.reading import MAX_STEPS, read_all
from tutelage.config.combining import combine
from tutelage.core.errors import InputError, install_line
from tutelage.plant.model import FILE, REPORT
from tutelage.store.layout import checkpoints_in
from tutelage.system import files, shortages, stopping
from tutelage.system.display import Display
from tutelage.system.outputs import FolderKind, Output


@stopping.heeded()
@shortages.explained()
def model(
    config: PathLike | Mapping[str, Any] | None = None,
    *,
    data: Any = None,
    out: PathLike,
    seed: int | None = None,
    settings: Mapping[str, Any] | None = None,
    trust: bool = False,
    force: bool = False,
    quiet: bool = False,
) -> dict[str, Any]:
    """Fit a simulator to a plant's log, save it in the folder `out`, and return what was found.

    That folder can then be given as `env`. `config` is like that of `train`, but only its `data`,
    `model` and `seed` are used.
    """
    from tutelage.data.process import advice
    from tutelage.plant import fitting, storing, summary

    flags, display = combine(given(data=data, seed=seed), settings or {}), Display(quiet)
    with Output(files.as_path(out), FolderKind(_entries), force) as output:
        values = combine(sections_of(config, {"data", "model", "seed"}, flags, trust), flags)
        checked = partial_settings(values, data=None, model=None, seed=None)
        dataset = read_all(checked.data, MAX_STEPS, checked.seed)
        for warning in (*dataset.warnings, *advice.faults(dataset)):
            display.warn(warning)
        fitted = fitting.fit(dataset, checked.model, None, checked.seed)
        for doubt in summary.doubts(fitted):
            display.warn(doubt)
        if dataset.returns is None:
            display.warn(
                "The log has no rewards, so the model gives 0. Set data.options.reward_formula."
            )
        drawn = importlib.util.find_spec("matplotlib") is not None
        with output.staged() as new:
            new.mkdir()
            storing.save(fitted, new)
            if drawn:
                from tutelage.reporting import of_models

                (new / REPORT).write_bytes(of_models.page(output.place.name, fitted).encode())
    if not drawn:
        display.warn(f"The model's report needs matplotlib. {install_line('report')}")
    written = {"out": str(output.path), "report": str(output.path / REPORT) if drawn else None}
    return written | summary.facts(fitted) | {"warnings": display.warnings}


def _entries(folder: Path) -> list[Path]:
    if checkpoints_in(folder):
        raise InputError(
            f"{folder} is a run, so not even --force writes there. Choose another --out."
        )
    return [folder / name for name in (FILE, REPORT) if (folder / name).exists()]
