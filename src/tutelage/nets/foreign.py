"""Users' pytrees, which may hold more than arrays, inside states that hold arrays alone."""

from collections.abc import Callable
from typing import Any

import equinox as eqx
import jax


class Foreign(eqx.Module):
    arrays: Any
    rest: Callable[[], Any] = eqx.field(static=True)
    """Behind a function, since it may be unhashable."""

    def __init__(self, pytree: Any):
        self.arrays, rest = eqx.partition(eqx.nn.inference_mode(pytree), eqx.is_array)
        self.rest = lambda: rest

    def whole(self) -> Any:
        return eqx.combine(self.arrays, self.rest())

    def holding(self, pytree: Any) -> "Foreign":
        """With the arrays of another pytree of the same form."""
        arrays = eqx.filter(pytree, eqx.is_array)
        changed: Foreign = jax.tree.unflatten(jax.tree.structure(self), jax.tree.leaves(arrays))
        return changed
