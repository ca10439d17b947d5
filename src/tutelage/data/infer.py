"""The spaces that episodes suggest, where neither their file nor an environment states any.

Where neither an environment nor the file states the spaces, they are inferred from the values:

- Integer actions are discrete if they span at most 1,024 values, from the least seen to the
  greatest. So is an observation, or a part of one, that is a single integer.
- An array is an image if its height and width are at least 16, and it either has a third axis for
  the channels or holds bytes.
- Everything else is an unbounded Box.
"""

from collections.abc import Sequence

import numpy as np
from gymnasium import spaces

from tutelage.core import tree
from tutelage.core.episode import Episode
from tutelage.core.spaces import Space, fold, is_image_shape

MAX_CHOICES = 1024
"""Integers that span more values than this are taken for quantities, not for choices."""


def observation_space(episodes: Sequence[Episode]) -> Space:
    """Single integers are states to tell apart; all else is a Box."""

    def guess(*parts: np.ndarray) -> Space:
        shape, dtype = parts[0].shape[1:], parts[0].dtype
        if is_image_shape(shape, dtype):
            if dtype == np.uint8:
                return spaces.Box(0, 255, shape, np.uint8)
            low, high = min(p.min() for p in parts), max(p.max() for p in parts)
            if low >= 0 and high <= 255:
                return spaces.Box(0, 1 if high <= 1 else 255, shape, np.float32)
        return _choices(parts, from_zero=False) if shape == () else _unbounded(parts)

    return fold(tree.apply(guess, *(episode.observations for episode in episodes)))


def action_space(episodes: Sequence[Episode]) -> Space:
    """Integers are choices between the least and the greatest seen; floats are unbounded."""
    masks = next((e.action_masks for e in episodes if e.action_masks is not None), None)
    parts = tree.apply(
        lambda *parts: _choices(parts, from_zero=masks is not None),
        *(episode.actions for episode in episodes),
    )
    if masks is not None and isinstance(parts, spaces.Discrete):
        return spaces.Discrete(max(masks.shape[1], int(parts.n)), start=parts.start)
    return fold(parts)


def _choices(parts: Sequence[np.ndarray], from_zero: bool) -> Space:
    if any(part.dtype.kind == "f" for part in parts) or parts[0].size == 0:
        return _unbounded(parts)
    values = np.concatenate(parts)
    if max(-int(values.min()), int(values.max())) >= 2**31:  # Networks take choices as int32.
        return _unbounded(parts)
    values = values.astype(np.int64, copy=False)
    start = np.minimum(values.min(axis=0), 0) if from_zero else values.min(axis=0)
    count = values.max(axis=0) - start + 1
    if np.any(count > MAX_CHOICES):
        return _unbounded(parts)
    if values.ndim == 1:
        return spaces.Discrete(int(count), start=int(start))
    return spaces.MultiDiscrete(count, start=start)


def _unbounded(parts: Sequence[np.ndarray]) -> Space:
    return spaces.Box(-np.inf, np.inf, parts[0].shape[1:], np.float32)
