"""Arrow's extension types, without running the code that is registered for them.

PyArrow hands a column's metadata to whichever library has registered its type, and Ray, for one,
unpickles it. So the key that names the type is misspelt before PyArrow sees a schema. The column
then arrives as its plain storage, with the metadata on its field.
"""

import itertools
import json
import pickletools
from typing import Any

import pyarrow as pa

_NAME, _HIDDEN_NAME = b"ARROW:extension:name", b"ARROW-extension:name"
_METADATA = b"ARROW:extension:metadata"
_MAX_AXES = 32


def disarm(schema: bytes) -> bytes:
    """A serialised schema of the same length that names no extension type."""
    return schema.replace(_NAME, _HIDDEN_NAME)


def tensor_layout(field: pa.Field) -> tuple[list[int], list[int]] | None:
    """The stored shape of a tensor column's cells, and the order in which its axes are meant."""
    metadata = field.metadata or {}
    if b"tensor" not in metadata.get(_HIDDEN_NAME, b""):
        return None
    text = metadata.get(_METADATA, b"")
    stated = _pickled_integers(text) if text.startswith(b"\x80") else json.loads(text)
    shape = stated.get("shape") if isinstance(stated, dict) else stated
    if not isinstance(shape, list):
        return None
    order = stated.get("permutation") if isinstance(stated, dict) else None
    order = order or list(range(len(shape)))
    if not isinstance(order, list) or not all(type(n) is int and n >= 0 for n in shape + order):
        raise ValueError(f"the column {field.name!r} states no valid shape")
    return shape, order


def _pickled_integers(data: bytes) -> list[Any]:
    opcodes = itertools.islice(pickletools.genops(data), 4 * _MAX_AXES)
    return [value for opcode, value, _ in opcodes if opcode.name.startswith("BININT")]
