"""One episode of a Minari dataset, stored as a group of an HDF5 file."""

from typing import Any

import numpy as np
from jaxtyping import Shaped

from tutelage.core.tree import Place
from tutelage.data.formats.arrays import hdf5
from tutelage.data.formats.common import pictures
from tutelage.data.formats.minari.metadata import Leaf, hdf5_path, positions


class Hdf5Episode:
    def __init__(self, group: hdf5.Node) -> None:
        self._group = group

    def __str__(self) -> str:
        return str(self._group)

    def parts(self, place: Place) -> list[str | int]:
        return positions(self._group[hdf5_path(place)].names(), "_index_")

    def read(self, leaf: Leaf) -> Shaped[np.ndarray, "..."]:
        node = self._group[hdf5_path(leaf.place)]
        if not leaf.may_be_jpeg:
            return node.numbers()
        rows: Any = node.numbers() if node.holds_numbers() else node.byte_strings()
        # JPEGs that happen to be equally long are stored as a plain array of bytes.
        if isinstance(rows, np.ndarray) and not (rows.ndim == 2 and rows.dtype == np.uint8):
            return rows
        return pictures.decode(
            len(rows),
            lambda step: bytes(rows[step]),
            node,
            lambda size: node.allowance.take(size, node),
            leaf.shape,
        )
