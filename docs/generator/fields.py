"""The fields of dataclasses, as tables of settings."""

import ast
import dataclasses
import functools
import inspect
import itertools
import typing
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import msgspec.inspect as kinds

from .tables import names, shown, table

LARGEST_SHOWN = 10**7
"""A bound above this is only that of a machine's integers."""


class Setting(NamedTuple):
    key: str
    default: str
    takes: str
    meaning: str


def settings_of(cls: type) -> list[Setting]:
    hints, found = typing.get_type_hints(cls, include_extras=True), []
    for field in (field for field in dataclasses.fields(cls) if field.init):
        factory = field.default_factory
        default = field.default if factory is dataclasses.MISSING else factory()
        if not dataclasses.is_dataclass(default):
            takes = _takes(kinds.type_info(hints[field.name]))
            found.append(Setting(field.name, shown(default), takes, meaning(cls, field.name)))
    return found


def meaning(cls: type, field: str) -> str:
    """The field's docstring, or the one that it inherits."""
    return next(filter(None, (_docstrings(base).get(field) for base in cls.__mro__)), "")


def settings_table(settings: Iterable[Setting]) -> str:
    rows = ((f"`{key}`", *rest) for key, *rest in settings)
    return table(("Key", "Default", "Takes", "Meaning"), rows)


def side_by_side(parts: Mapping[str, Sequence[Setting]]) -> str:
    """One row for a setting that several parts have, with each default and whose it is."""
    owners: dict[Setting, dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
    for name, settings in parts.items():
        for setting in settings:
            owners[setting._replace(default="")][setting.default].append(name)
    rows = []
    for setting, defaults in sorted(owners.items()):
        whose = {default: names(listed) for default, listed in defaults.items()}
        if sum(map(len, defaults.values())) == len(parts):
            usual = max(defaults, key=lambda default: len(defaults[default]))
            del whose[usual]
            whose[usual] = "the others" if whose else "all"
        listed = "; ".join(f"{default} for {text}" for default, text in whose.items())
        rows.append(setting._replace(default=listed))
    return settings_table(rows)


@functools.cache
def _docstrings(cls: type) -> dict[str, str]:
    """The text that follows each field. Python keeps none of it."""
    if not dataclasses.is_dataclass(cls):
        return {}
    found = {}
    for pair in itertools.pairwise(ast.parse(inspect.getsource(cls)).body[0].body):
        match pair:
            case ast.AnnAssign(target=ast.Name(name)), ast.Expr(ast.Constant(str(text))):
                found[name] = " ".join(text.split())
    return found


def _takes(kind: kinds.Type) -> str:
    match kind:
        case kinds.UnionType():
            return " or ".join(filter(None, map(_takes, kind.types)))
        case kinds.LiteralType():
            return names(kind.values)
        case kinds.IntType() | kinds.FloatType():
            signs = {"≥": kind.ge, ">": kind.gt, "≤": kind.le, "<": kind.lt}
            bounds = {sign: n for sign, n in signs.items() if n is not None and n <= LARGEST_SHOWN}
            word = "integer" if isinstance(kind, kinds.IntType) else "number"
            return f"{word} {', '.join(f'{sign} {n:,}' for sign, n in bounds.items())}".strip()
        case kinds.CollectionType(item_type=kinds.LiteralType(values=values)):
            return f"list of {names(values)}"
        case kinds.CollectionType():
            return f"list of up to {kind.max_length}" if kind.max_length else "list"
        case kinds.TupleType():
            return f"list of {len(kind.item_types)}"
    words = {kinds.BoolType: "boolean", kinds.StrType: "text", kinds.DictType: "mapping"}
    return (words | {kinds.NoneType: "", kinds.AnyType: ""})[type(kind)]
