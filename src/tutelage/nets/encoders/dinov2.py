"""The vision transformer of DINOv2 (Oquab et al., 2023, arXiv:2304.07193)."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Annotated

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float
from msgspec import Meta

from tutelage.nets.layers import Dense, LayerNorm, parameter

NORM_FLOOR = 1e-6

CUBIC = -0.75
"""The parameter of Keys' cubic kernel with which the published model interpolates positions."""


@dataclass(frozen=True)
class DinoSize:
    """Under the names of Hugging Face's config.json."""

    hidden_size: Annotated[int, Meta(ge=1, le=1024)]
    num_hidden_layers: Annotated[int, Meta(ge=1, le=24)]
    num_attention_heads: Annotated[int, Meta(ge=1, le=64)]
    mlp_ratio: Annotated[int, Meta(ge=1, le=4)]
    patch_size: Annotated[int, Meta(ge=8, le=16)]
    image_size: Annotated[int, Meta(ge=16, le=1024)]

    @property
    def channels(self) -> int:
        return self.hidden_size


class Layer(eqx.Module):
    """LayerScale is folded into `mixing` and `outer`."""

    norms: tuple[LayerNorm, LayerNorm]
    attention: tuple[Dense, ...]
    """The queries, the keys and the values."""
    mixing: Dense
    inner: Dense
    outer: Dense

    def __init__(self, width: int, ratio: int, rng: np.random.Generator):
        self.norms = LayerNorm(width), LayerNorm(width)
        self.attention = tuple(Dense(width, width, rng) for _ in range(3))
        self.mixing = Dense(width, width, rng)
        self.inner, self.outer = Dense(width, ratio * width, rng), Dense(ratio * width, width, rng)

    def __call__(
        self, x: Float[Array, "tokens width"], rows: int, heads: int
    ) -> Float[Array, "tokens width"]:
        seen, shape = self.norms[0](x, NORM_FLOOR), (rows, len(x) // rows, heads, -1)
        queries, keys, values = (
            each(seen).reshape(shape).swapaxes(1, 2) for each in self.attention
        )
        weights = jax.nn.softmax(queries @ keys.swapaxes(2, 3) / math.sqrt(keys.shape[3]))
        x += self.mixing((weights @ values).swapaxes(1, 2).reshape(x.shape))
        hidden = self.inner(self.norms[1](x, NORM_FLOOR))
        return x + self.outer(jax.nn.gelu(hidden, approximate=False))


class Dino(eqx.Module):
    embedding: Dense
    summary: Float[Array, " width"]
    """The class token, with its position added."""
    positions: Float[Array, "side side width"]
    layers: tuple[Layer, ...]
    norm: LayerNorm
    size: DinoSize = eqx.field(static=True)

    def __init__(self, size: DinoSize, rng: np.random.Generator):
        width, side = size.hidden_size, size.image_size // size.patch_size
        self.embedding = Dense(3 * size.patch_size**2, width, rng)
        self.summary = parameter(np.zeros(width))
        self.positions = parameter(np.zeros((side, side, width)))
        self.layers = tuple(
            Layer(width, size.mlp_ratio, rng) for _ in range(size.num_hidden_layers)
        )
        self.norm, self.size = LayerNorm(width), size

    def __call__(self, x: Float[Array, "rows h w 3"]) -> Float[Array, "rows i j width"]:
        """The patches' tokens. Pixels past the last whole patch are left out."""
        rows, patch, side = len(x), self.size.patch_size, len(self.positions)
        down, across = x.shape[1] // patch, x.shape[2] // patch
        x = x[:, : down * patch, : across * patch].reshape(rows, down, patch, across, -1)
        x = self.embedding(x.swapaxes(2, 3).reshape(rows * down * across, -1))
        places = jnp.einsum(
            "ia,jb,abc->ijc", _cubic(side, down), _cubic(side, across), self.positions
        )
        x = x.reshape(rows, down * across, -1) + places.reshape(1, down * across, -1)
        summary = jnp.broadcast_to(self.summary, (rows, 1, len(self.summary)))
        x = jnp.concatenate([summary, x], axis=1).reshape(-1, len(self.summary))
        for layer in self.layers:
            x = layer(x, rows, self.size.num_attention_heads)
        x = self.norm(x, NORM_FLOOR).reshape(rows, 1 + down * across, -1)
        return x[:, 1:].reshape(rows, down, across, -1)

    def leaves_from(self, stored: Mapping[str, np.ndarray]) -> Iterator[np.ndarray]:
        """In the order of its own, from the names of Hugging Face's Dinov2Model."""

        def pair(name: str, scale: str | None = None) -> tuple[np.ndarray, np.ndarray]:
            gain = stored[f"{scale}.lambda1"] if scale else 1
            return stored[f"{name}.weight"].T * gain, stored[f"{name}.bias"] * gain

        projection = "embeddings.patch_embeddings.projection"
        kernel = stored[f"{projection}.weight"].transpose(2, 3, 1, 0)
        (positions,) = stored["embeddings.position_embeddings"]
        yield from (kernel.reshape(-1, kernel.shape[3]), stored[f"{projection}.bias"])
        yield stored["embeddings.cls_token"].ravel() + positions[0]
        yield positions[1:].reshape(self.positions.shape)
        for at in (f"encoder.layer.{number}" for number in range(len(self.layers))):
            yield from (*pair(f"{at}.norm1"), *pair(f"{at}.norm2"))
            for name in ("query", "key", "value"):
                yield from pair(f"{at}.attention.attention.{name}")
            yield from pair(f"{at}.attention.output.dense", f"{at}.layer_scale1")
            yield from (*pair(f"{at}.mlp.fc1"), *pair(f"{at}.mlp.fc2", f"{at}.layer_scale2"))
        yield from pair("layernorm")


def _cubic(old: int, new: int) -> Float[np.ndarray, "new old"]:
    """Interpolation between the centres of cells, where the outermost stand in for any beyond."""
    centres = (np.arange(new)[:, None] + 0.5) * old / new - 0.5
    places = np.floor(centres).astype(int) + np.arange(-1, 3)
    d = np.abs(centres - places)
    near, far = ((CUBIC + 2) * d - CUBIC - 3) * d**2 + 1, CUBIC * (((d - 5) * d + 8) * d - 4)
    matrix = np.zeros((new, old), np.float32)
    np.add.at(
        matrix, (np.arange(new)[:, None], places.clip(0, old - 1)), np.where(d <= 1, near, far)
    )
    return matrix
