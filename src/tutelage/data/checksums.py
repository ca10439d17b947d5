"""Checksums by which a resumed run notices that its data has changed."""

import zlib
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

from tutelage.core import tree
from tutelage.core.episode import Episode

BLOCK_BYTES = 2**22
THREADS = 4


def of_episodes(episodes: Iterable[Episode], checksum: int = 0) -> int:
    """A running checksum, which continues from the `checksum` of earlier episodes."""
    for e in episodes:
        checksum = zlib.crc32(b"%d %d %d" % (len(e), e.terminated, e.truncated), checksum)
        for field in (e.observations, e.actions, e.rewards, e.action_masks, e.log_probs):
            for leaf in () if field is None else tree.leaves(field):
                checksum = zlib.crc32(np.ascontiguousarray(leaf).reshape(-1).data, checksum)
    return checksum


def of_observations(episode: Episode) -> int:
    """Identifies a streamed episode by the largest part of its observations."""
    largest = max(tree.leaves(episode.observations), key=lambda leaf: leaf.nbytes)
    return zlib.crc32(np.ascontiguousarray(largest[: len(episode)]).reshape(-1).data)


def of_files(paths: Sequence[Path]) -> int:
    """Reads their bytes, since a copy has other times, and an edit may keep both time and size."""
    with ThreadPoolExecutor(THREADS) as threads:
        try:
            return zlib.crc32(repr(list(threads.map(_of_file, paths))).encode())
        finally:
            threads.shutdown(cancel_futures=True)


def _of_file(path: Path) -> int:
    checksum = 0
    with path.open("rb") as file:
        while block := file.read(BLOCK_BYTES):
            checksum = zlib.crc32(block, checksum)
    return checksum
