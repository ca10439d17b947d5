"""A camera's observation: one or more PNG files end to end, whose channels are stacked."""

import io
import math
import struct
from collections.abc import Iterator, Sequence

import numpy as np
from jaxtyping import UInt8
from PIL import PngImagePlugin

from tutelage.core.errors import describe
from tutelage.core.spaces import MAX_SIZE
from tutelage.data.formats.common import pictures
from tutelage.data.formats.unity.channels import telling_shape
from tutelage.data.formats.unity.framing import Damage

SIGNATURE_BYTES = 8
CHUNK_FRAME_BYTES = 12
"""A chunk's length and type, and the checksum after its content."""


def decode(pngs: bytes, shape: Sequence[int], mapping: Sequence[int]) -> UInt8[np.ndarray, "..."]:
    """Pixels in the stated shape, which has its channels last or, in newer files, first.

    The size of the PNG tells the two apart. A cube fits both, and is given with its channels last.
    """
    if len(shape) != 3 or min(shape) < 1:
        raise Damage(f"an image has the shape {list(shape)}")
    if math.prod(shape) > MAX_SIZE:
        raise Damage(f"an image of shape {list(shape)} has more than {MAX_SIZE:,} values")
    pixels = _stack(pngs, shape)
    if pixels.shape[:2] == tuple(shape[:2]):
        return _select(pixels, shape[2], mapping).reshape(telling_shape(tuple(shape), "last"))
    planes = _select(pixels, shape[0], mapping).transpose(2, 0, 1)
    return planes.reshape(telling_shape(tuple(shape), "first"))


def _stack(pngs: bytes, shape: Sequence[int]) -> UInt8[np.ndarray, "height width channels"]:
    layers: list[np.ndarray] = []
    try:
        for png in _split(pngs):
            image = PngImagePlugin.PngImageFile(io.BytesIO(png))  # Reads the size alone.
            size = image.height, image.width
            if size not in (tuple(shape[:2]), tuple(shape[1:])):
                raise Damage(f"a PNG of {size[0]} × {size[1]} does not fit the shape {list(shape)}")
            if 3 * math.prod(size) * (len(layers) + 1) > MAX_SIZE:
                raise Damage(f"its PNGs hold more than {MAX_SIZE:,} values")
            if pictures.is_deep(png):
                raise Damage("a PNG has 16 bits a channel, and Unity writes 8")
            layers.append(
                np.asarray(image.convert("RGBA" if image.has_transparency_data else "RGB"))
            )
        return np.concatenate(layers, axis=2)
    except (OSError, SyntaxError, ValueError, EOFError, struct.error) as error:
        raise Damage(f"an image cannot be decoded ({describe(error)})") from None


def _split(pngs: bytes) -> Iterator[bytes]:
    """Step from chunk to chunk, since the letters IEND can also occur among the pixels."""
    start = 0
    while start < len(pngs):
        end, kind = start + SIGNATURE_BYTES, b""
        while kind != b"IEND":
            length, kind = struct.unpack_from(">I4s", pngs, end)
            end += CHUNK_FRAME_BYTES + length
        yield pngs[start:end]
        start = end


def _select(
    pixels: UInt8[np.ndarray, "height width stored"], channels: int, mapping: Sequence[int]
) -> UInt8[np.ndarray, "height width channels"]:
    """A mapping sends each stored channel to a real one, or to -1 if it is padding.

    Stored channels that share a real one are averaged: grey is stored as RGB with [0, 0, 0].
    """
    stored = pixels.shape[2]
    if not mapping:
        if stored < channels:
            raise Damage(f"an image has {stored} of its {channels} channels")
        return _mean(pixels[..., :3])[..., None] if channels == 1 else pixels[..., :channels]
    if len(mapping) != stored or channels > stored or set(mapping) - {-1} != set(range(channels)):
        raise Damage(f"its channel mapping does not turn {stored} channels into {channels}")
    targets = np.array(mapping)
    return np.stack([_mean(pixels[..., targets == c]) for c in range(channels)], axis=2)


def _mean(pixels: UInt8[np.ndarray, "height width channels"]) -> UInt8[np.ndarray, "height width"]:
    if pixels.shape[2] == 1:
        return pixels[..., 0]
    mean: np.ndarray = pixels.mean(axis=2, dtype=np.float32).round().astype(np.uint8)
    return mean
