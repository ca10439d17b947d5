"""Collecting RLlib's batches, from JSON or Parquet, into the Dataset of one policy."""

from collections.abc import Callable, Collection, Sequence
from functools import partial
from pathlib import Path

import numpy as np

from tutelage.core import tree
from tutelage.core.episode import Episode
from tutelage.core.errors import InputError
from tutelage.core.tree import Tree
from tutelage.core.words import some_of
from tutelage.data.dataset import Dataset, Piece
from tutelage.data.formats.common import episode_wise
from tutelage.data.formats.common.json_arrays import uneven
from tutelage.data.formats.common.json_records import Record
from tutelage.data.formats.common.partial_reads import Salvage
from tutelage.data.formats.rllib import marks
from tutelage.data.formats.rllib.episodes import rebuild_episodes
from tutelage.data.formats.rllib.packed import Unpacker
from tutelage.data.formats.rllib.table import ID_COLUMNS, Table
from tutelage.data.rows import row_shapes

DEFAULT_POLICY = "default_policy"
"""RLlib's name for the policy of a run that has only one."""

STEP_COLUMNS = ("obs", "actions", "new_obs", "rewards", "terminateds", "truncateds", "dones")
USED_COLUMNS = (*STEP_COLUMNS, *ID_COLUMNS, "action_logp", "action_prob", "t", "module_id")

_TELLING_COLUMNS = {"eps_id", "new_obs", "unroll_id", "agent_index", "action_dist_inputs"}
_KNOWN_COLUMNS = {*USED_COLUMNS, "type", "infos", "prev_actions", "prev_rewards", "weights"}


def has_rllib_columns(names: Collection[str]) -> bool:
    """A table with `obs` and `actions` beside, say, `episode` or `reward` is a person's own."""
    found = set(names)
    return found >= {"obs", "actions"} and bool(found & _TELLING_COLUMNS or found <= _KNOWN_COLUMNS)


def runs_of(files: Sequence[Path], read: Callable[[list[Path]], Dataset]) -> list[Piece]:
    """Neighbouring files together, since episodes go on from one into the next."""
    sizes = [file.stat().st_size for file in files]
    limit = min(episode_wise.PIECE_BYTES, sum(sizes) / 2)
    pieces, start, size = [], 0, 0
    for stop, more in enumerate(sizes, 1):
        size += more
        if stop == len(files) or size + sizes[stop] > limit:
            pieces.append(Piece(size, partial(read, list(files[start:stop]))))
            start, size = stop, 0
    return pieces


class Recording:
    """The steps of one policy, with a new Table wherever the columns change.

    `unit` is what a file is made of, for errors: lines or rows.
    """

    def __init__(self, files: Sequence[Path], policy: str | None, salvage: Salvage, unit: str):
        self.name = some_of(files)
        self._policy = None if policy is None else str(policy)
        self._salvage, self._unit = salvage, unit
        self._policies: set[str] = set()
        self._tables: list[Table] = []
        self._open: Table | None = None
        self._place = ""
        self._layout: tuple[object, ...] = ()
        self._changes: list[str] = []

    def wants(self, policy: str) -> bool:
        self._policies.add(policy)
        return len(self._policies) == 1 if self._policy is None else policy == self._policy

    def add(
        self, batch: Record, place: str, line: int | None, one_step: bool, unpacker: Unpacker
    ) -> None:
        """A batch that is one line or row of its place or, without a `line`, all of it."""
        # Most batches have the keys and types of the one before, which spares a closer look.
        table, layout = self._open, (*batch, *map(type, batch.values()))
        if table is None or layout != self._layout:
            table, self._layout = self._table_for(batch, place, line), layout
        if "infos" in batch:
            table.time_limits += [len(table) + row for row in marks.time_limits(batch["infos"])]
        table.add(batch, place, line, one_step, unpacker)
        self._place = place

    def interrupt(self) -> None:
        """Steps are missing here, so no episode goes on."""
        self._open = None

    def episodes(self) -> list[Episode]:
        warnings = self._salvage.warnings
        self._check_policy()
        tables = [table for table in self._tables if len(table)]
        self._salvage.check_anything_left(len(tables))
        if self._changes:
            warnings.append(
                f"Columns come or go at {len(self._changes)} place(s), first in "
                f"{self._changes[0]}. Episodes were cut there. Give every {self._unit} the same "
                "columns to keep them whole."
            )
        columns = [table.finish() for table in tables]
        for column in ("obs", "actions"):
            _match(columns, column, tables)
        if all(_are_choices(values["actions"]) for values in columns):
            for values in columns:
                values["actions"] = values["actions"].astype(np.int64)
        episodes: list[Episode] = []
        for table, values in zip(tables, columns, strict=True):
            if table.time_limits and "truncateds" not in values:
                values["truncateds"] = np.isin(np.arange(len(table)), table.time_limits)
                if "terminateds" in values:  # RLlib gives this name to the `dones` of old logs.
                    values["dones"] = values.pop("terminateds")
            found, doubts = rebuild_episodes(
                values, table.trajectories, table.where, has_ids="eps_id" in table.ids
            )
            episodes += found
            warnings += doubts
        return episodes

    def _table_for(self, batch: Record, place: str, line: int | None) -> Table:
        here = place if line is None else f"{place}, {self._unit} {line}"
        names, ids = _used_columns(batch, here)
        last = self._open
        if last is None or (names, ids) != (last.names, last.ids):
            if last is not None and place == self._place:
                changed = {*names, *ids} ^ {*last.names, *last.ids}
                self._changes.append(f"{here} ({', '.join(sorted(changed))})")
            self._open = last = Table(names, ids, self._unit)
            self._tables.append(last)
        return last

    def _check_policy(self) -> None:
        listed = ", ".join(sorted(self._policies))
        if self._policy is None and len(self._policies) > 1:
            raise InputError(
                f"{self.name} holds the steps of several policies: {listed}. Pick one with the "
                "option `policy`."
            )
        if self._policy is not None and self._policies and self._policy not in self._policies:
            raise InputError(f"{self.name} has no policy '{self._policy}'. Choose from: {listed}.")


def _used_columns(batch: Record, here: str) -> tuple[list[str], list[str]]:
    """The names of a batch's columns of numbers, and of its columns of ids."""
    names = [name for name in STEP_COLUMNS if name in batch]
    if names[:2] != ["obs", "actions"]:
        missing = " or ".join(name for name in ("obs", "actions") if name not in batch)
        raise InputError(
            f"{here} has no {missing}. Every step needs obs and actions, under exactly these names."
        )
    if batch.get("action_logp") is not None:
        names.append("action_logp")
    elif batch.get("action_prob") is not None:
        names.append("action_prob")
    if "new_obs" not in batch and batch.get("t") is not None:
        names.append("t")
    return names, [name for name in ID_COLUMNS if batch.get(name) is not None]


def _are_choices(actions: Tree) -> bool:
    """RLlib's continuous actions are vectors, so single whole numbers are choices, even as 1.0."""
    if not (isinstance(actions, np.ndarray) and actions.ndim == 1 and actions.dtype.kind == "f"):
        return False
    return bool(np.all((np.floor(actions) == actions) & (abs(actions) < 2**31)))


def _match(columns: list[dict[str, Tree]], name: str, tables: list[Table]) -> None:
    """Give a column one shape and one type in all Tables."""
    if len(tables) < 2:
        return
    first = row_shapes(columns[0][name])
    for table, values in zip(tables, columns, strict=True):
        if (shapes := row_shapes(values[name])) != first:
            raise uneven(name, shapes, table.where(0), first, tables[0].where(0))
    parts = [values[name] for values in columns]
    dtypes = tree.apply(lambda *leaves: np.result_type(*{leaf.dtype for leaf in leaves}), *parts)
    for values in columns:
        values[name] = tree.apply(np.asarray, values[name], dtypes)
