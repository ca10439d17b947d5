"""What the table reader does for a continuous process, before and after it assigns the columns.

A historian's export is read like [any table](#tables), with the further options `reward_formula`,
`where`, `missing`, `period`, `tag` and `value`.

A table is taken for a continuous process if it has no column of episodes, end flags or next
observations, and has either times or one of those options. It is cut into stretches at its outages,
and the end of a stretch is no termination. With any of those options, observations or actions whose
whole numbers span more than 10 are continuous, and not discrete.
"""

import contextlib
import functools
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple, TypeAlias

import numpy as np

from tutelage.core.errors import InputError
from tutelage.data.formats.tables.cells import EMPTY
from tutelage.data.formats.tables.names import Patterns
from tutelage.data.formats.tables.numbers import not_a_number
from tutelage.data.formats.tables.order import Cutting
from tutelage.data.formats.tables.process import cutting, pooling, resampling, timing
from tutelage.data.formats.tables.process.options import ProcessOptions
from tutelage.data.formats.tables.roles import Roles
from tutelage.data.formats.tables.sheet import BadRow, Sheet
from tutelage.data.formats.tables.steps import Steps, read_steps
from tutelage.data.formats.tables.times import read_clock

Source: TypeAlias = Callable[[], Iterable[Sheet]]

WIDEST_CHOICE = 10
"""A process's whole numbers that span more than this are a quantity."""


class Reading(NamedTuple):
    """The reader's options, checked."""

    patterns: Patterns
    labels: Sequence[str] | None
    partial: bool
    cutting: Cutting
    process: ProcessOptions


def with_long_ones_pooled(sources: Sequence[Source], reading: Reading) -> Sequence[Source]:
    """A source that cannot be opened stays, to be refused or left out in its turn."""
    if reading.process.period is None:
        return sources
    others: list[Source] = []
    alike: dict[tuple[str, ...], list[Sheet]] = {}
    for source in sources:
        with contextlib.suppress(InputError):
            for sheet in list(source()):
                if (
                    resampling.long_form(sheet, reading.patterns, reading.process)
                    and not sheet.damage
                ):
                    alike.setdefault(tuple(sheet.headers), []).append(sheet)
                else:
                    others.append(functools.partial(list, [sheet]))
            continue
        others.append(source)
    joined = [each[0] if len(each) == 1 else pooling.pooled(each) for each in alike.values()]
    return [*(functools.partial(list, [sheet]) for sheet in joined), *others]


def prepared(sheet: Sheet, reading: Reading) -> tuple[Sheet, Reading]:
    """With its times found, and on its period if it has the long form or one is asked for."""
    patterns, options = reading.patterns, reading.process
    long = resampling.long_form(sheet, patterns, options)
    if long is None and not options.is_given:
        return sheet, reading
    sheet, time = timing.with_times(sheet, patterns)
    patterns = patterns if time is None else {**patterns, "step": [sheet.headers[time]]}
    if long is None and options.period is None:
        return sheet, reading._replace(patterns=patterns)
    wide = resampling.on_a_period(sheet, patterns, long, options, reading.cutting.max_gap)
    limited = reading.cutting._replace(max_gap=1.5 * (options.period or 0))
    return wide, reading._replace(patterns={**patterns, "step": wide.headers[:1]}, cutting=limited)


def steps_of(sheet: Sheet, roles: Roles, reading: Reading) -> Steps:
    """A table with times, and with nothing that marks an episode, is a continuous process."""
    options = reading.process
    continuous = roles.keys() <= {"observations", "actions", "reward", "step"}
    timed = continuous and "step" in roles and not read_clock(sheet, roles["step"][0]).counts
    if not (timed or options.is_given):
        return read_steps(sheet, roles, reading.labels, reading.cutting)
    if reading.partial and options.is_given and options.missing is None:
        options = options._replace(missing="split")
    cut = cutting.cut(sheet, roles, options, reading.cutting)
    try:
        steps = read_steps(cut.sheet, cut.roles, reading.labels, Cutting())
    except BadRow as fault:
        text = str(fault).replace(EMPTY, f"the cell is empty. {cutting.MENDING}")
        text = text.replace(not_a_number("")[3:], f"is not a number. {cutting.MENDING}")
        raise BadRow(text, int(cut.places[fault.row])) from None
    steps.warnings[:0] = cut.warnings
    if continuous and "step" not in {*roles, *reading.patterns}:
        steps.warnings.append(
            f"{sheet.name} has no column of times, so its rows are taken to follow each other with "
            "no outage. Name one in the option `step`, or confirm that with []."
        )
    steps.origin = cut.origin if continuous or options.reward else None
    return steps


def as_quantities(tables: Sequence[Steps]) -> None:
    """A historian may round a temperature or a valve's opening to whole numbers."""
    for field in ("observations", "actions"):
        parts = [getattr(table, field) for table in tables]
        if all(isinstance(part, np.ndarray) and part.ndim <= 2 for part in parts):
            span = np.ptp(np.concatenate([part.ravel() for part in parts], dtype=float))
            for table, part in zip(tables, parts, strict=True):
                if (
                    span > WIDEST_CHOICE
                    and table.labels is None
                    and table.next_observations is None
                ):
                    setattr(table, field, part.astype(float).reshape(len(part), -1))
