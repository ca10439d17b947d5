"""A run's log as columns. Lines with the same keys go to NumPy together."""

from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Literal, NamedTuple, TypeAlias, get_args

import msgspec
import numpy as np
from jaxtyping import Float, Int

from tutelage.core.words import counted

Axis: TypeAlias = Literal["env_steps", "updates", "seconds"]
Line: TypeAlias = dict[str, float | bool | None]

AXES: tuple[Axis, ...] = get_args(Axis)

BLOCK_BYTES = 2**20
"""Also the longest line."""

MAX_METRICS = 200

HUGE = 1e100
"""Larger values are drawn as this, since arithmetic on them would overflow."""

_DECODER = msgspec.json.Decoder(Line)


class Column(NamedTuple):
    rows: Int[np.ndarray, " lines"]
    values: Float[np.ndarray, " lines"]


class Log:
    """`columns` hold the finite values of each metric, and `clock` where each row stands."""

    def __init__(self, path: Path) -> None:
        self.notes: list[str] = []
        self._pieces: dict[str, list[Column]] = defaultdict(list)
        self._clocks = [np.zeros((0, len(AXES)))]
        self._rows = self._damaged = 0
        self._crowded = False
        try:
            for lines in self._blocks(path):
                self._add(lines)
        except FileNotFoundError:
            pass
        except OSError as error:
            self.notes.append(f"Cannot read {path.name} ({error.strerror}).")
        self.clock = dict(zip(AXES, np.concatenate(self._clocks).T, strict=True))
        self.columns: dict[str, Column] = {}
        self.not_finite: dict[str, int] = {}
        for name in list(self._pieces):
            rows, values = map(np.concatenate, zip(*self._pieces.pop(name), strict=True))
            if not (finite := np.isfinite(values)).all():
                self.not_finite[name] = int((~finite).sum())
            self.columns[name] = Column(rows[finite], values[finite].clip(-HUGE, HUGE))
        if self._damaged:
            self.notes.append(f"Left out {counted(self._damaged, 'damaged line')} of the log.")
        if self._crowded:
            self.notes.append(f"Only the first {MAX_METRICS} metrics of the log were read.")
        if not self._rows:
            self.notes.append("There are no curves, since nothing has been logged.")

    def end(self, axis: Axis) -> float:
        return float(self.clock[axis].max(initial=0))

    def _blocks(self, path: Path) -> Iterator[list[Line]]:
        with path.open("rb") as file:
            rest = b""
            while block := file.read(BLOCK_BYTES):
                whole, _, rest = (rest[:BLOCK_BYTES] + block).rpartition(b"\n")
                try:
                    yield _DECODER.decode_lines(whole)
                except ValueError:
                    lines = [_parse(text) for text in whole.splitlines() if text.strip()]
                    self._damaged += lines.count(None)
                    yield [line for line in lines if line is not None]
        if (last := _parse(rest)) is not None:
            yield [last]
        elif rest.strip():
            self.notes.append("The log's last line is half-written, and was left out.")

    def _add(self, lines: list[Line]) -> None:
        by_keys: dict[tuple[str, ...], list[float | None]] = defaultdict(list)
        for line in lines:
            by_keys[tuple(line)].extend(line.values())
        for keys, values in by_keys.items():
            if not set(keys) >= set(AXES):
                self._damaged += len(values) // len(keys) if keys else 1
                continue
            numbers = np.array(values, float).reshape(-1, len(keys))
            clock = numbers[:, [keys.index(axis) for axis in AXES]]
            sound = ((clock >= 0) & (clock < HUGE)).all(axis=1)
            self._damaged += int((~sound).sum())
            rows = self._rows + np.arange(sound.sum(), dtype=np.int32)
            self._rows += len(rows)
            self._clocks.append(clock[sound])
            for key, column in zip(keys, numbers[sound].T, strict=True):
                if key not in self._pieces and len(self._pieces) >= MAX_METRICS:
                    self._crowded = True
                elif key not in AXES:
                    self._pieces[key].append(Column(rows, column.copy()))


def _parse(text: bytes) -> Line | None:
    try:
        return _DECODER.decode(text.removeprefix(b"\xef\xbb\xbf"))
    except ValueError:
        return None
