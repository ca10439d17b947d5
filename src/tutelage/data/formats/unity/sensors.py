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
from tutelage.data.formats.unity import channels
from tutelage.data.formats.unity.records import PNG


@dataclass(frozen=True)
class Sensor:
    name: str
    shape: tuple[int, ...]
    """As Unity has it: one to three axes, and a camera's channels first, as since ML-Agents 1.0."""
    channels_move: bool
    """Whether ours are last."""
    is_png: bool

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape) * (1 if self.is_png else 4)

    def laid_out(self, rows: Shaped[np.ndarray, "rows *ours"]) -> Shaped[np.ndarray, "rows *shape"]:
        moved = np.moveaxis(rows, -1, 1) if self.channels_move else rows
        return moved.reshape(len(rows), *self.shape)

    def encode(self, values: Shaped[np.ndarray, "..."]) -> dict[str, Any]:
        """The fields of an Observation message."""
        values = self.laid_out(values[None])[0]
        fields = {"name": self.name.encode(errors="replace"), "shape": self.shape}
        if len(self.shape) == 3:
            fields["axis_properties"] = channels.FIRST_PROPERTIES
        if self.is_png:
            return fields | _pngs(values)
        return fields | {"floats": {"values": values.astype(np.float32).ravel().tolist()}}


def of(observations: Tree) -> list[Sensor]:
    sensors = []
    for place, leaf in tree.walk(observations):
        name, shape = tree.label("observation", place), leaf.shape[1:]
        move = False
        if told := channels.told_by(shape):
            shape, move = told[0], told[1] == "last"
            shape = (shape[2], *shape[:2]) if move else shape
        elif is_image_shape(shape, leaf.dtype):
            shape = (1, *shape)
        elif not 1 <= len(shape) <= 2:
            shape = (math.prod(shape),)
        is_png = len(shape) == 3 and leaf.dtype == np.uint8 and 0 not in shape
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
        notes.append(f"The observations became a list of sensors, in the order {order}.")
    for sensor, leaf in zip(sensors, leaves, strict=True):
        if sensor.shape != leaf.shape[1:] or sensor.channels_move:
            notes.append(
                f"{sensor.name} went from the shape {list(leaf.shape[1:])} to "
                f"{list(sensor.shape)}, as ML-Agents needs it."
            )
        if sensor.is_png and not is_image_shape(leaf.shape[1:], leaf.dtype):
            notes.append(f"{sensor.name} was written as PNG, whose 255 ML-Agents reads as 1.")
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
