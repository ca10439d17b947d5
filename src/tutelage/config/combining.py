"""From files, flags and keywords, laid over one another, to checked settings."""

import copy
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from tutelage.config import games
from tutelage.config.settings import (
    FORMAT_VERSION,
    OF_A_STAGE,
    OF_ENTRIES,
    OWN_ENCODERS,
    Settings,
    check_version,
)
from tutelage.config.text import read_yaml
from tutelage.core import registry
from tutelage.core.episode import Episode
from tutelage.core.errors import InputError, suggest
from tutelage.core.fields import build
from tutelage.core.terminal import set_flag
from tutelage.data.dataset import Dataset
from tutelage.envs.unity.settings import is_game
from tutelage.plant.model import is_model
from tutelage.system import files

SHORT_FOR = {"behavior": "env.game.behavior"}


def combine(*layers: Mapping[str, Any]) -> dict[str, Any]:
    """Lay settings over one another, later ones winning. Keys may be dotted."""
    combined: dict[str, Any] = {}
    for layer in layers:
        for dotted, value in layer.items():
            section, *path = SHORT_FOR.get(dotted, str(dotted)).split(".")
            for key in reversed(path):
                value = {key: value}
            combined = _merged(combined, {section: _spelt_out(section, value)})
    return combined


def to_settings(values: Mapping[str, Any]) -> Settings:
    if "sweep" in values:
        raise InputError("These settings are a sweep. Run: tutelage sweep CONFIG.yaml --out DIR")
    if "own_steps" in values:
        raise InputError("There is no setting 'own_steps'. Did you mean 'steps'?")
    _check_nothing_unnamed(values, "")
    if is_model(env_id := _env_id(values)):  # So that a run can go on from any folder.
        values = combine(values, {"env.id": str(Path(env_id).absolute())})
    if (folder := _encoder_folder(values, Path())) is not None:
        values = combine(values, {"trunk.encoder": str(folder.absolute())})
    settings = build(Settings, values)
    if settings.algo is not None or not settings.stages:
        return games.checked(settings)
    # With no `algo` of its own, the top level describes the last of the stages that are listed.
    *before, last = map(combine, settings.stages)
    for key in last.keys() - set(OF_A_STAGE):
        raise InputError(f"A stage cannot have a '{key}'. {suggest(key, OF_A_STAGE)}")
    given = {key: value for key, value in values.items() if value is not None}
    own = {"own_steps": last.pop("steps", None), "stages": before}
    return games.checked(build(Settings, combine(last, given, own)))


def read_config(path: Path) -> dict[str, Any]:
    return as_config(read_yaml(path), path)


def as_config(stored: Mapping[str, Any], path: Path) -> dict[str, Any]:
    """What a configuration file holds. Its paths start from its folder where they exist there."""
    values = copy.deepcopy(dict(stored))
    check_version(values.pop("format", FORMAT_VERSION), path)
    values.pop("versions", None)
    values = combine(values)
    if isinstance(stages := values.get("stages"), list):
        values["stages"] = [combine(s) if isinstance(s, Mapping) else s for s in stages]

    def anchored(source: Any) -> Any:
        if isinstance(source, Mapping) and "source" in source:
            return {**source, "source": anchored(source["source"])}
        if isinstance(source, str) and source and os.path.exists(path.parent / source):  # noqa: PTH110
            return str(path.parent / source)
        return source

    if is_game(env_id := values.get("env", {}).get("id")):
        values["env"]["id"] = games.located(env_id, path.parent)
    elif isinstance(env_id, str) and is_model(path.parent / env_id):
        values["env"]["id"] = str(path.parent / env_id)
    if (folder := _encoder_folder(values, path.parent)) is not None:
        values["trunk"]["encoder"] = str(folder)
    for stage in stages_in(values):
        if "name" in stage.get("expert", {}):
            stage["expert"]["name"] = anchored(stage["expert"]["name"])
    for owner in [values, *entries_in(values)]:
        if isinstance(sources := owner.get("data", {}).get("sources"), list):
            owner["data"]["sources"] = list(map(anchored, sources))
        for key in owner.keys() & {"init" if owner is values else "from"}:
            owner[key] = anchored(owner[key])
    return values


def stages_in(values: Mapping[str, Any]) -> list[Mapping[str, Any]]:
    before = stages if isinstance(stages := values.get("stages"), list) else []
    return [*(stage for stage in before if isinstance(stage, Mapping)), values]


def entries_in(values: Mapping[str, Any]) -> list[dict[str, Any]]:
    """The settings of every loss and reward."""
    sections = [stage.get(section) for stage in stages_in(values) for section in OF_ENTRIES]
    return [
        entry for section in sections if isinstance(section, dict) for entry in section.values()
    ]


def _env_id(values: Mapping[str, Any]) -> Any:
    return env.get("id") if isinstance(env := values.get("env"), Mapping) else None


def _encoder_folder(values: Mapping[str, Any], start: Path) -> Path | None:
    name = trunk.get("encoder") if isinstance(trunk := values.get("trunk"), Mapping) else None
    if not isinstance(name, str | os.PathLike) or name in ("", *OWN_ENCODERS):
        return None
    return folder if os.path.isdir(folder := start / files.as_path(name)) else None  # noqa: PTH112


def _spelt_out(section: str, value: Any) -> Any:
    """`env: Hopper-v4` is short for `env: {id: Hopper-v4}`, and so on."""
    if section == "data":
        if value is None:
            return {"sources": []}
        if not isinstance(value, Mapping):
            value = {"sources": value}
        value = {"sources" if key == "source" else key: item for key, item in value.items()}
        sources = value.get("sources", [])
        if not isinstance(sources, list | tuple):
            value["sources"] = [sources]
        elif any(isinstance(source, Episode) for source in sources):
            value["sources"] = [Dataset(sources)]
        return value
    main_key = {"env": "id", "trunk": "name", "explore": "name", "expert": "name"}.get(section)
    if main_key and not isinstance(value, Mapping):
        return {main_key: value}
    if section in OF_ENTRIES and isinstance(value, Mapping):
        return {name: _spelt_out_entry(entry) for name, entry in value.items()}
    of_keys = (
        "learner",
        "evaluation",
        "tuning",
        "model",
        "estimate",
        "guard",
        "tether",
        "policy",
        "cluster",
        *OF_ENTRIES,
    )
    return {} if value is None and section in of_keys else value


def _spelt_out_entry(entry: Any) -> dict[str, Any]:
    if not isinstance(entry, Mapping):
        return {} if entry is None else {"name": entry}
    return {key: _spelt_out("data", v) if key == "data" else v for key, v in entry.items()}


def _merged(base: Any, over: Any) -> Any:
    if not (isinstance(base, Mapping) and isinstance(over, Mapping)):
        return over
    return {**base, **{key: _merged(base.get(key), value) for key, value in over.items()}}


def _check_nothing_unnamed(value: Any, key: str) -> None:
    if isinstance(value, Mapping):
        for name, item in value.items():
            _check_nothing_unnamed(item, f"{key}.{name}" if key else name)
    elif isinstance(value, list):
        for item in value:
            _check_nothing_unnamed(item, key)
    elif isinstance(value, str) and value.startswith(registry.UNNAMED):
        raise InputError(
            f"The setting '{key}' was {value}, a Python object that a file cannot hold. Pass it "
            f"again from Python, or name it: {set_flag(key, 'module:attribute')}."
        )
