"""Gathering the batches of many lines or files into whole columns."""

import reprlib
from bisect import bisect_right
from collections.abc import Hashable, Sequence
from itertools import accumulate, chain, groupby
from operator import itemgetter
from typing import Any

import numpy as np

from tutelage.core import tree
from tutelage.core.errors import InputError
from tutelage.core.tree import Tree
from tutelage.data.formats.common.json_arrays import stack_rows, uneven
from tutelage.data.formats.common.json_records import Record
from tutelage.data.formats.rllib.packed import PREFIX, Unpacker
from tutelage.data.rows import row_shapes

ID_COLUMNS = ("eps_id", "agent_index", "agent_id")

CHUNK_ROWS = 256
"""Short lines wait until they have this many rows, and are then converted a column at a time."""


class BadValue(InputError):
    """A sound line, perhaps an earlier one, holds a wrong value. That is no damage to stop at."""


class Table:
    """The rows of consecutive batches that have the same columns.

    A cell is one line's share of a column: a list or an array of rows, or a dict or tuple of these.
    """

    def __init__(self, names: list[str], ids: list[str], unit: str) -> None:
        self.names, self.ids, self._unit = names, ids, unit
        self.trajectories: list[Hashable] = []
        self.time_limits: list[int] = []
        """The rows at which `infos` tell of one."""
        self._lines: list[tuple[str, int | None]] = []
        self._starts = [0]  # The first row of each line, and then the number of rows.
        self._columns = names + ids
        self._pick = itemgetter(*self._columns)
        self._waiting: list[Sequence[Tree]] = []  # Each line's cells or, as a tuple, its one step.
        self._parts: dict[str, list[Tree]] = {name: [] for name in names}

    def __len__(self) -> int:
        return self._starts[-1]

    def add(
        self, batch: Record, file: str, line: int | None, one_step: bool, unpacker: Unpacker
    ) -> None:
        cells, rows = self._pick(batch), 1
        try:
            if not one_step or str in map(type, cells):
                cells, rows = _cells(cells, self._columns, one_step, unpacker)
        except InputError as error:
            here = file if line is None else f"{file}, {self._unit} {line}"
            raise InputError(f"{here}: {error}") from None
        if rows:
            self._waiting.append(cells)
            self._lines.append((file, line))
            self._starts.append(self._starts[-1] + rows)
        if self._starts[-1] - len(self.trajectories) >= CHUNK_ROWS:
            try:
                self._convert()
            except InputError as error:
                raise BadValue(*error.args) from None

    def finish(self) -> dict[str, Tree]:
        """Each column in one type, so a `1` among floats is a float in whatever line it stands."""
        self._convert()
        return {name: self._join(name, self._parts.pop(name)) for name in self.names}

    def where(self, row: int) -> str:
        index = bisect_right(self._starts, row) - 1
        file, line = self._lines[index]
        start, stop = self._starts[index : index + 2]
        if line is None:
            return f"{file}, {self._unit} {row - start}"
        return f"{file}, {self._unit} {line}" + (
            f", step {row - start}" if stop - start > 1 else ""
        )

    def _convert(self) -> None:
        if not self._waiting:
            return
        first = len(self._lines) - len(self._waiting)
        batches: list[Sequence[Tree]] = []
        for form, run in groupby(self._waiting, type):
            lines = list(run)
            batches += [list(map(list, zip(*lines, strict=True)))] if form is tuple else lines
        waiting = dict(zip(self._columns, zip(*batches, strict=True), strict=True))
        for name in self.names:
            row = self._starts[first]
            for kind, cells in groupby(waiting[name], type):
                for cell in [list(chain.from_iterable(cells))] if kind is list else cells:
                    part = cell if kind is np.ndarray else self._as_arrays(cell, name, row)
                    self._parts[name].append(part)
                    row += len(part) if kind is np.ndarray else _length(part)
        keys = [self._ids(name, waiting[name], self._starts[first]) for name in self.ids]
        if "eps_id" not in self.ids:
            # Without new_obs, nothing could show that an episode goes on in the next file.
            files = [None if "new_obs" in self.names else file for file, _ in self._lines[first:]]
            keys.append(np.repeat(np.array(files, object), np.diff(self._starts[first:])).tolist())
        self.trajectories += zip(*keys, strict=True)
        self._waiting.clear()

    def _as_arrays(self, cell: Tree, name: str, start: int) -> Tree:
        def where(row: int) -> str:
            return self.where(start + row)

        return tree.apply(lambda v: stack_rows(v, name, where) if type(v) is list else v, cell)

    def _ids(self, name: str, cells: Sequence[Tree], start: int) -> list[Any]:
        ids: list[Any] = []
        for cell in cells:
            ids += cell if type(cell) is list else _as_list(cell)
        if set(map(type, ids)) <= {int, str}:
            return ids
        ids = [value[0] if type(value) is list and len(value) == 1 else value for value in ids]
        for row, value in enumerate(ids, start):
            # From 2⁵³ on, different ids round to the same float.
            whole = type(value) is float and value.is_integer() and abs(value) < 2**53
            if not (whole or type(value) in (int, str)):
                shown = "null" if value is None else reprlib.repr(value)
                raise InputError(
                    f"{self.where(row)}: {name} is {shown}. Give each step one integer, written in "
                    "full, or one string."
                )
        return ids

    def _join(self, name: str, parts: list[Tree]) -> Tree:
        if set(map(type, parts)) == {np.ndarray} and len({p.shape[1:] for p in parts}) == 1:
            return np.concatenate(parts)
        first = row_shapes(parts[0])
        for row, part in zip(accumulate(map(_length, parts)), parts[1:], strict=False):
            if (shapes := row_shapes(part)) != first:
                raise uneven(name, shapes, self.where(row), first, self.where(0))
        return tree.concatenate(parts)


def _cells(
    values: Sequence[Any], names: list[str], one_step: bool, unpacker: Unpacker
) -> tuple[Sequence[Tree], int]:
    """A batch's cells, and the number of rows on which they agree."""
    pairs = zip(values, names, strict=True)
    if one_step:
        return [[v] if type(v) is not str else _one_row(v, n, unpacker) for v, n in pairs], 1
    cells = [unpacker.unpack(v, n) if type(v) is str else v for v, n in pairs]
    lengths = {len(c) if type(c) is list or getattr(c, "shape", None) else -1 for c in cells}
    if len(lengths) == 1 and (rows := lengths.pop()) >= 0:
        return cells, rows
    counts: dict[str, int] = {}
    for position, name in enumerate(names):
        cells[position], parts = _structured(cells[position], name, unpacker)
        counts |= parts
    if len(set(counts.values())) > 1:
        listed = ", ".join(f"{name} has {count}" for name, count in counts.items())
        raise InputError(
            f"the columns differ in length ({listed}). Each needs one entry for each step."
        )
    return cells, max(counts.values())


def _one_row(value: str, name: str, unpacker: Unpacker) -> Tree:
    if name in ID_COLUMNS and not value.startswith(PREFIX):
        return [value]
    return tree.apply(lambda leaf: leaf[None], unpacker.unpack(value, name))


def _structured(cell: Any, name: str, unpacker: Unpacker) -> tuple[Tree, dict[str, int]]:
    """A cell with a column of its own under each key, and the lengths of these."""
    parts = {}
    for place, part in list(tree.walk(cell)) or [((), cell)]:
        label = tree.label(name, place)
        parts[label] = part = unpacker.unpack(part, label) if type(part) is str else part
        if not (type(part) is list or (type(part) is np.ndarray and part.ndim)):
            raise InputError(
                f"{label} is not a list. In a batch, every column needs one entry for each step."
            )
    lengths = {label: len(part) for label, part in parts.items()}
    return tree.rebuild(cell, list(parts.values())), lengths


def _as_list(cell: Tree) -> list[Any]:
    rows: list[Any] = cell.tolist() if type(cell) is np.ndarray else [cell] * _length(cell)
    return rows


def _length(cell: Tree) -> int:
    return len(tree.leaves(cell)[0])
