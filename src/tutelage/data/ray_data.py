"""A Ray Dataset with one step a row. Ray is never imported here.

A `ray.data.Dataset` with one step a row may be passed as data, or returned by a Source. That Source
gets every option, and those of tables and `like` also go to the reader. The Ray Dataset runs on the
Ray that is running. If there is none, a Source gets [a private one](../scaling.md#a-cluster).

Ray keeps no order, so the rows are sorted by episode and step. Two rows with the same episode and
step are refused. The columns may be of two kinds:

- **A table's columns** are read with the names and options of [tables](#tables), except `partial`.
  Tensor columns keep their shapes, and NaN is an empty cell. There must be a column of episodes and
  one of steps or times. If one count or clock runs through the whole log, pass `episode=[]`, and
  the flags end the episodes.
- **The columns of a Tutelage dataset** are read as its folder is, with its spaces, units, masks and
  labels. Ray drops that metadata, so it is read from the files that Ray opened, or from `like`. An
  episode is split where a filter took out steps, with a warning. A map that changes `observation`
  must change `final_observation` too. If it changes shapes or bounds, pass
  `observations="observation*"` to read the result as a table.

A Ray Dataset is held in memory, and one of over 2 GiB is refused. Write a larger table with
`ds.repartition(files, keys=["episode"]).write_parquet(folder)`, which keeps each episode in one
file, and pass the folder, which [streams](#streaming). Pass a larger Tutelage dataset as its own
folder.

A run keeps a copy of a Ray Dataset, as it does of a Dataset or a DataFrame, and so resumes without
Ray. A Source is called again instead, and must give the same rows.
"""

import inspect
import os
import sys
from collections.abc import Mapping
from contextlib import closing
from typing import TYPE_CHECKING, Any
from weakref import WeakKeyDictionary

from tutelage.core.errors import InputError, describe, suggest
from tutelage.data.dataset import Dataset
from tutelage.data.formats.tables import reader as tables

if TYPE_CHECKING:
    import pyarrow as pa

NAME = "The Ray Dataset"

MAX_BYTES = 2 * 2**30

OPTIONS = {"like", *inspect.signature(tables.read).parameters} - {
    *("files", "encoding", "sheet", "partial")
}

_latest: WeakKeyDictionary[Any, dict[str, Dataset]] = WeakKeyDictionary()


def is_ray_dataset(value: object) -> bool:
    return isinstance(value, getattr(sys.modules.get("ray.data"), "Dataset", ()))


def read(source: Any, options: Mapping[str, Any]) -> Dataset:
    """Run the Ray Dataset, and hold all that it gives."""
    from tutelage.data.formats.own import loose_rows

    for name in options:
        if name not in OPTIONS:
            raise InputError(f"A Ray Dataset has no option '{name}'. {suggest(name, OPTIONS)}")
    rows, others = _fetch(source), {key: v for key, v in options.items() if key != "like"}
    if "observations" in options or not loose_rows.are_ours(rows):
        dataset = tables.from_loose_rows(rows, NAME, **others)
    elif others:
        raise InputError(
            f"{NAME} has the columns of a Tutelage dataset, which takes no option "
            f"'{next(iter(others))}'. Leave it out. {loose_rows.AS_A_TABLE}"
        )
    else:
        paths = [str(options["like"])] if options.get("like") else _opened_paths(source)
        dataset = loose_rows.read(rows, paths, NAME)
    _latest.setdefault(source, {})[repr(options)] = dataset
    return dataset


def as_last_read(source: Any, options: Mapping[str, Any]) -> Dataset:
    """A run's copy must be what it learns from, and a second execution may give other rows."""
    return _latest.get(source, {}).get(repr(options)) or read(source, options)


def _fetch(source: Any) -> "pa.Table":
    from tutelage.data.formats.arrow.blocks import join_blocks

    if not sys.modules["ray"].is_initialized():  # It would start itself, and report its usage.
        raise InputError(f"{NAME} needs Ray, which is not running. Call ray.init, then make it.")
    blocks, size = [], 0
    try:
        with closing(iter(source.iter_batches(batch_size=None, batch_format="pyarrow"))) as batches:
            for block in batches:
                if (size := size + block.nbytes) > MAX_BYTES:
                    break
                blocks.append(block)
    except Exception as error:
        # What the user's own function raised is only in the text of the worker's traceback.
        first, chained, _ = str(error).partition("\n\nThe above exception")
        cause = first.splitlines()[-1] if chained else describe(getattr(error, "cause", error))
        raise InputError(
            f"{NAME} failed ({cause}). Check its files and functions: "
            "its materialize() shows the traceback."
        ) from error
    if size > MAX_BYTES:
        raise InputError(
            f"{NAME} is held whole, and has more than the limit of {MAX_BYTES:,} bytes. Filter it, "
            "or write whole episodes with ds.repartition(FILES, keys=[EPISODE_COLUMN])"
            ".write_parquet(FOLDER) and pass the folder, which training streams."
        )
    return join_blocks(blocks, NAME)


def _opened_paths(source: Any) -> list[str]:
    """Ray drops the metadata of Parquet files, and its newer reader leaves `input_files` empty."""
    try:
        paths = [path for start in source._logical_plan.sources() for path in start.paths]
    except AttributeError:
        paths = source.input_files()
    return paths if all(map(os.path.exists, paths)) else []
