"""Residual networks (He et al., 2016, arXiv:1512.03385), with their batch normalisation folded into
their convolutions."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Annotated

import equinox as eqx
import jax
import numpy as np
from jaxtyping import Array, Float
from msgspec import Meta

from tutelage.nets.encoders.conv import Conv

EXPANSION, BATCH_NORM_FLOOR = 4, 1e-5


@dataclass(frozen=True)
class ResNetSize:
    width: Annotated[int, Meta(ge=1, le=64)]
    """Of the first stage. Each later one has twice as many channels, at half the resolution."""
    depths: Annotated[
        tuple[Annotated[int, Meta(ge=1, le=36)], ...], Meta(min_length=1, max_length=4)
    ]
    bottleneck: bool = False

    @property
    def channels(self) -> int:
        return (self.width << len(self.depths) - 1) * (EXPANSION if self.bottleneck else 1)


class Block(eqx.Module):
    path: tuple[Conv, ...]
    shortcut: Conv | None

    def __init__(
        self, inputs: int, width: int, stride: int, bottleneck: bool, rng: np.random.Generator
    ):
        outputs = width * EXPANSION if bottleneck else width
        first = (
            (Conv(inputs, width, 1, 1, rng), Conv(width, width, 3, stride, rng))
            if bottleneck
            else (Conv(inputs, width, 3, stride, rng),)
        )
        self.path = (*first, Conv(width, outputs, 1 if bottleneck else 3, 1, rng))
        same = (inputs, stride) == (outputs, 1)
        self.shortcut = None if same else Conv(inputs, outputs, 1, stride, rng)

    def __call__(self, x: Float[Array, "rows h w inputs"]) -> Float[Array, "rows i j outputs"]:
        y = x
        for conv in self.path[:-1]:
            y = jax.nn.relu(conv(y))
        return jax.nn.relu(self.path[-1](y) + (x if self.shortcut is None else self.shortcut(x)))


class ResNet(eqx.Module):
    stem: Conv
    stages: tuple[tuple[Block, ...], ...]

    def __init__(self, size: ResNetSize, rng: np.random.Generator):
        self.stem, stages, inputs = Conv(3, size.width, 7, 2, rng), [], size.width
        for stage, depth in enumerate(size.depths):
            blocks = []
            for number in range(depth):
                stride = 2 if stage and not number else 1
                blocks.append(Block(inputs, size.width << stage, stride, size.bottleneck, rng))
                inputs = len(blocks[-1].path[-1].bias)
            stages.append(tuple(blocks))
        self.stages = tuple(stages)

    def __call__(self, x: Float[Array, "rows h w 3"]) -> Float[Array, "rows i j channels"]:
        x, padding = jax.nn.relu(self.stem(x)), ((0, 0), (1, 1), (1, 1), (0, 0))
        x = jax.lax.reduce_window(x, -np.inf, jax.lax.max, (1, 3, 3, 1), (1, 2, 2, 1), padding)
        for blocks in self.stages:
            for block in blocks:
                x = block(x)
        return x

    def leaves_from(self, stored: Mapping[str, np.ndarray]) -> Iterator[np.ndarray]:
        """In the order of its own, from the names of timm and torchvision."""
        yield from _folded(stored, "conv1", "bn1")
        for stage, blocks in enumerate(self.stages, 1):
            for number, block in enumerate(blocks):
                at = f"layer{stage}.{number}"
                for n in range(1, len(block.path) + 1):
                    yield from _folded(stored, f"{at}.conv{n}", f"{at}.bn{n}")
                if block.shortcut is not None:
                    yield from _folded(stored, f"{at}.downsample.0", f"{at}.downsample.1")


def _folded(stored: Mapping[str, np.ndarray], conv: str, norm: str) -> tuple[np.ndarray, ...]:
    gain = stored[f"{norm}.weight"] / np.sqrt(stored[f"{norm}.running_var"] + BATCH_NORM_FLOOR)
    kernel = stored[f"{conv}.weight"].transpose(2, 3, 1, 0) * gain
    return kernel, stored[f"{norm}.bias"] - gain * stored[f"{norm}.running_mean"]
