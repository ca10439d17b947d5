"""From a function's keywords to checked settings."""

import os
from collections.abc import Mapping, Set
from typing import Any, TypeAlias

from tutelage.config.combining import combine, read_config, to_settings
from tutelage.config.settings import Settings
from tutelage.core.errors import InputError, suggest
from tutelage.store.trust import check_if_of_a_run
from tutelage.system import files, outputs

PathLike: TypeAlias = str | os.PathLike[str]


def given(**keywords: Any) -> dict[str, Any]:
    return {key: value for key, value in keywords.items() if value is not None}


def partial_settings(settings: Mapping[str, Any] | None, **keywords: Any) -> Settings:
    """For a command that uses only the sections that its keywords name."""
    for section in combine(settings or {}):
        if section not in keywords:
            raise InputError(
                f"This command has no setting '{section}'. {suggest(section, keywords)}"
            )
    return to_settings(combine(given(**keywords), settings or {}))


def is_config(source: Any) -> bool:
    return isinstance(source, str | os.PathLike) and str(source).lower().endswith((".yaml", ".yml"))


def sections_of(
    config: Any, sections: Set[str], flags: Mapping[str, Any], trust: bool
) -> dict[str, Any]:
    """For a command that uses only some of a configuration for `train`."""
    if config is None or isinstance(config, Mapping):
        values = combine(config or {})
    else:
        if not is_config(path := files.as_path(config)):
            raise InputError(f"{path} is not a YAML file of settings. A log goes after --data.")
        outputs.reading([path])
        values = read_config(path)
        check_if_of_a_run(path, combine({"data": values.get("data")}, flags), flags, trust)
    return {key: values[key] for key in values.keys() & sections}
