"""Users' pytrees, which may hold more than arrays, inside states that hold arrays alone."""

from collections.abc import Callable
from typing import Any

import equinox as eqx


class Foreign(eqx.Module):
    arrays: Any
    rest: Callable[[], Any] = eqx.field(static=True)
    """Behind a function, since it may be unhashable."""

    def __init__(self, pytree: Any):
        self.arrays, rest = eqx.partition(eqx.nn.inference_mode(pytree), eqx.is_array)
        self.rest = lambda: rest

    def whole(self) -> Any:
        return eqx.combine(self.arrays, self.rest())
