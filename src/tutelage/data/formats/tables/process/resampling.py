"""Samples at uneven times, in the long form (time, tag, value) or the wide one, put on a period.

A row holds each tag's latest sample. Interpolating would show a controller the future.
"""

import math
from collections.abc import Sequence

import numpy as np
import pyarrow as pa
from jaxtyping import Bool, Float, Int

from tutelage.core.errors import InputError
from tutelage.core.words import counted
from tutelage.data.formats.tables import cells, clocks
from tutelage.data.formats.tables.clocks import HOUR, Clock
from tutelage.data.formats.tables.names import Patterns, matching, named_or_usual, words
from tutelage.data.formats.tables.process.options import ProcessOptions
from tutelage.data.formats.tables.process.tags import picked
from tutelage.data.formats.tables.roles import listed, option
from tutelage.data.formats.tables.sheet import Column, Sheet, check_size, empty_cells
from tutelage.data.formats.tables.times import read_clock

TAGS = ("tag", "tagname", "tag_name", "point", "point_name", "signal", "variable", "name")
VALUES = ("value", "val", "reading")
QUALITIES = ("quality", "status")

STEP = "step"

QUIET = 10
"""For so many periods no tag at all may have a sample, before that counts as an outage."""

MAX_ROWS_A_SAMPLE = 100


def long_form(sheet: Sheet, patterns: Patterns, options: ProcessOptions) -> tuple[int, int] | None:
    """The columns of the tags and of the values, if it has that form."""

    def column(given: str | None, name: str, usual: Sequence[str]) -> int | None:
        if given is None:
            spelt = [words(header) for header in sheet.headers]
            return next((spelt.index(each) for each in usual if each in spelt), None)
        if not (found := matching(given, sheet.headers)):
            raise InputError(
                f"{sheet.name} has no column {given!r}, which the option `{name}` asks for. Its "
                f"columns are {listed(sheet.headers)}. Correct the option."
            )
        return found[0]

    tag, value = column(options.tag, "tag", TAGS), column(options.value, "value", VALUES)
    asked = options.tag or options.value
    if tag is None or value is None:
        if asked:
            raise InputError(f"{sheet.name}: give both the options `tag` and `value`.")
        return None
    is_wide = named_or_usual("observations", sheet.headers, patterns)
    return (tag, value) if asked or not is_wide else None


def on_a_period(
    sheet: Sheet, patterns: Patterns, options: ProcessOptions, max_gap: float | None
) -> Sheet | None:
    """A wide table with no rows in an outage, whose first column counts the periods. None if the
    table is wide and no period is asked for."""
    long = long_form(sheet, patterns, options)
    if long is None and options.period is None:
        return None
    time = time_column(sheet, patterns)
    sheet = sheet.keep(~empty_cells(sheet.column(time)) & ~_repeats_header(sheet, time))
    if not sheet.rows:
        raise InputError(f"{sheet.name} has a header, but no samples. Export some.")
    clock = read_clock(sheet, time)
    if long is None:
        headers = [header for n, header in enumerate(sheet.headers) if n != time]
        values = [sheet.column(n) for n in range(len(sheet.headers)) if n != time]
        samples = [np.flatnonzero(~empty_cells(column)) for column in values]
    else:
        codes, headers = cells.names(sheet, long[0])
        values = [sheet.column(long[1])] * len(headers)
        grouped = np.argsort(codes, kind="stable")
        samples = np.split(grouped, np.searchsorted(codes[grouped], range(len(headers))))[1:]
    seconds = (clock.ticks - clock.ticks.min()) / (clock.second or 1)
    if options.period is None:
        usual = min((_usual_interval(seconds[rows]) for rows in samples), default=60)
        raise InputError(
            f"{sheet.name} has one sample a row, as time, tag and value. Say how far apart the "
            f"steps are to lie, in seconds: {option('period', float(f'{usual:.2g}'))}. That is the "
            "usual interval of its fastest tag."
        )
    if clock.daily:
        raise InputError(f"{sheet.name} has times of day without dates. Export the dates too.")
    notes = list(sheet.notes)
    twice = _repeated_hours(clock, samples)
    if twice.any():
        notes.append(
            f"{sheet.where(int(twice.argmax()))}: the clock is set back, so an hour occurs twice. "
            "Its samples cannot be told apart, and are left out. Times in UTC would keep them."
        )
    origin = float(clock.ticks.min() / (clock.second or 1) % options.period)
    slots = _slots(seconds + origin, options.period)
    grid = _grid(sheet, slots, twice, options.period, max_gap)
    check_size(sheet.name, len(grid), len(headers))
    hour = HOUR * (clock.second or 1)
    when = np.where(twice, clock.ticks // hour * hour, clock.ticks)
    sources = [_latest(rows, slots, when, grid) for rows in samples]
    if long is not None and (bad := _of_bad_quality(sheet)).any():
        notes.append(f"{sheet.name} marks {counted(int(bad.sum()), 'sample')} as bad.")
        sources = [np.where(bad[each], -1, each) for each in sources]
    steps = pa.chunked_array([pa.array(grid)])
    first = np.argsort(slots, kind="stable")
    near = first[np.searchsorted(slots[first], grid, side="right") - 1]
    notes.append(
        f"{sheet.name}: put {counted(len(headers), 'tag')} on a period of {options.period:g} s, "
        f"in {counted(len(grid), 'row')}. Each holds a tag's latest sample."
    )

    def column(number: int) -> Column:
        return steps if number == 0 else picked(values[number - 1], sources[number - 1])

    return Sheet(
        sheet.name,
        [STEP, *headers],
        len(grid),
        column,
        lambda row: f"near {sheet.place(int(near[row]))}",
        sheet.decimal,
        sheet.damage,
        sheet.lost,
        notes=notes,
    )


def time_column(sheet: Sheet, patterns: Patterns) -> int:
    found = named_or_usual("step", sheet.headers, patterns)
    if not found:
        raise InputError(
            f"{sheet.name} has no column with a usual name for the time. Its columns are "
            f"{listed(sheet.headers)}. Name it: {option('step', sheet.headers[0])}."
        )
    return min(found)


def _of_bad_quality(sheet: Sheet) -> Bool[np.ndarray, " rows"]:
    bad = np.zeros(sheet.rows, bool)
    for number, header in enumerate(sheet.headers):
        if words(header) in QUALITIES:
            codes, labels = cells.names(sheet, number)
            bad |= np.array([*(label.lower().startswith("bad") for label in labels), False])[codes]
    return bad


def _repeats_header(sheet: Sheet, column: int) -> Bool[np.ndarray, " rows"]:
    found = sheet.column(column)
    if isinstance(found, list) or not pa.types.is_string(found.type):
        return np.zeros(sheet.rows, bool)
    return np.asarray(found.to_numpy(zero_copy_only=False) == sheet.headers[column])


def _usual_interval(seconds: Float[np.ndarray, " samples"]) -> float:
    intervals = np.diff(np.unique(seconds))
    return float(np.median(intervals)) if len(intervals) else math.inf


def _repeated_hours(clock: Clock, samples: Sequence[np.ndarray]) -> Bool[np.ndarray, " rows"]:
    """The samples of each hour of the night within which a tag that is otherwise in order goes
    back, or has most of its times twice."""
    twice = np.zeros(len(clock.ticks), bool)
    if not clock.second:
        return twice
    hours = clock.ticks // (HOUR * clock.second)
    for rows in (rows for rows in samples if len(rows) > 1):
        steps, within = np.diff(clock.ticks[rows]), np.diff(hours[rows]) == 0
        steps = -steps if np.mean(steps < 0) > 0.5 else steps  # The newest may come first.
        within &= (hours[rows][1:] + 1) % 24 < 5
        for odd, least in ((steps < 0, 1), (steps == 0, 5)):
            found, counts = np.unique(hours[rows][1:][odd & within], return_counts=True)
            if odd.mean() < 0.25 and (odd & ~within).sum() <= 0.001 * len(odd):
                twice |= np.isin(hours, found[counts >= least])
    return twice


def _slots(seconds: Float[np.ndarray, " rows"], period: float) -> Int[np.ndarray, " rows"]:
    """The first step that can know each sample. Where tags are scanned together, but stamped a
    little apart, the steps lie between the scans, so that none is torn in two."""
    periods = seconds / period
    phases = np.unique(np.round(periods % 1, 3) % 1)
    pauses = np.diff(phases, append=phases[0] + 1)
    scanned = len(seconds) >= 100 and pauses.max() > 0.3
    shift = (phases + pauses / 2)[pauses.argmax()] % 1 if scanned else 0.0
    return np.asarray(np.ceil(periods - shift - 1e-6), np.int64)


def _grid(
    sheet: Sheet,
    slots: Int[np.ndarray, " rows"],
    twice: Bool[np.ndarray, " rows"],
    period: float,
    max_gap: float | None,
) -> Int[np.ndarray, " steps"]:
    """The steps that lie in no outage."""
    filled = np.unique(slots[~twice])
    pauses = np.diff(filled)
    longest = max(QUIET, clocks.longest(pauses, counts=False)) if len(pauses) else QUIET
    longest = longest if max_gap is None else max(1, max_gap / period)
    crossed = np.diff(np.searchsorted(np.unique(slots[twice]), filled)) > 0
    lengths = np.append(np.where((pauses > longest) | crossed, 1, pauses), 1)
    if lengths.sum() > MAX_ROWS_A_SAMPLE * sheet.rows:
        raise InputError(
            f"A period of {period:g} s gives {lengths.sum():,} steps for the {sheet.rows:,} rows "
            f"of {sheet.name}. Give a longer one."
        )
    offsets = np.arange(lengths.sum()) - np.repeat(lengths.cumsum() - lengths, lengths)
    return np.asarray(np.repeat(filled, lengths) + offsets)


def _latest(
    rows: Int[np.ndarray, " samples"],
    slots: Int[np.ndarray, " rows"],
    when: Float[np.ndarray, " rows"],
    grid: Int[np.ndarray, " steps"],
) -> Int[np.ndarray, " steps"]:
    """For each step, which of a tag's samples is its latest, or -1. Of those with one time, that
    is the last in the file."""
    rows = rows[np.argsort(when[rows], kind="stable")]
    places = np.searchsorted(np.maximum.accumulate(slots[rows]), grid, side="right")
    return np.asarray(np.append(-1, rows)[places])
