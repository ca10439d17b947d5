"""A run's config.yaml: its settings, such that they can be used again from any working folder."""

import dataclasses
import importlib.metadata
import itertools
import os
import platform
import re
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from tutelage.config.settings import (
    CONFIG,
    FORMAT_VERSION,
    OF_ENTRIES,
    DataSettings,
    Settings,
    SourceSettings,
)
from tutelage.config.text import to_yaml
from tutelage.core import fields
from tutelage.data.formats.own import parquet_writer
from tutelage.data.sources import Context, in_memory, is_path
from tutelage.store import ownership
from tutelage.store.device import device
from tutelage.store.layout import COPY
from tutelage.system import files

PACKAGES = ("tutelage", "jax", "equinox", "optax", "gymnasium", "numpy")


def write(
    settings: Settings, into: Path, home: Path, mark: Mapping[str, Any] | None = None
) -> None:
    """Write the settings in full, with a copy of each Dataset from memory, for the run that will
    be at `home`. They are marked as this user's, unless another `mark` is to stay."""

    def lasting(entry: SourceSettings, name: str) -> SourceSettings:
        if (dataset := in_memory(entry.source, Context(entry.options))) is None:
            return _findable(entry, home)
        names = itertools.chain([name], (f"{name}-{n}" for n in itertools.count(2)))
        copy = next(into / each for each in names if not os.path.lexists(into / each))
        with files.staged(copy) as partial:
            parquet_writer.write_shards(dataset, partial)
        return SourceSettings(copy.name)

    versions = {"python": platform.python_version()}
    versions |= {package: importlib.metadata.version(package) for package in PACKAGES}
    values = _values(settings, lasting) | {"versions": versions | {"device": device()}}
    with files.staged(into / CONFIG) as partial:
        partial.write_text(_marked(values, mark), encoding="utf-8")


def as_given(settings: Settings) -> str:
    """The text for settings of which nothing is chosen or read yet."""
    values = _values(settings, lambda entry, _: _findable(entry, None))
    if settings.own_steps is not None:
        values["stages"].append({"algo": values["algo"], "steps": settings.own_steps})
        values["algo"] = None
    values["stages"] = values["stages"] or settings.stages
    return _marked(values | {"versions": {}}, None)


def _marked(values: dict[str, Any], mark: Mapping[str, Any] | None) -> str:
    values["versions"] |= {ownership.OWNER: ownership.signature(values)} if mark is None else mark
    return to_yaml(values)


def _values(
    settings: Settings, lasting: Callable[[SourceSettings, str], SourceSettings]
) -> dict[str, Any]:
    def of_data(data: DataSettings, name: str) -> DataSettings:
        entries = [lasting(entry, f"{name}-{n}") for n, entry in enumerate(data.each())]
        sources = [entry if entry.options else entry.source for entry in entries]
        return dataclasses.replace(data, sources=sources, options={})

    def of_parts(parts: Mapping[str, Any], prefix: str) -> dict[str, Any]:
        return {
            name: entry | {"data": of_data(entry["data"], f"{prefix}-{name}")}
            if isinstance(entry, dict) and isinstance(entry.get("data"), DataSettings)
            else entry
            for name, entry in parts.items()
        }

    def of_stage(stage: Mapping[str, Any], prefix: str) -> dict[str, Any]:
        present = [key for key in OF_ENTRIES if isinstance(stage.get(key), Mapping)]
        return {key: of_parts(stage[key], prefix) for key in present}

    stages = [s | of_stage(s, f"{COPY}-{n}") for n, s in enumerate(settings.stages or (), 1)]
    changes: dict[str, Any] = {"data": of_data(settings.data, COPY), "stages": stages}
    values = fields.dump(dataclasses.replace(settings, **changes, **of_stage(vars(settings), COPY)))
    del values["out"], values["own_steps"]
    return {"format": FORMAT_VERSION, **values}


def _findable(entry: SourceSettings, home: Path | None) -> SourceSettings:
    source = entry.source
    if is_path(source):
        source = files.as_path(source).absolute()
        inside = files.real(source.parent) == home and source.exists()
        source = source.name if inside else source
    return SourceSettings(source, _absolute(entry.options))


def _absolute(option: Any, named_path: bool = False) -> Any:
    """Options with their paths made absolute: Path objects, the option `path`, and text with a
    slash or a suffix that names something that exists. Other text may be anything."""
    if isinstance(option, Mapping):
        return {key: _absolute(value, key == "path") for key, value in option.items()}
    if isinstance(option, list | tuple):
        return [_absolute(value, named_path) for value in option]
    if isinstance(option, str) and (named_path or re.search(r"[\\/]|\.\w+$", option)):
        folder_of_glob = re.split(r"[^\\/]*[*?]", option)[0] or ("." if named_path else "")
        if os.path.exists(folder_of_glob):  # noqa: PTH110
            option = Path(option)
    return option.absolute() if isinstance(option, Path) else option
