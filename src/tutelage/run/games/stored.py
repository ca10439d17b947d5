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
from tutelage.system import files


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
    """The lesson that each parameter has reached, if it still has a curriculum."""
    reached = dict(game.get("lessons") or {})
    for name, given in (game.get("parameters") or {}).items():
        if isinstance(given, Mapping) and LESSON + name in checkpoint.record:
            last = len(given.get("curriculum") or [given]) - 1
            stored = min(int(checkpoint.record[LESSON + name]), last)
            reached[name] = max(stored, reached.get(name, 0))
    return reached


def game_of(run: Path) -> EnvSettings | None:
    """The environment of a run that had a game. Any other folder has none."""
    with suppress(InputError):
        env = read_config(run / CONFIG).get("env") or {}
        if is_game(env.get("id")):
            return fields.build(EnvSettings, env, "env.")
    return None


def runs_in(folder: Path) -> dict[str, Path]:
    """The runs by behaviour, if the folder holds one set of runs that were trained together."""
    found = {run.parent: _company(run.parent) for run in sorted(folder.glob(f"*/{CONFIG}"))}
    sets = {company for company in found.values() if company}
    return _runs_of(sets.pop(), folder) if len(sets) == 1 else {}


def beside(run: Path) -> dict[str, Path]:
    """The runs of the behaviours that were trained together with this one."""
    run = files.real(run)
    return {n: each for n, each in _runs_of(_company(run), run.parent).items() if each != run}


def _company(run: Path) -> frozenset[str]:
    """All the behaviours of its training, if there were several and it lies where it was put."""
    game = env.game if (env := game_of(run)) else {}
    others, name = game.get("trained_with"), str(game.get("behavior"))
    if not (isinstance(others, list) and others) or run.name != folder_name(name):
        return frozenset()
    return frozenset([name, *map(str, others)])


def _runs_of(company: frozenset[str], folder: Path) -> dict[str, Path]:
    runs = {name: folder / folder_name(name) for name in sorted(company)}
    return {name: run for name, run in runs.items() if _company(run) == company}
