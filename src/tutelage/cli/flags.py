"""The flags that several commands share, and the longer texts of help."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

ALGOS = (
    "The algorithm. If it is left out, it is chosen to suit --data and --env. Behaviour cloning: "
    "bc, or flow (flow matching) for human demonstrations. Online RL: ppo, sac, td3, dqn, pg, "
    "ddpg, or qc (Q-chunking) to improve a flow policy. Adversarial imitation: gail, vail, airl. "
    "With an --expert: dagger. Offline RL: iql, cql, rebrac, td3bc, marwil, or model (model-based) "
    "for a process plant's log. Your own: module:Class."
)

FORMATS = (
    "The format to write: tutelage, minari, rllib_json, unity_demo, d4rl_npz or csv. If it is left "
    "out, an --out that ends in .json, .demo, .npz or .csv decides, and any other gets tutelage."
)


def option(metavar: str, help: str, *names: str) -> Any:
    return Option(*names, metavar=metavar, help=help, show_default=False)


Json = Annotated[bool, Option("--json", help="Print one JSON object on standard output.")]
Force = Annotated[bool, Option("--force", help="Replace what an earlier command wrote to --out.")]
Trust = Annotated[
    bool,
    Option("--trust", help="Let a run that is not your own import its code and open its files."),
]
ENVS = (
    "The environment: a Gymnasium id, module:Id, a folder that `model` wrote, or a Unity game as "
    "unity://PATH or unity://editor."
)
Env = Annotated[str | None, option("ID", ENVS, "--env")]
NoGraphics = Annotated[bool, Option("--no-graphics", help="Run a Unity build without rendering.")]
SETS = "Change a setting, named by its dotted key as in a run's config.yaml. It may be repeated."
Sets = Annotated[list[str] | None, option("KEY=VALUE", SETS, "--set")]
Steps = Annotated[
    int | None, option("N", "The run's total length, in environment steps or, offline, in updates.")
]
UNITS = "Whether the logged actions are in the environment's units, or scaled to [-1, 1]."
Units = Annotated[str | None, option("env|normalized", UNITS)]
TRUNK = "A trunk (observation encoder) of your own, as module:attribute."
Trunk = Annotated[str | None, option("NAME", TRUNK)]
WHICH = "Which of the run's checkpoints to use. stage-N names the last of an earlier stage."
Which = Annotated[str, Option(metavar="last|best|STEP", help=WHICH)]
Config = Annotated[
    Path | None,
    Argument(metavar="CONFIG.yaml", help="A YAML file of settings, which flags override."),
]
Seed = Annotated[int | None, option("N", "The random seed, which is 0 unless it is set.")]
RunPath = Annotated[Path, Argument(metavar="RUN", help="A folder that `train` wrote.")]
Sources = Annotated[
    list[str], Argument(metavar="SOURCE", help="The recordings, as files, folders or globs.")
]
Data = Annotated[
    list[str] | None,
    option(
        "SOURCE", "Recordings, as a file, folder, glob or module:attribute. It may be repeated."
    ),
]


def pairs(sets: list[str] | None, no_graphics: bool = False) -> dict[str, Any]:
    from tutelage.config.text import parse_pairs

    return parse_pairs(sets or []) | ({"env.game.no_graphics": True} if no_graphics else {})
