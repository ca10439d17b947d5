"""The rows of our own dataset, after another program has filtered, mapped or shuffled them."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np
import pyarrow as pa

from tutelage.core.errors import InputError
from tutelage.data.dataset import Dataset
from tutelage.data.formats.arrow.files import read_schema
from tutelage.data.formats.detect import find_files
from tutelage.data.formats.own.columns import holds_numbers
from tutelage.data.formats.own.header import Header
from tutelage.data.formats.own.reader import as_dataset
from tutelage.data.formats.own.shard import is_shard, read_header
from tutelage.data.formats.own.table import column_names, from_table

AS_A_TABLE = "To read it as a plain table, name its columns in the option `observations`."


def are_ours(rows: pa.Table) -> bool:
    return {"episode", "step", "final_action_mask"} <= set(rows.column_names)


def read(rows: pa.Table, paths: Sequence[str], name: str) -> Dataset:
    """The shards at `paths`, from which the rows came, give the spaces and the dtypes."""
    file, header = _origin(paths, name)
    stored = read_schema(file)
    try:
        columns = {key: _restored(rows, stored, key) for key in ["episode", *column_names(header)]}
        table, gaps = _in_order(pa.table(columns))
        episodes = from_table(table, header)
    except (pa.ArrowException, ValueError) as error:
        raise InputError(
            f"{name} no longer fits the dataset in {file.parent} ({error}). Keep its columns and "
            f"their shapes, and one row for each episode and step. {AS_A_TABLE}"
        ) from None
    split = (
        f"{name} lacks steps inside its episodes, which are split there, {gaps:,} time(s) in all. "
        "To keep them whole, filter by episode."
    )
    return as_dataset(episodes, header, name, [split] if gaps else [])


def _origin(paths: Sequence[str], name: str) -> tuple[Path, Header]:
    shards = [(f, read_header(f)) for path in paths for f in find_files(path) if is_shard(f)]
    if not shards:
        raise InputError(
            f"{name} has the columns of a Tutelage dataset, but its spaces are in files that were "
            "not found. Name its folder, or a copy of one shard, in the option `like`. "
            + AS_A_TABLE
        )
    if len({header.dataset for _, header in shards}) > 1:
        raise InputError(
            f"{name} mixes several Tutelage datasets, each of which numbers its episodes from 0. "
            "Open each on its own, and pass them all."
        )
    return max(shards, key=lambda shard: (shard[1].reward_dtype, shard[1].log_prob_dtype))


def _restored(rows: pa.Table, stored: pa.Schema, name: str) -> pa.ChunkedArray:
    """A column in its stored type, if that loses nothing. A trip through Python widens numbers."""
    if name not in rows.column_names or name not in stored.names:
        raise ValueError(f"its column {name!r} is missing")
    column, kind = rows[name], stored.field(name).type
    if column.null_count == len(column):
        return pa.chunked_array([pa.nulls(len(column), kind)])
    if pa.types.is_list(column.type) or pa.types.is_fixed_size_list(column.type):
        column = column.cast(pa.large_list(column.type.value_type))
    with suppress(pa.ArrowException):
        if column.type != kind and (narrow := column.cast(kind)).cast(column.type).equals(column):
            return narrow
    if not holds_numbers(column.type):
        raise ValueError(f"its column {name!r} holds {column.type}")
    return column


def _in_order(table: pa.Table) -> tuple[pa.Table, int]:
    """Each run of consecutive steps as an episode, and the number of gaps that split one."""
    if table["episode"].null_count or table["step"].null_count:
        raise ValueError("a row has no episode or no step")
    table = table.sort_by([("episode", "ascending"), ("step", "ascending")])
    episode, step = table["episode"].to_numpy(), table["step"].to_numpy()
    same, rise = np.diff(episode) == 0, np.diff(step)
    if len(twice := np.flatnonzero(same & (rise == 0))):
        raise ValueError(f"episode {episode[twice[0]]} has step {step[twice[0]]} twice")
    starts, rows = np.append(True, ~same | (rise != 1)), np.arange(len(table))
    counted = pa.array(rows - np.maximum.accumulate(rows * starts))
    return table.drop_columns("step").append_column("step", counted), (same & (rise != 1)).sum()
