"""A LeRobot dataset's cameras: pictures in its table, or videos beside it."""

import functools
import glob
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from jaxtyping import Float, UInt, UInt8

from tutelage.core.errors import InputError, install_line, missing_extra, suggest
from tutelage.core.frames import resized
from tutelage.data import frame_cache, limits
from tutelage.data.formats.common import heads, pictures
from tutelage.data.formats.common.key_map import named_by
from tutelage.data.formats.lerobot import video
from tutelage.data.formats.lerobot.layout import Feature, Layout
from tutelage.data.resizing import Resizing


@dataclass(frozen=True)
class Take:
    """One episode, as its cameras need it."""

    number: int
    seconds: Float[np.ndarray, " steps"]
    cells: Mapping[str, Sequence[Any]]
    """For each camera with a column: pictures or, in v1, places in a video."""


def find(layout: Layout, schema: Any) -> dict[str, bool]:
    """The names of all cameras, and whether each is a video."""
    found = {name: True for name, f in layout.info.features.items() if f.dtype == "video"}
    for column in schema:
        parts = {column.type.field(n).name for n in range(column.type.num_fields)}
        if parts in ({"path", "timestamp"}, {"path", "bytes"}):
            found[column.name] = "timestamp" in parts
    return found


def pick(
    found: Mapping[str, bool], wanted: str | Sequence[str] | None, root: Path, warnings: list[str]
) -> list[str]:
    """The cameras to read. One may be named in full, or by the end of its name."""
    if wanted is None:
        videos = [name for name in found if found[name]]
        filmed = glob.iglob("videos/**/*.mp4", root_dir=root, recursive=True)  # noqa: PTH207
        if videos and not any(filmed):
            warnings.append(
                f"{root}: left out the cameras {', '.join(videos)}, since their videos are not "
                "there. Download the folder `videos` to use them."
            )
            return [name for name in found if not found[name]]
        if videos and not video.available():
            raise InputError(
                f"The cameras of {root} are videos, which need an extra. To leave them out, pass "
                f"--set data.options.cameras=[]. {install_line('video')}"
            )
        return list(found)
    names = [wanted] if not isinstance(wanted, list | tuple) else wanted
    chosen = list(dict.fromkeys(_named(str(name), found, root) for name in names))
    if any(found[name] for name in chosen) and not video.available():
        raise missing_extra(f"The video in {root}", "PyAV", "video")
    if others := [name for name in found if name not in chosen]:
        warnings.append(f"{root}: left out the cameras {', '.join(others)}, as `cameras` asks.")
    return chosen


def _named(name: str, found: Mapping[str, bool], root: Path) -> str:
    matches = named_by(name, found)
    if len(matches) != 1:
        raise InputError(f"{root} has no single camera named '{name}'. {suggest(name, found)}")
    return matches[0]


class Cameras:
    """Decodes the chosen cameras of one episode at a time."""

    def __init__(self, layout: Layout, is_video: Mapping[str, bool], resizing: Resizing) -> None:
        self._layout, self._is_video, self._resizing = layout, is_video, resizing
        self._shapes: dict[str, tuple[int, ...]] = {}

    def measure(self, take: Take) -> None:
        """Learn the shapes from one episode, unless they are known."""
        if self._shapes:
            return
        features = self._layout.info.features
        self._shapes = {
            name: video.frame_shape(
                self._clip(name, take)[0], features.get(name, Feature()).is_depth
            )
            if is_video
            else self._pictures(name, take, 1).shape[1:]
            for name, is_video in self._is_video.items()
        }

    @property
    def step_bytes(self) -> int:
        return sum(
            math.prod(self._wanted(name)) * self._type(name).itemsize for name in self._shapes
        )

    @property
    def resized(self) -> dict[str, tuple[int, ...]]:
        """The original shapes of the cameras that are resized."""
        return {name: old for name, old in self._shapes.items() if old != self._wanted(name)}

    @property
    def are_cached(self) -> bool:
        return bool(self.resized) and all(self._is_video[name] for name in self._shapes)

    def check_size(self, steps: int) -> None:
        if (size := steps * self.step_bytes) > limits.MAX_UNPACKED_BYTES:
            raise InputError(
                f"The cameras of {self._layout.root} would unpack to {size:,} bytes, and the limit "
                f"is {limits.MAX_UNPACKED_BYTES:,}. Resize them with --set "
                "data.options.image_size=[HEIGHT,WIDTH], name only some of its data files, or pick "
                f"among {', '.join(self._shapes)} with --set data.options.cameras=[NAME], or none "
                "with []."
            )

    def decode(self, take: Take) -> dict[str, UInt[np.ndarray, "steps height width channels"]]:
        return {name: self._frames(name, take) for name in self._shapes}

    def _frames(self, name: str, take: Take) -> UInt[np.ndarray, "steps height width channels"]:
        shape, wanted, steps = self._shapes[name], self._wanted(name), len(take.seconds)
        if not self._is_video[name]:
            return resized(self._pictures(name, take, steps), wanted)
        (file, seconds), period = self._clip(name, take), 1 / self._layout.info.fps
        pixels = np.empty((steps, *wanted), self._type(name))
        fill = functools.partial(video.fill, file=file, seconds=seconds, period=period, shape=shape)
        if shape == wanted:
            fill(pixels)
            return pixels
        return frame_cache.frames(file, np.append(seconds, period).tobytes(), pixels, fill)

    def _wanted(self, name: str) -> tuple[int, ...]:
        return self._resizing.shape_for(self._shapes[name], self._type(name))

    def _type(self, name: str) -> np.dtype[Any]:
        is_deep = self._is_video[name] and self._shapes[name][2] == 1
        return np.dtype(np.uint16 if is_deep else np.uint8)

    def _clip(self, name: str, take: Take) -> tuple[Path, Float[np.ndarray, " steps"]]:
        if name not in take.cells:
            file, start, end = self._layout.video(name, take.number)
            # The frame at `end` is the first of the episode that follows in the same video.
            if start + take.seconds.max() > end - 0.499 / self._layout.info.fps:
                raise InputError(
                    f"{self._place(name, take)} has a step at {take.seconds.max():.3f} s, but its "
                    f"part of {file} lasts only {end - start:.3f} s. Download the dataset again."
                )
            return file, start + take.seconds
        cells = [cell or {} for cell in take.cells[name]]
        seconds = [cell.get("timestamp") for cell in cells]
        if any(cell.get("path") != cells[0].get("path") for cell in cells) or not all(
            isinstance(second, float) for second in seconds
        ):
            raise InputError(
                f"{self._place(name, take)} does not name one video and a time for each step. "
                "Download the dataset again."
            )
        return self._layout.inside(cells[0].get("path")), np.array(seconds)

    def _pictures(self, name: str, take: Take, count: int) -> UInt8[np.ndarray, "count ..."]:
        def content(step: int) -> bytes:
            cell = take.cells[name][step] or {}
            if not isinstance(data := cell.get("bytes"), bytes):
                data = heads.of(self._layout.inside(cell.get("path")), limits.MAX_LINE_BYTES)
            if pictures.is_deep(data):
                raise InputError(
                    f"{self._place(name, take)} has more than 8 bits a channel. Leave it out "
                    "with the option `cameras`."
                )
            return data

        place, shape = self._place(name, take), self._shapes.get(name)
        return pictures.decode(count, content, place, lambda _: None, shape)

    def _place(self, name: str, take: Take) -> str:
        return f"{self._layout.root}, episode {take.number}, {name}"
