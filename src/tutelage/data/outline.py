"""Recordings whose cameras are too large to hold, with a thumbnail in place of each frame. The
checks and repairs that need all episodes at once work on the thumbnails as they would on the
frames.

Where files with cameras come in several [pieces](#streaming), three commands can hold one piece at
a time. `data.stream` overrides the sizes below.

- Above 512 MiB, `inspect` keeps only a thumbnail of each frame, with its extremes and its digest,
  and runs every check on those.
- `convert` does the same, and then reads the frames again to write them. It writes `tutelage` and
  `minari` piece by piece, and other formats from memory, up to 8 GiB.
- Above the size at which training streams, `evaluate --data` still compares the actions at every
  step, but estimates returns from about 192 MiB of episodes.
"""

import dataclasses
import hashlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import numpy as np
from jaxtyping import Shaped

from tutelage.core import frames, spaces, tree
from tutelage.core.episode import Episode
from tutelage.core.frames import Shape
from tutelage.core.spaces import Space
from tutelage.data.dataset import Dataset, Piece, check_shapes, in_exact_shapes, join
from tutelage.data.resizing import Resizing, with_frames
from tutelage.data.sources import Context, pieces_of
from tutelage.system import stopping

MAX_WHOLE_BYTES = 512 * 2**20

SIDE = 16


class Outline:
    """`prepared` is applied to each piece as it is read, with the number of its source."""

    def __init__(
        self, sources: Sequence[Sequence[Piece]], prepared: Callable[[Dataset, int], Dataset]
    ) -> None:
        self._pieces = [(piece, n) for n, pieces in enumerate(sources) for piece in pieces]
        self._prepared, self._held = prepared, (-1, list[Episode]())
        first = self._read(0)
        self._like = Episode(tree.take(first[0].observations, [0, 0]))
        self._name, small = first.name, Resizing((SIDE, SIDE))
        self._thumbnails = {
            place: shape
            for place, leaf in tree.walk(first[0].observations)
            if (shape := small.shape_for(leaf.shape[1:], leaf.dtype)) != leaf.shape[1:]
        }
        self._first: Dataset | None = first
        self._outlines: list[Dataset] = []

    @classmethod
    def of(
        cls,
        sources: Sequence[tuple[Any, Context]],
        stream: bool | None,
        prepared: Callable[[Dataset, int], Dataset] = lambda dataset, _: dataset,
    ) -> "Outline | None":
        """None unless these are files with cameras, and large or asked to be streamed."""
        pieces = pieces_of(sources, stream)
        sizes = [piece.size for each in pieces for piece in each]
        if len(sizes) < 2 or not (stream or sum(sizes) > MAX_WHOLE_BYTES):
            return None
        outline = cls(pieces, prepared)
        return outline if outline._thumbnails else None

    def read(self) -> Dataset:
        """All episodes, as if their cameras had been resized."""
        for number in range(len(self._pieces)):
            piece, self._first = self._first or self._read(number), None
            seen = Episode(tree.take(piece[0].observations, [0, 0]))
            check_shapes(seen, self._like, piece.name, self._name)
            self._outlines.append(with_frames(piece, self._thumbnails, _thumbnails))
            del piece  # Or two would be held at once.
        return join(self._outlines)

    def real_space(self, dataset: Dataset) -> Space:
        """The observation space of some outlined episodes, with the shapes of their frames."""
        parts = spaces.unfold(dataset.observation_space)
        leaves = zip(tree.walk(parts), tree.leaves(self._like.observations), strict=True)
        real = [
            spaces.with_shape(space, like.shape[1:]) if place in self._thumbnails else space
            for (place, space), like in leaves
        ]
        return spaces.fold(tree.rebuild(parts, real))

    def restored(self, episodes: Iterable[Episode]) -> Iterator[Episode]:
        """With their frames. Each must come from one outlined episode, and in the same order."""
        number, known = 0, self._rows_in(0)
        for episode in episodes:
            leaves = dict(tree.walk(episode.observations))
            keys = {place: _keys(leaves[place]) for place in self._thumbnails}
            while not all(known[place].keys() >= set(keys[place]) for place in keys):
                number += 1
                known = self._rows_in(number)
            for place in keys:
                leaves[place] = self._frames(number, place, [known[place][k] for k in keys[place]])
            seen = tree.rebuild(episode.observations, list(leaves.values()))
            yield dataclasses.replace(episode, observations=seen)

    def _rows_in(self, number: int) -> dict[tree.Place, dict[bytes, tuple[int, int]]]:
        """For each thumbnail of a piece, its episode and its step."""
        found: dict[tree.Place, dict[bytes, tuple[int, int]]] = {p: {} for p in self._thumbnails}
        for n, episode in enumerate(self._outlines[number]):
            leaves = dict(tree.walk(episode.observations))
            for place, rows in found.items():
                rows |= {key: (n, step) for step, key in enumerate(_keys(leaves[place]))}
        return found

    def _frames(
        self, number: int, place: tree.Place, rows: list[tuple[int, int]]
    ) -> Shaped[np.ndarray, "rows *shape"]:
        if self._held[0] != number:
            self._held = -1, []
            self._held = number, list(self._read(number))
        episodes = {n: dict(tree.walk(self._held[1][n].observations)) for n in dict(rows)}
        return np.stack([episodes[n][place][step] for n, step in rows])

    def _read(self, number: int) -> Dataset:
        stopping.check()
        piece, source = self._pieces[number]
        return in_exact_shapes(self._prepared(piece.read(), source))


def _keys(thumbnails: Shaped[np.ndarray, "rows ..."]) -> list[bytes]:
    return [each.tobytes() for each in thumbnails]


def _thumbnails(
    pixels: Shaped[np.ndarray, "rows *old"], shape: Shape
) -> Shaped[np.ndarray, "rows *new"]:
    """A coarse sample of each frame, whose last two values are the frame's extremes. Its first ones
    move by the least amount or stay, as the bits of the frame's digest say, so that only equal
    frames have equal thumbnails."""
    sample = pixels
    for axis in frames.sides_of(pixels.shape[1:], pixels.dtype) or ():
        places = np.linspace(0, pixels.shape[axis + 1] - 1, SIDE).astype(int)
        sample = sample.take(places, axis + 1)
    flat, rows = sample.reshape(len(pixels), -1), pixels.reshape(len(pixels), -1)
    flat[:, -2], flat[:, -1] = rows.min(axis=1), rows.max(axis=1)
    digests = b"".join(hashlib.sha256(np.ascontiguousarray(row).data).digest()[:16] for row in rows)
    bits = np.unpackbits(np.frombuffer(digests, np.uint8)).reshape(len(rows), -1)
    marked, low, high = flat[:, : bits.shape[1]], flat[:, -2:-1], flat[:, -1:]
    if pixels.dtype.kind == "f":
        moved = np.nextafter(marked, np.where(marked < high, high, low))
    else:
        moved = np.where(marked < high, marked + 1, marked - (marked > low))
    marked[:] = np.where(bits, moved, marked)
    return flat.reshape(len(pixels), *shape)
