"""Putting a process's rows in order, mending or dropping them, and giving each step its reward.

- The log is cut at an outage, which is [a gap](#episodes) in its times.
- In the hour that comes twice when summer time ends, the rows keep the file's order.
- A row that was saved twice counts once.
- The log is cut between different rows that have the same time, as when that hour was sorted. If
  such rows occur throughout, the clock is merely coarser than the steps, and nothing is cut.
- A file with its newest row first is read backwards.
"""

import dataclasses
from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from jaxtyping import Bool, Float, Int

from tutelage.core.errors import InputError
from tutelage.core.words import counted, some_of
from tutelage.data.formats.common.end_flags import end_flags
from tutelage.data.formats.tables import cells
from tutelage.data.formats.tables.clocks import Clock
from tutelage.data.formats.tables.numbers import shown
from tutelage.data.formats.tables.order import Cutting, find_order, of_next, of_previous
from tutelage.data.formats.tables.process import tags
from tutelage.data.formats.tables.process.options import ProcessOptions
from tutelage.data.formats.tables.process.tags import TableTags
from tutelage.data.formats.tables.roles import Roles, option
from tutelage.data.formats.tables.sheet import BadRow, Column, Sheet, empty_cells
from tutelage.data.formats.tables.steps import FLAGS
from tutelage.data.formats.tables.times import read_clock
from tutelage.data.process.formula import Formula
from tutelage.data.process.stretch import Origin, holds, numbers_of, shifted

Marks = Bool[np.ndarray, " rows"]

MENDING = (
    f"If it is a sensor's fault, {option('missing', 'hold')} repeats the last good value, and "
    f"{option('missing', 'split')} leaves the row out and cuts the episode there."
)


class Cut(NamedTuple):
    sheet: Sheet
    """With its rows in order, and with columns of episodes and of rewards."""
    roles: Roles
    places: Int[np.ndarray, " rows"]
    """Where each row stood before."""
    origin: Origin
    warnings: list[str]


def cut(sheet: Sheet, roles: Roles, options: ProcessOptions, cutting: Cutting) -> Cut:
    flags = {flag: cells.flags(sheet, roles[flag][0]) for flag in FLAGS if flag in roles}
    flagged = np.logical_or(*end_flags(flags, sheet.rows, sheet.where, **{f: f for f in FLAGS}))
    clock = read_clock(sheet, roles["step"][0]) if "step" in roles else None
    rows = _Rows(sheet, roles, options, cutting, flagged, clock)
    if options.where is not None:
        rows.keep_where(options.where)
    if options.is_given:
        rows.mend()
    return rows.as_steps()


class _Rows:
    """A table's columns, with their rows in order. `_starts` marks those that follow no row."""

    def __init__(
        self,
        sheet: Sheet,
        roles: Roles,
        options: ProcessOptions,
        cutting: Cutting,
        flagged: Marks,
        clock: Clock | None,
    ) -> None:
        self._sheet, self._roles, self._options, self._clock = sheet, roles, options, clock
        self._places = np.arange(sheet.rows)
        if clock is not None and "episode" not in roles and _is_newest_first(clock):
            self._places = self._places[::-1]
        self._columns = [
            tags.picked(sheet.column(number), self._places) for number in range(len(sheet.headers))
        ]
        order = find_order(self._as_sheet(), roles, flagged[self._places], cutting)
        self._starts, self._warnings = np.zeros(sheet.rows, bool), order.warnings
        self._select(order.rows)
        self._starts = order.starts | of_previous(order.gaps | flagged[self._places])
        self._warn(
            of_previous(order.gaps),
            "a gap in the times shows an outage. The log is cut there, {} time(s) in all. If no "
            f"rows are missing, pass {option('max_gap', 'none')}.",
        )
        if clock is not None and not clock.counts:
            self._part_repeats(clock.ticks[self._places])

    def keep_where(self, formula: Formula) -> None:
        """A formula's bad cells are mended as any others are, so that a hold leaves no hole."""
        if self._options.missing != "split":
            self._mend(list(self._named_in(formula).values()))
        wanted = holds(formula, columns := self._tags().of(formula), len(self._starts))
        wanted &= ~(of_next(self._starts) & bool(formula.following))
        if not wanted.any():
            raise InputError(
                f"{formula.setting} holds in no row of {self._sheet.name}. Check it: "
                f"{formula.with_words(columns)}"
            )
        if not wanted.all():
            self._warnings.append(
                f"{self._sheet.name}: `where` keeps {wanted.sum():,} of {len(wanted):,} rows, and "
                "the log is cut at the others."
            )
        self._keep(wanted)

    def mend(self) -> None:
        """An episode's last row may hold a final observation, and so lack the rest."""
        roles, reward = self._roles, self._options.reward
        read = {} if reward is None else self._named_in(reward)
        ahead = [read[name] for name in (reward.following if reward else ())]
        answers = {*roles.get("actions", ()), *roles.get("reward", ()), *read.values()}
        seen = {*roles["observations"], *ahead}
        self._mend(sorted(seen | answers), spared=answers - seen)
        if self._options.missing == "hold":  # Others are read only by a later formula.
            for number in set(range(len(self._columns))).difference(*roles.values(), answers):
                self._hold(number, tags.bad_cells(self._columns[number]))

    def as_steps(self) -> Cut:
        roles, reward = dict(self._roles), self._options.reward
        if reward is not None and reward.following:  # A lone row is then no step.
            self._keep(~(self._starts & of_next(self._starts)))
        if not len(self._starts):
            raise InputError(
                f"No step is left of {self._sheet.name}, since no two valid rows follow each "
                "other. Check the options `missing`, `where` and `max_gap`."
            )
        origin = Origin(self._tags(), reward, self._period())
        final = of_next(self._starts) & bool(reward and reward.following)
        answers = (*roles.get("actions", ()), *roles.get("reward", ())) * self._options.is_given
        for number in answers:
            final |= tags.bad_cells(self._columns[number])
        steps = np.where(final, -1, np.arange(len(final)))
        for number in answers:
            self._columns[number] = tags.picked(self._columns[number], steps)
        added = {"episode": pa.array(self._starts.cumsum())}
        if reward is not None:
            added["reward"] = pa.array(self._rewards(reward, origin, final), mask=final)
        roles.pop("step", None)
        roles |= {role: [len(self._columns) + n] for n, role in enumerate(added)}
        self._columns += [pa.chunked_array([column]) for column in added.values()]
        sheet = self._as_sheet([*self._sheet.headers, *added])
        return Cut(sheet, roles, self._places, origin, self._warnings)

    def _part_repeats(self, ticks: np.ndarray) -> None:
        """A row that was saved twice counts once. Different rows with one time are in no known
        order. If there are such rows all over, the clock is merely coarser than the steps."""
        tied = np.append(False, np.diff(ticks) == 0) & ~self._starts
        if not tied.any():
            return
        rows = np.flatnonzero(tied)
        same = np.ones(len(rows), bool)
        for column in self._columns:
            these, those = (_listed(tags.picked(column, each)) for each in (rows, rows - 1))
            same &= [repr(a) == repr(b) for a, b in zip(these, those, strict=True)]
        copies = np.isin(np.arange(len(tied)), rows[same])
        others = rows[~same]
        if len(others) > max(2, len(tied) / 200) and np.ptp(others) > len(tied) / 2:
            return
        self._warn(
            copies, "this row repeats the one before it, and is left out, {} time(s) in all."
        )
        self._warn(
            tied := tied & ~copies,
            "this row has the time of the one before it, but other values. The log is cut between "
            f"them, {{}} time(s) in all. To keep the file's order, pass {option('step', [])}.",
        )
        # Where an hour that came twice was sorted by time, its two passes take turns.
        between = of_previous(tied) & np.append(tied[1:], False)
        self._starts |= tied | between
        self._select(np.flatnonzero(~copies))

    def _mend(self, numbers: Sequence[int], spared: Collection[int] = ()) -> None:
        """The columns that are `spared` may be empty in an episode's last row."""
        if self._options.period and numbers:
            self._begin_with_all(numbers)
        ends = of_next(self._starts)
        faults = {n: tags.bad_cells(self._columns[n]) & ~(ends & (n in spared)) for n in numbers}
        faults = {number: bad for number, bad in faults.items() if bad.any()}
        if not faults:
            return
        headers = self._sheet.headers
        if self._options.missing in (None, "refuse"):
            raise min((self._fault(*each) for each in faults.items()), key=lambda each: each.row)
        for number, bad in faults.items():
            if bad.all():
                name = f"{self._sheet.name}: the column {headers[number]!r}"
                raise InputError(f"{name} has no good value. Leave it out.")
        dropped = np.any(list(faults.values()), axis=0)
        counts = [f"{bad.sum():,} in {headers[number]!r}" for number, bad in faults.items()]
        if self._options.missing == "hold":
            dropped = np.any([self._hold(*each) for each in faults.items()], axis=0)
            done = "Each repeats the last good value."
            if dropped.any():
                done += f" Left out {counted(int(dropped.sum()), 'row')} with none to repeat."
        else:
            done = f"Left out their {counted(int(dropped.sum()), 'row')}, and cut the log there."
        self._warnings.append(f"{self._sheet.name} has bad cells: {some_of(counts, 6)}. {done}")
        self._keep(~dropped)

    def _begin_with_all(self, numbers: Sequence[int]) -> None:
        """The steps begin once each of these tags has had a sample."""
        first, last = max((int(empty_cells(self._columns[n]).argmin()), n) for n in numbers)
        if first > 1:
            self._warnings.append(
                f"{self._sheet.name}: {self._sheet.headers[last]!r} has no sample in the first "
                f"{first:,} steps, which are left out. Export its value at the start too."
            )
        self._keep(np.arange(len(self._starts)) >= first)

    def _hold(self, number: int, bad: Marks) -> Marks:
        """Gives the rows that have no value to hold."""
        sources = tags.last_good(bad, self._starts)
        self._columns[number] = tags.picked(self._columns[number], sources)
        return np.asarray(sources < 0)

    def _fault(self, number: int, bad: Marks) -> BadRow:
        row = int(np.flatnonzero(bad)[self._places[bad].argmin()])
        cell = tags.picked(self._columns[number], np.array([row]))
        problem = "the cell is empty" if empty_cells(cell)[0] else f"{shown(_listed(cell)[0])} is "
        problem += "" if empty_cells(cell)[0] else "not a number"
        others = f", like {bad.sum() - 1:,} more in this column" * int(bad.sum() > 1)
        return self._sheet.fault(int(self._places[row]), number, f"{problem}{others}. {MENDING}")

    def _rewards(
        self, formula: Formula, origin: Origin, final: Marks
    ) -> Float[np.ndarray, " rows"]:
        formula.check_kinds(columns := origin.tags.of(formula))
        following = {name: shifted(columns[name]) for name in formula.following}
        rewards = np.broadcast_to(formula(columns, following), len(final)).astype(float)
        if (odd := ~(np.abs(rewards) < 1e38) & ~final).any():
            row = int(odd.argmax())
            values = [f"{name} is {numbers_of(each)[row]:g}" for name, each in columns.items()]
            raise InputError(
                f"{self._sheet.where(int(self._places[row]))}: `reward_formula` gives "
                f"{rewards[row]}, where {some_of(values, 4)}. Guard it against a division by 0, "
                "and against the root or logarithm of a negative number, with max or clip."
            )
        return rewards

    def _period(self) -> float | None:
        if self._clock is None or not self._clock.second:
            return None
        intervals = np.diff(self._clock.ticks[self._places])[~self._starts[1:]]
        return float(np.median(intervals) / self._clock.second) or None if len(intervals) else None

    def _keep(self, wanted: Marks) -> None:
        self._starts = self._starts | of_previous(~wanted)
        self._select(np.flatnonzero(wanted))

    def _select(self, rows: Int[np.ndarray, " kept"]) -> None:
        if len(rows) < len(self._places) or (np.diff(rows) != 1).any():
            self._places, self._starts = self._places[rows], self._starts[rows]
            self._columns = [tags.picked(column, rows) for column in self._columns]

    def _named_in(self, formula: Formula) -> dict[str, int]:
        return tags.named_in(formula, self._sheet.headers, self._sheet.name)

    def _tags(self) -> TableTags:
        sheet = self._sheet
        return TableTags(sheet.name, sheet.headers, list(self._columns), sheet.decimal)

    def _as_sheet(self, headers: Sequence[str] | None = None) -> Sheet:
        sheet, places = self._sheet, self._places
        return dataclasses.replace(
            sheet,
            headers=headers or sheet.headers,
            rows=len(places),
            column=list(self._columns).__getitem__,
            place=lambda row: sheet.place(int(places[row])),
            ordered=sheet.ordered or headers is not None,
            fields=[*sheet.fields, None, None] if sheet.fields else (),
        )

    def _warn(self, rows: Marks, text: str) -> None:
        if rows.any():
            place = self._sheet.where(int(self._places[rows.argmax()]))
            self._warnings.append(f"{place}: {text.format(f'{rows.sum():,}')}")


def _is_newest_first(clock: Clock) -> bool:
    return len(clock.ticks) > 2 and bool(np.mean(clock.ticks[1:] < clock.ticks[:-1]) > 0.9)


def _listed(column: Column) -> list[object]:
    return column if isinstance(column, list) else list(column.to_pylist())
