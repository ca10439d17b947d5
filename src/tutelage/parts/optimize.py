"""Gradient steps and slow copies, for any pytree."""

from collections.abc import Callable
from typing import Any, TypeVar

import equinox as eqx
import jax
import numpy as np
import optax
from jaxtyping import Array, ArrayLike, Float

from tutelage.parts.interfaces import Metrics

Net = TypeVar("Net")


def adam(learning_rate: Any, weight_decay: float = 0.0) -> Any:
    """Adam on all parameters as one flat vector, which compiles and runs faster on a CPU."""
    return optax.flatten(optax.adamw(learning_rate, weight_decay=weight_decay))


def begin(optimizer: Any, net: Any) -> Any:
    """An optimiser's first state. All of ours start from zeros, which need no compiling."""
    shapes = jax.eval_shape(optimizer.init, eqx.filter(net, eqx.is_inexact_array))
    return jax.tree.map(lambda leaf: np.zeros(leaf.shape, leaf.dtype), shapes)


def descend(
    optimizer: Any, loss: Callable[[Net], tuple[Float[Array, ""], Metrics]], net: Net, moments: Any
) -> tuple[Net, Any, Metrics]:
    """One step down the gradient of `loss`."""
    gradients, metrics = eqx.filter_grad(loss, has_aux=True)(net)
    updates, moments = optimizer.update(gradients, moments, eqx.filter(net, eqx.is_inexact_array))
    return eqx.apply_updates(net, updates), moments, metrics


def follow(slow: Net, fast: Net, rate: ArrayLike) -> Net:
    """Move a slow copy a share of the way towards its original (Polyak averaging)."""
    moved: Net = jax.tree.map(
        lambda s, f: s + rate * (f - s) if eqx.is_inexact_array(s) else f, slow, fast
    )
    return moved
