"""From a function's keywords to checked settings."""

import os
from collections.abc import Mapping
from typing import Any, TypeAlias

from tutelage.config.combining import combine, to_settings
from tutelage.config.settings import Settings
from tutelage.core.errors import InputError, suggest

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
