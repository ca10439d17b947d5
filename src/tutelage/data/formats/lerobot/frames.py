"""The table of a LeRobot dataset, with one frame a row, gathered from its files."""

from bisect import bisect_right
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from jaxtyping import Int, Shaped

from tutelage.core import tree
from tutelage.core.episode import as_column, check_finite
from tutelage.core.errors import InputError
from tutelage.core.tree import Tree
from tutelage.data.formats.arrow import files as arrow_files
from tutelage.data.formats.common.json_arrays import uneven
from tutelage.data.rows import row_shapes

REWARDS = ("next.reward", "reward", "rewards")
FLAGS = ("next.done", "next.success", "next.terminated", "next.truncated")

_ORDER = ("episode_index", "frame_index", "timestamp")
_BOOKKEEPING = (*_ORDER, *REWARDS, "index", "task_index", "done", "success")


class Frames:
    """`cameras` are all that the dataset has, and `chosen` those whose cells are kept."""

    def __init__(self, schema: pa.Schema, cameras: Collection[str], chosen: Collection[str]):
        names = [name for name in schema.names if name not in cameras]
        whole = [name for name in ("action", "actions") if name in names]
        self.actions = whole[:1] or [name for name in names if name.startswith("action.")]
        seen = [name for name in names if name.startswith("observation")] or [
            name
            for name in names
            if name not in _BOOKKEEPING and not name.startswith(("action", "next."))
        ]
        self.texts = [name for name in seen if "string" in str(schema.field(name).type)]
        self.observations = [name for name in seen if name not in self.texts]
        self.reward = next((name for name in REWARDS if name in names), None)
        self._scalars = [name for name in (*_ORDER, *FLAGS, self.reward) if name in names]
        self._parts: dict[Any, list[Tree]] = {
            name: []
            for name in ("episode_index", *self._scalars, *self.observations, *self.actions)
        }
        self.cells: dict[str, list[Any]] = {name: [] for name in chosen if name in schema.names}
        self._files: list[Path] = []
        self._starts = [0]

    def __len__(self) -> int:
        return self._starts[-1]

    def add(self, file: Path) -> None:
        def where(row: int) -> str:
            return f"{file}, row {row}"

        needed = [*self._parts, *self.cells]
        table = arrow_files.read_table(file, needed)
        if not len(table):
            return
        if missing := [name for name in needed if name not in table.column_names]:
            raise InputError(f"{file} has no column {missing[0]}. Download the dataset again.")
        for name, parts in self._parts.items():
            values = arrow_files.column(table, name, where)
            check_finite(values, name, where)
            if name in self._scalars:
                values = as_column(values, len(table), f"{file}: {name}")
            if parts and (shape := row_shapes(values)) != (first := row_shapes(parts[0])):
                raise uneven(name, shape, where(0), first, self.where(0))
            parts.append(values)
        for name, cells in self.cells.items():
            if not pa.types.is_struct(table[name].type):
                raise InputError(f"{file}: {name} holds no images. Download the dataset again.")
            cells += table[name].to_pylist()
        self._files.append(file)
        self._starts.append(len(self) + len(table))

    def finish(self) -> dict[str, Tree]:
        return {name: tree.concatenate(self._parts.pop(name)) for name in list(self._parts)}

    def where(self, row: int) -> str:
        index = bisect_right(self._starts, row) - 1
        return f"{self._files[index]}, row {row - self._starts[index]}"

    def runs(
        self, columns: dict[str, Shaped[np.ndarray, "rows ..."]], warnings: list[str]
    ) -> Sequence[Int[np.ndarray, " steps"]]:
        """The rows of each episode in order. One is cut in two where frames are missing."""
        episode = columns["episode_index"]
        frame = columns.get("frame_index", np.arange(len(self)))
        order = np.lexsort((frame, episode))
        same = episode[order[1:]] == episode[order[:-1]]
        advance = np.diff(frame[order]) if "frame_index" in columns else np.ones(len(same))
        if len(twice := np.flatnonzero(same & (advance == 0))):
            first, second = order[twice[0] : twice[0] + 2].tolist()
            raise InputError(
                f"{self.where(second)} repeats frame {frame[first]} of episode {episode[first]} "
                f"from {self.where(first)}. Keep one copy of each episode in the folder."
            )
        if len(gaps := np.flatnonzero(same & (advance != 1))):
            warnings.append(
                f"{self.where(int(order[gaps[0]]))}: the following frame is missing. Episodes were "
                f"cut at {len(gaps)} such place(s)."
            )
        return np.split(order, np.flatnonzero(~same | (advance != 1)) + 1)
