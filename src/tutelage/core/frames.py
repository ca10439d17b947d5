"""A camera's frames at another size. Reading, acting and export all resize in this one way.

Each new pixel is the mean of the area that it covers. The weights are whole numbers, so that the
sums are exact and every runtime rounds them alike.
"""

import functools
import math
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from jaxtyping import Float, Int, Shaped

from tutelage.core.spaces import is_image_shape

Shape: TypeAlias = tuple[int, ...]


def is_channels_first(shape: Shape) -> bool:
    """An image of three axes has its channels at the shorter end, and last if those are equal."""
    return len(shape) == 3 and shape[0] < shape[2]


def sides_of(shape: Shape, dtype: Any) -> tuple[int, int] | None:
    """The axes of the height and the width, if it is a grey, depth, RGB or RGBA picture."""
    if not is_image_shape(shape, dtype) or np.dtype(dtype).kind == "b":
        return None
    if len(shape) == 2:
        return 0, 1
    channels, sides = (shape[0], (1, 2)) if is_channels_first(shape) else (shape[2], (0, 1))
    return sides if channels in (1, 3, 4) else None


class Taps(NamedTuple):
    """Along one axis: the old pixels that each new one covers, and by how much."""

    places: Int[np.ndarray, "taps new"]
    weights: Float[np.ndarray, "taps new"]
    total: int

    @classmethod
    @functools.lru_cache(64)
    def of(cls, old: int, new: int) -> "Taps":
        span, unit = old // math.gcd(old, new), new // math.gcd(old, new)
        starts = np.arange(new) * span
        count = int(np.max((starts + span - 1) // unit - starts // unit)) + 1
        places = starts // unit + np.arange(count)[:, None]
        covered = np.minimum((places + 1) * unit, starts + span) - np.maximum(places * unit, starts)
        return cls(places.clip(max=old - 1), covered.clip(0).astype(np.float32), span)


def steps_between(old: Shape, new: Shape) -> list[tuple[int, Taps]]:
    """Each axis that changes."""
    pairs = enumerate(zip(old, new, strict=True))
    return [(axis, Taps.of(*sizes)) for axis, sizes in pairs if sizes[0] != sizes[1]]


def resized(
    frames: Shaped[np.ndarray, "rows *old"], shape: Shape, whole: bool | None = None
) -> Shaped[np.ndarray, "rows *new"]:
    """Pixels are rounded if they are `whole` numbers, which by default their type says."""
    if not (steps := steps_between(frames.shape[1:], shape)):
        return frames
    whole = frames.dtype.kind != "f" if whole is None else whole
    found = np.empty((len(frames), *shape), frames.dtype)
    total = np.float32(math.prod(taps.total for _, taps in steps))
    for number, frame in enumerate(frames):  # One at a time stays in the processor's cache.
        for axis, (places, weights, _) in steps:
            weights = weights.reshape(*weights.shape, *[1] * (len(shape) - axis - 1))
            frame = sum(frame.take(at, axis) * w for at, w in zip(places, weights, strict=True))
        found[number] = np.floor((frame + total / 2) / total) if whole else frame / total
    return found
