"""Frames of MP4 files, through the extra `video`."""

import importlib.util
import math
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from jaxtyping import Float, UInt

from tutelage.core.errors import InputError
from tutelage.core.frames import resized
from tutelage.core.spaces import MAX_SIZE
from tutelage.data.formats.common import heads
from tutelage.data.formats.common.partial_reads import damaged


def available() -> bool:
    return importlib.util.find_spec("av") is not None


def frame_shape(file: Path, is_depth: bool) -> tuple[int, int, int]:
    """A video of depths, or a grey one, with more than 8 bits has one channel, of 16 bits."""
    with _opened(file) as stream:
        codec = stream.codec_context
        parts = codec.format.components if codec.format else []
        is_deep = bool(parts) and parts[0].bits > 8 and (is_depth or len(parts) == 1)
        return codec.height, codec.width, 1 if is_deep else 3


def fill(
    pixels: UInt[np.ndarray, "steps height width channels"],
    file: Path,
    seconds: Float[np.ndarray, " steps"],
    period: float,
    shape: tuple[int, ...],
) -> None:
    """For each time, with the frame that lies within half a `period` of it. The video's frames
    have this `shape`, and are resized one by one."""
    order, is_deep, done = np.argsort(seconds, kind="stable").tolist(), shape[2] == 1, 0
    with _opened(file) as stream:
        start = max(seconds[order[0]] - period, 0)
        stream.container.seek(int(start / stream.time_base), stream=stream)
        for frame in stream.container.decode(stream):
            if frame.time is None or (frame.height, frame.width) != shape[:2]:
                raise ValueError(f"a frame has no time, or not the shape {list(shape)}")
            while done < len(order) and abs(seconds[order[done]] - frame.time) <= 0.501 * period:
                seen = _depths(frame) if is_deep else frame.to_ndarray(format="rgb24")
                pixels[order[done]] = resized(seen[None], pixels.shape[1:])[0]
                done += 1
            if done == len(order):
                return
            if frame.time > seconds[order[done]]:
                break
        raise ValueError(f"it has no frame at {seconds[order[done]]:.3f} s")


def _depths(frame: Any) -> UInt[np.ndarray, "height width 1"]:
    """The first plane as it is stored, since any conversion would rescale it."""
    if frame.format.components[0].bits <= 8:
        raise ValueError("its depths have only 8 bits, unlike those of the first video")
    rows = np.frombuffer(frame.planes[0], ">u2" if frame.format.is_big_endian else "<u2")
    return rows.reshape(frame.height, -1, 1)[:, : frame.width]


@contextmanager
def _opened(file: Path) -> Iterator[Any]:
    import av

    try:
        if heads.of(file, 32).startswith(heads.LFS_POINTER):
            raise InputError(heads.lfs_advice(file))
        with file.open("rb") as source:
            # Left to guess the format, FFmpeg would follow a playlist to other files and hosts.
            bound = {"max_pixels": str(MAX_SIZE // 3)}
            with av.open(source, "r", format="mp4", options=bound) as container:
                stream = container.streams.video[0]
                if (codec := stream.codec_context) is None or not stream.time_base:
                    raise ValueError("its codec is unknown")
                if not 0 < math.prod((codec.height, codec.width, 3)) <= MAX_SIZE:
                    raise ValueError(f"its frames measure {codec.width} × {codec.height}")
                yield stream
    except FileNotFoundError:
        raise InputError(f"The video {file} is missing. Download the dataset again.") from None
    except (av.FFmpegError, OSError, ValueError, IndexError, OverflowError) as error:
        raise damaged(file, error) from None
