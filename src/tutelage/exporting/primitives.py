"""JAX's common primitives as ONNX operators. Each is traced for one row, and written for many."""

import functools
import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tutelage.exporting.graph import Graph, Operand, Shape, Value, floats, integers


class Unsupported(Exception):
    """Its text names an operation that has no translation."""


SAME = {
    "abs": "Abs", "add": "Add", "add_any": "Add", "and": "And", "atan": "Atan", "ceil": "Ceil",
    "copy": "Identity", "cos": "Cos", "div": "Div", "erf": "Erf", "exp": "Exp", "floor": "Floor",
    "log": "Log", "logistic": "Sigmoid", "max": "Max", "min": "Min", "mul": "Mul",
    "name": "Identity", "neg": "Neg", "not": "Not", "or": "Or", "pow": "Pow", "sign": "Sign",
    "sin": "Sin", "sqrt": "Sqrt", "stop_gradient": "Identity", "sub": "Sub", "tanh": "Tanh",
}  # fmt: skip

ONE = floats(1)

COMPOSED: dict[str, Callable[..., Value]] = {
    "clamp": lambda g, low, x, high: g.op("Min", g.op("Max", x, low), high),
    "eq": lambda g, a, b: g.op("Not", COMPOSED["ne"](g, a, b)),
    "erfc": lambda g, x: g.op("Sub", ONE, g.op("Erf", x)),
    "expm1": lambda g, x: g.op("Sub", g.op("Exp", x), ONE),
    "ge": lambda g, a, b: g.op("Not", COMPOSED["lt"](g, a, b)),
    "gt": lambda g, a, b: g.op("Greater", a, b, dtype=np.bool_),
    "le": lambda g, a, b: g.op("Not", COMPOSED["gt"](g, a, b)),
    "log1p": lambda g, x: g.op("Log", g.op("Add", x, ONE)),
    "lt": lambda g, a, b: g.op("Less", a, b, dtype=np.bool_),
    "ne": lambda g, a, b: g.op("Or", COMPOSED["lt"](g, a, b), COMPOSED["gt"](g, a, b)),
    "rsqrt": lambda g, x: g.op("Div", ONE, g.op("Sqrt", x)),
    "select_n": lambda g, which, no, yes: g.op("Where", which, yes, no),
    "square": lambda g, x: g.op("Mul", x, x),
}

REDUCTIONS = {
    "reduce_max": "ReduceMax",
    "reduce_min": "ReduceMin",
    "reduce_prod": "ReduceProd",
    "reduce_sum": "ReduceSum",
}

MOVES = ("dynamic_slice", "gather", "pad", "rev", "slice", "tile")
"""These only move the numbers of their first operand about."""


def translate(g: Graph, equation: Any, xs: list[Any]) -> Value | list[Value]:
    name, params = equation.primitive.name, equation.params
    for result in equation.outvars:
        converted = name == "convert_element_type" and result.aval.dtype == np.int32
        if result.aval.dtype not in (np.float32, np.bool_) and not converted:
            raise Unsupported(f"the operation `{name}` to compute {result.aval.dtype} values")
    x, shape = xs[0], equation.outvars[0].aval.shape if equation.outvars else ()
    if name in SAME or name in COMPOSED:
        # A row's scalar needs axes of its own, or it would broadcast along the batch.
        xs = [_reshape(g, x, (1,) * len(shape)) if x.shape == () else x for x in xs]
        return g.op(SAME[name], *xs) if name in SAME else COMPOSED[name](g, *xs)
    match name:
        case "integer_pow":
            return g.op("Pow", x, floats(params["y"]))
        case "convert_element_type":
            return g.cast(x, equation.outvars[0].aval.dtype)
        case _ if name in REDUCTIONS:
            axes = [int(axis) + 1 for axis in params["axes"]]
            return g.op(REDUCTIONS[name], x, shape=shape, axes=axes, keepdims=0) if axes else x
        case "reshape" | "squeeze":
            order = params["dimensions"] if name == "reshape" else None
            return g.reshape(g.transpose(x, order) if order else x, shape)
        case "transpose":
            return g.transpose(x, params["permutation"])
        case "broadcast_in_dim":
            sizes = dict(zip(params["broadcast_dimensions"], x.shape, strict=True))
            x = g.reshape(x, tuple(sizes.get(axis, 1) for axis in range(len(shape))))
            wanted = integers([1, *shape])
            return x if x.shape == shape else g.op("Expand", x, wanted, shape=shape, dtype=x.dtype)
        case "concatenate":
            return g.concat(xs, params["dimension"])
        case "stack":
            return stack(g, xs, params["axis"])
        case "unstack":
            return [g.take(x, n, params["axis"]) for n in range(len(equation.outvars))]
        case "split":
            edges = itertools.pairwise(np.cumsum((0, *params["sizes"])).tolist())
            return [g.cut(x, start, stop, params["axis"]) for start, stop in edges]
        case "slice" if set(params["strides"] or ()) <= {1}:
            for axis, start in enumerate(params["start_indices"]):
                x = g.cut(x, start, params["limit_indices"][axis], axis)
            return g.reshape(x, shape)
        case _ if name in MOVES:
            return _move(g, equation, *xs)
        case "dot_general":
            return _product(g, x, xs[1], *params["dimension_numbers"])
        case "conv_general_dilated":
            return _convolution(g, x, xs[1], shape, params)
        case "reduce_window_max" | "reduce_window_sum":
            return _pool(g, x, shape, name, params)
    raise Unsupported(f"the operation `{name}`")


def stack(g: Graph, xs: Sequence[Operand], axis: int) -> Value:
    shape = (*xs[0].shape[:axis], 1, *xs[0].shape[axis:])
    return g.concat([_reshape(g, x, shape) for x in xs], axis)


def _reshape(g: Graph, x: Operand, shape: Shape) -> Operand:
    return g.reshape(x, shape) if isinstance(x, Value) else x.reshape(shape)


def _transpose(g: Graph, x: Operand, order: Sequence[int]) -> Operand:
    return g.transpose(x, order) if isinstance(x, Value) else x.transpose(order)


def _move(g: Graph, equation: Any, x: Value, *others: Any) -> Value:
    """Run the primitive on the positions themselves, and gather from where they end up."""
    name, params, size = equation.primitive.name, dict(equation.params), math.prod(x.shape)
    if any(isinstance(other, Value) for other in others):
        raise Unsupported(f"the operation `{name}` at places that depend on the observation")
    filler = params.get("fill_value")
    if name == "pad":
        filler, others = others[0], (np.int32(size),)
    elif name == "gather":
        params["fill_value"] = size
    positions = np.arange(size, dtype=np.int32).reshape(x.shape)
    moved = np.asarray(equation.primitive.bind(positions, *others, **params))
    flat = g.reshape(x, (size,))
    if (moved == size).any():
        flat = g.concat([flat, np.array([np.nan if filler is None else filler], x.dtype)])
    return g.take(flat, moved)


def _product(g: Graph, a: Operand, b: Operand, summed: Any, paired: Any) -> Value:
    """With weights on the right, so that all the rows make one matrix product."""
    swapped = not isinstance(a, Value)
    sides = list(zip((a, b), summed, paired, strict=True))[:: -1 if swapped else 1]
    matrices, kept = [], []
    for number, (x, inner, shared) in enumerate(sides):
        free = [axis for axis in range(len(x.shape)) if axis not in (*inner, *shared)]
        groups = (free, inner) if number == 0 else (inner, free)
        lead = tuple(x.shape[axis] for axis in shared)
        sizes = [math.prod(x.shape[axis] for axis in group) for group in groups]
        ordered = _transpose(g, x, [*shared, *groups[0], *groups[1]])
        matrices.append(_reshape(g, ordered, (*lead, *sizes)))
        kept.append(tuple(x.shape[axis] for axis in free))
    result = g.op("MatMul", *matrices, shape=(*matrices[0].shape[:-1], matrices[1].shape[-1]))
    result = g.reshape(result, (*lead, *kept[0], *kept[1]))
    axes, start, middle = range(len(result.shape)), len(lead), len(lead) + len(kept[0])
    order = [*axes[:start], *axes[middle:], *axes[start:middle]]
    return g.transpose(result, order) if swapped else result


def _convolution(g: Graph, x: Value, kernel: Operand, shape: Shape, params: Any) -> Value:
    if isinstance(kernel, Value) or {*params["lhs_dilation"], params["batch_group_count"]} != {1}:
        raise Unsupported("a `conv_general_dilated` that is transposed, or has a computed kernel")
    given, weights, wanted = params["dimension_numbers"]
    x, out = g.transpose(x, given), tuple(shape[axis] for axis in wanted)
    result = g.op(
        "Conv",
        *(g.regroup(x, x.shape[1:]), kernel.transpose(weights)),
        shape=out[1:],
        kernel_shape=kernel.transpose(weights).shape[2:],
        strides=params["window_strides"],
        dilations=params["rhs_dilation"],
        group=params["feature_group_count"],
        pads=_pads(params["padding"]),
    )
    return g.transpose(g.regroup(result, out), np.argsort(wanted).tolist())


def _pool(g: Graph, x: Value, shape: Shape, name: str, params: Any) -> Value:
    """The axes that no window spans become the channels."""
    window, strides = params["window_dimensions"], params["window_strides"]
    axes = range(len(shape))
    pooled = [a for a in axes if (window[a], strides[a], *params["padding"][a]) != (1, 1, 0, 0)]
    if {*params["base_dilation"], *params["window_dilation"]} != {1} or len(pooled) > 3:
        raise Unsupported(f"a `{name}` that is dilated, or spans more than three axes")
    if not pooled:
        return x
    order = [*(axis for axis in axes if axis not in pooled), *pooled]
    channels = math.prod(shape[axis] for axis in order[: -len(pooled)])
    x = g.reshape(g.transpose(x, order), (channels, *(x.shape[axis] for axis in pooled)))
    pool = functools.partial(
        g.op,
        shape=(channels, *(shape[axis] for axis in pooled)),
        kernel_shape=[window[axis] for axis in pooled],
        strides=[strides[axis] for axis in pooled],
    )
    padding = [params["padding"][axis] for axis in pooled]
    if name == "reduce_window_max":
        x = pool("MaxPool", x, pads=_pads(padding))
    else:
        # Unity's Sentis ignores count_include_pad, so the zeros are added beforehand. It is set
        # all the same, since onnxruntime 1.20 folds them back into the pooling.
        if np.any(padding):
            sides = (side + sum(ends) for side, ends in zip(x.shape[1:], padding, strict=True))
            x = g.op("Pad", x, shape=(channels, *sides), pads=_pads([(0, 0), (0, 0), *padding]))
        x = g.affine(pool("AveragePool", x, count_include_pad=1), math.prod(window), 0)
    x = g.reshape(x, tuple(shape[axis] for axis in order))
    return g.transpose(x, np.argsort(order).tolist())


def _pads(padding: Sequence[tuple[int, int]]) -> list[int]:
    """All the starts, and then all the ends."""
    return [int(pair[end]) for end in (0, 1) for pair in padding]
