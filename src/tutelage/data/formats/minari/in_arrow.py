"""One episode of a Minari dataset, stored as an Arrow or Parquet file."""

import math
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from jaxtyping import Shaped

from tutelage.core import tree
from tutelage.core.errors import InputError
from tutelage.core.tree import Place
from tutelage.data.formats.arrow import files as arrow_files
from tutelage.data.formats.common import archives, pictures
from tutelage.data.formats.minari.metadata import Leaf, hdf5_path, positions

COLUMNS = ("observations", "actions", "rewards", "terminations")


class ArrowEpisode:
    """Every column has a row for each observation, so all but that one end in a row of padding."""

    def __init__(self, file: Path) -> None:
        self._file = file
        self._table = arrow_files.read_table(file, COLUMNS)
        self._names = self._table.column_names

    def __str__(self) -> str:
        return str(self._file)

    def parts(self, place: Place) -> list[str | int]:
        return positions(self._fields(self._values(place)), "")

    def read(self, leaf: Leaf) -> Shaped[np.ndarray, "..."]:
        name = tree.label(str(leaf.place[0]), leaf.place[1:])
        values, shape = self._values(leaf.place), leaf.shape
        rows = len(values) if leaf.place[0] == "observations" else max(len(values) - 1, 0)
        if leaf.may_be_jpeg and values.type in (pa.binary(), pa.large_binary()):
            return pictures.decode(
                rows,
                lambda step: values[step].as_py() or b"",
                f"{self}, {name}",
                lambda size: archives.check_unpacked_size(size, self._file),
                shape,
            )
        table = self._table if len(leaf.place) == 1 else pa.Table.from_arrays([values], [name])
        array = arrow_files.column(table, name, lambda row: f"{self}, row {row}")
        if not isinstance(array, np.ndarray):
            raise InputError(f"{self}: {name} has parts that its space lacks. Save it again.")
        if shape is None or math.prod(shape) != math.prod(array.shape[1:]):
            return array[:rows]
        return array[:rows].reshape(rows, *shape)

    def _values(self, place: Place) -> Any:
        values, names = None, self._names
        for step in map(str, place):
            if names.count(step) != 1:
                raise InputError(f"{self} has no {hdf5_path(place)}. Copy or save it again.")
            values = self._table[step] if values is None else values.flatten()[names.index(step)]
            names = self._fields(values)
        return values

    def _fields(self, values: Any) -> list[str]:
        is_struct = pa.types.is_struct(values.type)
        return [field.name for field in values.type] if is_struct else []
