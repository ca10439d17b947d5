"""Gradient steps and slow copies, for any pytree."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias, TypeVar

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax.flatten_util import ravel_pytree
from jaxtyping import Array, ArrayLike, Bool, Float

from tutelage.nets.chunk_flow import Prior
from tutelage.nets.moves import Lens
from tutelage.nets.trunk import is_frozen

T = TypeVar("T")

RECENCY = 20
"""An average of weights reaches back over about one part in this many of the updates made."""


class Occasional(NamedTuple):
    """A metric that not every update measures."""

    value: Array
    measured: Bool[Array, ""]


Metrics: TypeAlias = dict[str, Any]
"""Scalars or Occasionals, by name."""


@dataclass(frozen=True)
class Adam:
    """AdamW on all parameters as one flat vector, which compiles and runs faster on a CPU.

    A frozen trunk is no part of that vector, so not even weight decay reaches it.
    """

    rate: ArrayLike
    weight_decay: float = 0.0
    max_gradient_norm: float | None = None

    @staticmethod
    def init(net: Any) -> Any:
        size = sum(leaf.size for leaf in jax.tree.leaves(_partition(net)[0]))
        return optax.ScaleByAdamState(np.zeros((), np.int32), *np.zeros((2, size), np.float32))

    def gradient_step(
        self, loss: Callable[[T], tuple[Float[Array, ""], Metrics]], net: T, opt_state: Any
    ) -> tuple[T, Any, Metrics]:
        """One step down the gradient of `loss`."""
        weights, rest = _partition(net)

        def whole(weights: Any) -> Any:
            return eqx.combine(weights, rest, is_leaf=_is_fixed)

        slope = jax.grad(lambda weights: with_metrics(loss(whole(weights))), has_aux=True)
        gradients, metrics = slope(weights)
        gradient, unravel = ravel_pytree(gradients)
        if self.max_gradient_norm is not None:
            gradient *= jnp.minimum(1, self.max_gradient_norm / (jnp.linalg.norm(gradient) + 1e-6))
        direction, opt_state = optax.scale_by_adam().update(gradient, opt_state)

        def move(weight: Array, step: Array) -> Array:
            return weight - self.rate * (
                step + self.weight_decay * weight if self.weight_decay else step
            )

        return whole(jax.tree.map(move, weights, unravel(direction))), opt_state, metrics


def with_metrics(result: Any) -> tuple[Float[Array, ""], Metrics]:
    """What a loss gave, which may be its value alone."""
    value, metrics = result if isinstance(result, tuple) else (result, {})
    if jnp.shape(value) != ():
        raise TypeError(f"the loss has the shape {jnp.shape(value)}; take a mean")
    return value, dict(metrics)


def _partition(net: Any) -> tuple[Any, Any]:
    """The weights that are trained, and all else."""
    return eqx.partition(net, eqx.is_inexact_array, is_leaf=_is_fixed)


def _is_fixed(node: object) -> bool:
    return is_frozen(node) or isinstance(node, Prior | Lens)


def polyak_update(slow: T, fast: T, rate: ArrayLike) -> T:
    """Move a slow copy a share of the way towards its original (Polyak averaging)."""

    def move(old: Any, new: Any) -> Any:
        return old + rate * (new - old) if eqx.is_inexact_array(old) else new

    moved: T = jax.tree.map(move, slow, fast, is_leaf=is_frozen)
    return moved


def averaged(average: T, latest: T, updates: Array) -> T:
    """A mean of recent weights (Shamir and Zhang, 2013), which is good wherever a run stops."""
    return polyak_update(average, latest, RECENCY / (RECENCY + updates))


def when(
    condition: Bool[Array, ""], work: Callable[[T], tuple[T, Metrics]], state: T
) -> tuple[T, Metrics]:
    """Do work only if a condition holds. Its metrics count only then."""
    arrays, rest = eqx.partition(state, eqx.is_array)

    @jax.jit  # So that it is traced once, for its shapes and for the branch.
    def done(arrays: Any) -> tuple[Any, Metrics]:
        changed, metrics = work(eqx.combine(arrays, rest))
        return eqx.filter(changed, eqx.is_array), metrics

    blank = jax.tree.map(jnp.zeros_like, jax.eval_shape(done, arrays)[1])
    arrays, metrics = jax.lax.cond(condition, done, lambda same: (same, blank), arrays)
    state = eqx.combine(arrays, rest)
    return state, {name: Occasional(value, condition) for name, value in metrics.items()}
