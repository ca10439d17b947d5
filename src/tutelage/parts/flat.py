"""A state between compiled calls."""

from typing import Any

import jax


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
