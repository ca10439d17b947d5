"""A state between compiled calls."""

import re
from typing import Any

import equinox as eqx
import jax
import numpy as np


class Flat:
    """A pytree kept as a list of device arrays: taking modules apart for every call would cost
    more than a small update does."""

    def __init__(self, pytree: Any) -> None:
        self.structure = jax.tree.structure(pytree)
        self.put(pytree)

    def put(self, pytree: Any) -> None:
        self.leaves: list[jax.Array] = jax.device_put(jax.tree.leaves(pytree))

    def get(self) -> Any:
        return self.around(self.leaves)

    def around(self, leaves: Any) -> Any:
        """The same structure with other leaves, such as traced ones."""
        return jax.tree.unflatten(self.structure, leaves)


class Fixed:
    """The leaves of a state that are no arrays, such as the activation of a user's own network.
    They never change, and stay out of compiled calls and checkpoints."""

    def __init__(self, state: Any) -> None:
        rest = eqx.filter(state, eqx.is_array, inverse=True)
        self._rest = rest if jax.tree.leaves(rest) else None

    def taken_from(self, state: Any) -> Any:
        return state if self._rest is None else eqx.filter(state, eqx.is_array)

    def added_to(self, arrays: Any) -> Any:
        return arrays if self._rest is None else eqx.combine(arrays, self._rest)


def first_difference(before: Any, after: Any) -> str | None:
    """In words, where two states differ in more than the values of their arrays."""
    old, new = (
        {f"state{jax.tree_util.keystr(path)}": leaf for path, leaf in jax.tree.leaves_with_path(x)}
        for x in (before, after)
    )
    if type(before) is not type(after) and not eqx.is_array(before):
        return f"its type was {type(before).__name__} and is now {type(after).__name__}"
    for name in old | new:
        was, now = (_form(side[name]) if name in side else "absent" for side in (old, new))
        if was != now:
            return f"{name} was {was} and is now {now}"
    return None


def are_equal(one: Any, other: Any) -> bool:
    """In their arrays, and in what modules hold besides, such as the name of an activation."""
    (these, this), (those, that) = (
        jax.tree.flatten(eqx.filter(x, eqx.is_array)) for x in (one, other)
    )
    forms = {re.sub(r" at 0x\w+", "", str(structure)) for structure in (this, that)}
    return len(forms) == 1 and all(map(np.array_equal, these, those))


def _form(leaf: Any) -> str:
    if not eqx.is_array(leaf):
        return f"the Python {type(leaf).__name__} {getattr(leaf, '__name__', leaf)}"
    return f"{jax.dtypes.canonicalize_dtype(leaf.dtype)} of shape {leaf.shape}"
