"""A padded convolution whose gradients are fast wherever it is compiled.

On a CPU, XLA has a fast kernel only for one order of axes. It reorders others at the top of a
program but not inside a loop or a branch, where JAX's own gradients are 30 to 70 times slower.
"""

import functools
import math
from collections.abc import Callable
from typing import Any

import equinox as eqx
import jax
import numpy as np
from jaxtyping import Array, Float

from tutelage.nets.layers import parameter


def _in_order(x: Array, kernel: Array, padding: Any, stride: int = 1, **dilation: Any) -> Array:
    axes = "NHWC", "HWIO", "NHWC"
    return jax.lax.conv_general_dilated(
        x, kernel, (stride, stride), padding, dimension_numbers=axes, **dilation
    )


def _forward(x: Array, kernel: Array, stride: int) -> tuple[Array, tuple[Array, Array]]:
    return _in_order(x, kernel, [(len(kernel) // 2,) * 2] * 2, stride), (x, kernel)


def _backward(stride: int, saved: tuple[Array, Array], gradient: Array) -> tuple[Array, Array]:
    """Both are convolutions too. The barriers keep the compiler from folding the transposes in."""
    x, kernel = saved
    copied: Callable[[Array], Array] = jax.lax.optimization_barrier
    edge, unused = len(kernel) // 2, [(side - 1) % stride for side in x.shape[1:3]]
    flipped = copied(kernel[::-1, ::-1].swapaxes(2, 3))
    wider, narrower = ([(edge, edge + sign * n) for n in unused] for sign in (1, -1))
    of_x = _in_order(gradient, flipped, wider, lhs_dilation=(stride, stride))
    by_channel, as_kernel = copied(x.transpose(3, 1, 2, 0)), copied(gradient.transpose(1, 2, 0, 3))
    of_kernel = _in_order(by_channel, as_kernel, narrower, rhs_dilation=(stride, stride))
    return of_x, copied(of_kernel).transpose(1, 2, 0, 3)


@functools.partial(jax.custom_vjp, nondiff_argnums=(2,))
def _convolved(x: Array, kernel: Array, stride: int) -> Array:
    return _forward(x, kernel, stride)[0]


_convolved.defvjp(_forward, _backward)


class Conv(eqx.Module):
    """The kernel's side is odd."""

    kernel: Float[Array, "side side inputs outputs"]
    bias: Float[Array, " outputs"]
    stride: int = eqx.field(static=True)

    def __init__(
        self,
        inputs: int,
        outputs: int,
        side: int,
        stride: int,
        rng: np.random.Generator,
        gain: float = math.sqrt(2),
    ):
        drawn = rng.standard_normal((side, side, inputs, outputs), np.float32)
        self.kernel = parameter(gain * drawn / math.sqrt(side * side * inputs))
        self.bias, self.stride = parameter(np.zeros(outputs)), stride

    def __call__(self, x: Float[Array, "rows h w inputs"]) -> Float[Array, "rows i j outputs"]:
        return _convolved(x, self.kernel, self.stride) + self.bias[None, None, None]
