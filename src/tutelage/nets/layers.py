"""Our own layers. They take whole batches, and draw their first weights with NumPy, because
JAX would compile a program for each shape."""

import itertools
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, Literal, TypeAlias

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float
from msgspec import Meta

from tutelage.core.errors import InputError
from tutelage.core.fields import Size

MAX_WEIGHTS = 2**27
NORM_FLOOR = 1e-5
TALL = 4096
"""The rows past which transposing a factor costs more than it saves."""

Hidden: TypeAlias = Annotated[tuple[Size, ...], Meta(max_length=32)]
Activation: TypeAlias = Literal["relu", "tanh", "elu", "silu"]

_ACTIVATIONS: dict[str, Callable[[Array], Array]] = {
    "relu": jax.nn.relu,
    "tanh": jnp.tanh,
    "elu": jax.nn.elu,
    "silu": jax.nn.silu,
}


def parameter(values: np.ndarray) -> Array:
    array: Array = jax.device_put(values.astype(np.float32))
    return array


def rms_norm(
    x: Float[Array, "rows width"], floor: float = NORM_FLOOR
) -> Float[Array, "rows width"]:
    return x * jax.lax.rsqrt(jnp.mean(x**2, axis=-1, keepdims=True) + floor)


def standardize(
    x: Float[Array, "rows width"], floor: float = NORM_FLOOR
) -> Float[Array, "rows width"]:
    return rms_norm(x - x.mean(axis=-1, keepdims=True), floor)


@dataclass(frozen=True)
class Layers:
    """The shape of a stack of hidden layers."""

    hidden: Hidden
    activation: Activation = "relu"
    layer_norm: bool = False

    def __post_init__(self) -> None:
        object.__setattr__(self, "hidden", tuple(self.hidden))  # It must be hashable.


@jax.custom_vjp
def _product(x: Float[Array, "rows i"], weight: Float[Array, "i o"]) -> Float[Array, "rows o"]:
    return x @ weight


def _product_gradient(saved: tuple[Array, Array], gradient: Array) -> tuple[Array, Array]:
    """XLA's fast CPU kernel cannot read a transposed left factor, so the narrower factor is
    transposed in memory first. The barriers keep the compiler from undoing that."""
    x, weight = saved
    copied: Callable[[Array], Array] = jax.lax.optimization_barrier
    if len(x) > TALL:
        return gradient @ weight.T, x.T @ gradient
    if x.shape[1] <= gradient.shape[1]:
        return gradient @ weight.T, copied(x.T) @ gradient
    return gradient @ weight.T, copied(copied(gradient.T) @ x).T


_product.defvjp(lambda x, weight: (x @ weight, (x, weight)), _product_gradient)


class Dense(eqx.Module):
    weight: Float[Array, "inputs outputs"]
    bias: Float[Array, " outputs"]

    def __init__(self, inputs: int, outputs: int, rng: np.random.Generator, gain: float = 1.0):
        if inputs * outputs > MAX_WEIGHTS:
            raise InputError(
                f"A layer of {inputs} × {outputs} weights is past the limit of {MAX_WEIGHTS:,}. "
                "Choose smaller layers, or a trunk that reduces the observation."
            )
        limit = gain * math.sqrt(3 / max(inputs, 1))  # Keeps the variance at `gain` squared.
        self.weight = parameter(rng.uniform(-limit, limit, (inputs, outputs)))
        self.bias = parameter(np.zeros(outputs))

    def __call__(self, x: Float[Array, "rows inputs"]) -> Float[Array, "rows outputs"]:
        return _product(x, self.weight) + self.bias[None]

    def plain(self, x: Float[Array, "rows inputs"]) -> Float[Array, "rows outputs"]:
        """With JAX's own gradient, for deep networks. Its kernel is slower, but runs on another
        core while the backward pass goes on through the layers below."""
        return x @ self.weight + self.bias[None]


class LayerNorm(eqx.Module):
    gain: Float[Array, " width"]
    bias: Float[Array, " width"]

    def __init__(self, width: int):
        self.gain, self.bias = parameter(np.ones(width)), parameter(np.zeros(width))

    def __call__(
        self, x: Float[Array, "rows width"], floor: float = NORM_FLOOR
    ) -> Float[Array, "rows width"]:
        return standardize(x, floor) * self.gain[None] + self.bias[None]


class MLP(eqx.Module):
    """Hidden layers only: each is linear, then perhaps normalised, then activated."""

    linear: tuple[Dense, ...]
    norms: tuple[LayerNorm, ...]
    layers: Layers = eqx.field(static=True)
    width: int = eqx.field(static=True)

    def __init__(self, inputs: int, layers: Layers, rng: np.random.Generator):
        sizes = (inputs, *layers.hidden)
        self.linear = tuple(Dense(a, b, rng) for a, b in itertools.pairwise(sizes))
        self.norms = tuple(map(LayerNorm, layers.hidden)) if layers.layer_norm else ()
        self.layers, self.width = layers, sizes[-1]

    def __call__(self, x: Float[Array, "rows inputs"]) -> Float[Array, "rows width"]:
        for linear, norm in itertools.zip_longest(self.linear, self.norms):
            x = linear(x) if norm is None else norm(linear(x))
            x = _ACTIVATIONS[self.layers.activation](x)
        return x


class Convolution(eqx.Module):
    """An unpadded convolution whose kernel is twice its stride, as one matrix product.

    Each window is then exactly 2 × 2 cells of stride × stride pixels. Every cell is multiplied by
    all four quarters of the kernel, and a window adds up its cells' products. On a CPU, XLA's own
    convolution is many times slower inside a compiled loop.
    """

    kernel: Dense
    stride: int = eqx.field(static=True)

    def __init__(self, inputs: int, outputs: int, stride: int, rng: np.random.Generator):
        self.kernel = Dense(4 * stride**2 * inputs, outputs, rng, gain=math.sqrt(2))
        self.stride = stride

    def __call__(self, x: Float[Array, "rows h w inputs"]) -> Float[Array, "rows i j outputs"]:
        rows, s = len(x), self.stride
        down, across = x.shape[1] // s, x.shape[2] // s
        cells = x[:, : down * s, : across * s].reshape(rows, down, s, across, -1)
        cells = cells.swapaxes(2, 3).reshape(rows * down * across, -1)
        quarters = jnp.concatenate(jnp.split(self.kernel.weight, 4), axis=1)
        out = _product(cells, quarters).reshape(rows, down, across, 4, -1)
        return _windows(out) + self.kernel.bias[None, None, None]


@jax.custom_vjp
def _windows(x: Float[Array, "rows h w 4 outputs"]) -> Float[Array, "rows h-1 w-1 outputs"]:
    top, bottom = x[:, :-1], x[:, 1:]
    return top[:, :, :-1, 0] + top[:, :, 1:, 1] + bottom[:, :, :-1, 2] + bottom[:, :, 1:, 3]


def _windows_gradient(_: None, gradient: Array) -> tuple[Array]:
    """Four views of one padded array. JAX's own rule pads four times and adds, which is slower."""
    padded = jnp.pad(gradient, [(0, 0), (1, 1), (1, 1), (0, 0)])
    top, bottom = padded[:, 1:], padded[:, :-1]
    return (jnp.stack([top[:, :, 1:], top[:, :, :-1], bottom[:, :, 1:], bottom[:, :, :-1]], 3),)


_windows.defvjp(lambda x: (_windows(x), None), _windows_gradient)
