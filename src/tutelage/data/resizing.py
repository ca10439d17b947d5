"""The option `image_size`: to which size a recording's cameras are brought as they are read.

A camera is an image of 1, 3 or 4 channels, so depth counts too. Other images are never resized.

Unless `image_size` is set, `train` shrinks each camera of a file or a Dataset whose longer side is
192 or more. It divides the sides by the smallest whole number that brings them to at most 128, so
480 × 640 becomes 96 × 128. For a pretrained encoder those limits are 336 and 224. A run that starts
from a policy takes that policy's size. Each new pixel is the mean of the area that it covers, and
`tutelage report` shows some frames at that size.

- An environment's frames are resized like the data's before they reach the policy or its replay
  buffer. Your own losses and rewards get the smaller frames too.
- A grid of codes, whose whole numbers stay below 32, is resized only if you set `image_size`. The
  same goes for Unity's recordings, and for a run with a trunk of your own.
- A run with no data resizes nothing. Neither does a Source of your own, which is handed
  `image_size` like any other option. To shrink an environment's frames there, wrap it in
  Gymnasium's `ResizeObservation`.
- `convert` writes only the resized frames, so a policy that learns from its output takes frames of
  that size.
"""

import dataclasses
import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Annotated, Any, TypeAlias

import numpy as np
from msgspec import Meta

from tutelage.core import frames, spaces, tree
from tutelage.core.conform import Layout, squeezed
from tutelage.core.errors import InputError
from tutelage.core.frames import Shape
from tutelage.data.dataset import Dataset, facts

SIDES = range(16, 4097)

Known: TypeAlias = tuple[tuple[Shape, tuple[Annotated[int, Meta(ge=1, le=4096)], ...]], ...]

MOST_CODES = 32
"""An image whose whole numbers stay below this is a grid of codes, which must not be averaged."""

LARGE = 1.5
"""By default a camera is resized if its longer side is this many times the one that is wanted."""


@dataclass(frozen=True)
class Resizing:
    """With no fields given, it leaves every camera as it is."""

    size: tuple[int, int] | None = None
    """The height and the width of all cameras."""
    longest: int | None = None
    """The most that the longer side of a large camera keeps."""
    known: Known = ()
    """The shape that frames of each shape were given before."""

    @classmethod
    def of(cls, option: Any) -> "Resizing":
        if option is None or isinstance(option, cls):
            return option or cls()
        sides = list(option) if isinstance(option, list | tuple) else []
        if len(sides) != 2 or not all(type(side) is int and side in SIDES for side in sides):
            raise InputError(
                f"The option `image_size` is {option!r}. Give [HEIGHT, WIDTH], each from "
                f"{SIDES[0]} to {SIDES[-1]:,}, or null for the cameras' own size."
            )
        return cls((sides[0], sides[1]))

    @classmethod
    def like(cls, dataset: Dataset) -> "Resizing":
        leaves = dict(tree.walk(dataset[0].observations))
        pairs = ((old, leaves[place].shape[1:]) for place, old in dataset.recorded_shapes.items())
        return cls(known=tuple(pairs))

    def shape_for(self, shape: Shape, dtype: Any) -> Shape:
        if (axes := frames.sides_of(shape, dtype)) is None:
            return shape
        size, longer = self.size, max(shape[axis] for axis in axes)
        if self.longest is not None and longer >= LARGE * self.longest:
            factor = math.ceil(longer / self.longest)
            height, width = (max(round(shape[axis] / factor), SIDES[0]) for axis in axes)
            size = height, width
        if size is None:
            return dict(self.known).get(shape, shape)
        return (*shape[: axes[0]], *size, *shape[axes[1] + 1 :])

    def __call__(self, dataset: Dataset) -> Dataset:
        """Cameras that their reader has resized already stay as they are."""
        first = dict(tree.walk(dataset[0].observations))
        wanted = {
            place: shape
            for place, leaf in first.items()
            if place not in dataset.recorded_shapes
            and (shape := self.shape_for(leaf.shape[1:], leaf.dtype)) != leaf.shape[1:]
            and not (self.longest and leaf.dtype.kind != "f" and leaf.max() < MOST_CODES)
        }
        return with_frames(dataset, wanted, _resized) if wanted else dataset


def with_frames(
    dataset: Dataset, shapes: Mapping[tree.Place, Shape], resize: Callable[[Any, Shape], Any]
) -> Dataset:
    """With some cameras in other shapes."""

    def changed(values: tree.Tree, change: Any) -> tree.Tree:
        leaves = tree.walk(values)
        new = [change(x, shapes[place]) if place in shapes else x for place, x in leaves]
        return tree.rebuild(values, new)

    stated, first = facts(dataset), dict(tree.walk(dataset[0].observations))
    stated["recorded_shapes"] = {p: first[p].shape[1:] for p in shapes} | dataset.recorded_shapes
    if (space := stated["observation_space"]) is not None:
        stated["observation_space"] = spaces.fold(changed(spaces.unfold(space), spaces.with_shape))
    episodes = (
        dataclasses.replace(each, observations=changed(each.observations, resize))
        for each in dataset
    )
    return Dataset(episodes, **stated)


def _resized(pixels: np.ndarray, shape: Shape) -> np.ndarray:
    """Bytes that were stored as floats stay whole, so that they still fit a camera of bytes."""
    whole = pixels.dtype.kind != "f" or (pixels.max() > 1 and not (pixels[0] % 1).any())
    return frames.resized(pixels, shape, bool(whole))


def layout_of(dataset: Dataset, env: Layout | None = None) -> Layout:
    """The observation layout of a policy that takes frames of the original size, and resizes them
    to the data's. An environment that draws frames of the data's size needs no resizing."""
    layout = env or Layout(dataset.observation_space, "observation")
    shapes = {place: leaf.shape[1:] for place, leaf in tree.walk(dataset[0].observations)}
    seen, recorded = {}, {}
    for number, (place, leaf) in enumerate(tree.walk(layout.parts)):
        if (old := dataset.recorded_shapes.get(place)) is None:
            continue
        if env is None:
            seen[number], recorded[number] = shapes[place], old
        elif squeezed(leaf.shape) == squeezed(old):
            sides, recorded[number] = iter(squeezed(shapes[place])), leaf.shape
            seen[number] = tuple(1 if size == 1 else next(sides) for size in leaf.shape)
    return Layout(layout.with_shapes(seen), layout.name, recorded) if seen else layout


def described(dataset: Dataset) -> str:
    changes = []
    for place, leaf in tree.walk(dataset[0].observations):
        if (old := dataset.recorded_shapes.get(place)) and (
            axes := frames.sides_of(old, leaf.dtype)
        ):
            before, after = (
                " × ".join(str(s[axis]) for axis in axes) for s in (old, leaf.shape[1:])
            )
            changes.append(f"{'.'.join(map(str, place)) or 'the camera'} from {before} to {after}")
    return (
        f"Resized {', '.join(changes)} (height × width). The policy still takes frames of the "
        "original size. Set data.options.image_size=[HEIGHT,WIDTH] for another size, or to null "
        "to turn resizing off."
    )
