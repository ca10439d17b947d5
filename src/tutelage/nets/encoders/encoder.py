"""One pretrained network for all cameras. Its pooling has no weights, so that a frozen encoder
leaves nothing untrained behind it.

All cameras share one pretrained encoder, whose last layer is averaged over each of 2 × 2 cells. A
grey or depth image counts as three equal channels, and a fourth channel is left out. Unless
`trunk.frozen` is set, the encoder is fine-tuned at 1/32 of the learning rate, with its batch
normalisation fixed.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Annotated, Any, TypeAlias

import equinox as eqx
import jax
import jax.numpy as jnp
import msgspec
import numpy as np
from jaxtyping import Array, Float
from msgspec import Meta

from tutelage.core.frames import Taps
from tutelage.nets.encoders.dinov2 import Dino, DinoSize
from tutelage.nets.encoders.resnet import ResNet, ResNetSize
from tutelage.nets.layers import standardize

Colour: TypeAlias = tuple[float, float, float]

IMAGENET = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)

PACE = 2**-5
"""Pretrained weights are stored this much too large and scaled down in use, which slows their
learning by the same factor. At the rate that suits new layers they would forget what they know."""

ENERGY = 128
"""The features' squares add up to this, so that thousands do not drown the observed vectors."""


@dataclass(frozen=True)
class Architecture:
    """All that it takes to build an encoder again, with no file and no network."""

    name: str
    size: ResNetSize | DinoSize
    grid: int
    """The cells on each side of a picture, over each of which the features are averaged."""
    mean: Colour = IMAGENET[0]
    deviation: Colour = IMAGENET[1]

    @classmethod
    def stored(cls, values: Mapping[str, Any]) -> "Architecture":
        size: Any = msgspec.convert(
            values["size"], ResNetSize if "depths" in values["size"] else DinoSize
        )
        grid = msgspec.convert(values["grid"], Annotated[int, Meta(ge=1, le=8)])
        colours = (msgspec.convert(values[key], Colour) for key in ("mean", "deviation"))
        return cls(str(values["name"]), size, grid, *colours)

    @property
    def width(self) -> int:
        return self.grid**2 * self.size.channels


class Encoder(eqx.Module):
    network: ResNet | Dino
    architecture: Architecture = eqx.field(static=True)

    @classmethod
    def new(cls, architecture: Architecture, rng: np.random.Generator) -> "Encoder":
        size = architecture.size
        return cls(
            ResNet(size, rng) if isinstance(size, ResNetSize) else Dino(size, rng), architecture
        )

    def __call__(self, image: Float[Array, "rows h w channels"]) -> Float[Array, "rows width"]:
        found, grid = self.feature_map(image), self.architecture.grid
        for _ in range(2):  # The width, and then the height.
            found = (found.swapaxes(2, 3) @ _averaging(found.shape[2], grid)).transpose(0, 3, 1, 2)
        features = standardize(found.reshape(len(found), -1))
        return features * math.sqrt(ENERGY / self.architecture.width)

    def feature_map(self, image: Float[Array, "rows h w channels"]) -> Float[Array, "rows i j c"]:
        """White is 1. A grey picture counts as three equal channels, and a fourth is left out."""
        architecture = self.architecture
        rgb = jnp.concatenate([image] * 3, axis=3) if image.shape[3] == 1 else image[..., :3]
        mean, deviation = np.array([architecture.mean, architecture.deviation], "f")[
            :, None, None, None
        ]
        network: ResNet | Dino = jax.tree.map(lambda weight: PACE * weight, self.network)
        return network((rgb - mean) / deviation)


def _averaging(old: int, new: int) -> Float[Any, "old new"]:
    (places, weights, total), matrix = Taps.of(old, new), np.zeros((old, new), np.float32)
    np.add.at(matrix, (places, np.arange(new)), weights / total)
    return matrix
