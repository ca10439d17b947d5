"""Video files. A film of any length takes bounded memory.

An `.mp4` (H.264) or `.webm` (VP9) needs the extra `video`, and may have any length. A `.gif` or
`.webp` needs nothing more, but its frames are held in at most 512 MiB of memory, which for a GIF is
about 2,200 frames of 600 × 400. Each time that they pass this limit, every second frame is dropped,
so the film keeps its length and speed but is less smooth.
"""

import itertools
from fractions import Fraction
from typing import Any, BinaryIO, Protocol

import lz4.block
import numpy as np
from PIL import Image, ImageSequence

MAX_HELD_BYTES = 2**29
"""What the frames of a GIF or WebP may take until the file is written."""

FLAT_COLOURS = 2048
"""Drawn scenes of so few colours are smaller without loss, and leave no smears behind."""

CODECS = {
    "mp4": ("libx264", {"crf": "23", "preset": "veryfast"}),
    "webm": ("libvpx-vp9", {"crf": "32", "b": "0", "deadline": "realtime", "cpu-used": "7"}),
}


class VideoWriter(Protocol):
    """Takes frames of one size."""

    def add(self, picture: Image.Image) -> None: ...
    def close(self) -> None: ...


def open_writer(kind: str, file: BinaryIO, size: tuple[int, int], fps: float) -> VideoWriter:
    return (Movie if kind in CODECS else Animation)(kind, file, size, fps)


class Movie:
    """Through PyAV. Players expect halved colours, which need an even width and height."""

    def __init__(self, kind: str, file: BinaryIO, size: tuple[int, int], fps: float) -> None:
        import av

        codec, options = CODECS[kind]
        self._container = av.open(file, "w", format=kind)
        rate = Fraction(fps).limit_denominator(1000)
        stream = self._container.add_stream(codec, rate, options)
        assert isinstance(stream, av.VideoStream)
        encoder = stream.codec_context
        encoder.width, encoder.height = (side + side % 2 for side in size)
        encoder.pix_fmt = "yuv420p"
        self._stream, self._to_frame = stream, av.VideoFrame.from_ndarray

    def add(self, picture: Image.Image) -> None:
        margins = (0, picture.height % 2), (0, picture.width % 2), (0, 0)
        frame = self._to_frame(np.pad(np.asarray(picture), margins, "edge"), format="rgb24")
        self._container.mux(self._stream.encode(frame))

    def close(self) -> None:
        with self._container:
            self._container.mux(self._stream.encode())


class Animation:
    """Through Pillow, which writes a GIF or WebP in one call. Until then the frames are held
    compressed, and whenever they pass MAX_HELD_BYTES, every second one is dropped."""

    def __init__(self, kind: str, file: BinaryIO, size: tuple[int, int], fps: float) -> None:
        self._kind, self._file, self._size, self._fps = kind, file, size, fps
        self._frames: list[bytes] = []
        self._held, self._stride, self._flat = 0, 1, True
        self.length = 0
        """In frames that were added, whether or not they are still held."""

    def add(self, picture: Image.Image) -> None:
        if self.length % self._stride == 0:
            self._flat = self._flat and picture.getcolors(FLAT_COLOURS) is not None
            self._frames.append(lz4.block.compress(picture.tobytes()))
            self._held += self._cost(self._frames[-1])
        self.length += 1
        while self._held > MAX_HELD_BYTES and len(self._frames) > 1:
            self._frames, self._stride = self._frames[::2], 2 * self._stride
            self._held = sum(map(self._cost, self._frames))

    def close(self) -> None:
        film = _Frames(self._frames, self._size)
        options: dict[str, Any] = {"save_all": True, "loop": 0}
        if self._kind == "gif":
            frames = (
                f.quantize(method=Image.Quantize.FASTOCTREE) for f in ImageSequence.Iterator(film)
            )
            options |= {"append_images": frames, "disposal": 1, "optimize": False}
            next(frames).save(self._file, "GIF", duration=self._milliseconds(10), **options)
        else:
            options |= {"lossless": self._flat, "quality": 20 if self._flat else 80, "method": 1}
            film.save(self._file, "WEBP", duration=self._milliseconds(1), kmax=0, **options)

    def cut_to(self, most_bytes: int) -> None:
        """Write the closed file again without its end, until it is small enough or one frame."""
        while (size := self._file.tell()) > most_bytes and len(self._frames) > 1:
            del self._frames[max(1, int(0.95 * len(self._frames) * most_bytes / size)) :]
            self.length = len(self._frames) * self._stride
            self._file.seek(0)
            self._file.truncate()
            self.close()

    def _cost(self, frame: bytes) -> int:
        """Pillow's writer of GIFs also holds a byte for each pixel of each frame."""
        return len(frame) + (self._size[0] * self._size[1] if self._kind == "gif" else 0)

    def _milliseconds(self, tick: int) -> list[int]:
        """How long each frame lasts, in whole ticks whose rounding does not add up."""
        starts = [*range(0, self.length, self._stride), self.length]
        times = (tick * round(1000 * start / self._fps / tick) for start in starts)
        return [end - start for start, end in itertools.pairwise(times)]


class _Frames(Image.Image):
    """Compressed frames as one of Pillow's sequences, which unpacks one at a time."""

    def __init__(self, frames: list[bytes], size: tuple[int, int]) -> None:
        super().__init__()
        self._frames, self.n_frames = frames, len(frames)
        self._mode, self._size = "RGB", size
        self.seek(0)

    def seek(self, frame: int) -> None:
        if frame >= self.n_frames:
            raise EOFError
        self._place = frame
        self.im = Image.frombytes("RGB", self.size, lz4.block.decompress(self._frames[frame])).im

    def tell(self) -> int:
        return self._place
