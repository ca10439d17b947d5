"""Random keys that are cheap to make."""

import jax
from jaxtyping import Array, PRNGKeyArray, UInt32


def key_from(words: UInt32[Array, " 2"]) -> PRNGKeyArray:
    """On a CPU, Philox compiles and runs several times faster than JAX's default generator."""
    key: PRNGKeyArray = jax.random.wrap_key_data(words, impl="philox4x32")
    return key
