"""Random crops and colour changes of a batch's pictures, inside the compiled update. A crop is a
shift with the edge repeated (Kostrikov et al., 2020, arXiv:2004.13649), so a picture keeps its size
and acting needs no counterpart.

The setting `augment` lists the random changes that images undergo in training:

- `crop` shifts an image of 1, 3 or 4 channels by up to a twentieth of each side, and repeats its
  edge.
- `colour` changes the brightness, contrast and saturation of RGB bytes by up to a fifth. It keeps
  the hue, since a colour may be what the task is about.

They apply to any learner's batches, to a side loss's demonstrations, and to both sides of a
discriminator. Rewards are computed on unchanged images. All frames of a window or of a recurrent
sequence change alike, which preserves the motion between them.

An image of under 48 pixels on a side, or with fewer than 32 different values, is taken for a grid
whose cells have a meaning. It is changed only if you set `augment` yourself.
"""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int, PRNGKeyArray, Shaped, UInt8

from tutelage.core import frames, tree
from tutelage.core.batch import Batch, History
from tutelage.core.conform import Layout
from tutelage.core.tree import Tree

SHIFT = 0.05
"""The most that a crop moves a picture, as a share of its side."""

COLOUR = 0.2
"""The most by which brightness, contrast and saturation change. Hue stays, since a colour may be
what a task is about."""

SMALLEST_SIDE, FEWEST_LEVELS = 48, 32
"""Of a camera. A grid is smaller, or its cells hold a few codes."""


@dataclass(frozen=True)
class Augmentation:
    cropped: frozenset[int] = frozenset()
    coloured: frozenset[int] = frozenset()
    """The numbers of those leaves of the observation."""

    @classmethod
    def of(cls, kinds: Collection[str], layout: Layout, leaves: Collection[int]) -> "Augmentation":
        """Only a picture of RGB bytes has colours."""
        rgb = (n for n in leaves if _is_rgb(layout.leaves[n]))
        return cls(
            frozenset(leaves if "crop" in kinds else ()),
            frozenset(rgb if "colour" in kinds else ()),
        )

    def __bool__(self) -> bool:
        return bool(self.cropped or self.coloured)

    def __call__(self, batch: Batch, key: PRNGKeyArray) -> Batch:
        if not self:
            return batch
        leaves, restarts = tree.leaves(batch.obs), batch.history and batch.history.restarts
        length = 1 if restarts is None else restarts.shape[1]
        shape = len(leaves), len(leaves[0]) // length, 5
        chance = jax.random.uniform(jax.random.fold_in(key, 4000), shape, minval=-1).repeat(
            length, 1
        )

        def changed(obs: Tree) -> Tree:
            found = enumerate(tree.leaves(obs))
            return tree.rebuild(obs, [self._picture(n, each, chance[n]) for n, each in found])

        def with_past(history: History | None, obs: Tree) -> History | None:
            return history and history._replace(obs=obs, past=tuple(map(changed, history.past)))

        obs, next_obs = (
            changed(batch.obs),
            None if batch.next_obs is None else changed(batch.next_obs),
        )
        return batch._replace(
            obs=obs,
            next_obs=next_obs,
            history=with_past(batch.history, obs),
            next_history=with_past(batch.next_history, next_obs),
        )

    def _picture(
        self, number: int, x: Shaped[Array, "rows *shape"], chance: Float[Array, "rows 5"]
    ) -> Shaped[Array, "rows *shape"]:
        if number in self.cropped:
            x = _shifted(x, chance[:, :2])
        return _recoloured(x, 1 + COLOUR * chance[:, 2:]) if number in self.coloured else x


UNCHANGED = Augmentation()


def pictures_in(layout: Layout) -> list[int]:
    return [
        n for n, leaf in enumerate(layout.leaves) if frames.sides_of(leaf.shape or (), leaf.dtype)
    ]


def cameras_in(layout: Layout, sample: Tree) -> list[int]:
    """The pictures that are no grids, going by some rows of observations."""
    leaves = layout.split(sample)
    return [
        n
        for n in pictures_in(layout)
        if sorted(leaves[n].shape[1:])[-2] >= SMALLEST_SIDE
        and len(np.unique(leaves[n])) >= FEWEST_LEVELS
    ]


def _is_rgb(space: Any) -> bool:
    return bool(space.dtype == np.uint8 and len(space.shape) == 3 and min(space.shape) == 3)


def _shifted(
    x: Shaped[Array, "rows *shape"], chance: Float[Array, "rows 2"]
) -> Shaped[Array, "rows *shape"]:
    shape = x.shape[1:]
    axes = list(frames.sides_of(shape, np.uint8) or ())
    reach = np.zeros(len(shape), int)
    reach[axes] = np.ceil(SHIFT * np.take(shape, axes))
    padded = jnp.pad(x, [(0, 0), *zip(reach, reach, strict=True)], mode="edge")
    drawn = ((chance + 1) * (reach[None, axes] + 0.5)).astype(int)
    starts: Int[Array, "rows axes"] = jnp.zeros((len(x), len(shape)), int).at[:, axes].set(drawn)
    return jax.vmap(lambda each, start: jax.lax.dynamic_slice(each, start, shape))(padded, starts)


def _recoloured(
    x: UInt8[Array, "rows a b c"], factors: Float[Array, "rows 3"]
) -> UInt8[Array, "rows a b c"]:
    """Channel by channel, since XLA does not vectorise along an axis of three."""
    axis = 1 if frames.is_channels_first(x.shape[1:]) else 3
    brightness, contrast, saturation = factors.T[:, :, None, None]
    channels = jnp.unstack(x.astype(jnp.float32), axis=axis)
    grey = (channels[0] + channels[1] + channels[2]) / 3
    mean = grey.mean(axis=(1, 2), keepdims=True)

    def changed(channel: Float[Array, "rows h w"]) -> UInt8[Array, "rows h w"]:
        channel = brightness * (mean + contrast * (grey - mean + saturation * (channel - grey)))
        return jnp.clip(channel + 0.5, 0, 255).astype(jnp.uint8)

    return jnp.stack([changed(channel) for channel in channels], axis)
