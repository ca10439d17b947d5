"""Settings as text: YAML 1.2 files, and KEY=VALUE pairs."""

import datetime
import io
import json
import re
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.error import YAMLError

from tutelage.core import fields, registry
from tutelage.core.errors import InputError, describe
from tutelage.system import swap

MAX_BYTES = 2**20
MAX_VALUES = 100_000
MAX_DEPTH = 32

FORMULAS = ("options.reward_formula", "options.where", "estimate.baseline_rows")
"""How the keys of formulas end."""

NO_BREAK = "\N{NO-BREAK SPACE}"
"""Text that is copied from a web page may have these, which YAML takes for letters."""


def read_yaml(path: Path) -> dict[str, Any]:
    swap.settle(path.parent)
    try:
        with path.open("rb") as file:
            text = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise InputError(f"Cannot read {path} ({error.strerror}). Check the path.") from None
    remedy = "A configuration is a YAML file of settings; recordings go after --data."
    if len(text) > MAX_BYTES:
        raise InputError(f"{path} is larger than {MAX_BYTES:,} bytes. {remedy}")
    try:
        values = _parse(text)
    except ValueError as error:
        raise InputError(f"{path} is not valid YAML: {error}. {_hint(text) or remedy}") from None
    if not isinstance(values, dict | None):
        raise InputError(f"{path} must hold `key: value` lines. {remedy}")
    return values or {}


def to_yaml(values: Mapping[str, Any]) -> str:
    yaml, text = YAML(typ="safe", pure=True), io.StringIO()
    yaml.default_flow_style, yaml.width = False, 4096
    yaml.representer.sort_base_mapping_type_on_output = False
    yaml.dump(dict(values), text)
    return text.getvalue()


def parse_pairs(pairs: Iterable[str]) -> dict[str, Any]:
    """`learner.hidden=[64,64]` and its like. A value is read as YAML, unless it is a formula."""
    values = {}
    for pair in pairs:
        key, equals, text = pair.partition("=")
        if not equals or not key.strip():
            raise InputError(f"--set {pair} is not KEY=VALUE, as in --set learner.batch_size=64.")
        try:
            values[key.strip()] = _formula(text) if _takes_formula(key) else _parse(text)
        except ValueError as error:
            raise InputError(f"Cannot read --set {pair}: {error}. Check its brackets.") from None
    return values


def shown(value: Any) -> str:
    """As --set would take it."""
    plain = fields.dump(value)
    return plain if isinstance(plain, str) else json.dumps(plain, ensure_ascii=False)


def leaves(values: Mapping[Any, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """By dotted key, however much of it was written with dots and how much by nesting."""
    for key, value in values.items():
        if isinstance(value, Mapping) and value:
            yield from leaves(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", value


def is_unnamed(value: Any) -> bool:
    """Whether it holds a Python object that no file can."""
    return registry.UNNAMED in shown(value)


def _takes_formula(key: str) -> bool:
    return key.strip().endswith(FORMULAS)


def _formula(text: str) -> str | None:
    """As it stands, since YAML reserves the backtick, unless all of it is in quotes."""
    if re.fullmatch(r"""\s*("([^"\\]|\\.)*"|'([^']|'')*'|null|)\s*""", text):
        quoted: str | None = _parse(text)
        return quoted
    return text


def _hint(text: bytes) -> str | None:
    """For the faults that cannot be seen in an editor."""
    for number, line in enumerate(text.split(b"\n"), 1):
        if b"\0" in line:  # Not text, or not UTF-8.
            return None
        if line.lstrip(b" ").startswith(b"\t") and line.strip():
            return f"Line {number} is indented with a tab. Use spaces."
        if re.match(rb"\s*[\w.]+:\s*`", line):
            return f"Line {number} starts a value with a backtick. Put it in double quotes."
        if NO_BREAK.encode() in line.partition(b"#")[0]:
            return f"Line {number} has a no-break space. Type a plain one in its place."
    return None


def _parse(text: str | bytes) -> Any:
    yaml = YAML(typ="safe", pure=True)
    yaml.max_depth = MAX_DEPTH
    try:
        return _plain(yaml.load(text), 0, [MAX_VALUES])
    except YAMLError as error:
        mark = getattr(error, "problem_mark", None)
        problem = " ".join(str(getattr(error, "problem", None) or describe(error)).split())
        raise ValueError(f"line {mark.line + 1}: {problem}" if mark else problem) from None
    except (RecursionError, TypeError) as error:
        raise ValueError(describe(error)) from None


def _plain(value: Any, depth: int, budget: list[int]) -> Any:
    """Copy a parsed value within the limits, which aliases could otherwise multiply past."""
    budget[0] -= 1
    if depth > MAX_DEPTH or budget[0] < 0:
        raise ValueError(f"it nests deeper than {MAX_DEPTH} or has over {MAX_VALUES:,} values")
    if isinstance(value, dict):
        for key in value:
            if isinstance(key, str) and key.startswith(NO_BREAK):
                raise ValueError(f"the key {key.strip()!r} is indented with no-break spaces")
        return {key: _plain(item, depth + 1, budget) for key, item in value.items()}
    if isinstance(value, list):
        return [_plain(item, depth + 1, budget) for item in value]
    return value.isoformat() if isinstance(value, datetime.date) else value
