"""A dataset that is whole on disk at every instant, while episodes are still being added."""

import itertools
import secrets
from collections.abc import Sequence
from pathlib import Path

import msgspec

from tutelage.core.episode import Episode
from tutelage.data.formats.own import parquet_writer
from tutelage.data.formats.own.header import Header, shard_name
from tutelage.data.formats.own.parquet_writer import Shard
from tutelage.system.outputs import Output

SHARES = 4
"""Its shards are smaller than the usual ones by this factor, since the last is written often."""


class GrowingDataset:
    def __init__(self, output: Output, header: Header) -> None:
        self._output, self._header = output, header
        self._shards = [Shard()]
        """Those that are not on disk in their final form. The last one is still open."""
        self._number, self._first = 0, 0
        """Of the first of those, and of its first episode."""
        self._changed = False
        self._tails: list[tuple[Episode, str]] = []
        self._tail_names = (shard_name(number, "tail") for number in itertools.count())

    def add(self, episode: Episode) -> None:
        while not self._shards[-1].take(episode, parquet_writer.SHARD_BYTES // SHARES):
            self._shards.append(Shard())
        self._changed = True

    def save(self, tails: Sequence[Episode] = ()) -> None:
        """Write what was added. `tails` are episodes that may yet be withdrawn: each stays in a
        file of its own for as long as the same object is given again."""
        names = {id(episode): name for episode, name in self._tails}
        current = [(each, names.get(id(each)) or next(self._tail_names)) for each in tails]
        withdrawn = set(names.values()) - {name for _, name in current}
        fresh = [(episode, name) for episode, name in current if id(episode) not in names]
        if not (self._changed or fresh or withdrawn):
            return
        rewritten = [shard_name(self._number)] if self._changed else []
        old = [self._output.place / name for name in (*rewritten, *withdrawn)]
        with self._output.staged([file for file in old if file.exists()]) as folder:
            folder.mkdir()
            self._write(folder, fresh)
        *closed, last = self._shards
        self._number += len(closed)
        self._first += sum(len(shard.episodes) for shard in closed)
        self._shards, self._changed, self._tails = [last], False, current

    def _write(self, folder: Path, tails: Sequence[tuple[Episode, str]]) -> None:
        first = self._first
        for number, shard in enumerate(self._shards, self._number):
            if self._changed:
                last = shard is self._shards[-1]
                shard.write(folder / shard_name(number), first, self._header, number, last)
            first += len(shard.episodes)
        for number, (episode, name) in enumerate(tails, first + len(self._tails)):
            (alone := Shard()).take(episode, 0)
            header = msgspec.structs.replace(self._header, dataset=secrets.token_hex(8))
            alone.write(folder / name, number, header, 0, last=True)
