"""What was true when each agent last decided, kept until the outcome of that decision comes."""

from typing import Any, TypeVar

import numpy as np
from jaxtyping import Bool

from tutelage.core import tree

T = TypeVar("T")


class Pending:
    def __init__(self) -> None:
        self._held: Any = None

    def hold(self, values: T, deciding: Bool[np.ndarray, " envs"] | None) -> T:
        """The rows of `values` for the slots that decide now, and the held rows for the others.

        `values` is a tree of arrays or None, with one row a slot and the same structure each time.
        Named tuples come back as plain ones.
        """

        def merged(new: np.ndarray | None, old: np.ndarray | None) -> np.ndarray | None:
            if new is None or old is None or deciding is None:
                return new
            return np.where(deciding.reshape(-1, *[1] * (new.ndim - 1)), new, old)

        if deciding is not None and self._held is not None:
            values = tree.apply(merged, values, self._held)
        self._held = values
        return values
