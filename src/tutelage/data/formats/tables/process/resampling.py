"""Samples at uneven times, in the long form (time, tag, value) or the wide one, put on a period.

A table in the long form has one sample a row, as time, tag and value. It needs the option `period`.
Its tags then serve as columns, and several such files are read as one. A table with a column for
each tag may be given a period too. Each step holds every tag's latest sample, since interpolating
would show a controller the future.

- The steps begin once each tag in use has had a sample.
- Steps lie on whole periods. If the tags are scanned together but stamped a little apart, the steps
  lie between the scans instead.
- An outage is a time in which no tag has a sample for over ten periods, and for much longer than
  usual. `max_gap` sets another limit.
- A sample is [a bad cell](#bad-cells) if its column `quality` or `status` starts with `Bad`, or
  holds one of OPC's codes for that. With a column for each tag, an empty cell is bad if its column
  is nearly full, and otherwise is just no sample.
- The hour that comes twice when summer time ends is left out, since its samples cannot be told
  apart. Times in UTC, or with their offset, keep it.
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
from tutelage.data.formats.tables.process.timing import timed_rows
from tutelage.data.formats.tables.roles import listed, option
from tutelage.data.formats.tables.sheet import Column, Sheet, check_size, empty_cells
from tutelage.data.formats.tables.times import read_clock

TAGS = ("tag", "tagname", "tag_name", "point", "point_name", "signal", "variable", "name")
VALUES = ("value", "val", "reading")
QUALITIES = ("quality", "status")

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
    sheet: Sheet,
    patterns: Patterns,
    long: tuple[int, int] | None,
    options: ProcessOptions,
    max_gap: float | None,
) -> Sheet:
    """A wide table with no rows in an outage, whose first column is the time. `long` is what
    `long_form` has found."""
    sheet = timed_rows(sheet, time := _time_column(sheet, patterns))
    if not sheet.rows:
        raise InputError(f"{sheet.name} has a header, but no samples. Export some.")
    clock, notes = read_clock(sheet, time), list(sheet.notes)
    headers, values, samples = _tags(sheet, time, long)
    second, start = clock.second or 1, clock.ticks.min()
    seconds = (clock.ticks - start) / second
    period = _checked_period(sheet, time, clock, options, [seconds[rows] for rows in samples])
    if (twice := _repeated_hours(clock, samples)).any():
        notes.append(
            f"{sheet.where(int(twice.argmax()))}: the clock is set back, so an hour occurs twice. "
            "Its samples cannot be told apart, and are left out. Times in UTC would keep them."
        )
    slots = _slots(seconds + start / second % period, period)
    grid = _grid(sheet, slots, twice, period, max_gap)
    check_size(sheet.name, len(grid), len(headers))
    when = np.where(twice, clock.ticks // (HOUR * second) * (HOUR * second), clock.ticks)
    sources = [_latest(rows, slots, when, grid) for rows in samples]
    if long is not None and (bad := _of_bad_quality(sheet)).any():
        notes.append(f"{sheet.name} marks {counted(int(bad.sum()), 'sample')} as bad.")
        sources = [np.where(bad[each], -1, each) for each in sources]
    unit = "s" if clock.second else f"in the units of {sheet.headers[time]!r}"
    notes.append(
        f"{sheet.name}: put {counted(len(headers), 'tag')} on a period of {period:g} {unit}, in "
        f"{counted(len(grid), 'row')}. Each holds a tag's latest sample."
    )
    times = pa.array(grid * period)
    if clock.second:
        times = pa.array(np.rint(grid * period * 1e6).astype(np.int64), pa.timestamp("us"))
    first = np.argsort(slots, kind="stable")
    near = first[np.searchsorted(slots[first], grid, side="right") - 1]
    return Sheet(
        sheet.name,
        [sheet.headers[time], *headers],
        len(grid),
        [pa.chunked_array([times]), *map(picked, values, sources)].__getitem__,
        lambda row: f"near {sheet.place(int(near[row]))}",
        sheet.decimal,
        sheet.damage,
        sheet.lost,
        notes=notes,
    )


def _time_column(sheet: Sheet, patterns: Patterns) -> int:
    if len(found := named_or_usual("step", sheet.headers, patterns)) != 1:
        raise InputError(
            f"{sheet.name}: it is not clear which column holds the time. Its columns are "
            f"{listed(sheet.headers)}. Name it, as in {option('step', sheet.headers[0])}."
        )
    return found.pop()


def _tags(
    sheet: Sheet, time: int, long: tuple[int, int] | None
) -> tuple[list[str], list[Column], list[Int[np.ndarray, " samples"]]]:
    """Each one's name, the column with its values, and the rows of its samples. In a wide table an
    empty cell is no sample, unless its column is nearly full. Then it is a bad one."""
    if long is not None:
        codes, names = cells.names(sheet, long[0])
        grouped = np.argsort(codes, kind="stable")
        samples = np.split(grouped, np.searchsorted(codes[grouped], range(len(names))))[1:]
        return names, [sheet.column(long[1])] * len(names), samples
    numbers = [number for number in range(len(sheet.headers)) if number != time]
    filled = (~empty_cells(sheet.column(number)) for number in numbers)
    samples = [np.flatnonzero(rows | (rows.mean() > 0.9)) for rows in filled]
    return [sheet.headers[n] for n in numbers], [sheet.column(n) for n in numbers], samples


def _checked_period(
    sheet: Sheet, time: int, clock: Clock, options: ProcessOptions, times: Sequence[np.ndarray]
) -> float:
    name = f"{sheet.name}: the column {sheet.headers[time]!r}"
    if clock.daily:
        raise InputError(f"{name} has times of day without dates. Export the dates too.")
    if not clock.second and 1.9e13 < clock.ticks.min() < 2.1e13:
        raise InputError(f"{name} has dates as bare digits. Write them like 2025-01-31 14:05:09.")
    if options.period is not None and (clock.second or not options.period_has_unit):
        return options.period
    usual = float(f"{min(map(_usual_interval, times), default=60):.3g}")
    cause = f"{sheet.name} has one sample a row, as time, tag and value"
    cause = cause if options.period is None else f"{name} holds plain numbers, of no known unit"
    raise InputError(
        f"{cause}. Give the time between steps, in "
        f"{'seconds' if clock.second else 'the units of its times'}: {option('period', usual)}. "
        "That is the usual interval of its fastest tag."
    )


def _of_bad_quality(sheet: Sheet) -> Bool[np.ndarray, " rows"]:
    bad = np.zeros(sheet.rows, bool)
    for number, header in enumerate(sheet.headers):
        if words(header) in QUALITIES:
            codes, labels = cells.names(sheet, number)
            opc = "192" in labels  # OPC's codes are 192 for good, and below 64 for bad.
            faults = {str(code) for code in range(64 * opc)}
            marks = [label.lower().startswith("bad") or label in faults for label in labels]
            bad |= np.array([*marks, False])[codes]
    return bad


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
