"""Observations stored as one JPEG or PNG file a step."""

import io
import math
import struct
from collections.abc import Callable, Sequence

import numpy as np
from jaxtyping import UInt8

from tutelage.core.errors import InputError, describe
from tutelage.core.spaces import MAX_SIZE

PLAIN_MODES = {"1": "L", "P": "RGB"}
"""Single bits and numbers in a palette are no brightnesses."""


def is_deep(data: bytes) -> bool:
    """Whether this is a PNG file with 16 bits a channel."""
    return data.startswith(b"\x89PNG") and data[24:25] == b"\x10"


def decode(
    count: int,
    picture: Callable[[int], bytes],
    name: object,
    reserve: Callable[[int], None],
    shape: Sequence[int] | None = None,
) -> UInt8[np.ndarray, "count ..."]:
    """Pictures of one size. `reserve` is told the bytes that they need, and may refuse.

    Without a `shape`, they have that of the first, with the channels last.
    """
    from PIL import Image, JpegImagePlugin, PngImagePlugin

    pixels = np.empty((0, *(shape or ())), np.uint8)
    for step in range(count):
        try:
            data = picture(step)
            is_png = data.startswith(b"\x89PNG")
            opener = PngImagePlugin.PngImageFile if is_png else JpegImagePlugin.JpegImageFile
            image = opener(io.BytesIO(data))  # Reads the size alone.
            if is_deep(data):
                raise InputError(
                    f"{name}, step {step}: the image has 16 bits a channel, which bytes cannot "
                    "hold. Save it with 8, or as an array of numbers."
                )
            mode = PLAIN_MODES.get(image.mode, image.mode)
            size = image.height, image.width, Image.getmodebands(mode)
            shape = shape or size
            if size != (*shape, 1)[:3]:
                raise ValueError(f"its shape is {size}, not {tuple(shape)}")
            if math.prod(size) > MAX_SIZE:
                raise ValueError(f"its shape {size} holds more than {MAX_SIZE:,} numbers")
            if step == 0:
                reserve(count * math.prod(size))
                pixels = np.empty((count, *shape), np.uint8)
            plain = image if mode == image.mode else image.convert(mode)
            pixels[step] = np.asarray(plain).reshape(shape)
        except (OSError, SyntaxError, ValueError, EOFError, IndexError, struct.error) as error:
            raise InputError(
                f"{name}, step {step}: the image cannot be read ({describe(error)}). Copy or "
                "save it again."
            ) from None
    return pixels
