"""Values that change over a run."""

import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float


def fade(steps: ArrayLike, over: int, final: float, first: float = 1.0) -> Float[Array, ""]:
    """A straight line from `first` to `final`, where it stays. With `over` 0, always `first`."""
    share = jnp.minimum(jnp.asarray(steps, jnp.float32) / float(over), 1) if over else jnp.zeros(())
    return first + (final - first) * share
