"""The commands that train."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument

import tutelage
from tutelage.cli import text
from tutelage.cli.flags import (
    ALGOS,
    Config,
    Data,
    Env,
    Force,
    Json,
    NoGraphics,
    Seed,
    Sets,
    Steps,
    Trunk,
    Trust,
    Units,
    option,
    pairs,
)
from tutelage.cli.sweeps import ranked
from tutelage.cli.text import Answer


def quickstart(
    out: Annotated[
        Path | None,
        option("DIR", "The folder to write. If it is left out, that is runs/quickstart."),
    ] = None,
    force: Force = False,
    json: Json = False,
) -> Answer:
    """Record a scripted controller, clone it, and compare the two.
    \f
    With `--json` it gives the folders `demos` and `run`, and `returns`, which has the mean return
    of the `controller`, the `clone` and a `random` policy.
    """
    return text.quickstart(tutelage.quickstart(out, force=force))


def train(
    config: Config = None,
    algo: Annotated[str | None, option("NAME", ALGOS)] = None,
    data: Data = None,
    env: Env = None,
    init: Annotated[Path | None, option("RUN", "Initialise the policy from this run.")] = None,
    expert: Annotated[
        str | None,
        option("RUN|MODULE:FUNCTION", "For dagger, the expert that labels the visited states."),
    ] = None,
    trunk: Trunk = None,
    steps: Steps = None,
    stop_at_return: Annotated[
        float | None, option("R", "Stop when the mean evaluation return reaches R.")
    ] = None,
    action_units: Units = None,
    seed: Seed = None,
    seeds: Annotated[
        int | None, option("N", "Train N seeds, counting up from --seed, in DIR/seed-0 and so on.")
    ] = None,
    out: Annotated[
        Path | None,
        option("DIR", "The run's folder. If it is left out, a new one is made in runs/."),
    ] = None,
    no_graphics: NoGraphics = False,
    sets: Sets = None,
    trust: Trust = False,
    force: Force = False,
    json: Json = False,
) -> Answer:
    """Train a policy from recordings, in an environment, or both.
    \f
    With `--json` it gives `run` (the folder), `updates`, `env_steps`, `seconds`, `stopped`,
    `evaluation`, `demonstration_return`, `demonstration_best_reward`, `incomparable`,
    `improvement`, `metrics` and `warnings`, which mean what [a Run's attributes](python.md#run) do.
    `evaluation` has the keys of [`evaluate`](#evaluate).

    - A run in a Unity game adds `behavior` and `model`. Several behaviours give `runs` instead,
      which is a list of such objects.
    - `--algo model` adds `verdict`, `basis`, `estimates`, `baseline` and `change`, as
      [`evaluate --data`](#evaluate) has them.
    - `--seeds` gives `runs`, with `return_mean`, `return_interval`, `success_rate` and
      `success_interval` over the seeds.
    """
    given: dict[str, Any] = {"algo": algo, "data": data or None, "env": env, "init": init}
    given |= {"expert": expert, "trunk": trunk, "steps": steps, "stop_at_return": stop_at_return}
    given |= {"action_units": action_units, "seed": seed, "out": out}
    given["settings"] = pairs(sets, no_graphics)
    if seeds is None:
        return text.trained(tutelage.train(config, trust=trust, force=force, **given))
    return text.runs(tutelage.repeat(config, seeds=seeds, trust=trust, force=force, **given))


def resume(
    run: Annotated[Path, Argument(metavar="RUN", help="A folder that `train` or `sweep` wrote.")],
    steps: Steps = None,
    sets: Sets = None,
    trust: Trust = False,
    json: Json = False,
) -> Answer:
    """Continue a run or a sweep from where it stopped.
    \f
    With `--json` it gives what [`train`](#train) or [`sweep`](#sweep) does. A run that was killed
    before its first checkpoint starts again, and so does an evaluation that was cut short. Paths to
    data are stored in full, so any working folder will do unless the run names modules of your own.
    """
    result = tutelage.resume(run, steps=steps, settings=pairs(sets), trust=trust)
    return ranked(result) if isinstance(result, dict) else text.trained(result)


def sweep(
    config: Annotated[
        Path, Argument(metavar="CONFIG.yaml", help="A run's settings, with a section `sweep`.")
    ],
    out: Annotated[Path, option("DIR", "The folder for the trials' runs and their ranking.")],
    sets: Sets = None,
    trust: Trust = False,
    force: Force = False,
    json: Json = False,
) -> Answer:
    """Search hyperparameters on Ray Tune, and rank the variants.
    \f
    Its own settings are in [the section `sweep`](settings.md#sweep). With `--json` it gives:

    - `sweep` is the folder.
    - `metric` is `eval/success_rate`, `eval/return_mean` or `held_out/loss`. Every `mean`,
      `interval` and `score` is of that metric.
    - `trials` counts those that are `finished`, `stopped`, `skipped`, `failed` and `unfinished`,
      where there are any.
    - `ranking` lists the variants, best first. Each has `rank`, `variant`, `settings`, `status`,
      `mean`, `interval`, `steps` and `trials`, and also `return_mean` if it is ranked by success.
      Each of its trials has `run` (a name in the folder), `seed`, `status`, `score`, `steps` and
      `error`.
    - `notes` says what to bear in mind about the ranking, and `warnings` has the runs' warnings.
    """
    return ranked(tutelage.sweep(config, out=out, settings=pairs(sets), trust=trust, force=force))
