"""Which end of a sensor with three axes holds its channels. A run keeps only the shapes of its
observations, so the shape has to tell.

A camera or a grid keeps the shape that the file states, with its channels last up to ML-Agents 2
and first from 3 on. A [model for Unity](onnx.md#unity) takes them first, so the export must tell
from the shape where they are:

- Two equal sides next to each other are the height and the width. Otherwise the channels are at the
  shorter end.
- Where that rule would be wrong, the reader sets the channels apart with an axis of size 1. Twelve
  channels of 5 × 8 become (12, 1, 5, 8) or (5, 8, 1, 12). Networks take such a sensor as a vector,
  and not as an image.
- A compressed sensor with three equal sides always has its channels last.
- If the file does not show where an uncompressed sensor has its channels, the first rule decides,
  with a warning. The option `channels` overrides it.
"""

from typing import Literal, TypeAlias

End: TypeAlias = Literal["first", "last"]
Shape: TypeAlias = tuple[int, ...]

SPATIAL = 2
"""The property that Unity gives to the height and the width."""

FIRST_PROPERTIES = (1, SPATIAL, SPATIAL)


def likely_end(shape: Shape) -> End:
    """Two equal sides are the picture. Failing that, the channels are at the shorter end."""
    first, middle, last = shape
    if middle in (first, last):
        return "last" if middle == first else "first"
    return "last" if last <= first else "first"


def stated_end(properties: Shape) -> End | None:
    ends: dict[tuple[bool, ...], End] = {(False, True, True): "first", (True, True, False): "last"}
    return ends.get(tuple(each == SPATIAL for each in properties))


def telling_shape(shape: Shape, end: End) -> Shape:
    """The same numbers in the same order, in a shape from which `told_by` gives `end`."""
    if likely_end(shape) == end:
        return shape
    cut = 1 if end == "first" else 2
    return (*shape[:cut], 1, *shape[cut:])


def told_by(shape: Shape) -> tuple[Shape, End] | None:
    """The three axes and the end with the channels, or None for a shape of another kind."""
    if len(shape) == 3:
        return shape, likely_end(shape)
    if len(shape) == 4:
        axes = (shape[0], shape[1] * shape[2], shape[3])
        end: End = "first" if likely_end(axes) == "last" else "last"
        if telling_shape(axes, end) == shape:
            return axes, end
    return None
