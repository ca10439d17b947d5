"""Which rows of a table belong to one episode, and in which order.

Rows need not be in order. A warning gives the first line of each kind of wrap or cut.

- Interleaved or shuffled rows are sorted by episode and step.
- A clock or counter may wrap: at midnight, when summer time ends, or at a limit such as 2¹⁶. The
  rows then keep their order, and the episode continues.
- If the steps or times start again under one id, or a clock was set back, the rows keep their
  order, and another episode begins.
- If an id comes back after other episodes, and there is no column of steps, another episode begins.
  The old one continues instead if the ids take turns row by row, or if flags or next observations
  show that it does. The option `interleaved` overrides this.
- At a gap in the steps or times, the episode is truncated, unless a next observation shows that
  nothing is missing.
- A table is refused if an episode has the same step twice, or if an id was rounded, as in
  `1.23457E+17`.
"""

import re
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import pyarrow as pa
from jaxtyping import Bool, Int, Shaped

from tutelage.core.errors import InputError
from tutelage.core.words import natural_order
from tutelage.data.formats.tables import cells, clocks
from tutelage.data.formats.tables.clocks import Clock
from tutelage.data.formats.tables.numbers import shown
from tutelage.data.formats.tables.roles import Roles, option
from tutelage.data.formats.tables.sheet import Sheet
from tutelage.data.formats.tables.times import read_clock

Rows: TypeAlias = Int[np.ndarray, " rows"]
Marks: TypeAlias = Bool[np.ndarray, " rows"]
Pairs: TypeAlias = Bool[np.ndarray, " rows-1"]
"""Of each row and the following one."""

_ROUNDED = re.compile(r"\d([.,]\d+)?[eE]\+\d\d")


class Cutting(NamedTuple):
    """The options that settle where episodes are cut."""

    max_gap: float | None = None
    interleaved: bool | None = None


class Order(NamedTuple):
    rows: Rows
    """The sheet's rows, episode after episode."""
    starts: Marks
    """Which of them the columns of episodes and steps show to begin an episode."""
    gaps: Marks
    """Which of them have steps missing after them."""
    warnings: list[str]


def find_order(sheet: Sheet, roles: Roles, flagged: Marks, cutting: Cutting) -> Order:
    """Rows that are in order stay so. Others are sorted by episode, and then by step."""
    clock = read_clock(sheet, roles["step"][0]) if "step" in roles else None
    ids = _ids(sheet, roles.get("episode", []), clock)
    rows, same, warnings = np.arange(sheet.rows), ids[1:] == ids[:-1], []
    named = "episode" in roles or not sheet.ordered

    def warn(pairs: Pairs, text: str) -> None:
        if pairs.any():
            place = sheet.where(int(rows[pairs.argmax() + 1]))
            warnings.append(f"{place}: {text} This happens {pairs.sum():,} time(s).")

    blocks = np.diff(np.flatnonzero(~same), prepend=-1, append=sheet.rows - 1)
    scattered = len(blocks) > ids.max() + 1
    falling = clock is not None and bool(((clock.ticks[1:] < clock.ticks[:-1]) & same).any())
    if regrouped := scattered or (named and falling) or not sheet.ordered:
        rows = np.argsort(_narrow(ids), kind="stable")
        same = np.diff(ids[rows]) == 0
    anew, gaps = np.zeros_like(same), np.zeros_like(same)
    resumed = same & (np.diff(rows) != 1) if scattered else anew.copy()
    interleaved = cutting.interleaved
    if interleaved is None:  # Rows that come in turn often stand alone.
        interleaved = np.mean(blocks == 1) >= 1 / 4
    if clock is not None:
        intervals = np.diff(clock.ticks[rows] if regrouped else clock.ticks) * same
        if falling := not sheet.ordered or bool((intervals < 0).any()):
            wrapped = _unwrap(clock, rows, same, intervals, flagged, named) & sheet.ordered
            if named:
                moved = _sorted(sheet, roles, clock, rows, same, intervals, flagged)
                kept = (moved == rows)[1:] & (moved == rows)[:-1]
                intervals = np.where(kept, intervals, _forward(clock, moved) * same)
                rows, resumed, wrapped = moved, resumed & kept, wrapped & kept
            warn(wrapped, f"{_name(sheet, roles)} wraps or is set back, and the episode goes on.")
        anew = _restarts(sheet, roles, clock, rows, same, intervals, flagged)
        if resumed.any() and not interleaved and not clock.counts:
            usual = intervals[same & ~resumed]
            anew |= resumed & (intervals > 1.5 * np.quantile(usual, 0.99) if len(usual) else False)
        intervals[anew | flagged[rows][:-1]] = 0
        if cutting.max_gap is None:
            gaps = clocks.gaps(intervals, clock.counts)
        else:
            gaps = intervals > cutting.max_gap * (clock.second or 1) * (1 + 1e-6)
    elif scattered:
        ends = flagged[rows]
        closed = np.array_equal(ends, np.append(~same, True))  # Each id has one end, at its end.
        told = cutting.interleaved is not None
        if not interleaved and (told or not (closed or "next_observations" in roles)):
            anew = resumed
        elif not told:
            warnings.append(
                f"{sheet.name} has interleaved episodes and no column of steps or times, so each "
                "episode's rows are taken in the file's order. If ids are used again for other "
                f"episodes, pass {option('interleaved', False)}."
            )
    if named:
        anew |= resumed & flagged[rows][:-1]
        remedy = "" if clock else f" If it goes on instead, pass {option('interleaved', True)}."
        cause = "the id is used again" + (f" or {_name(sheet, roles)} goes back" if clock else "")
        warn(anew & ~flagged[rows][:-1], f"{cause}, so another episode begins here.{remedy}")
    starts, gapped = np.append(True, ~same | anew), np.append(gaps, False)
    changed = regrouped and sheet.ordered and (falling or anew.any())
    if changed and (starts[1:] | (np.diff(rows) == 1)).all():  # Episodes keep the file's order.
        back = np.argsort(rows)
        rows, starts, gapped = rows[back], starts[back], gapped[back]
    return Order(rows, starts, gapped, warnings)


def of_previous(marks: Marks, first: bool = False) -> Marks:
    """For each row, the mark of the row before it."""
    return np.append(first, marks[:-1])[: len(marks)]


def of_next(marks: Marks, last: bool = True) -> Marks:
    """For each row, the mark of the row after it."""
    return np.append(marks[1:], last)[: len(marks)]


def _name(sheet: Sheet, roles: Roles) -> str:
    return repr(sheet.headers[roles["step"][0]])


def _ids(sheet: Sheet, columns: list[int], clock: Clock | None) -> Rows:
    """Episodes numbered from 0, in the natural order of their names."""
    ids = np.zeros(sheet.rows, np.int64)
    for column in columns:
        codes, names = cells.names(sheet, column)
        if (codes < 0).any():
            raise sheet.fault(int(codes.argmin()), column, cells.EMPTY)
        counted = all(name.isdecimal() and len(name) < 20 for name in names)
        if not (counted or (clock and clock.counts)):  # A count would show merged episodes.
            _refuse_rounded(sheet, column, codes, names)
        keys: list[Any] = [(int(name) if counted else natural_order(name), name) for name in names]
        ranks = np.argsort(sorted(range(len(names)), key=keys.__getitem__))
        ids = ids * len(names) + ranks[codes]
        if column != columns[0]:
            ids = np.unique(ids, return_inverse=True)[1]
    return ids


def _refuse_rounded(sheet: Sheet, column: int, codes: Rows, names: list[str]) -> None:
    single = getattr(sheet.column(column), "type", None) == pa.float32()
    for number, name in enumerate(names):
        if _ROUNDED.fullmatch(name) or (single and abs(float(name)) >= 2**24):
            raise sheet.fault(
                int(np.argmax(codes == number)),
                column,
                f"the id {shown(name)} was rounded as a number, so several episodes may share it. "
                f"Save the ids as text or, if flags mark the ends, pass {option('episode', [])}.",
            )


def _narrow(keys: Shaped[np.ndarray, " rows"]) -> Shaped[np.ndarray, " rows"]:
    """NumPy sorts integers of 16 bits in linear time."""
    small = keys.dtype.kind == "i" and keys.min() >= 0 and keys.max() < 2**16
    return keys.astype(np.uint16) if small else keys


def _groups(same: Pairs) -> Rows:
    return np.append(0, np.cumsum(~same))


def _firsts(same: Pairs) -> Int[np.ndarray, " groups"]:
    return np.flatnonzero(np.append(True, ~same))


def _unwrap(
    clock: Clock, rows: Rows, same: Pairs, intervals: np.ndarray, flagged: Marks, named: bool
) -> Pairs:
    """Mend the intervals in which the clock wraps, unless their episode is shuffled."""
    ticks, groups, wrapped = clock.ticks[rows], _groups(same), np.zeros_like(same)
    falls = np.flatnonzero((intervals < 0) & ~flagged[rows][:-1])
    limit, owners = clocks.longest(intervals, clock.counts), groups[falls]
    before, after = ticks[falls], ticks[falls + 1]
    first = ticks[_firsts(same)][owners]
    periods = clocks.wraps(clock, before, after, first - after < limit / 2, limit, named)
    others = np.bincount(owners, periods == 0, groups[-1] + 1)
    found = (periods > 0) & (4 * others <= np.bincount(groups) - 1)[owners]
    intervals[falls[found]] += periods[found].astype(intervals.dtype)
    wrapped[falls[found]] = True
    return wrapped


def _forward(clock: Clock, rows: Rows) -> Shaped[np.ndarray, " rows-1"]:
    """The intervals of rows that have been sorted."""
    intervals: np.ndarray = np.diff(clock.ticks[rows])
    return intervals % (clocks.DAY * clock.second) if clock.daily else intervals


def _sorted(
    sheet: Sheet,
    roles: Roles,
    clock: Clock,
    rows: Rows,
    same: Pairs,
    intervals: np.ndarray,
    flagged: Marks,
) -> Rows:
    """Sort the rows of each id where that makes one run of them. Where it would shuffle two runs
    into each other, or only swap them around a gap, they stay as they are."""
    groups, falls = _groups(same), intervals < 0

    def count(pairs: Pairs) -> Int[np.ndarray, " groups"]:
        return np.bincount(groups[:-1][pairs & same], minlength=groups[-1] + 1)

    if sheet.ordered and not falls.any():
        return rows
    moved = rows[np.lexsort((_narrow(clock.ticks[rows]), _narrow(groups)))]
    if clock.daily:  # What lies before a pause of half a day came after midnight.
        pauses = (np.diff(clock.ticks[moved]) > clocks.DAY // 2 * clock.second) & same
        passed = np.append(0, np.cumsum(pauses))
        moved = moved[np.lexsort((passed == passed[_firsts(same)][groups], groups))]
    spaced, places = _forward(clock, moved) * same, np.empty_like(rows)
    places[rows] = np.arange(len(rows))
    seams, tied, fallen = np.diff(places[moved]) != 1, (spaced == 0) & same, count(falls)
    shuffled = (fallen > 1) & (3 * fallen > count(intervals > 0)) | (not sheet.ordered)
    if not (clock.counts and sheet.ordered):  # `_restarts` judges the repeats of a counter.
        ticks = clock.ticks[rows]
        again = ticks[1:] == ticks[_firsts(same)][groups[1:]]
        doubtful = shuffled & (
            (count(falls & ~again & ~flagged[rows][:-1]) > 0) | (not sheet.ordered)
        )
        if (wrong := tied & doubtful[groups[1:]]).any():
            raise _repeated(sheet, roles, *moved[wrong.argmax() :][:2])
    usual = np.median(spaced[same]) if same.any() else 0
    even = count(np.abs(spaced - usual) > usual / 10) == 0
    tidy = clock.counts | even | (count(seams) <= 3 * fallen)
    tidy &= count(seams & clocks.gaps(spaced, clock.counts)) == 0
    ended = (count(falls & ~flagged[rows][:-1]) == 0) & (count(flagged[moved][:-1]) > 0)
    chosen = (fallen > 0) & (count(tied) == 0) & (shuffled | tidy) & ~ended
    return np.where(chosen[groups], moved, rows) if sheet.ordered else moved


def _restarts(
    sheet: Sheet,
    roles: Roles,
    clock: Clock,
    rows: Rows,
    same: Pairs,
    intervals: np.ndarray,
    flagged: Marks,
) -> Pairs:
    """Another episode begins where the steps go back, if nothing else can explain it."""
    falls: np.ndarray = intervals < 0
    if clock.counts and (tied := (intervals == 0) & same & ~flagged[rows][:-1]).any():
        raise _repeated(sheet, roles, *rows[tied.argmax() :][:2])
    if not falls.any() or not (open_ := falls & ~flagged[rows][:-1]).any():
        return falls
    ticks, groups = clock.ticks[rows], _groups(same)
    height = (ticks - np.minimum.reduceat(ticks, _firsts(same))[groups]).astype(np.float64)
    midway = open_ & (height[1:] > height[:-1] / 10)
    if "episode" not in roles and midway.any():
        raise InputError(
            f"{sheet.where(int(midway.argmax()) + 1)}: {_name(sheet, roles)} goes back, "
            "but not to its start, and no column tells the episodes apart. Sort the rows, name "
            f"such a column in the option `episode`, or keep the order with {option('step', [])}."
        )
    alone = np.append((intervals <= 0)[1:], True) & ~flagged[rows][1:]
    if "episode" in roles and clock.counts and (odd := open_ & ((height[1:] > 1) | alone)).any():
        order = np.lexsort((ticks, groups))  # Rows that were saved twice are no episode.
        twice = (np.diff(ticks[order]) == 0) & same & np.isin(groups[1:], groups[1:][odd])
        if twice.any():
            raise _repeated(sheet, roles, *rows[order][twice.argmax() :][:2])
    return falls


def _repeated(sheet: Sheet, roles: Roles, first: int | np.intp, second: int | np.intp) -> Exception:
    ids = ["NAME", *(sheet.headers[column] for column in roles.get("episode", []))]
    other = sheet.place(int(first)) if sheet.ordered else "another row"
    return InputError(
        f"{sheet.where(int(second))} has the same {_name(sheet, roles)} as "
        f"{other}, in the same episode. Delete one of the rows or, if another "
        f"column tells their episodes apart, name it: {option('episode', ids)}."
    )
