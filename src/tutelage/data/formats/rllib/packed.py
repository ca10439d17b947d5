"""RLlib's packed columns: base64 of an LZ4 frame of a serialised NumPy array.

The array is pickled or, in files from before February 2020, written by a serialiser that pyarrow
has since retired.
"""

import binascii
import math

import lz4.frame
import numpy as np
from jaxtyping import Shaped

from tutelage.core import tree
from tutelage.core.errors import InputError, describe
from tutelage.core.tree import Tree
from tutelage.data import limits
from tutelage.data.formats.rllib.array_pickle import ArrayLoader, UnsafePickle

PREFIX = "BCJN"
"""How an LZ4 frame's magic number starts in base64."""

MAX_LZ4_RATIO = 255
"""No LZ4 frame unpacks to more than this many times its size."""


class Unpacker:
    """Unpacks the columns of one file, and keeps count of how much they come to."""

    def __init__(self) -> None:
        self._pickles = ArrayLoader()
        self._unpacked = 0
        self._last: tuple[str | None, Tree, int] = None, None, 0

    def unpack(self, text: str, name: str) -> Tree:
        """An array, or a dict or tuple of arrays. `name` is the column's, for errors."""
        # In a file of one-step lines, each obs repeats the new_obs before it.
        if text != self._last[0]:
            self._last = text, *self._decode(text, name)
        _, values, size = self._last
        self._unpacked += size
        if self._unpacked > limits.MAX_UNPACKED_BYTES:
            raise InputError(
                f"{name} takes its file past the limit of {limits.MAX_UNPACKED_BYTES:,} unpacked "
                "bytes. Split it into several files."
            )
        return values

    def _decode(self, text: str, name: str) -> tuple[Tree, int]:
        if not text.startswith(PREFIX):
            raise InputError(
                f"{name} is the text {text[:30]!r}. It must be numbers, or be packed by RLlib."
            )
        try:
            data = _decompress(binascii.a2b_base64(text), name)
            found = self._pickles.load(data) if data.startswith(b"\x80") else _read_tensor(data)
            values = _usable(found) if type(found) is np.ndarray else tree.apply(_usable, found)
        except UnsafePickle as error:
            raise InputError(
                f"{name} is a pickle that {error}. Pickles can run code, so only arrays of numbers "
                "are read from them. Record again with `output_compress_columns=[]`."
            ) from None
        except (ValueError, LookupError, RuntimeError, OverflowError) as error:
            raise InputError(
                f"{name} is packed, but damaged ({describe(error)}). Copy the file again."
            ) from None
        return values, len(data)


def _decompress(frame: bytes, name: str) -> bytes:
    # lz4.frame.decompress would allocate whatever size the frame claims.
    room = min(MAX_LZ4_RATIO * len(frame), limits.MAX_LINE_BYTES + 1)
    context = lz4.frame.create_decompression_context()
    data: bytes
    data, _, finished = lz4.frame.decompress_chunk(context, frame, room)
    if len(data) > limits.MAX_LINE_BYTES:
        raise InputError(
            f"{name} unpacks to more than the limit of {limits.MAX_LINE_BYTES:,} bytes. "
            "Write smaller batches."
        )
    if not finished:
        raise ValueError("the LZ4 frame is cut off")
    return data


def _read_tensor(data: bytes) -> Shaped[np.ndarray, "..."]:
    """After 16 bytes of counts come an Arrow stream and, at a multiple of 64, the tensor."""
    import pyarrow  # Slow to import, and few files need it.

    source = pyarrow.BufferReader(data)
    try:
        source.seek(16)
        for _ in pyarrow.ipc.MessageReader.open_stream(source):
            pass
        source.seek(math.ceil(source.tell() / 64) * 64)
        tensor = pyarrow.ipc.read_tensor(source)
        # Strides of zero would let a few bytes stand for an array of any size.
        if math.prod(tensor.shape) * tensor.type.byte_width > len(data):
            raise ValueError(f"{len(data)} bytes cannot hold a tensor of shape {tensor.shape}")
        return np.array(tensor.to_numpy())
    except (pyarrow.ArrowException, OSError, EOFError) as error:
        raise ValueError(f"neither a pickle nor an Arrow tensor: {error}") from None


def _usable(array: Shaped[np.ndarray, "*shape"]) -> Shaped[np.ndarray, "*shape"]:
    if array.size == 0 and len(array) > 0:
        raise ValueError(f"the rows of an array of shape {array.shape} hold no numbers")
    return array if array.dtype.isnative else array.astype(array.dtype.newbyteorder("="))
