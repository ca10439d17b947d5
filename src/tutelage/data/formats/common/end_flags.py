"""The two end flags of each row, from whichever of the three usual columns a file has."""

from collections.abc import Mapping

import numpy as np
from jaxtyping import Bool, Shaped

from tutelage.core.errors import InputError
from tutelage.core.words import Where


def end_flags(
    columns: Mapping[str, Shaped[np.ndarray, " rows"]],
    rows: int,
    where: Where,
    *,
    terminated: str,
    truncated: str,
    done: str,
) -> tuple[Bool[np.ndarray, " rows"], Bool[np.ndarray, " rows"]]:
    """Which rows are terminated and which truncated, given the names of the columns.

    `done` marks an end of either kind, so it supplies the flag that is missing. Where it stands
    alone, it is taken for termination.
    """

    def flags(name: str) -> Bool[np.ndarray, " rows"]:
        values = columns.get(name, np.zeros(rows, bool))
        if len(odd := np.flatnonzero((values != 0) & (values != 1))):
            raise InputError(
                f"{where(int(odd[0]))}: {name} is {values[odd[0]]}. Use 0 and 1, or booleans."
            )
        return values.astype(bool)

    if terminated not in columns:
        return flags(done) & ~flags(truncated), flags(truncated)
    if truncated not in columns:
        return flags(terminated), flags(done) & ~flags(terminated)
    return flags(terminated), flags(truncated)
