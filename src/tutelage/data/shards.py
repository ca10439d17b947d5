"""Recordings that are too large to hold, read a few pieces at a time in an order of the seed's.

[Streamed files](../data.md#data-larger-than-memory) are read in the pieces that the table at the
top names, about 128 MiB at a time, while the next pieces are read in the background. The shuffle
buffer holds `data.shuffle_buffer` steps, or 192 MiB of observations if that is less.

- Where files are the pieces, they count by their size on disk, even if they are compressed. Data
  that is only one piece is held whole.
- RLlib's files are read in groups of up to 32 MiB, and an episode that continues into the next
  group is cut in two.
- Tables that are given a `period` are one piece together.
- With `partial=true`, only `tutelage`, `table`, `d3rlpy`, `unity_demo` and RLlib's formats keep
  their pieces, and a piece with nothing readable in it may still stop the run. In any other format
  a dataset becomes one piece.
- If the actions' bounds come from the data, all files are read once to find them. For a Source they
  come from its beginning, and the run stops if its later actions clearly leave them.
- Episodes are held out of a stream only by `data.held_episodes`. They are taken from the first
  filling of the buffer, and they and their copies are skipped whenever they come round again.
- A resumed run reads a Source again, past the episodes that it had already taken.
"""

import hashlib
import math
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from jaxtyping import Int

from tutelage.core import tree
from tutelage.core.episode import Episode
from tutelage.core.words import mid_sentence
from tutelage.data import checksums
from tutelage.data.columns import Columns
from tutelage.data.dataset import Dataset, Piece, check_shapes, facts, in_order, join

MAX_HELD_BYTES = 192 * 2**20
"""The most bytes of observations that are taken from a stream at once."""
ROUND_BYTES = 128 * 2**20
"""About how much is read together. One round is handed out while the next is read."""


def first_steps(
    episodes: Iterator[Episode], steps: int, size: float | None = None
) -> list[Episode]:
    """The episodes that make up the next `steps` steps or so, within `size` bytes."""
    taken: list[Episode] = []
    held, size = 0, size or MAX_HELD_BYTES
    while steps > 0 and held < size and (episode := next(episodes, None)) is not None:
        taken.append(episode)
        steps -= len(episode)
        held += sum(leaf.nbytes for leaf in tree.leaves(episode.observations))
    return taken


class ShardStream:
    """Endless passes over the pieces. Each pass deals them into rounds anew, and the episodes of a
    round come in random order. A round depends on its number alone, so any place can be sought."""

    ended = False

    def __init__(
        self, pieces: Sequence[Piece], name: str, seed: int, files: Sequence[Path] = ()
    ) -> None:
        self._files, self._rest = files, f"the rest of {mid_sentence(name)}"
        self.name, self._pieces, self._seed = name, pieces, seed
        self.size = sum(piece.size for piece in pieces)
        self._rounds = min(len(pieces), max(1, math.ceil(self.size / ROUND_BYTES)))
        self._reader = ThreadPoolExecutor(1, "tutelage-shards")
        self._ahead: tuple[int, Future[Dataset]] | None = None
        self._first: Episode | None = None
        self.columns: Columns = {}
        self._enter(0)
        self._facts: dict[str, Any] = facts(self._dataset) | {"name": name}
        self.steps = round(self._dataset.steps * self.size / max(1, self._size_of(0)))
        """In all the pieces, as estimated from the first round."""

    @property
    def identity(self) -> str:
        return hashlib.sha256(repr([piece.size for piece in self._pieces]).encode()).hexdigest()

    @cached_property
    def checksum(self) -> int:
        return checksums.of_files(self._files)

    @property
    def place(self) -> Int[np.ndarray, " 2"]:
        return np.array([self._round, self._given])

    def seek(self, place: Int[np.ndarray, " 2"]) -> None:
        if place[0] != self._round:
            self._enter(int(place[0]))
        self._given = int(place[1])

    def once_through(self) -> Iterator[Dataset]:
        """Reads every piece once, and leaves the stream's position as it is."""
        for piece in self._pieces:
            yield in_order(piece.read(), self.columns, self._rest)

    def gather(self, steps: int) -> Dataset:
        return Dataset(first_steps(self, min(steps, self.steps)), **self._facts)

    def __iter__(self) -> "ShardStream":
        return self

    def __next__(self) -> Episode:
        if self._given >= len(self._dataset):
            self._enter(self._round + 1)
        self._given += 1
        return self._dataset[int(self._order[self._given - 1])]

    def _enter(self, number: int) -> None:
        ready = self._ahead[1] if self._ahead and self._ahead[0] == number else None
        self._dataset = self._read(number) if ready is None else ready.result()
        self._first = self._first or self._dataset[0]
        self.columns = self.columns or self._dataset.columns
        self._dataset = in_order(self._dataset, self.columns, self._rest)
        check_shapes(self._dataset[0], self._first, self._dataset.name, self._rest)
        self._round, self._given = number, 0
        self._order = np.random.default_rng([self._seed, 14, number]).permutation(
            len(self._dataset)
        )
        self._ahead = number + 1, self._reader.submit(self._read, number + 1)

    def _pieces_of(self, number: int) -> list[Piece]:
        lap, within = divmod(number, self._rounds)
        order = np.random.default_rng([self._seed, 13, lap]).permutation(len(self._pieces))
        return [self._pieces[place] for place in order[within :: self._rounds]]

    def _size_of(self, number: int) -> int:
        return sum(piece.size for piece in self._pieces_of(number))

    def _read(self, number: int) -> Dataset:
        return join([piece.read() for piece in self._pieces_of(number)])
