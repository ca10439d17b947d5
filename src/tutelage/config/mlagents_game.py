"""What an ML-Agents trainer file says about the game itself, as the settings under `env.game`."""

from collections.abc import Mapping
from typing import Any

from tutelage.config import mlagents_file as theirs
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
    parameters = theirs.section(values, "environment_parameters")
    for key, given in parameters.items():
        lessons_of(given, f"environment_parameters.{key}")
    return game | {"parameters": {str(key): given for key, given in parameters.items()}}
