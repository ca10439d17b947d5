"""The flags that several commands share, and the longer texts of help."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

ALGOS = (
    "To clone: bc, or flow for people's demonstrations. From a reward: pg, ppo, ddpg, td3, sac, "
    "dqn. To improve a flow: qc. To imitate online: gail, vail, airl. With an --expert: dagger. To "
    "improve on a log: cql, iql, rebrac, td3bc, marwil. From a plant's log: model."
)

FORMATS = (
    "tutelage, minari, rllib_json, unity_demo, d4rl_npz or csv. If left out, by the suffix .json, "
    ".demo, .npz or .csv, and otherwise tutelage."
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
    "A Gymnasium id, module:Id, the folder of a plant's model, or a Unity game as unity://PATH or "
    "unity://editor."
)
Env = Annotated[str | None, option("ID", ENVS, "--env")]
NoGraphics = Annotated[
    bool, Option("--no-graphics", help="Run a Unity build without drawing anything.")
]
Sets = Annotated[list[str] | None, option("KEY=VALUE", "Any setting; may be repeated.", "--set")]
Steps = Annotated[
    int | None, option("N", "The run's total of environment steps, or of updates if it is offline.")
]
Units = Annotated[str | None, option("env|normalized", "The units of the logged actions.")]
Trunk = Annotated[str | None, option("NAME", "Your own trunk, as module:attribute.")]
Which = Annotated[str, Option(metavar="last|best|STEP", help="Which of the run's checkpoints.")]
RunPath = Annotated[Path, Argument(metavar="RUN", help="A folder that `train` wrote.")]
Sources = Annotated[list[str], Argument(metavar="SOURCE...", help="Files, folders or globs.")]
Data = Annotated[
    list[str] | None,
    option("SOURCE", "A file, folder, glob or module:attribute; may be repeated."),
]


def pairs(sets: list[str] | None, no_graphics: bool = False) -> dict[str, Any]:
    from tutelage.config.text import parse_pairs

    return parse_pairs(sets or []) | ({"env.game.no_graphics": True} if no_graphics else {})
