"""What run folders say about their game. Those of one game lie side by side, named by behaviour."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any
from urllib.parse import quote

from tutelage.config.combining import read_config
from tutelage.config.settings import CONFIG
from tutelage.core import fields
from tutelage.core.errors import InputError
from tutelage.envs.make import EnvSettings
from tutelage.envs.unity.parameters import LESSON
from tutelage.envs.unity.settings import is_game
from tutelage.store.checkpoints import Checkpoint


def folder_name(behavior: str) -> str:
    """A game's text becomes one plain name, whatever it holds."""
    return quote(behavior, safe=" ").replace(".", "%2E") or "%"


def as_reached(env: EnvSettings, seed: int, checkpoint: Checkpoint | None) -> EnvSettings:
    """A game at a checkpoint's lessons, with a seed that does not replay the run's beginning."""
    if checkpoint is None or not is_game(env.id):
        return env.for_game(seed=seed)
    lessons = lessons_of(checkpoint, env.game)
    env = replace(env, game=env.game | {"lessons": lessons})
    return env.for_game(seed=seed + int(checkpoint.record["env_steps"]))


def lessons_of(checkpoint: Checkpoint, game: Mapping[str, Any]) -> dict[str, int]:
    """For those of the game's parameters that still have a curriculum."""
    reached = dict(game.get("lessons") or {})
    for name, given in (game.get("parameters") or {}).items():
        if isinstance(given, Mapping) and LESSON + name in checkpoint.record:
            last = len(given.get("curriculum") or [given]) - 1
            reached[name] = min(int(checkpoint.record[LESSON + name]), last)
    return reached


def game_of(run: Path) -> EnvSettings | None:
    """The environment of a run that had a game. Any other folder has none."""
    with suppress(InputError):
        env = read_config(run / CONFIG).get("env") or {}
        if is_game(env.get("id")):
            return fields.build(EnvSettings, env, "env.")
    return None


def runs_in(folder: Path) -> dict[str, Path]:
    """By behaviour, if the folder holds the runs of one game."""
    games = {run.parent: game_of(run.parent) for run in sorted(folder.glob(f"*/{CONFIG}"))}
    named = {
        run: game
        for run, game in games.items()
        if game is not None and run.name == folder_name(str(game.game.get("behavior")))
    }
    if len({game.id for game in named.values()}) != 1:
        return {}
    return {game.game["behavior"]: run for run, game in named.items()}


def beside(run: Path) -> dict[str, Path]:
    """The runs of the game's other behaviours, if they were trained together with this one."""
    run = run.absolute()
    runs = runs_in(run.parent) if game_of(run) else {}
    return (
        {name: each for name, each in runs.items() if each != run} if run in runs.values() else {}
    )
