"""The commands. Each hands its flags to the Python function of the same name."""

from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

import tutelage
from tutelage.cli import text
from tutelage.cli.recordings import converted, recordings
from tutelage.cli.text import Answer
from tutelage.core.errors import InputError

app = typer.Typer(
    help="Reinforcement learning from demonstrations. New here? Run: tutelage quickstart",
    add_completion=False,
    rich_markup_mode=None,  # Rich would double the time that --help takes.
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)


ALGOS = (
    "To clone: bc. From a reward: pg, ppo, ddpg, td3, sac, dqn. To imitate by playing: gail, vail, "
    "airl. To improve on a log: cql, iql, rebrac, td3bc, marwil."
)

TARGETS = (
    "tutelage, minari, rllib_json, unity_demo, d4rl_npz or csv. If left out, by the suffix .json, "
    ".demo, .npz or .csv, and otherwise tutelage."
)


def _option(metavar: str, help: str, *names: str) -> Any:
    return Option(*names, metavar=metavar, help=help, show_default=False)


Json = Annotated[bool, Option("--json", help="Print one JSON object on standard output.")]
Force = Annotated[bool, Option("--force", help="Replace what an earlier command wrote to --out.")]
Env = Annotated[str | None, _option("ID", "A Gymnasium id, or module:Id.", "--env")]
Sets = Annotated[list[str] | None, _option("KEY=VALUE", "Any setting; may be repeated.", "--set")]
Steps = Annotated[
    int | None, _option("N", "The run's total of environment steps, or without playing of updates.")
]
Units = Annotated[str | None, _option("env|normalized", "The units of the logged actions.")]
Trunk = Annotated[str | None, _option("NAME", "Your own trunk, as module:attribute.")]
Which = Annotated[str, Option(metavar="last|best|STEP", help="Which of the run's checkpoints.")]
RunPath = Annotated[Path, Argument(metavar="RUN", help="A folder that `train` wrote.")]
Sources = Annotated[list[str], Argument(metavar="SOURCE...", help="Files, folders or globs.")]
Data = Annotated[
    list[str] | None,
    _option("SOURCE", "A file, folder, glob or module:attribute; may be repeated."),
]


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
        Path | None, _option("DIR", "Where to write; runs/quickstart if left out.")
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
    facts = tutelage.inspect(*sources, env=env, action_units=action_units, settings=_pairs(sets))
    return recordings(facts)


@app.command()
def convert(
    sources: Sources,
    out: Annotated[Path, _option("DEST", "The file or folder to write.")],
    format: Annotated[str | None, _option("NAME", TARGETS)] = None,
    keep: Annotated[str | None, _option("0-9,15", "Only these episodes, counted from 0.")] = None,
    drop: Annotated[str | None, _option("0-9,15", "All episodes but these.")] = None,
    min_return: Annotated[float | None, _option("R", "Drop episodes that earn less.")] = None,
    max_return: Annotated[float | None, _option("R", "Drop episodes that earn more.")] = None,
    min_length: Annotated[int | None, _option("N", "Drop episodes of fewer steps.")] = None,
    max_length: Annotated[int | None, _option("N", "Drop episodes of more steps.")] = None,
    thin: Annotated[int, _option("N", "Keep every Nth step, as an episode of its own.")] = 1,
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
        settings=_pairs(sets),
        force=force,
    )
    return converted(result)


@app.command()
def train(
    config: Annotated[Path | None, Argument(metavar="[CONFIG.yaml]", help="Settings.")] = None,
    algo: Annotated[str | None, _option("NAME", ALGOS)] = None,
    data: Data = None,
    env: Env = None,
    init: Annotated[Path | None, _option("RUN", "Start from this run's policy.")] = None,
    trunk: Trunk = None,
    steps: Steps = None,
    stop_at_return: Annotated[
        float | None, _option("R", "Stop when an evaluation reaches R.")
    ] = None,
    action_units: Units = None,
    seed: Annotated[int | None, _option("N", "0 if left out.")] = None,
    out: Annotated[
        Path | None, _option("DIR", "The run folder; a new one in runs/ if left out.")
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
        trunk=trunk,
        steps=steps,
        stop_at_return=stop_at_return,
        action_units=action_units,
        seed=seed,
        out=out,
        settings=_pairs(sets),
        force=force,
    )
    return text.run(run)


@app.command()
def resume(run: RunPath, steps: Steps = None, sets: Sets = None, json: Json = False) -> Answer:
    """Go on with a run from its last checkpoint."""
    return text.run(tutelage.resume(run, steps=steps, settings=_pairs(sets)))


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
    trunk: Trunk = None,
    action_units: Units = None,
    sets: Sets = None,
    json: Json = False,
) -> Answer:
    """Play a run's policy, or estimate from a log what it would earn."""
    shared: dict[str, Any] = {"checkpoint": checkpoint, "trunk": trunk, "seed": seed}
    shared["settings"], several = _pairs(sets), len(runs) > 1 or checkpoint == "all"
    if data and env:
        raise InputError("Give --env to play the policy or --data to judge it by a log, not both.")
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
    return text.evaluation(tutelage.evaluate(runs[0], env=env, episodes=episodes, **shared))


@app.command()
def record(
    env: Annotated[str, _option("ID", "A Gymnasium id, or module:Id.")],
    policy: Annotated[str, _option("RUN|MODULE:FUNCTION|random|keyboard", "Who plays.")],
    episodes: Annotated[int, _option("N", "How many to play.")],
    out: Annotated[Path, _option("DEST", "The dataset folder.")],
    seed: Annotated[int, Option(metavar="N", help="For the environment.")] = 0,
    checkpoint: Which = "last",
    trunk: Trunk = None,
    keys: Annotated[
        str | None, _option("left,none,right", "For the keyboard: a key for each choice.")
    ] = None,
    fps: Annotated[
        float | None, _option("N", "For the keyboard: steps a second, or 0 for one at each press.")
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
        settings=_pairs(sets),
        force=force,
    )
    return text.recorded(facts, out)


def _pairs(sets: list[str] | None) -> dict[str, Any]:
    from tutelage.run.config_text import parse_pairs

    return parse_pairs(sets or [])
