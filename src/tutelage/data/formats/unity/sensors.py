"""The parts of an observation as Unity's sensors, for writing."""

import io
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from jaxtyping import Shaped, UInt8
from PIL import Image

from tutelage.core import tree
from tutelage.core.errors import InputError
from tutelage.core.spaces import MAX_SIZE, is_image_shape
from tutelage.core.tree import Tree
from tutelage.data.formats.unity.records import PNG


@dataclass(frozen=True)
class Sensor:
    name: str
    shape: tuple[int, ...]
    """As Unity has it: one to three axes, and a camera's channels first, as since ML-Agents 1.0."""
    channels_move: bool
    is_png: bool

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape) * (1 if self.is_png else 4)

    def encode(self, values: Shaped[np.ndarray, "..."]) -> dict[str, Any]:
        """The fields of an Observation message."""
        values = (np.moveaxis(values, -1, 0) if self.channels_move else values).reshape(self.shape)
        fields = {"name": self.name.encode(errors="replace"), "shape": self.shape}
        if self.is_png:
            return fields | _pngs(values)
        return fields | {"floats": {"values": values.astype(np.float32).ravel().tolist()}}


def of(observations: Tree) -> list[Sensor]:
    sensors = []
    for place, leaf in tree.walk(observations):
        name, shape = tree.label("observation", place), leaf.shape[1:]
        is_camera = is_image_shape(shape, leaf.dtype)
        move = is_camera and len(shape) == 3 and shape[2] <= shape[0]
        if is_camera:
            shape = (shape[2], *shape[:2]) if move else (1, *shape)[-3:]
        elif not 1 <= len(shape) <= 3:
            shape = (math.prod(shape),)
        # Nothing would tell a reader which axis of a cube holds the channels.
        is_png = is_camera and leaf.dtype == np.uint8 and len(set(shape)) > 1
        if is_png and (shape[0] + 2) * math.prod(shape[1:]) > MAX_SIZE:
            raise InputError(f"{name} is too large an image for .demo. Choose the format tutelage.")
        sensors.append(Sensor(name, shape, move, is_png))
    return sensors


def changes(observations: Tree, sensors: Sequence[Sensor]) -> list[str]:
    """A sentence for each way in which the observations will read back differently."""
    notes = []
    places, leaves = zip(*tree.walk(observations), strict=True)
    if places != (((),) if len(places) == 1 else tuple((n,) for n in range(len(places)))):
        order = ", ".join(sensor.name for sensor in sensors)
        notes.append(f"The observations became a row of sensors, in the order {order}.")
    for sensor, leaf in zip(sensors, leaves, strict=True):
        if sensor.shape != leaf.shape[1:] or sensor.channels_move:
            notes.append(
                f"{sensor.name} went from the shape {list(leaf.shape[1:])} to "
                f"{list(sensor.shape)}, as ML-Agents needs it."
            )
        if leaf.dtype.kind != "f" and not sensor.is_png:
            notes.append(f"{sensor.name} was written as floats, not as {leaf.dtype}.")
    return notes


def _pngs(pixels: UInt8[np.ndarray, "channels height width"]) -> dict[str, Any]:
    """Three channels a PNG. Grey is stored three times, and other gaps are padding."""
    count = len(pixels)
    mapping = [0, 0, 0] if count == 1 else [*range(count), *[-1] * (-count % 3)]
    stored = pixels[mapping].transpose(1, 2, 0)
    saved = io.BytesIO()
    for start in range(0, len(mapping), 3):
        Image.fromarray(stored[..., start : start + 3]).save(saved, "PNG", compress_level=1)
    return {"compression": PNG, "pngs": saved.getvalue(), "channel_mapping": mapping}
