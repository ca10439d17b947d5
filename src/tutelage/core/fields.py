"""Dataclass fields as settings: filled from plain values, checked, and written back."""

import dataclasses
import math
import os
import typing
from collections.abc import Mapping
from typing import Annotated, Any, TypeAlias, TypeVar

import msgspec
import numpy as np
from msgspec import Meta

from tutelage.core.errors import InputError, suggest
from tutelage.core.registry import name_of

Count: TypeAlias = Annotated[int, Meta(ge=1, le=2**31 - 1)]
Natural: TypeAlias = Annotated[int, Meta(ge=0, le=2**63 - 1)]
Size: TypeAlias = Annotated[int, Meta(ge=1, le=2**16)]
Positive: TypeAlias = Annotated[float, Meta(gt=0)]
Weight: TypeAlias = Annotated[float, Meta(ge=0)]
Fraction: TypeAlias = Annotated[float, Meta(ge=0, le=1)]

T = TypeVar("T")


def build(cls: type[T], values: Any, prefix: str = "") -> T:
    """Make a dataclass from a mapping. `prefix` is its place among the settings, as `learner.`."""
    if not isinstance(values, Mapping):
        raise InputError(
            f"The setting '{prefix[:-1]}' is {values!r}, but it is a section. "
            f"Set one of its keys: {', '.join(prefix + f.name for f in _fields(cls))}."
        )
    fields = {field.name: field for field in _fields(cls)}
    for key in values:
        if key not in fields:
            raise InputError(f"There is no setting '{prefix}{key}'. {suggest(key, fields)}")
    for name, field in fields.items():
        if name not in values and field.default is field.default_factory is dataclasses.MISSING:
            raise InputError(f"The setting '{prefix}{name}' has no default. Give it a value.")
    hints = _hints(cls)
    return cls(**{k: convert(v, hints.get(k, Any), prefix + k) for k, v in values.items()})


def convert(value: Any, hint: Any, name: str) -> Any:
    """Check one value against its annotation."""
    if isinstance(hint, type) and dataclasses.is_dataclass(hint):
        return value if isinstance(value, hint) else build(hint, value, name + ".")
    if hint is Any:
        return value
    if isinstance(value, np.generic | np.ndarray):
        value = value.tolist()
    if isinstance(value, float) and not math.isfinite(value):
        raise InputError(f"The setting '{name}' is {value}. Give a finite number.")
    try:
        return msgspec.convert(value, hint, strict=False)
    except msgspec.ValidationError as error:
        options = typing.get_args(hint) if typing.get_origin(hint) is typing.Literal else ()
        remedy = suggest(value, map(str, options)) if options else f"{error}."
        raise InputError(f"The setting '{name}' cannot be {value!r}. {remedy}") from None
    except TypeError:
        return value  # A user's part may have fields of types that no file could hold.


def dump(value: Any) -> Any:
    """Settings as plain lists, dicts, numbers and text."""
    is_part = callable(value) or callable(getattr(value, "init", None))
    if dataclasses.is_dataclass(value) and not is_part:
        return dump_fields(value)
    if isinstance(value, Mapping):
        return {key: dump(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [dump(item) for item in value]
    if isinstance(value, np.generic | np.ndarray):
        return value.tolist()
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    return value if value is None or isinstance(value, int | float) else name_of(value)


def dump_fields(part: Any) -> dict[str, Any]:
    return {field.name: dump(getattr(part, field.name)) for field in _fields(type(part))}


def _fields(cls: Any) -> list[dataclasses.Field[Any]]:
    return [field for field in dataclasses.fields(cls) if field.init]


def _hints(cls: type) -> dict[str, Any]:
    try:
        return typing.get_type_hints(cls, include_extras=True)
    except NameError:
        return {}
