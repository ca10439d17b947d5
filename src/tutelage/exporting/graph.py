"""Writing an ONNX graph, one operator at a time."""

import hashlib
import itertools
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import onnx
from onnx import helper, numpy_helper

from tutelage.core.errors import InputError

OPSET, IR_VERSION = 9, 4
"""Those of ML-Agents' own models. They are old, so nearly every runtime reads them."""

BATCH = "batch"

MAX_BYTES = 2_000_000_000
"""Of constants. One ONNX file holds no more than 2 GiB."""

MAX_NODES = 200_000

Shape: TypeAlias = tuple[int, ...]


class Value(NamedTuple):
    """What the graph computes for each row. Shapes and axes never count the batch's."""

    name: str
    shape: Shape
    dtype: Any = np.float32


Operand: TypeAlias = Value | np.ndarray
"""An array is a constant, the same for all rows."""


def floats(values: Any) -> np.ndarray:
    return np.asarray(values, np.float32)


def integers(values: Any) -> np.ndarray:
    return np.asarray(values, np.int64)


class Graph:
    def __init__(self, reserved: Sequence[str] = ()) -> None:
        """`reserved` names inputs and outputs, which nothing else may then be called."""
        self._nodes: list[onnx.NodeProto] = []
        self._inputs: list[Value] = []
        self._outputs: list[onnx.ValueInfoProto] = []
        self._constants: dict[str, np.ndarray] = {}
        self._known: dict[tuple[Any, ...], str] = {}
        self._transposed: dict[str, tuple[Value, Sequence[int]]] = {}
        self._names = (name for n in itertools.count() if (name := f"v{n}") not in reserved)
        self._bytes = 0

    def input(self, name: str, shape: Shape, dtype: Any, default: Any = None) -> Value:
        """With a default, which fills it, the caller may leave the input out."""
        self._inputs.append(Value(name, shape, dtype))
        if default is not None:
            self._constants[name] = np.full((1, *shape), default, dtype)
        return self._inputs[-1]

    def output(self, name: str, x: Operand) -> None:
        if isinstance(x, Value):
            self._nodes.append(helper.make_node("Identity", [x.name], [name]))
            self._outputs.append(_port(name, (BATCH, *x.shape), x.dtype))
        else:
            self._constants[name] = x
            self._outputs.append(_port(name, x.shape, x.dtype))

    def op(
        self, kind: str, /, *xs: Operand, shape: Shape | None = None, dtype: Any = None, **more: Any
    ) -> Value:
        """One node. Unless told, it has the broadcast shape of its operands and the last's type."""
        if len(self._nodes) >= MAX_NODES:
            raise InputError(
                f"The policy unrolls into more than {MAX_NODES:,} operators. Shorten its loops."
            )
        shape = np.broadcast_shapes(*(x.shape for x in xs)) if shape is None else shape
        made = Value(next(self._names), tuple(map(int, shape)), dtype or xs[-1].dtype)
        names = [x.name if isinstance(x, Value) else self._constant(x) for x in xs]
        self._nodes.append(helper.make_node(kind, names, [made.name], **more))
        return made

    def cast(self, x: Value, dtype: Any) -> Value:
        return x if x.dtype == dtype else self.op("Cast", x, dtype=dtype, to=_element(dtype))

    def reshape(self, x: Value, shape: Shape) -> Value:
        return x if x.shape == tuple(shape) else self.regroup(x, shape)

    def regroup(self, x: Value, shape: Shape) -> Value:
        """Rows of this shape, as many as it takes."""
        return self.op("Reshape", x, integers([-1, *shape]), shape=shape, dtype=x.dtype)

    def transpose(self, x: Value, order: Sequence[int]) -> Value:
        if x.name in self._transposed:
            x, earlier = self._transposed[x.name]
            order = [earlier[axis] for axis in order]
        if list(order) == sorted(order):
            return x
        shape = tuple(x.shape[axis] for axis in order)
        made = self.op("Transpose", x, shape=shape, perm=[0, *(int(a) + 1 for a in order)])
        self._transposed[made.name] = x, order
        return made

    def cut(self, x: Value, start: int, stop: int, axis: int = 0) -> Value:
        if (start, stop) == (0, x.shape[axis]):
            return x
        shape = (*x.shape[:axis], stop - start, *x.shape[axis + 1 :])
        bounds = {"starts": [int(start)], "ends": [int(stop)], "axes": [axis + 1]}
        return self.op("Slice", x, shape=shape, dtype=x.dtype, **bounds)

    def take(self, x: Value, indices: Any, axis: int = 0) -> Value:
        shape = (*x.shape[:axis], *np.shape(indices), *x.shape[axis + 1 :])
        return self.op("Gather", x, integers(indices), shape=shape, dtype=x.dtype, axis=axis + 1)

    def concat(self, parts: Sequence[Operand], axis: int = 0) -> Value:
        filled = [self.rows(part) for part in parts if part.shape[axis]] or [self.rows(parts[0])]
        if len(filled) == 1:
            return filled[0]
        first, size = filled[0].shape, sum(part.shape[axis] for part in filled)
        shape = (*first[:axis], size, *first[axis + 1 :])
        return self.op("Concat", *filled, shape=shape, axis=axis + 1)

    def rows(self, x: Operand) -> Value:
        """A constant, repeated for each row."""
        if isinstance(x, Value):
            return x
        sizes = self.op("Shape", self._inputs[0], shape=(), dtype=np.int64)
        count = self.op("Slice", sizes, starts=[0], ends=[1], axes=[0])
        wanted = self.op("Concat", count, integers(x.shape), shape=(), axis=0) if x.ndim else count
        return self.op("Expand", x[None], wanted, shape=x.shape, dtype=x.dtype)

    def affine(self, x: Value, scale: Any, shift: Any) -> Value:
        x = x if np.all(scale == 1) else self.op("Mul", x, floats(scale))
        return x if np.all(shift == 0) else self.op("Add", x, floats(shift))

    def clip(self, x: Value, low: Any, high: Any) -> Value:
        largest = np.finfo(np.float32).max
        low, high = (floats(np.clip(end, -largest, largest)) for end in (low, high))
        if np.all(low == low.max()) and np.all(high == high.max()):
            return self.op("Clip", x, min=float(low.max()), max=float(high.max()))
        return self.op("Min", self.op("Max", x, low), high)

    def less(self, a: Operand, b: Operand) -> Value:
        """1 where a < b, and 0 elsewhere."""
        return self.cast(self.op("Less", a, b, dtype=np.bool_), np.float32)

    def argmax(self, x: Value) -> Value:
        """The first place of a vector's largest number."""
        return self.op("ArgMax", x, shape=(1,), dtype=np.int64, axis=1)

    def argmax_as_float(self, x: Value) -> Value:
        return self.cast(self.argmax(x), np.float32)

    def model(self, metadata: Mapping[str, str]) -> onnx.ModelProto:
        """Without whatever no output depends on."""
        nodes, needed = self._used()
        inputs = [_port(x.name, (BATCH, *x.shape), x.dtype) for x in self._inputs]
        constants = [
            numpy_helper.from_array(array, name)
            for name, array in self._constants.items()
            if name in needed
        ]
        model = helper.make_model(
            helper.make_graph(nodes, "policy", inputs, self._outputs, constants),
            opset_imports=[helper.make_opsetid("", OPSET)],
            ir_version=IR_VERSION,
            producer_name="tutelage",
        )
        helper.set_model_props(model, dict(metadata))
        return model

    def operators(self) -> set[str]:
        """Those that the model will have."""
        return {node.op_type for node in self._used()[0]}

    def _used(self) -> tuple[list[onnx.NodeProto], set[str]]:
        """The nodes on which some output depends, and the names of all that they read."""
        needed, nodes = {port.name for port in self._outputs}, []
        needed.update(x.name for x in self._inputs)
        for node in reversed(self._nodes):
            if node.output[0] in needed:
                needed.update(node.input)
                nodes.append(node)
        return nodes[::-1], needed

    def _constant(self, array: np.ndarray) -> str:
        """Stored once, however often a loop uses it."""
        key = array.dtype, array.shape, hashlib.sha256(array.tobytes()).digest()
        if key not in self._known:
            self._bytes += array.nbytes
            if self._bytes > MAX_BYTES:
                raise InputError(
                    f"The policy has more than {MAX_BYTES:,} bytes of weights, which one ONNX file "
                    "cannot hold. Train a smaller network."
                )
            self._known[key] = next(self._names)
            self._constants[self._known[key]] = array
        return self._known[key]


def ports(listed: Sequence[onnx.ValueInfoProto]) -> dict[str, dict[str, Any]]:
    """The shape and the type of each input or output."""
    return {
        port.name: {
            "shape": [axis.dim_param or axis.dim_value for axis in port.type.tensor_type.shape.dim],
            "dtype": helper.tensor_dtype_to_np_dtype(port.type.tensor_type.elem_type).name,
        }
        for port in listed
    }


def optional_inputs(model: onnx.ModelProto) -> list[str]:
    """Those that have a default."""
    constants = {constant.name for constant in model.graph.initializer}
    return [port.name for port in model.graph.input if port.name in constants]


def _element(dtype: Any) -> int:
    return helper.np_dtype_to_tensor_dtype(np.dtype(dtype))


def _port(name: str, shape: Sequence[int | str], dtype: Any) -> onnx.ValueInfoProto:
    return helper.make_tensor_value_info(name, _element(dtype), shape)
