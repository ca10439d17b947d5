"""What travels beside observations and actions: engine settings, parameters and statistics.

Each message is its channel's UUID in .NET's byte order, its length, and its content.
"""

import struct
import zlib
from collections.abc import Iterator, Mapping
from typing import NamedTuple
from uuid import UUID

from tutelage.envs.unity.parameters import Constant, Gaussian, Sampler, Uniform
from tutelage.envs.unity.settings import GameSettings

ENGINE = UUID("e951342c-4f7e-11ea-b238-784f4387d1f7").bytes_le
PARAMETERS = UUID("534c891e-810f-11ea-a9d0-822485860400").bytes_le
STATISTICS = UUID("a1d8f7b7-cec8-50f9-b78b-d3e165a78520").bytes_le

LATEST, SUM = 1, 2
"""Ways to aggregate a statistic. The two others, a mean and a histogram, both give a mean."""

MOST_STATISTICS = 1000


def engine(settings: GameSettings) -> bytes:
    contents = (
        struct.pack("<iii", 0, settings.width, settings.height),
        struct.pack("<ii", 1, settings.quality_level),
        struct.pack("<if", 2, settings.time_scale),
        struct.pack("<ii", 3, settings.target_frame_rate),
        struct.pack("<ii", 4, settings.capture_frame_rate),
    )
    return b"".join(ENGINE + _sized(content) for content in contents)


def parameters(values: Mapping[str, Sampler], seed: int) -> bytes:
    """A sampler without a seed gets one from its name and from `seed`."""
    contents = (
        _sized(name.encode()) + _sampler(sampler, zlib.crc32(name.encode(), seed) % 2**31)
        for name, sampler in values.items()
    )
    return b"".join(PARAMETERS + _sized(content) for content in contents)


def _sampler(sampler: Sampler, seed: int) -> bytes:
    if isinstance(sampler, Constant):
        return struct.pack("<if", 0, sampler.value)
    head = struct.pack("<ii", 1, seed if sampler.seed < 0 else sampler.seed)
    if isinstance(sampler, Uniform):
        return head + struct.pack("<iff", 0, sampler.min_value, sampler.max_value)
    if isinstance(sampler, Gaussian):
        return head + struct.pack("<iff", 1, sampler.mean, sampler.st_dev)
    ends = [end for interval in sampler.intervals for end in interval]
    return head + struct.pack(f"<ii{len(ends)}f", 2, len(ends), *ends)


def _sized(content: bytes) -> bytes:
    return struct.pack("<i", len(content)) + content


class Statistic(NamedTuple):
    key: str
    kind: int
    total: float
    records: int = 1


def statistics(content: bytes) -> Iterator[Statistic]:
    """The statistics among a game's side-channel messages. Raises struct.error."""
    start = 0
    while start < len(content):
        channel, length = struct.unpack_from("<16sI", content, start)
        start += 20
        if channel == STATISTICS:
            (size,) = struct.unpack_from("<I", content, start)
            key, value, kind = struct.unpack_from(f"<{size}sfi", content, start + 4)
            yield Statistic(key.decode(errors="replace"), kind, value)
        start += length


class Statistics:
    """What a game's StatsRecorder has sent since it was last taken."""

    def __init__(self) -> None:
        self._held: dict[str, Statistic] = {}

    def add(self, new: Statistic) -> None:
        old = self._held.get(new.key)
        if old is not None and new.kind != LATEST:
            new = new._replace(total=old.total + new.total, records=old.records + new.records)
        if old is not None or len(self._held) < MOST_STATISTICS:
            self._held[new.key] = new

    def take(self) -> list[Statistic]:
        held, self._held = self._held, {}
        return list(held.values())

    def take_metrics(self) -> dict[str, float]:
        return {
            f"game/{key}": total if kind == SUM else total / records
            for key, kind, total, records in self.take()
        }
