"""The equations of adversarial imitation. A logit h stands for D = sigmoid(h), the estimated
probability that a step was demonstrated."""

from collections.abc import Callable
from typing import Any, Literal, TypeAlias, TypeVar

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, PRNGKeyArray

T = TypeVar("T")

Form: TypeAlias = Literal["positive", "negative", "logit"]

ABSORBING_LIMIT = 6.0
"""Of the absorbing state's logit, which would be infinite where one side never terminates."""

MAX_HORIZON = 1000.0

SLOPE_EPSILON = 1e-7
"""Added to a squared norm, since its root has no derivative at 0."""


def reward_of(logit: Float[Array, "*rows"], form: Form) -> Float[Array, "*rows"]:
    """−log(1 − D), log D, or their sum h."""
    if form == "logit":
        return logit
    return jax.nn.softplus(logit) if form == "positive" else -jax.nn.softplus(-logit)


def cross_entropy(
    logits: Float[Array, " 2*rows"],
) -> tuple[Float[Array, ""], dict[str, Float[Array, ""]]]:
    """−mean log D over the first half, which is demonstrated, − mean log(1 − D) over the second."""
    expert, policy = jnp.split(logits, 2)
    loss = jax.nn.softplus(-expert).mean() + jax.nn.softplus(policy).mean()
    return loss, {
        "loss": loss,
        "expert_estimate": jax.nn.sigmoid(expert).mean(),
        "policy_estimate": jax.nn.sigmoid(policy).mean(),
        "accuracy": ((expert > 0).mean() + (policy <= 0).mean()) / 2,
    }


def blends(both: T, key: PRNGKeyArray, each_coordinate: bool = False) -> T:
    """A random point between each demonstrated row and a collected one, which `both` holds below
    it. The point lies on the line that joins them, unless `each_coordinate` has its own share."""
    leaves, structure = jax.tree.flatten(both)
    rows = len(leaves[0]) // 2

    def blend(number: int, leaf: Float[Array, "2*rows *shape"]) -> Float[Array, "rows *shape"]:
        if each_coordinate:
            share = jax.random.uniform(jax.random.fold_in(key, number), leaf[rows:].shape)
        else:
            share = jax.random.uniform(key, (rows,)).reshape(-1, *[1] * (leaf.ndim - 1))
        return leaf[rows:] + share * (leaf[:rows] - leaf[rows:])

    blended: T = jax.tree.unflatten(structure, [blend(*each) for each in enumerate(leaves, 1)])
    return blended


def gradient_penalty(
    output: Callable[[T], Float[Array, " rows"]],
    points: T,
    two_sided: bool = False,
    over: Callable[[T], Any] = lambda inputs: inputs,
) -> Float[Array, ""]:
    """mean max(0, ‖∇f‖ − 1)² (Petzka et al., 2018), or if `two_sided` mean (‖∇f‖ − 1)² (Gulrajani
    et al., 2017). `over` picks the inputs whose slopes the norm takes in.

    In the first, a slope under 1 is free. Otherwise, with few inputs, a discriminator that starts
    out sloping the wrong way may be unable to turn round.
    """
    slopes = over(jax.grad(lambda inputs: output(inputs).sum())(points))
    squares = sum((s**2).sum(axis=tuple(range(1, s.ndim))) for s in jax.tree.leaves(slopes))
    squares = squares + SLOPE_EPSILON if two_sided else jnp.maximum(squares, 1)
    return jnp.mean((jnp.sqrt(squares) - 1) ** 2)


def absorbing_logit(
    expert_ends: Float[Array, ""], policy_ends: Float[Array, ""]
) -> Float[Array, ""]:
    """The best logit for the state that follows termination (Kostrikov et al., 2019).

    It is one point, apart from all others, so it needs no network: it is the log of the ratio of
    how often each side's steps lead there. If the demonstrations never do, it is the least.
    """
    ratio = jnp.log(expert_ends) - jnp.log(policy_ends + 1e-9)
    return jnp.clip(ratio, -ABSORBING_LIMIT, ABSORBING_LIMIT)


def absorbed(
    terminated: Bool[Array, " rows"], reward: Float[Array, ""], discount: float
) -> Float[Array, " rows"]:
    """γ r / (1 − γ): all the absorbing state's future reward, on the step that leads into it."""
    return terminated * (discount * reward / max(1 - discount, 1 / MAX_HORIZON))


def bottleneck_kl(
    mean: Float[Array, "rows code"], log_std: Float[Array, " code"]
) -> Float[Array, ""]:
    """The mean over rows of KL(N(m, σ²) ‖ N(0, I)) = ½ Σ (σ² + m² − 1 − log σ²)."""
    return 0.5 * (jnp.sum(jnp.expm1(2 * log_std) - 2 * log_std) + (mean**2).sum(axis=1).mean())
