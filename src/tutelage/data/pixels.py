"""The values that count as black and as white in each image, whatever its space declares.

Images are scaled to 0 for black and 1 for white. Black and white are the declared bounds, unless
the images exceed them or use less than an eighth of their range, in which case they are measured.
In a run with no data, images of bytes always keep their bounds.
"""

from collections.abc import Iterable
from typing import TypeAlias

import numpy as np
from gymnasium import spaces

from tutelage.core.conform import Layout
from tutelage.core.spaces import is_image
from tutelage.core.tree import Tree

PixelRange: TypeAlias = tuple[float, float]

FAINT = 8
"""Declared bounds are passed over if they are this many times wider than what is seen."""


def pixel_ranges(observations: Iterable[Tree], layout: Layout) -> tuple[PixelRange | None, ...]:
    """For each leaf, from rows of observations. None for one that is no image."""
    images = [n for n, space in enumerate(layout.leaves) if is_image(space)]
    seen = dict.fromkeys(images, (np.inf, -np.inf))
    for rows in observations if images else ():
        leaves = layout.split(rows)
        for n, (low, high) in seen.items():
            seen[n] = min(low, float(leaves[n].min())), max(high, float(leaves[n].max()))
    return tuple(
        _range(space, *seen[n]) if isinstance(space, spaces.Box) and n in seen else None
        for n, space in enumerate(layout.leaves)
    )


def _range(space: spaces.Box, low: float, high: float) -> PixelRange:
    black, white = float(space.low.min()), float(space.high.max())
    declared = 0 < white - black < 1e15
    if not low < high:  # Nothing was seen, or a blank picture.
        return (black, white) if declared else (0.0, max(high, 1.0))
    margin = 0.05 * (white - black)
    fits = declared and black - margin <= low and high <= white + margin
    return (black, white) if fits and FAINT * (high - low) >= white - black else (low, high)
