"""Many runs at once, on Ray Tune."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from tutelage.api.keywords import PathLike
from tutelage.cluster.connection import require_ray
from tutelage.config.combining import combine, read_config
from tutelage.config.text import leaves
from tutelage.core.errors import InputError
from tutelage.store.trust import check_if_of_a_run
from tutelage.sweeps import launch as sweeping
from tutelage.sweeps.plan import Plan
from tutelage.system import shortages, stopping
from tutelage.system.display import Display
from tutelage.system.files import as_path


@stopping.heeded()
@shortages.explained()
def sweep(
    config: PathLike | Mapping[str, Any],
    *,
    out: PathLike,
    settings: Mapping[str, Any] | None = None,
    trust: bool = False,
    force: bool = False,
    quiet: bool = False,
) -> dict[str, Any]:
    """Train each variant that the section `sweep` of `config` describes, and return their ranking.

    `config` is a YAML file or a mapping like one. Every trial is a run folder in `out`. If `out`
    holds the same sweep already, it goes on. On Ctrl-C, every trial is saved before
    KeyboardInterrupt is raised. If no trial finishes, RunError is raised.
    """
    values, folder = _read(config)
    values.pop("recorded", None)  # A sweep's own sweep.yaml repeats it.
    plan = Plan(values, settings or {}, folder=folder)
    for key, _ in leaves(combine(settings or {})):
        if key in plan.varied:
            raise InputError(
                f"'{key}' is set, but the sweep varies it. To hold it at one value, "
                f"set sweep.grid.{key}=[VALUE]."
            )
    inputs = [] if folder is None else [as_path(config)]
    for path in inputs:
        check_if_of_a_run(path, plan.everything(), combine(settings or {}), trust)
    return sweeping.start(plan, as_path(out), force, Display(quiet), inputs)


def trainable(config: PathLike | Mapping[str, Any], *, out: PathLike) -> type:
    """Make a Trainable for a Ray Tuner of your own, with any of Tune's searchers and loggers.

    - A trial's values, whose keys may be dotted, override `config`.
    - Its run is in `out/TRIAL_ID`, which every result names as `run`. The run is saved when Tune
      stops or pauses the trial, and resumed when Tune starts it again.
    - It reports the latest value of each metric at every evaluation, or without evaluations at
      every line of the log. The last result is given twice, the second time with `done`.
    - It reserves one CPU, and those of its workers if `config` has `cluster.address`. For a GPU,
      use `tune.with_resources`.
    - Population-based training is not supported, since it starts one trial from another's
      checkpoint.

    You start Ray yourself, so it has Ray's own defaults: it reports usage and contacts clouds'
    metadata addresses unless you prevent that. Import your own modules in the script, so that they
    are sent along.
    """
    require_ray("A trainable")
    values, folder = _read(config)
    base = combine(values)
    if folder is not None:
        check_if_of_a_run(as_path(config), base, {}, trust=False)
    if "sweep" in base:
        raise InputError("Tune's param_space says what to vary. Leave the section `sweep` out.")

    from tutelage.sweeps.trainable import trainable

    return trainable(base, as_path(out).absolute())


def _read(config: Any) -> tuple[dict[str, Any], Path | None]:
    """The values, and the folder that their paths may start from."""
    if isinstance(config, str | os.PathLike):
        return read_config(path := as_path(config)), path.parent
    if not isinstance(config, Mapping):
        raise InputError("config must be the path of a YAML file, or a mapping like one.")
    return dict(config), None
