"""The commands that judge, export and draw what was trained."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

import tutelage
from tutelage.cli import by_a_log, text
from tutelage.cli.flags import (
    Data,
    Env,
    Force,
    Json,
    NoGraphics,
    RunPath,
    Sets,
    Trunk,
    Trust,
    Units,
    Which,
    option,
    pairs,
)
from tutelage.cli.text import Answer
from tutelage.core.errors import InputError


def evaluate(
    runs: Annotated[
        list[str],
        Argument(
            metavar="RUN",
            help="The policy: a run, a module:function or `random`. With --data, several runs are "
            "ranked.",
        ),
    ],
    env: Env = None,
    data: Data = None,
    baseline: Annotated[
        str | None,
        option(
            "RUN|MODULE:FUNCTION",
            "With a plant's log, the policy to compare with, in place of the log's controller.",
        ),
    ] = None,
    episodes: Annotated[int, Option(metavar="N", help="How many episodes to roll out.")] = 20,
    seed: Annotated[
        int, Option(metavar="N", help="The random seed of the environment or the estimates.")
    ] = 1000,
    checkpoint: Annotated[
        str,
        Option(
            metavar="last|best|STEP|all",
            help="Which of the run's checkpoints to use. With --data, `all` ranks them all.",
        ),
    ] = "last",
    video: Annotated[
        Path | None, option("FILE", "Save a video of the episodes, as .mp4, .webm, .gif or .webp.")
    ] = None,
    trunk: Trunk = None,
    action_units: Units = None,
    no_graphics: NoGraphics = False,
    sets: Sets = None,
    trust: Trust = False,
    force: Annotated[bool, Option("--force", help="Replace the file that --video names.")] = False,
    json: Json = False,
) -> Answer:
    """Roll out a policy, or estimate its return from a log (--data).
    \f
    With `--json` it gives `episodes`, `return_mean`, `return_interval`, `returns`, `lengths`,
    `success_rate`, `success_interval`, `successes`, `best_reward_mean` and `best_rewards`, which
    mean what [an Evaluation's attributes](python.md#evaluation) do. The keys for success are null
    if the environment has no flag for it. With `--data` it gives these instead:

    - `steps` counts the log's steps. `loss`, and `accuracy` or `squared_error`, say how closely the
      policy follows it.
    - `trained_on` is true if the log is known to be the run's own data. `held_out` then has the
      same measures for its held-out episodes, if it had any.
    - `estimates` has each [estimate of the return](../offline.md#off-policy-evaluation) under
      `fqe`, `is`, `wis`, `dr` or `model`, with its `value`, `interval`, `trusted` and `doubts`.
      With `fqe` come the log's own return as `log_value`, and `discount`, `coverage` and
      `effective_sample_size`.
    - `verdict` is `better`, `worse` or `unknown`, and `basis` lists the reasons. For a plant,
      `baseline` is the return that was to be beaten, and `change` is the difference.
    - `warnings` lists what the command warned of.

    Several runs, or `--checkpoint all`, give `ranking`, which is a list of such objects with their
    `run` and `checkpoint`.
    """
    shared: dict[str, Any] = {"checkpoint": checkpoint, "trunk": trunk, "seed": seed}
    shared |= {"trust": trust, "settings": pairs(sets, no_graphics)}
    several = len(runs) > 1 or checkpoint == "all"
    if data and env:
        raise InputError(
            "Give --env to roll the policy out or --data to evaluate it offline, not both."
        )
    if data and video:
        raise InputError("--video needs rollouts, but --data rolls nothing out. Leave one out.")
    if data:
        shared |= {"action_units": action_units, "baseline": baseline}
        if several:
            return by_a_log.ranking(tutelage.rank(runs, data, **shared))
        return by_a_log.comparison(tutelage.compare(runs[0], data, **shared))
    if baseline:
        raise InputError("--baseline is for offline evaluation. Give --data too, or leave it out.")
    if several:
        raise InputError(
            "Ranking several policies needs a log. Give --data, or evaluate one at a time."
        )
    if action_units:
        raise InputError("--action-units describes a log. Give --data too, or leave it out.")
    shared |= {"video": video, "force": force}
    return text.evaluation(tutelage.evaluate(runs[0], env=env, episodes=episodes, **shared))


def export(
    run: RunPath,
    out: Annotated[Path, option("FILE.onnx", "The file to write.")],
    target: Annotated[
        str,
        Option(
            metavar="plain|unity",
            help="The kind of model. `unity` is the kind that ML-Agents loads.",
        ),
    ] = "plain",
    stateful: Annotated[
        bool | None,
        Option(
            "--stateful/--no-stateful",
            help="Whether the model takes and returns a state, which holds its memory and queued "
            "actions. With neither flag, the policy's settings decide.",
            show_default=False,
        ),
    ] = None,
    checkpoint: Which = "last",
    trunk: Trunk = None,
    trust: Trust = False,
    force: Force = False,
    json: Json = False,
) -> Answer:
    """Write a run's policy as one ONNX file, checked against Python.
    \f
    With `--json` it gives `out`, `target`, `opset`, `inputs`, `optional_inputs`, `outputs`,
    `state_size`, the largest `difference` from Python, and `warnings`.
    """
    return text.exported(
        tutelage.export(
            run,
            out=out,
            target=target,
            stateful=stateful,
            checkpoint=checkpoint,
            trunk=trunk,
            trust=trust,
            force=force,
        )
    )


def report(
    runs: Annotated[
        list[str], Argument(metavar="RUN", help="Runs, a sweep, recordings or a plant's model.")
    ],
    out: Annotated[Path, option("FILE.html", "The page to write.")],
    env: Env = None,
    trunk: Trunk = None,
    no_clip: Annotated[
        bool, Option("--no-clip", help="Leave out the video of the policy.")
    ] = False,
    sets: Sets = None,
    trust: Trust = False,
    force: Force = False,
    json: Json = False,
) -> Answer:
    """Write an HTML report on runs, a sweep, recordings or a model.
    \f
    [Reports](reports.md) describes the page. With `--json` it gives `out`.
    """
    page = tutelage.report(
        *runs,
        out=out,
        env=env,
        trunk=trunk,
        clip=not no_clip,
        settings=pairs(sets),
        trust=trust,
        force=force,
    )
    return Answer({"out": str(page)}, str(page))
