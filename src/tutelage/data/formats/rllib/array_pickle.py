"""Reading pickled NumPy arrays without unpickling them.

`pickletools` splits a pickle into opcodes, and a small stack machine follows the few that NumPy
writes. Its result only describes arrays, and where in the pickle their bytes lie. Nothing that
the pickle names is imported or called, and no size that it states is allocated.
"""

import io
import itertools
import math
import pickletools
import re
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from jaxtyping import Shaped

from tutelage.core import tree
from tutelage.core.tree import Tree

MAX_OPCODES = 20_000
"""One array takes about 45, whatever its size."""

_GLOBALS = {
    "numpy.core.numeric._frombuffer": "frombuffer",
    "ray.cloudpickle.cloudpickle_fast._numpy_frombuffer": "frombuffer",
    "numpy.dtype": "dtype",
    "numpy.ndarray": "ndarray",
    "numpy.core.multiarray._reconstruct": "reconstruct",
    "numpy.core.multiarray.scalar": "scalar",
    "_codecs.encode": "encode",
    "collections.OrderedDict": "dict",
}
_CONSTANTS = {"NONE": None, "NEWTRUE": True, "NEWFALSE": False, "EMPTY_TUPLE": ()}
_NUMBERS = {"BININT", "BININT1", "BININT2", "LONG1", "BINFLOAT"}
_TEXTS = {"SHORT_BINUNICODE", "BINUNICODE"}
_BYTES = {"SHORT_BINBYTES", "BINBYTES", "BINBYTES8", "BYTEARRAY8"}
_IGNORED = {"PROTO", "FRAME", "READONLY_BUFFER"}


class UnsafePickle(ValueError):
    """The pickle holds something else than arrays of numbers."""


@dataclass
class _Global:
    role: str


@dataclass
class _Type:
    code: str
    byte_order: str = "="


@dataclass
class _Array:
    content: slice | str = ""
    """A stretch of the pickle or, in protocol 2, the bytes spelt as Latin-1 text."""
    dtype: np.dtype[Any] | None = None
    shape: tuple[int, ...] = ()
    order: Literal["C", "F"] = "C"

    def view(self, data: bytes) -> Shaped[np.ndarray, "..."]:
        content = self.content
        buffer = data[content] if isinstance(content, slice) else content.encode("latin1")
        return np.ndarray(self.shape, self.dtype, buffer, 0, None, self.order)


class ArrayLoader:
    """Loads arrays, or dicts and tuples of them. Bad pickles raise ValueError or LookupError.

    A recording holds thousands of pickles that differ only in their array's bytes. One that
    matches its predecessor everywhere else needs no second reading.
    """

    def __init__(self) -> None:
        self._last: tuple[int, bytes, bytes, _Array] | None = None

    def load(self, data: bytes) -> Tree:
        if self._last is not None:
            size, before, after, array = self._last
            if len(data) == size and data.startswith(before) and data.endswith(after):
                return array.view(data)
        found = _interpret(data)
        if isinstance(found, _Array) and isinstance(span := found.content, slice):
            self._last = len(data), data[: span.start], data[span.stop :], found
        return _arrays(found, data, used=set(), depth=0)


def _interpret(data: bytes) -> Any:
    stream = io.BytesIO(data)
    stack: list[Any] = []
    marks: list[int] = []
    memo: dict[int, Any] = {}

    def pop(count: int) -> list[Any]:
        return [stack.pop() for _ in range(count)][::-1]

    argument: Any
    for opcode, argument, _ in itertools.islice(pickletools.genops(stream), MAX_OPCODES):
        match name := opcode.name:
            case "STOP":
                return stack.pop()
            case "MEMOIZE":
                memo[len(memo)] = stack[-1]
            case "BINPUT" | "LONG_BINPUT":
                memo[argument] = stack[-1]
            case "BINGET" | "LONG_BINGET":
                stack.append(memo[argument])
            case "MARK":
                marks.append(len(stack))
            case "TUPLE":
                stack.append(tuple(pop(len(stack) - marks.pop())))
            case "TUPLE1" | "TUPLE2" | "TUPLE3":
                stack.append(tuple(pop(int(name[-1]))))
            case "EMPTY_DICT":
                stack.append({})
            case "SETITEM" | "SETITEMS":
                items = pop(2 if name == "SETITEM" else len(stack) - marks.pop())
                _set_items(stack[-1], items)
            case "GLOBAL":
                stack.append(_look_up(*argument.partition(" ")[::2]))
            case "STACK_GLOBAL":
                stack.append(_look_up(*pop(2)))
            case "REDUCE":
                stack.append(_reduce(*pop(2)))
            case "BUILD":
                state = stack.pop()
                _build(stack[-1], state)
            case _ if name in _BYTES:
                stack.append(slice(stream.tell() - len(argument), stream.tell()))
            case _ if name in _NUMBERS or name in _TEXTS:
                stack.append(argument)
            case _ if name in _CONSTANTS:
                stack.append(_CONSTANTS[name])
            case _ if name not in _IGNORED:
                raise UnsafePickle(f"uses the opcode {name}")
    raise UnsafePickle(f"has more than {MAX_OPCODES} opcodes")


def _look_up(module: Any, name: Any) -> _Global:
    if not (isinstance(module, str) and isinstance(name, str)):
        raise ValueError("a name is not text")
    full = f"{module[:100]}.{name[:100]}"
    if role := _GLOBALS.get(full.replace("numpy._core.", "numpy.core.")):
        return _Global(role)
    raise UnsafePickle(f"names {full!r}")


def _reduce(function: Any, arguments: Any) -> Any:
    match function, arguments:
        case _Global("dtype"), (str(code), *_):
            if not re.fullmatch(r"b1|[iu][1248]|f[248]", code):
                raise UnsafePickle(f"holds values of the type {code[:20]!r}")
            return _Type(code)
        case _Global("frombuffer"), (content, kind, shape, "C" | "F" as order):
            return _fill(_Array(), content, kind, shape, order == "F")
        case _Global("scalar"), (kind, content):
            return _fill(_Array(), content, kind, (), False)
        case _Global("reconstruct"), (_Global("ndarray"), *_):
            return _Array()
        case _Global("encode"), (str(text), "latin1"):
            return text
        case _Global("dict"), ():
            return {}
    raise ValueError("a call is not one that NumPy writes")


def _build(target: Any, state: Any) -> None:
    match target, state:
        case _Type(), (_, "<" | ">" | "|" | "=" as byte_order, *_):
            target.byte_order = byte_order
        case _Array(), (1, shape, kind, bool(fortran), content):
            _fill(target, content, kind, shape, fortran)
        case _:
            raise ValueError("a state is not one that NumPy writes")


def _set_items(target: Any, items: list[Any]) -> None:
    if not isinstance(target, dict) or not all(isinstance(key, str) for key in items[::2]):
        raise UnsafePickle("holds a dict whose keys are not text")
    target.update(zip(items[::2], items[1::2], strict=True))


def _fill(array: _Array, content: Any, kind: Any, shape: Any, fortran: bool) -> _Array:
    if not (
        isinstance(content, slice | str)
        and isinstance(kind, _Type)
        and isinstance(shape, tuple)
        and len(shape) <= 32
        and all(type(size) is int and 0 <= size < 2**40 for size in shape)
    ):
        raise ValueError("an array is not one that NumPy writes")
    dtype = np.dtype(kind.byte_order + kind.code)
    size = content.stop - content.start if isinstance(content, slice) else len(content)
    if size != math.prod(shape) * dtype.itemsize:
        raise ValueError(f"{size} bytes do not make an array of shape {shape} and type {dtype}")
    array.content, array.dtype, array.shape = content, dtype, shape
    array.order = "F" if fortran else "C"
    return array


def _arrays(found: Any, data: bytes, used: set[int], depth: int) -> Tree:
    """Turn descriptions into arrays. Parts used twice could multiply without bound."""
    if isinstance(found, int | float) and abs(found) < 2**63:
        return np.array(found)
    identity = id(found.content if isinstance(found, _Array) else found)
    if identity in used or depth > tree.MAX_DEPTH:
        raise UnsafePickle("repeats its parts or nests them too deeply")
    used.add(identity)
    if isinstance(found, dict) and found:
        return {key: _arrays(item, data, used, depth + 1) for key, item in found.items()}
    if isinstance(found, tuple) and found:
        return tuple(_arrays(item, data, used, depth + 1) for item in found)
    if isinstance(found, _Array) and found.dtype is not None:
        return found.view(data)
    raise UnsafePickle("holds no array")
