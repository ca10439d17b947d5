"""The commands that make, describe, convert and model recordings."""

from pathlib import Path
from typing import Annotated

from typer import Option

import tutelage
from tutelage.cli import text
from tutelage.cli.flags import (
    ENVS,
    FORMATS,
    Config,
    Data,
    Env,
    Force,
    Json,
    NoGraphics,
    Seed,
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
    """Describe recordings, and warn of what looks wrong.

    Given a CONFIG.yaml, it describes the data that the file names.
    \f
    With `--json` it gives `format`, `episodes`, `steps`, `return_mean`, `return_histogram`,
    `length_histogram`, `observation_space`, `action_space`, `ranges`, `action_labels` and
    `warnings`. For a continuous process, `plant` has `advice`, and says for each of its `actions`
    whether it varies `enough` for its effect to be learned.
    """
    facts = tutelage.inspect(
        *sources, env=env, action_units=action_units, settings=pairs(sets), trust=trust
    )
    return recordings(facts)


def convert(
    sources: Sources,
    out: Annotated[Path, option("DEST", "The file or folder to write.")],
    format: Annotated[str | None, option("NAME", FORMATS)] = None,
    keep: Annotated[
        str | None, option("0-9,15", "Keep only these episodes, counted from 0.")
    ] = None,
    drop: Annotated[str | None, option("0-9,15", "Drop these episodes, counted from 0.")] = None,
    min_return: Annotated[float | None, option("R", "Drop episodes with a return below R.")] = None,
    max_return: Annotated[float | None, option("R", "Drop episodes with a return above R.")] = None,
    min_length: Annotated[int | None, option("N", "Drop episodes of under N steps.")] = None,
    max_length: Annotated[int | None, option("N", "Drop episodes of over N steps.")] = None,
    thin: Annotated[int, option("N", "Keep every Nth step, as an episode of its own.")] = 1,
    repair: Annotated[
        bool, Option("--repair", help="Repair the faults that `inspect` finds.")
    ] = False,
    terminate: Annotated[
        bool, Option("--terminate", help="Mark ends before the time limit as terminations.")
    ] = False,
    max_steps: Annotated[
        int | None, option("N", "Read at most N steps from a source written in Python.")
    ] = None,
    env: Env = None,
    action_units: Units = None,
    sets: Sets = None,
    force: Force = False,
    json: Json = False,
) -> Answer:
    """Merge, filter and repair recordings, or change their format.
    \f
    With `--json` it gives `out`, `format`, `episodes`, `steps`, the `changes` that were made, what
    was `lost` since the format cannot hold it, and `warnings`.
    """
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
    config: Config = None,
    data: Data = None,
    seed: Seed = None,
    sets: Sets = None,
    trust: Trust = False,
    force: Force = False,
    json: Json = False,
) -> Answer:
    """Fit a simulator (a dynamics model) to a process plant's log.
    \f
    With `--json` it gives the paths `out` and `report`, and `warnings`. `affected`, `exogenous` and
    `setpoints` list signals. `identified` says for each action whether the log shows its effect,
    `effects` has the gains and dead times, and `held_out` has the errors of forecasts.
    """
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
    policy: Annotated[
        str,
        option(
            "RUN|MODULE:FUNCTION|random|keyboard", "The policy to record. `keyboard` lets you play."
        ),
    ],
    episodes: Annotated[int, option("N", "How many episodes to record.")],
    out: Annotated[Path, option("DEST", "The folder to write the dataset to.")],
    seed: Annotated[int, Option(metavar="N", help="The environment's random seed.")] = 0,
    checkpoint: Which = "last",
    trunk: Trunk = None,
    keys: Annotated[
        str | None, option("left,none,right", "With --policy keyboard, the key for each action.")
    ] = None,
    fps: Annotated[
        float | None,
        option("N", "With --policy keyboard, the steps per second. 0 steps once per key press."),
    ] = None,
    no_graphics: NoGraphics = False,
    sets: Sets = None,
    trust: Trust = False,
    force: Force = False,
    json: Json = False,
) -> Answer:
    """Save a policy's episodes, or your own, as a dataset.
    \f
    With `--json` it gives `out`, `steps` and the keys of [`evaluate`](#evaluate).
    """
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
