"""The commands. Each hands its flags to the Python function of the same name."""

from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

import tutelage
from tutelage.cli import text
from tutelage.cli.flags import (
    ALGOS,
    FORMATS,
    Data,
    Env,
    Force,
    Json,
    RunPath,
    Sets,
    Sources,
    Steps,
    Trunk,
    Units,
    Which,
    option,
    pairs,
)
from tutelage.cli.recordings import converted, recordings
from tutelage.cli.text import Answer
from tutelage.core.errors import InputError

app = typer.Typer(
    help="Reinforcement learning from demonstrations. New here? Run: tutelage quickstart",
    rich_markup_mode=None,  # Rich would double the time that --help takes.
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)


def _version(asked: bool) -> None:
    if asked:
        print(f"tutelage {tutelage.__version__}")
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[
        bool, Option("--version", callback=_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    pass


@app.command()
def quickstart(
    out: Annotated[
        Path | None, option("DIR", "Where to write; runs/quickstart if left out.")
    ] = None,
    force: Force = False,
    json: Json = False,
) -> Answer:
    """Record a scripted controller, clone it, and compare the two."""
    return text.quickstart(tutelage.quickstart(out, force=force))


@app.command()
def inspect(
    sources: Sources,
    env: Env = None,
    action_units: Units = None,
    sets: Sets = None,
    json: Json = False,
) -> Answer:
    """Describe recordings, and warn of what looks wrong."""
    facts = tutelage.inspect(*sources, env=env, action_units=action_units, settings=pairs(sets))
    return recordings(facts)


@app.command()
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
        env=env,
        action_units=action_units,
        settings=pairs(sets),
        force=force,
    )
    return converted(result)


@app.command()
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
    out: Annotated[
        Path | None, option("DIR", "The run folder; a new one in runs/ if left out.")
    ] = None,
    sets: Sets = None,
    force: Force = False,
    json: Json = False,
) -> Answer:
    """Train a policy."""
    run = tutelage.train(
        config,
        algo=algo,
        data=data or None,
        env=env,
        init=init,
        expert=expert,
        trunk=trunk,
        steps=steps,
        stop_at_return=stop_at_return,
        action_units=action_units,
        seed=seed,
        out=out,
        settings=pairs(sets),
        force=force,
    )
    return text.run(run)


@app.command()
def resume(run: RunPath, steps: Steps = None, sets: Sets = None, json: Json = False) -> Answer:
    """Go on with a run from its last checkpoint."""
    return text.run(tutelage.resume(run, steps=steps, settings=pairs(sets)))


@app.command()
def evaluate(
    runs: Annotated[
        list[Path], Argument(metavar="RUN...", help="With --data, several are ranked.")
    ],
    env: Env = None,
    data: Data = None,
    episodes: Annotated[int, Option(metavar="N", help="How many to play.")] = 20,
    seed: Annotated[int, Option(metavar="N", help="For the environment or the estimates.")] = 1000,
    checkpoint: Annotated[
        str, Option(metavar="last|best|STEP|all", help="With --data, `all` ranks those kept.")
    ] = "last",
    video: Annotated[Path | None, option("FILE", "Film it: .mp4, .webm, .gif or .webp.")] = None,
    trunk: Trunk = None,
    action_units: Units = None,
    sets: Sets = None,
    force: Annotated[bool, Option("--force", help="Replace the file that --video names.")] = False,
    json: Json = False,
) -> Answer:
    """Play a run's policy, or estimate from a log what it would earn."""
    shared: dict[str, Any] = {"checkpoint": checkpoint, "trunk": trunk, "seed": seed}
    shared["settings"], several = pairs(sets), len(runs) > 1 or checkpoint == "all"
    if data and env:
        raise InputError("Give --env to play the policy or --data to judge it by a log, not both.")
    if data and video:
        raise InputError(
            "--video films the policy as it plays, but --data plays nothing. Give one."
        )
    if data and several:
        return text.ranking(tutelage.rank(runs, data, action_units=action_units, **shared))
    if data:
        return text.comparison(tutelage.compare(runs[0], data, action_units=action_units, **shared))
    if several:
        raise InputError(
            "Several policies are ranked by a log. Give --data, or play one at a time."
        )
    if action_units:
        raise InputError("--action-units describes a log. Give --data too, or leave it out.")
    shared |= {"video": video, "force": force}
    return text.evaluation(tutelage.evaluate(runs[0], env=env, episodes=episodes, **shared))


@app.command()
def record(
    env: Annotated[str, option("ID", "A Gymnasium id, or module:Id.")],
    policy: Annotated[str, option("RUN|MODULE:FUNCTION|random|keyboard", "Who plays.")],
    episodes: Annotated[int, option("N", "How many to play.")],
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
    sets: Sets = None,
    force: Force = False,
    json: Json = False,
) -> Answer:
    """Play episodes and save them as a dataset."""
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
        settings=pairs(sets),
        force=force,
    )
    return text.recorded(facts, out)


@app.command()
def export(
    run: RunPath,
    out: Annotated[Path, option("FILE.onnx", "The file to write.")],
    target: Annotated[
        str, Option(metavar="plain|unity", help="`unity` gives the form that ML-Agents loads.")
    ] = "plain",
    checkpoint: Which = "last",
    trunk: Trunk = None,
    force: Force = False,
    json: Json = False,
) -> Answer:
    """Write a run's policy as one ONNX file, checked against Python."""
    return text.exported(
        tutelage.export(
            run, out=out, target=target, checkpoint=checkpoint, trunk=trunk, force=force
        )
    )


@app.command()
def report(
    runs: Annotated[list[str], Argument(metavar="RUN...", help="Runs, or recordings.")],
    out: Annotated[Path, option("FILE.html", "The page to write.")],
    env: Env = None,
    trunk: Trunk = None,
    no_clip: Annotated[bool, Option("--no-clip", help="Do not film the policy.")] = False,
    sets: Sets = None,
    force: Force = False,
    json: Json = False,
) -> Answer:
    """Draw runs or recordings on one HTML page."""
    page = tutelage.report(
        *runs, out=out, env=env, trunk=trunk, clip=not no_clip, settings=pairs(sets), force=force
    )
    return Answer({"out": str(page)}, str(page))
