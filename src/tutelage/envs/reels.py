"""Video files, written a frame at a time so that a film of any length takes little memory."""

import io
import struct
from fractions import Fraction
from typing import BinaryIO, Protocol

import numpy as np
from PIL import GifImagePlugin, Image, ImageChops

CODECS = {
    "mp4": ("libx264", {"crf": "23", "preset": "veryfast"}),
    "webm": ("libvpx-vp9", {"crf": "32", "b": "0", "deadline": "realtime", "cpu-used": "7"}),
}


class Reel(Protocol):
    """Takes frames of one size."""

    def add(self, picture: Image.Image) -> None: ...
    def close(self) -> None: ...


def open_reel(kind: str, file: BinaryIO, size: tuple[int, int], fps: float) -> Reel:
    if kind in CODECS:
        return Movie(kind, file, size, fps)
    return (Gif if kind == "gif" else WebP)(file, size, fps)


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


class _Animation:
    """Pillow's own writers of animations hold every frame until the end. Here Pillow encodes the
    part of each frame that has changed, and that goes straight into the file."""

    def __init__(self, file: BinaryIO, fps: float) -> None:
        self._file, self._fps, self._count = file, fps, 0
        self._last: Image.Image | None = None

    def _change(self, picture: Image.Image) -> tuple[Image.Image, int, int]:
        """What differs from the frame before, and its corner, which is at even coordinates."""
        last, self._last = self._last, picture
        if last is None:
            return picture, 0, 0
        left, top, right, bottom = ImageChops.difference(picture, last).getbbox() or (0, 0, 1, 1)
        left, top = left - left % 2, top - top % 2
        return picture.crop((left, top, right, bottom)), left, top

    def _milliseconds(self, tick: int) -> int:
        """How long the next frame lasts, in whole ticks whose rounding does not add up."""
        start, end = (round(1000 * n / self._fps / tick) for n in (self._count, self._count + 1))
        self._count += 1
        return tick * (end - start)


class Gif(_Animation):
    def __init__(self, file: BinaryIO, size: tuple[int, int], fps: float) -> None:
        super().__init__(file, fps)
        file.writelines(GifImagePlugin.getheader(Image.new("P", size), info={"loop": 0})[0])

    def add(self, picture: Image.Image) -> None:
        part, left, top = self._change(picture)
        part = part.quantize(method=Image.Quantize.FASTOCTREE)
        pieces = GifImagePlugin.getdata(
            part, (left, top), duration=self._milliseconds(10), disposal=1, include_color_table=True
        )
        self._file.writelines(pieces)
        pieces.clear()  # Pillow keeps the list in a cycle.

    def close(self) -> None:
        self._file.write(b";")


class WebP(_Animation):
    """A RIFF file of the chunks VP8X (the canvas), ANIM (loop for ever), and an ANMF a frame."""

    ANIMATED, OPAQUE = b"\x02\0\0\0", b"\x02"
    HEADER = b"RIFF\0\0\0\0WEBP"

    def __init__(self, file: BinaryIO, size: tuple[int, int], fps: float) -> None:
        super().__init__(file, fps)
        file.write(self.HEADER)
        self._chunk(b"VP8X", self.ANIMATED + _triples(size[0] - 1, size[1] - 1))
        self._chunk(b"ANIM", b"\xff\xff\xff\xff\0\0")

    def add(self, picture: Image.Image) -> None:
        part, left, top = self._change(picture)
        still = io.BytesIO()
        # Drawn scenes of few colours are smaller without loss, and leave no smears behind.
        flat = part.getcolors(2048) is not None
        part.save(still, "WEBP", lossless=flat, quality=20 if flat else 80, method=1)
        place = left // 2, top // 2, part.width - 1, part.height - 1, self._milliseconds(1)
        self._chunk(b"ANMF", _triples(*place) + self.OPAQUE + still.getvalue()[len(self.HEADER) :])

    def close(self) -> None:
        size = self._file.tell() - 8
        self._file.seek(4)
        self._file.write(struct.pack("<I", size))

    def _chunk(self, name: bytes, content: bytes) -> None:
        self._file.write(name + struct.pack("<I", len(content)) + content)


def _triples(*numbers: int) -> bytes:
    return b"".join(number.to_bytes(3, "little") for number in numbers)
