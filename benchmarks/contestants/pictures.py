"""What every library clones from images: noise, since no update's cost depends on what is shown."""

import numpy as np

STEPS, BATCH = 1024, 64

CONVOLUTIONS, FEATURES = [(16, 8, 4), (32, 4, 2)], 128
"""Tutelage's Camera at this size: the filters, kernel and stride of each, then a dense layer."""


def pictures():
    """Frames with their channels first, as PyTorch wants them, and actions."""
    rng = np.random.default_rng(0)
    frames = rng.integers(256, size=(STEPS, 3, 84, 84), dtype=np.uint8)
    return frames, rng.uniform(-1, 1, (STEPS, 3)).astype("f")
