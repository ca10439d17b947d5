"""The commands that train."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument

import tutelage
from tutelage.cli import text
from tutelage.cli.flags import (
    ALGOS,
    Data,
    Env,
    Force,
    Json,
    NoGraphics,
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
        Path | None, option("DIR", "Where to write; runs/quickstart if left out.")
    ] = None,
    force: Force = False,
    json: Json = False,
) -> Answer:
    """Record a scripted controller, clone it, and compare the two."""
    return text.quickstart(tutelage.quickstart(out, force=force))


def train(
    config: Annotated[Path | None, Argument(metavar="[CONFIG.yaml]", help="Settings.")] = None,
    algo: Annotated[str | None, option("NAME", ALGOS)] = None,
    data: Data = None,
    env: Env = None,
    init: Annotated[Path | None, option("RUN", "Start from this run's policy.")] = None,
    expert: Annotated[
        str | None, option("RUN|MODULE:FUNCTION", "For dagger: who labels what the policy sees.")
    ] = None,
    trunk: Trunk = None,
    steps: Steps = None,
    stop_at_return: Annotated[
        float | None, option("R", "Stop when an evaluation reaches R.")
    ] = None,
    action_units: Units = None,
    seed: Annotated[int | None, option("N", "0 if left out.")] = None,
    seeds: Annotated[
        int | None, option("N", "Train so many seeds from --seed on, each in DIR/seed-N.")
    ] = None,
    out: Annotated[
        Path | None, option("DIR", "The run folder; a new one in runs/ if left out.")
    ] = None,
    no_graphics: NoGraphics = False,
    sets: Sets = None,
    trust: Trust = False,
    force: Force = False,
    json: Json = False,
) -> Answer:
    """Train a policy."""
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
    """Go on with a run from its last checkpoint, or with the unfinished trials of a sweep."""
    result = tutelage.resume(run, steps=steps, settings=pairs(sets), trust=trust)
    return ranked(result) if isinstance(result, dict) else text.trained(result)


def sweep(
    config: Annotated[
        Path, Argument(metavar="CONFIG.yaml", help="A run's settings, with a section `sweep`.")
    ],
    out: Annotated[Path, option("DIR", "Where the trials' runs and their ranking go.")],
    sets: Sets = None,
    trust: Trust = False,
    force: Force = False,
    json: Json = False,
) -> Answer:
    """Train many variants of a run on Ray Tune, and rank them over seeds."""
    return ranked(tutelage.sweep(config, out=out, settings=pairs(sets), trust=trust, force=force))
