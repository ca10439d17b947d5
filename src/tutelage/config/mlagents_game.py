"""What an ML-Agents trainer file says about the game itself, as the settings under `env.game`."""

from collections.abc import Collection, Iterator, Mapping
from typing import Any

from tutelage.config import mlagents_file as theirs
from tutelage.core.errors import InputError
from tutelage.envs.unity.parameters import lessons_of
from tutelage.envs.unity.settings import EDITOR

OURS = {
    "env_settings": {
        "env_args": "arguments",
        "base_port": "port",
        "num_areas": "areas",
        "timeout_wait": "timeout",
    },
    "engine_settings": {
        key: key
        for key in (
            "width", "height", "quality_level", "time_scale", "target_frame_rate",
            "capture_frame_rate", "no_graphics",
        )
    },
}  # fmt: skip


def settings_of(values: Mapping[str, Any], env_id: str) -> dict[str, Any]:
    """As in ML-Agents, `base_port` is only for builds."""
    game = {
        ours: value
        for section, names in OURS.items()
        for key, ours in names.items()
        if (value := theirs.section(values, section).get(key)) is not None
    }
    if "no_graphics" in game:
        game["no_graphics"] = theirs.TRUTH.get(
            str(game["no_graphics"]).lower(), game["no_graphics"]
        )
    if isinstance(game.get("arguments"), list):
        game["arguments"] = list(map(str, game["arguments"]))
    if env_id.lower() == EDITOR:
        game.pop("port", None)
    return game


def parameters_of(values: Mapping[str, Any], name: str, trained: Collection[str]) -> dict[str, Any]:
    """Those of one behaviour's run. A curriculum belongs to the run of the behaviour that it
    follows. If that is not among the `trained`, it stays at its first lesson, as in ML-Agents."""
    ours = {}
    for key, given, follows in _parameters(values):
        if follows in (None, name):
            ours[key] = given
        elif follows not in trained:
            ours[key] = given["curriculum"][0]["value"]
    return ours


def stuck(values: Mapping[str, Any], trained: Collection[str]) -> Iterator[str]:
    for key, _, follows in _parameters(values):
        if follows is not None and follows not in trained:
            yield (
                f"The curriculum of {key} stays at its first lesson, since it follows the "
                f"behaviour '{follows}', which is not trained."
            )


def _parameters(values: Mapping[str, Any]) -> Iterator[tuple[str, Any, str | None]]:
    for key, given in theirs.section(values, "environment_parameters").items():
        place = f"environment_parameters.{key}"
        criteria = [lesson.completion_criteria for lesson in lessons_of(given, place)[:-1]]
        follows = {each.behavior for each in criteria if each and each.behavior}
        if len(follows) > 1:
            raise InputError(
                f"The lessons of '{place}' follow several behaviours. Let them all follow one."
            )
        yield str(key), given, next(iter(follows), None)
