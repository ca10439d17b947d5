"""The commands that make, describe, convert and model recordings."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import tutelage
from tutelage.cli import text
from tutelage.cli.flags import (
    ENVS,
    FORMATS,
    Data,
    Env,
    Force,
    Json,
    NoGraphics,
    Sets,
    Sources,
    Trunk,
    Trust,
    Units,
    Which,
    option,
    pairs,
)
from tutelage.cli.recordings import converted, modelled, recordings
from tutelage.cli.text import Answer


def inspect(
    sources: Sources,
    env: Env = None,
    action_units: Units = None,
    sets: Sets = None,
    trust: Trust = False,
    json: Json = False,
) -> Answer:
    """Describe recordings, or the data of a CONFIG.yaml, and warn of what looks wrong."""
    facts = tutelage.inspect(
        *sources, env=env, action_units=action_units, settings=pairs(sets), trust=trust
    )
    return recordings(facts)


def convert(
    sources: Sources,
    out: Annotated[Path, option("DEST", "The file or folder to write.")],
    format: Annotated[str | None, option("NAME", FORMATS)] = None,
    keep: Annotated[str | None, option("0-9,15", "Only these episodes, counted from 0.")] = None,
    drop: Annotated[str | None, option("0-9,15", "All episodes but these.")] = None,
    min_return: Annotated[float | None, option("R", "Drop episodes that earn less.")] = None,
    max_return: Annotated[float | None, option("R", "Drop episodes that earn more.")] = None,
    min_length: Annotated[int | None, option("N", "Drop episodes of fewer steps.")] = None,
    max_length: Annotated[int | None, option("N", "Drop episodes of more steps.")] = None,
    thin: Annotated[int, option("N", "Keep every Nth step, as an episode of its own.")] = 1,
    repair: Annotated[bool, Option("--repair", help="Mend what `inspect` finds.")] = False,
    terminate: Annotated[
        bool, Option("--terminate", help="Mark ends before the time limit as terminations.")
    ] = False,
    max_steps: Annotated[
        int | None, option("N", "Leave a Source of your own after N steps.")
    ] = None,
    env: Env = None,
    action_units: Units = None,
    sets: Sets = None,
    force: Force = False,
    json: Json = False,
) -> Answer:
    """Merge, filter and repair recordings, and write them in any format."""
    result = tutelage.convert(
        *sources,
        out=out,
        format=format,
        keep=keep,
        drop=drop,
        min_return=min_return,
        max_return=max_return,
        min_length=min_length,
        max_length=max_length,
        thin=thin,
        repair=repair,
        terminate=terminate,
        max_steps=max_steps,
        env=env,
        action_units=action_units,
        settings=pairs(sets),
        force=force,
    )
    return converted(result)


def model(
    out: Annotated[Path, option("DIR", "The folder to write, which --env then takes.")],
    config: Annotated[Path | None, Argument(metavar="[CONFIG.yaml]", help="Settings.")] = None,
    data: Data = None,
    seed: Annotated[int | None, option("N", "0 if left out.")] = None,
    sets: Sets = None,
    trust: Trust = False,
    force: Force = False,
    json: Json = False,
) -> Answer:
    """Fit a simulator to a plant's log."""
    settings = pairs(sets)
    return modelled(
        tutelage.model(
            config,
            data=data or None,
            out=out,
            seed=seed,
            settings=settings,
            trust=trust,
            force=force,
        )
    )


def record(
    env: Annotated[str, option("ID", ENVS)],
    policy: Annotated[str, option("RUN|MODULE:FUNCTION|random|keyboard", "Who acts.")],
    episodes: Annotated[int, option("N", "How many to record.")],
    out: Annotated[Path, option("DEST", "The dataset folder.")],
    seed: Annotated[int, Option(metavar="N", help="For the environment.")] = 0,
    checkpoint: Which = "last",
    trunk: Trunk = None,
    keys: Annotated[
        str | None, option("left,none,right", "For the keyboard: a key for each choice.")
    ] = None,
    fps: Annotated[
        float | None, option("N", "For the keyboard: steps a second, or 0 for one at each press.")
    ] = None,
    no_graphics: NoGraphics = False,
    sets: Sets = None,
    trust: Trust = False,
    force: Force = False,
    json: Json = False,
) -> Answer:
    """Collect episodes and save them as a dataset."""
    facts = tutelage.record(
        env=env,
        policy=policy,
        episodes=episodes,
        out=out,
        seed=seed,
        checkpoint=checkpoint,
        trunk=trunk,
        keys=keys,
        fps=fps,
        settings=pairs(sets, no_graphics),
        trust=trust,
        force=force,
    )
    return text.recorded(facts, out)
