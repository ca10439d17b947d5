"""Losses that several methods share. Each gives one value a row."""

from typing import Literal, TypeAlias

import jax.numpy as jnp
from jaxtyping import Array, Float

from tutelage.core.batch import Action
from tutelage.core.conform import squeezed
from tutelage.maths.distributions import FORBIDDEN, Distribution

Objective: TypeAlias = Literal["squared_error", "likelihood"]


def squared_error(a: Float[Array, "*shape"], b: Float[Array, "*shape"]) -> Float[Array, "*shape"]:
    """(a − b)², with no broadcasting: (N,) against (N, 1) would give N × N."""
    return (a - shaped_like(a, b, "squared_error's two arrays")) ** 2


def shaped_like(a: Array, b: Array, both: str) -> Array:
    """`b` in the shape of `a`, from which it may differ only by axes of size 1."""
    if squeezed(a.shape) != squeezed(b.shape):
        raise ValueError(f"{both} have the shapes {a.shape} and {b.shape}")
    return b.reshape(a.shape)


def imitation(
    distribution: Distribution,
    action: Action,
    objective: Objective = "squared_error",
    smoothing: float = 0.0,
) -> dict[str, Float[Array, " rows"]]:
    """How far a policy is from demonstrated actions: the `loss`, and measures for people.

    The loss is each branch's cross-entropy, added up, plus either the mean squared error or the
    negative log-likelihood of the continuous part. `smoothing` spreads that share of each label
    evenly over the allowed choices.
    """
    loss, measures = -distribution.discrete_log_prob(action.discrete), {}
    if smoothing:
        allowed = distribution.logits > FORBIDDEN
        evenly = -distribution.log_probs.mean(axis=-1, where=allowed).sum(axis=-1)
        loss = (1 - smoothing) * loss + smoothing * evenly
    mode = distribution.mode()
    if action.discrete.shape[-1]:
        measures["accuracy"] = jnp.mean(mode.discrete == action.discrete, axis=-1)
    if action.continuous.shape[-1]:
        error = squared_error(mode.continuous, action.continuous).mean(axis=-1)
        measures["squared_error"] = error
        if objective == "squared_error":
            loss = loss + error
        else:
            loss = loss - distribution.continuous_log_prob(action.continuous)
    return {"loss": loss, **measures}
