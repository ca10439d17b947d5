"""Targets and advantages. Only termination ends a value: a time limit is looked past."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float


def td_target(
    reward: Float[Array, "*rows"],
    terminated: Bool[Array, "*rows"],
    next_value: Float[Array, "*rows"],
    discount: float,
    span: Float[Array, "*rows"] | None = None,
) -> Float[Array, "*rows"]:
    """r + γⁿ (1 − terminated) V(s′), where s′ comes n = `span` steps later."""
    later = jnp.where(terminated, 0.0, next_value.reshape(reward.shape))
    return reward + (discount if span is None else discount**span) * later


def discounted_sums(
    terms: Float[Array, "time envs"], ended: Bool[Array, "time envs"], discount: float
) -> Float[Array, "time envs"]:
    """Σₖ γᵏ xₜ₊ₖ, up to the end of the episode or of the rollout."""

    def back(later: Array, step: tuple[Array, Array]) -> tuple[Array, Array]:
        term, end = step
        total = term + discount * jnp.where(end, 0.0, later)
        return total, total

    return jax.lax.scan(back, jnp.zeros_like(terms[0]), (terms, ended), reverse=True)[1]


def generalized_advantages(
    reward: Float[Array, "time envs"],
    value: Float[Array, "time envs"],
    next_value: Float[Array, "time envs"],
    terminated: Bool[Array, "time envs"],
    truncated: Bool[Array, "time envs"],
    discount: float,
    smoothing: float,
) -> Float[Array, "time envs"]:
    """GAE (Schulman et al., 2016): the TD errors to come, discounted by γλ."""
    errors = td_target(reward, terminated, next_value, discount) - value
    return discounted_sums(errors, terminated | truncated, discount * smoothing)


def rewards_to_go(
    reward: Float[Array, "time envs"],
    terminated: Bool[Array, "time envs"],
    truncated: Bool[Array, "time envs"],
    discount: float,
) -> Float[Array, "time envs"]:
    """Discounted returns without a critic. Where an episode is cut, the rest counts as average.

    With w the discount left at the cut, G = seen + w · mean(G), which solves for mean(G).
    """
    ended = (terminated | truncated).at[-1].set(True)
    seen = discounted_sums(reward, ended, discount)
    left = discounted_sums(discount * (ended & ~terminated), ended, discount)
    return seen + left * seen.mean() / jnp.maximum(1 - left.mean(), 1e-3)


def standardized(values: Float[Array, "*rows"]) -> Float[Array, "*rows"]:
    """With a floor on the spread, so that rounding errors among equal values stay small."""
    return (values - values.mean()) / (values.std() + 1e-4 * jnp.abs(values).mean() + 1e-8)
