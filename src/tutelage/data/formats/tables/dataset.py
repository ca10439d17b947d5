"""One Dataset from the Sheets that are read together."""

import re
from collections.abc import Sequence
from functools import partial as bound

import numpy as np
from gymnasium import spaces

from tutelage.core import tree
from tutelage.core.errors import InputError
from tutelage.core.words import some_of
from tutelage.data.dataset import Dataset
from tutelage.data.formats.common.partial_reads import REMEDY, DamagedFile
from tutelage.data.formats.tables import actions, extra_rows, vector_names
from tutelage.data.formats.tables import cells as table_cells
from tutelage.data.formats.tables import roles as table_roles
from tutelage.data.formats.tables.names import VECTORS, meaning, words
from tutelage.data.formats.tables.process import steps as process
from tutelage.data.formats.tables.process.cutting import MENDING
from tutelage.data.formats.tables.process.steps import Reading, Source
from tutelage.data.formats.tables.roles import NoHeader, NoSteps, Roles, listed, option
from tutelage.data.formats.tables.sheet import BadRow, Sheet
from tutelage.data.formats.tables.steps import Steps, one_episode
from tutelage.data.infer import MAX_CHOICES
from tutelage.data.rows import row_shapes

MAX_ATTEMPTS = 50
"""How often `partial` goes back to an earlier fault in one table."""


def assemble(
    sources: Sequence[Source],
    reading: Reading,
    columns: dict[str, tuple[str, list[str]]] | None = None,
) -> Dataset:
    """Among several tables, one that holds no steps, such as a summary, is left out.

    `columns` carries the first table's columns from call to call, where tables are read apart.
    """
    tables: list[Steps] = []
    passed: list[InputError] = []
    named: dict[str, list[str]] = {}
    first, partial = {} if columns is None else columns, reading.partial
    for source in process.with_long_ones_pooled(sources, reading):
        try:
            for sheet in source():
                if sheet.damage and not (partial and sheet.rows):
                    raise BadRow(sheet.damage, sheet.rows)
                sheet, its = process.prepared(sheet, reading)
                roles = table_roles.assign(sheet.name, sheet.headers, its.patterns)
                _align(sheet, roles, first)
                steps, names = _read(sheet, roles, its)
                tables.append(steps)
                named = named or names
        except NoSteps as error:
            passed.append(error)
        except (NoHeader, DamagedFile) as error:
            if not partial:
                remedy = f" {REMEDY}" if sources[1:] else ""
                raise InputError(f"{error}{remedy}") from None
            passed.append(error)
        except BadRow as fault:
            if not partial:
                salvaged = fault.row and MENDING not in str(fault)
                raise InputError(f"{fault} {REMEDY}" if salvaged else str(fault)) from None
            passed.append(fault)
    if not tables:
        if not passed:
            raise InputError("The archive holds no CSV or JSON lines.")
        raise (InputError if isinstance(passed[0], NoSteps) else DamagedFile)(str(passed[0]))
    warnings = [f"Left out a whole table: {_cause(error)}" for error in passed]
    alone = len(tables) == 1 and columns is None  # A file for each episode is usual.
    for table in tables:
        warnings += [w for w in table.warnings if alone or w != one_episode(table.name)]
    if warnings[10:]:
        warnings[10:] = [f"There are {len(warnings) - 10:,} more warnings about these tables."]
    if reading.process.is_given:
        process.as_quantities(tables)
    labels = _unify(tables)
    return Dataset(
        (episode for table in tables for episode in table.episodes()),
        action_space=None if labels is None else spaces.Discrete(len(labels)),
        action_labels=labels,
        columns=named,
        format="table",
        name=some_of([table.name for table in tables]),
        warnings=warnings,
    )


def _cause(error: Exception | str) -> str:
    """A message's first sentence."""
    return str(error).partition(". ")[0].removesuffix(".") + "."


def _read(sheet: Sheet, roles: Roles, reading: Reading) -> tuple[Steps, dict[str, list[str]]]:
    """The steps, and the names of the numbers in their vectors."""
    patterns, labels, partial, *_ = reading
    sheet, notes = sheet.keep(~extra_rows.fillers(sheet, roles)), list(sheet.notes)
    if sheet.rows > 1 and (units := extra_rows.units(sheet, roles)):
        notes.append(f"{sheet.where(0)} is taken for units, and left out: {listed(units)}.")
        sheet = sheet.keep(np.arange(sheet.rows) > 0)
    if implied := table_roles.implied(sheet.headers, patterns):
        chosen = " ".join(option(role, list(columns)) for role, columns in implied.items())
        notes.append(f"{sheet.name} is a driving log, which is read as with {chosen}.")
    whole, patterns = sheet, {**patterns, **implied}
    if not sheet.rows:
        raise NoSteps(f"{sheet.name} has a header, but no steps. Record at least one.")
    damage, labels = sheet.damage, labels or actions.stored_labels(sheet)
    for attempts_left in reversed(range(MAX_ATTEMPTS)):
        try:
            steps = process.steps_of(sheet, roles, reading._replace(labels=labels))
            break
        except BadRow as fault:
            if not (partial and fault.row and attempts_left):
                raise
            damage, sheet = str(fault), whole.keep(np.arange(whole.rows) < fault.row)
    if damage:
        lost = f"{whole.rows - sheet.rows + (whole.lost or 0):,} row(s)"
        if whole.damage and whole.lost is None:
            lost = "the rest, which cannot be counted"
        steps.warnings.insert(0, f"{_cause(damage)} Read {sheet.rows:,} row(s); left out {lost}.")
        steps.warnings[0] += f" {MENDING}" * (MENDING in damage)
    holds_numbers = bound(table_cells.holds_numbers, sheet)
    steps.warnings += table_roles.doubts(sheet.name, sheet.headers, roles, patterns, holds_numbers)
    steps.warnings += notes
    names: dict[str, list[str]] = {}
    for role in roles.keys() & {"observations", "actions"}:
        names |= vector_names.of_numbers(sheet, role, roles[role], getattr(steps, role))
    return steps, dict(sorted(names.items(), reverse=True))


def _key(name: str, role: str) -> str:
    """Spelling does not matter, but the sign of `x+` and `x-` does."""
    whole = (found := meaning(name)) is not None and found.role == role and not found.part
    return "" if whole else words(name) + "".join(re.findall(r"[+-](?=\w?$)(?!\d)", name))


def _align(sheet: Sheet, roles: Roles, first: dict[str, tuple[str, list[str]]]) -> None:
    """Put columns in the order that they have in the first table, and refuse other columns."""
    for role in VECTORS:
        headers = [sheet.headers[column] for column in roles.get(role, [])]
        keys = [_key(x, role) for x in vector_names.of_columns(sheet, role, roles.get(role, []))]
        if role == "next_observations" and not keys:
            continue
        name, usual = first.setdefault(role, (sheet.name, keys))
        if sorted(keys) != sorted(usual) or (keys != usual and len(set(keys)) < len(keys)):
            raise InputError(
                f"{sheet.name} has its {role} in {listed(headers) or 'no column'}, unlike {name}. "
                "Give all tables the same columns, or read them apart."
            )
        if keys != usual:
            columns = dict(zip(keys, roles[role], strict=True))
            roles[role] = [columns[key] for key in usual]
    if "next_observations" in roles:
        seen, after = (
            {m.part: column for column in roles[role] if (m := meaning(sheet.headers[column]))}
            for role in ("observations", "next_observations")
        )
        if seen.keys() == after.keys() and len(after) == len(roles["next_observations"]):
            roles["next_observations"] = [after[part] for part in seen]


def _unify(tables: Sequence[Steps]) -> Sequence[str] | None:
    """Give all tables the same types and labels, since one alone may show too little."""
    labels = actions.common_labels({table.name: table.labels for table in tables})
    numbers = {label: number for number, label in enumerate(labels or ())}
    for table in tables:
        if table.labels is not None and table.labels != labels:
            table.actions = np.array([numbers[label] for label in table.labels])[table.actions]
    for fields in (("observations", "next_observations"), ("actions",)):
        places = [(t, field) for t in tables for field in fields if getattr(t, field) is not None]
        values = [getattr(*place) for place in places]
        shapes = list(map(row_shapes, values))
        for (table, _), shape in zip(places, shapes, strict=True):
            if shape != shapes[0]:
                raise InputError(
                    f"{table.name} has {fields[0]} of the shape {shape}, but {tables[0].name} has "
                    f"{shapes[0]}. Use recordings of one task at a time."
                )
        settled = zip(*map(_settle, zip(*map(tree.leaves, values), strict=True)), strict=True)
        for (table, field), leaves in zip(places, settled, strict=True):
            setattr(table, field, tree.rebuild(values[0], leaves))
    return labels


def _settle(parts: Sequence[np.ndarray]) -> list[np.ndarray]:
    """Lone whole numbers are choices, even as 1.0; other lone numbers are vectors of one."""
    dtype = np.result_type(*{part.dtype for part in parts})
    if parts[0].ndim == 1 and dtype.kind in "bf":
        whole = all(np.abs(p).max() < MAX_CHOICES and (p == p.astype(int)).all() for p in parts)
        return [part.astype(np.int64) if whole else part.astype(dtype)[:, None] for part in parts]
    return [part.astype(dtype, copy=False) for part in parts]
