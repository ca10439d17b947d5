"""Targets and advantages. Only termination ends a value: a time limit is looked past."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

from tutelage.maths.losses import shaped_like


def td_target(
    reward: Float[Array, "*rows"],
    terminated: Bool[Array, "*rows"],
    next_value: Float[Array, "*rows"],
    discount: float,
    span: Float[Array, "*rows"] | None = None,
) -> Float[Array, "*rows"]:
    """r + γⁿ (1 − terminated) V(s′), where s′ comes n = `span` steps later."""
    if jnp.issubdtype(terminated.dtype, jnp.floating):
        raise TypeError("td_target's second argument is `terminated`, which must be true or false")
    next_value = shaped_like(reward, next_value, "td_target's `reward` and `next_value`")
    later = jnp.where(terminated, 0.0, next_value)
    return reward + (discount if span is None else discount**span) * later


def discounted_sums(
    terms: Float[Array, "time envs"], ended: Bool[Array, "time envs"], discount: float
) -> Float[Array, "time envs"]:
    """Σₖ γᵏ xₜ₊ₖ, up to the end of the episode or of the rollout."""
    if terms.ndim != 2 or terms.shape != ended.shape:
        raise ValueError(
            f"discounted_sums takes two arrays of the shape (time, envs), and got {terms.shape} "
            f"and {ended.shape}; reshape a rollout's columns to (-1, envs)"
        )

    def back(later: Array, step: tuple[Array, Array]) -> tuple[Array, Array]:
        term, end = step
        total = term + discount * jnp.where(end, 0.0, later)
        return total, total

    return jax.lax.scan(back, jnp.zeros_like(terms[0]), (terms, ended), reverse=True)[1]
