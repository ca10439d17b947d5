"""Frames of MP4 files, through the extra `video`."""

import importlib.util
import math
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from jaxtyping import Float, UInt8

from tutelage.core.errors import InputError, describe
from tutelage.core.spaces import MAX_SIZE
from tutelage.data.formats.common import heads


def available() -> bool:
    return importlib.util.find_spec("av") is not None


def frame_shape(file: Path) -> tuple[int, int, int]:
    with _opened(file) as stream:
        return stream.codec_context.height, stream.codec_context.width, 3


def frames_at(
    file: Path, seconds: Float[np.ndarray, " steps"], period: float, shape: tuple[int, ...]
) -> UInt8[np.ndarray, "steps height width 3"]:
    """For each time, the frame that lies within half a `period` of it."""
    order = np.argsort(seconds, kind="stable").tolist()
    pixels, done = np.empty((len(seconds), *shape), np.uint8), 0
    with _opened(file) as stream:
        start = max(seconds[order[0]] - period, 0)
        stream.container.seek(int(start / stream.time_base), stream=stream)
        for frame in stream.container.decode(stream):
            if frame.time is None or (frame.height, frame.width, 3) != shape:
                raise ValueError(f"a frame has no time, or not the shape {list(shape)}")
            while done < len(order) and abs(seconds[order[done]] - frame.time) <= 0.501 * period:
                pixels[order[done]] = frame.to_ndarray(format="rgb24")
                done += 1
            if done == len(order):
                return pixels
            if frame.time > seconds[order[done]]:
                break
        raise ValueError(f"it has no frame at {seconds[order[done]]:.3f} s")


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
        raise InputError(
            f"{file} is damaged or cut off ({describe(error)}). Download it again."
        ) from None
