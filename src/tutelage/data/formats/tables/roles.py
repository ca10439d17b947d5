"""Choosing the columns of a table for each role, by the user's patterns or by their usual names."""

import difflib
import math
import re
from collections import Counter
from collections.abc import Callable, Sequence
from typing import TypeAlias

from tutelage.core.errors import InputError
from tutelage.core.terminal import set_flag
from tutelage.core.words import some_of
from tutelage.data.formats.tables import names
from tutelage.data.formats.tables.names import SPELLINGS, VECTORS, Meaning, Patterns

Roles: TypeAlias = dict[str, list[int]]
"""The numbers of each role's columns. A role that has none is absent."""

LABELS = "action_labels"
"""A column whose first cell lists the names of the actions, as JSON."""

NAMES = "column_names"
"""A column whose first cell gives, as JSON, the names that the header could not hold."""

_HARMLESS = re.compile(
    r"(unnamed_\d+|index(_level_\d+)?|level_\d+|id|row|seed|infos?(_.*)?|task_index|global_step"
    rf"|(episode_|total_|cumulative_)(return|reward|length)|return|notes?|comments?|{LABELS}|{NAMES})?"
)

_STATUSES = ("mode", "status", "quality")
"""How the names end of columns that a historian adds, and that are no likely guess for a role."""


class NoSteps(InputError):
    """A table has neither observations nor actions."""


class NoHeader(InputError):
    """Nothing says what a table holds, so it may be steps whose header was lost."""


def implied(headers: Sequence[str], patterns: Patterns) -> Patterns:
    """The roles in a known driving log, for which the options name no columns."""
    present = {header.casefold() for header in headers}
    known = next((v for k, v in names.DRIVING_LOGS.items() if present.issuperset(k)), {})
    if not known:
        return {}
    taken = {
        headers[column].casefold()
        for role in patterns
        for column in names.named_or_usual(role, headers, patterns)
    }
    left = {role: [x for x in known[role] if x not in taken] for role in known}
    return {
        role: columns
        for role, columns in left.items()
        if columns and role not in patterns and not names.named_or_usual(role, headers, {})
    }


def assign(name: str, headers: Sequence[str], patterns: Patterns) -> Roles:
    patterns = {**patterns, **implied(headers, patterns)}
    roles = {role: _named(name, headers, role, patterns[role]) for role in patterns}
    owners: dict[int, str] = {}
    for role, columns in roles.items():
        for column in columns:
            if (other := owners.setdefault(column, role)) != role:
                raise InputError(
                    f"{name}: the options `{other}` and `{role}` both match the column "
                    f"{headers[column]!r}. Narrow one of them."
                )
    meanings = {n: m for n, h in enumerate(headers) if n not in owners and (m := names.meaning(h))}
    for role in SPELLINGS:
        if role not in patterns:
            found = {n: meaning for n, meaning in meanings.items() if meaning.role == role}
            roles[role] = _usual(name, headers, role, found)
    roles = {role: columns for role, columns in roles.items() if columns}
    _refuse_duplicates(name, headers, roles)
    if "observations" not in roles:
        kind: type[InputError]
        kind = NoHeader if all(map(str.isdecimal, headers)) and headers else NoSteps
        kind = InputError if "actions" in roles else kind
        raise kind(_ask(name, headers, roles, "observations"))
    if "actions" not in roles and "actions" not in patterns and _unused(headers, roles):
        raise InputError(_ask(name, headers, roles, "actions"))
    return roles


def option(role: str, value: object) -> str:
    """An option as it can be pasted into a shell."""
    return set_flag(f"data.options.{role}", value)


def _named(name: str, headers: Sequence[str], role: str, patterns: Sequence[str]) -> list[int]:
    columns: list[int] = []
    for pattern in patterns:
        found = names.matching(pattern, headers) or names.by_number(pattern, headers)
        if not found and "," in pattern:
            found = _named(name, headers, role, pattern.split(","))
        if not found:
            bare = bool(headers) and all(map(str.isdecimal, headers))
            kind = InputError if role != "observations" else NoHeader if bare else NoSteps
            raise kind(
                f"{name} has no column that matches {pattern!r}, which the option `{role}` asks "
                f"for. Its columns are {listed(headers)}. Correct the option."
            )
        columns += found
    columns = list(dict.fromkeys(columns))
    if columns[1:] and role not in (*VECTORS, "episode"):
        raise InputError(
            f"{name}: the option `{role}` matches {listed([headers[c] for c in columns])}. "
            "Name one column."
        )
    return columns


def _usual(name: str, headers: Sequence[str], role: str, found: dict[int, Meaning]) -> list[int]:
    """`obs` or `obs_0` is preferred to `obs_name`, which is then likelier a note than a part."""
    sure = {n: meaning for n, meaning in found.items() if meaning.numbered or not meaning.part}
    found = sure or found
    first = min((meaning.rank for meaning in found.values()), default=0)
    columns = [n for n, meaning in found.items() if meaning.rank == first]
    if len({bool(found[n].part) for n in columns}) > 1:
        whole = next(headers[n] for n in columns if not found[n].part)
        parts = [headers[n] for n in columns if found[n].part]
        raise InputError(
            f"{name} has both {whole!r} and {listed(parts)}. Rename one, or say which holds the "
            f"{role}: {option(role, whole)} or {option(role, _pattern(parts, headers))}."
        )
    return names.in_order(columns, headers)


def _refuse_duplicates(name: str, headers: Sequence[str], roles: Roles) -> None:
    for role, columns in roles.items():
        first: dict[str, int] = {}
        for column in columns:
            key = headers[column].casefold() if role in (*VECTORS, "episode") else ""
            if (meaning := names.meaning(headers[column])) and not meaning.part[:1].isalpha():
                key = str(meaning)
            if (other := first.setdefault(key, column)) != column:
                raise InputError(
                    f"{name}: columns {other + 1} and {column + 1} are both named "
                    f"{headers[column]!r}. Rename or delete one."
                )


def _unused(headers: Sequence[str], roles: Roles) -> list[int]:
    """Without what needs no mention, such as an index, or a clock beside the steps."""
    used = {column for columns in roles.values() for column in columns}
    return [
        number
        for number, header in enumerate(headers)
        if number not in used
        and not _HARMLESS.fullmatch(names.words(header))
        and not ((meaning := names.meaning(header)) and meaning.role == "step")
    ]


def _ask(name: str, headers: Sequence[str], roles: Roles, missing: str) -> str:
    """The last family of unused columns is offered as the actions, and the others as seen."""
    if headers and all(map(str.isdecimal, headers)):
        last = len(headers) - 1
        return (
            f"{name} has no header, so its columns go by their numbers, 0 to {last}. Name them, "
            f"correcting this guess:\n    {option('observations', list(range(min(last, 60))))} "
            f"{option('actions', [last])}\n  Or put a line of names above the rows, such as "
            "episode,obs_0,obs_1,action,reward."
        )
    families: dict[str, list[str]] = {}
    for column in _unused(headers, roles):
        if names.words(headers[column]).rpartition("_")[2] in _STATUSES:
            continue
        families.setdefault(re.sub(r"\d+", "*", headers[column]), []).append(headers[column])
    left, guesses = list(families.values()), {}
    if "actions" not in roles and len(left) > (missing == "observations"):
        guesses["actions"] = _pattern(left.pop(), headers)
    if missing == "observations":
        seen = _pattern([header for family in left for header in family], headers)
        guesses = {"observations": seen or "NAME", **guesses}
    return (
        f"{name} has no column with a usual name for the {missing}, such as "
        f"{'obs_0' if missing == 'observations' else 'action'}. Its columns are {listed(headers)}. "
        "Name them by pattern or list, correcting this guess:\n    "
        + " ".join(option(role, value) for role, value in guesses.items())
        + (f"\n  If it holds states alone: {option('actions', [])}" if missing == "actions" else "")
        + "\n  The options reward, episode, step, terminated, truncated, done and "
        "next_observations name the rest. In Python, they are keywords of tutelage.read."
    )


def _pattern(columns: Sequence[str], headers: Sequence[str]) -> str | list[str]:
    """Globs where they match these columns and no others, and otherwise their names."""
    globs = {column: re.sub(r"\d+", "*", column) for column in columns}
    counts = Counter(globs.values())
    exact = {
        glob
        for glob, count in counts.most_common(20)
        if count > 1 and len(names.matching(glob, headers)) == count
    }
    found = list(dict.fromkeys(globs[c] if globs[c] in exact else c for c in columns))[:60]
    return found[0] if len(found) == 1 else found


def doubts(
    name: str,
    headers: Sequence[str],
    roles: Roles,
    patterns: Patterns,
    holds_numbers: Callable[[int], bool],
) -> list[str]:
    """Warnings about columns that were left out or seem to be missing, where it may be a slip."""
    absent = [role for role in SPELLINGS if role not in roles and role not in patterns]
    wanted = [SPELLINGS[role][0] for role in absent]
    left = [
        headers[column]
        for column in _unused(headers, roles)[:100]
        if difflib.get_close_matches(names.words(headers[column]), wanted, 1, 0.75)
        or ("observations" not in patterns and holds_numbers(column))
    ]
    warnings = []
    if left:
        seen = _pattern([headers[column] for column in roles["observations"]], headers)
        warnings.append(
            f"{name}: left out the column(s) {listed(left)}. If that is wrong, name them in the "
            f"option of their role; if right, confirm it with {option('observations', seen)}."
        )
    for role in ("observations", "actions"):
        found = [] if role in patterns else _indices([headers[c] for c in roles.get(role, [])])
        axis = {index[0] for index in found}
        if axis and (len(axis) <= max(axis) - min(axis) or min(axis) > 1):
            gap = next(n for n in range(min(1, *axis), max(axis)) if n not in axis)
            warnings.append(
                f"{name}: the columns of the {role} are numbered up to {max(axis)}, but there is "
                f"no number {gap}. Check that none was lost or misspelt."
            )
    return warnings


def _indices(headers: Sequence[str]) -> list[list[int]]:
    meanings = [names.meaning(header) for header in headers]
    found = [list(map(int, m.part.split("_"))) for m in meanings if m and m.numbered]
    return found if len(found) == len(headers) else []


def grid(headers: Sequence[str]) -> tuple[int, ...]:
    """The shape that columns make: `obs_0_0` to `obs_1_2` are a matrix, and most are a vector."""
    found = _indices(headers)
    if len(set(map(len, found))) == 1 and len(found[0]) <= 16:
        shape = tuple(len(set(axis)) for axis in zip(*found, strict=True))
        if math.prod(shape) == len(headers) and found == sorted(found):
            return shape
    return (len(headers),)


def listed(headers: Sequence[str]) -> str:
    return some_of([repr(header[:60]) for header in headers], 40)
