"""The settings of a run in a Unity game: what is ruled out, and what is each behaviour's."""

import glob
from collections.abc import Collection
from dataclasses import replace
from pathlib import Path

from tutelage.config.settings import Settings
from tutelage.core.errors import InputError
from tutelage.envs.unity.parameters import Curriculum, lessons_of
from tutelage.envs.unity.settings import EDITOR, SCHEME, GameSettings, is_game
from tutelage.system import files


def located(env_id: str, beside: Path | None = None) -> str:
    """With an absolute path, so that a run can go on from any folder. A relative one starts from
    `beside` if something of that name lies there."""
    if env_id.lower() == EDITOR:
        return EDITOR
    if not (text := env_id.removeprefix(SCHEME)):
        raise InputError(f"{SCHEME} names no game. Give {SCHEME}PATH for a build, or {EDITOR}.")
    path = files.as_path(text)
    if beside is not None and not any((beside / path).parent.glob(f"{glob.escape(path.name)}*")):
        return env_id
    return f"{SCHEME}{((beside or Path()) / path).absolute()}"


def checked(settings: Settings) -> Settings:
    env = settings.env
    if not is_game(env.id):
        for key in env.game:
            raise InputError(
                f"env.game.{key} is for a Unity game. Leave it out, or pass --env {SCHEME}PATH."
            )
        return settings
    Curriculum(GameSettings.of(env.game))
    for key in (key for key in ("kwargs", "wrappers", "pool") if getattr(env, key)):
        raise InputError(f"A game takes no env.{key}. Its own settings are under env.game.")
    if settings.evaluation.workers:
        raise InputError("A run evaluates in its own game. Leave evaluation.workers out.")
    env_id = located(env.id)
    if env_id == EDITOR and (settings.workers or (settings.envs or 1) > 1):
        raise InputError(
            "The Editor is a single copy of the game. Set envs=1 and workers=0, or train against a "
            f"build with --env {SCHEME}PATH."
        )
    return replace(settings, env=replace(env, id=env_id))


def for_behavior(settings: Settings, trained: Collection[str]) -> tuple[Settings, list[str]]:
    """The run of one among the behaviours that are `trained`, with warnings. A curriculum belongs
    to the run of the behaviour that it follows. Without one it stays where it starts."""
    game, notes = dict(settings.env.game), []
    others = sorted(set(trained) - {name := game["behavior"]})
    parameters, lessons = dict(game.get("parameters", {})), dict(game.get("lessons", {}))
    for key, given in list(parameters.items()):
        *ending, _ = lessons_of(given, key)
        follows = {each.completion_criteria.behavior for each in ending if each.completion_criteria}
        if len(follows - {None}) > 1 or (others and None in follows):
            raise InputError(
                f"The lessons of '{key}' must all follow one behaviour. Name it as `behavior` in "
                "each of their completion_criteria."
            )
        for owner in follows - {None, name}:
            first = int(lessons.pop(key, 0))
            if owner in others:
                del parameters[key]
                continue
            parameters[key] = given["curriculum"][first]["value"]
            notes.append(
                f"The curriculum of {key} stays at lesson {first}, since it follows the behaviour "
                f"'{owner}', which is not trained."
            )
    game |= {"parameters": parameters, "lessons": lessons, "trained_with": others}
    return replace(settings, env=replace(settings.env, game=game)), notes
