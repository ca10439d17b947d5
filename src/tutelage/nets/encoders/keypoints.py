"""The encoder `resnet`: a small residual network that says where things are in a picture.

Each of its last channels becomes the place at which it is most active, by a spatial softmax (Levine
et al., 2016, arXiv:1504.00702). A place is finer than the grid of cells, and means the same all
over the picture, which a dense layer would have to learn cell by cell.
"""

import math

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from tutelage.nets.encoders.conv import Conv
from tutelage.nets.layers import Dense

PATCH_CHANNELS, CHANNELS, POINTS = 16, 32, 32

CONTRAST = 5.0
"""It gives the pixels of a usual picture a deviation near 1."""

REACH = 5.0
"""The coordinate of a picture's edge. Points move over a small part of it, and should still vary
about as much as a standardised vector does."""


class Keypoints(eqx.Module):
    patches: Dense
    halving: Conv
    residual: Conv
    heat: Dense
    side: int = eqx.field(static=True)

    width = 2 * POINTS + CHANNELS

    def __init__(self, height: int, width: int, channels: int, rng: np.random.Generator):
        self.side = min(max(min(height, width) // 24, 1), 4)
        self.patches = Dense(self.side**2 * channels, PATCH_CHANNELS, rng, gain=math.sqrt(2))
        self.halving = Conv(PATCH_CHANNELS, CHANNELS, 3, 2, rng)
        self.residual = Conv(CHANNELS, CHANNELS, 3, 1, rng, gain=1)
        self.heat = Dense(CHANNELS, POINTS, rng, gain=2)

    def __call__(self, image: Float[Array, "rows h w channels"]) -> Float[Array, "rows width"]:
        """The points, and each channel's mean, which says what there is."""
        x = jax.nn.relu(self.halving(jax.nn.relu(self._patches(image))))
        x = x + jax.nn.relu(self.residual(x))
        rows, down, across, _ = x.shape
        heat = self.heat(x.reshape(-1, CHANNELS)).reshape(rows, down * across, POINTS)
        axes = np.meshgrid(*(np.linspace(-REACH, REACH, n) for n in (down, across)), indexing="ij")
        places = np.stack(axes, axis=-1, dtype=np.float32).reshape(-1, 2)
        points = jax.nn.softmax(heat, axis=1).swapaxes(1, 2) @ places
        return jnp.hstack([points.reshape(rows, -1), x.mean(axis=(1, 2))])

    def _patches(self, x: Float[Array, "rows h w channels"]) -> Float[Array, "rows i j channels"]:
        """They do not overlap, so that the largest layer is one cheap product."""
        rows, s = len(x), self.side
        down, across = x.shape[1] // s, x.shape[2] // s
        x = x[:, : down * s, : across * s]
        # Row by row, since one long sum in float32 drifts in ONNX.
        x = CONTRAST * (x - x.mean(axis=(2, 3), keepdims=True).mean(axis=1, keepdims=True))
        cells = x.reshape(rows, down, s, across, -1).swapaxes(2, 3)
        return self.patches(cells.reshape(rows * down * across, -1)).reshape(rows, down, across, -1)
