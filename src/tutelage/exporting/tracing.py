"""A JAX function as ONNX operators: JAX traces it, and each primitive is translated.

A trunk of your own is traced and translated operation by operation. That covers linear layers,
convolutions, pooling, normalisation, attention, the usual activations, arithmetic, slicing, and
`lax.scan`, which is unrolled.

Anything else is refused, with the names of the trunk and the operation. Examples are sorting,
`lax.cond`, `lax.while_loop`, transposed convolutions, integer arithmetic, and indices that depend
on the observation, as an embedding's do.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np
from jax.extend.core import Literal

from tutelage.core.errors import InputError, describe
from tutelage.exporting import primitives
from tutelage.exporting.graph import Graph, Operand, Shape, Value
from tutelage.exporting.primitives import Unsupported

CALLS = {
    "jit": "jaxpr",
    "closed_call": "call_jaxpr",
    "custom_jvp_call": "call_jaxpr",
    "custom_vjp_call": "call_jaxpr",
    "remat2": "jaxpr",
    "checkpoint": "jaxpr",
}
"""The primitives that merely call a program, and the parameter that holds it."""


def translate(g: Graph, function: Callable[..., Any], xs: Sequence[Operand], name: str) -> Value:
    """What a user's trunk, a function of one observation, gives for each row."""
    traced = jax.make_jaxpr(function)(*(jax.ShapeDtypeStruct(x.shape, x.dtype) for x in xs))
    try:
        (features,) = _run(g, traced, xs)
    except Unsupported as refusal:
        raise InputError(
            f"The trunk {name} cannot be exported: it uses {refusal}. Write that step with other "
            "operations, or act in Python with tutelage.load."
        ) from None
    return g.cast(g.rows(_operand(features)), np.float32)


def call(g: Graph, function: Callable[..., Any], *arguments: Any) -> Any:
    """What one of our own functions gives. It takes and gives pytrees of arrays with an axis of
    rows, which here are pytrees of operands."""
    operands, structure = jax.tree.flatten(arguments, is_leaf=lambda x: isinstance(x, Value))
    xs = [_reshaped(g, x, (1, *x.shape)) for x in operands]
    traced, results = jax.make_jaxpr(
        lambda *leaves: function(*jax.tree.unflatten(structure, leaves)), return_shape=True
    )(*(jax.ShapeDtypeStruct(x.shape, x.dtype) for x in xs))
    found = [_reshaped(g, x, x.shape[1:]) for x in map(_operand, _run(g, traced, xs))]
    return jax.tree.unflatten(jax.tree.structure(results), found)


def _reshaped(g: Graph, x: Operand, shape: Shape) -> Operand:
    if not math.prod(shape):
        return np.zeros(shape, x.dtype)
    return g.reshape(x, shape) if isinstance(x, Value) else x.reshape(shape)


def _run(g: Graph, program: Any, arguments: Sequence[Any]) -> list[Any]:
    jaxpr = getattr(program, "jaxpr", program)
    given = [*getattr(program, "consts", ()), *arguments]
    known = dict(zip([*jaxpr.constvars, *jaxpr.invars], given, strict=True))

    def read(variable: Any) -> Any:
        kind = variable.aval.dtype
        return np.asarray(variable.val, kind) if isinstance(variable, Literal) else known[variable]

    for equation in jaxpr.eqns:
        results = _apply(g, equation, list(map(read, equation.invars)))
        known.update(zip(equation.outvars, results, strict=True))
    return list(map(read, jaxpr.outvars))


def _apply(g: Graph, equation: Any, xs: list[Any]) -> list[Any]:
    """Whatever does not depend on the observation is computed now."""
    primitive, name = equation.primitive, equation.primitive.name
    if name in CALLS:
        return _run(g, equation.params[CALLS[name]], xs)
    kinds = [result.aval for result in equation.outvars]
    if kinds and not any(math.prod(kind.shape) for kind in kinds):  # ONNX cannot reshape these.
        return [np.zeros(kind.shape, kind.dtype) for kind in kinds]
    try:
        if not any(isinstance(x, Value) for x in xs):
            results = primitive.bind(*xs, **equation.params)
        elif name == "scan":
            results = _scan(g, equation, xs)
        else:
            results = primitives.translate(g, equation, list(map(_operand, xs)))
    except (Unsupported, InputError):
        raise
    except Exception as error:  # JAX is free to change a primitive's parameters.
        raise Unsupported(
            f"the operation `{name}` in an unknown form ({describe(error)})"
        ) from None
    return list(results) if primitive.multiple_results else [results]


def _scan(g: Graph, equation: Any, xs: list[Any]) -> list[Any]:
    """Unrolled, since few runtimes have loops."""
    jaxpr, length, reverse = (equation.params[name] for name in ("jaxpr", "length", "reverse"))
    body = getattr(jaxpr, "jaxpr", jaxpr)
    carried = _unstacked(equation.outvars, body.outvars)
    fixed = _unstacked(equation.invars, body.invars) - carried
    carry, sequences = xs[fixed : fixed + carried], xs[fixed + carried :]
    steps, order = [], -1 if reverse else 1
    for step in range(length)[::order]:
        items = [g.take(x, step) if isinstance(x, Value) else x[step] for x in sequences]
        results = _run(g, jaxpr, [*xs[:fixed], *carry, *items])
        carry = results[:carried]
        steps.append(list(map(_operand, results[carried:])))
    return [*carry, *(primitives.stack(g, each, 0) for each in zip(*steps[::order], strict=True))]


def _unstacked(outside: Sequence[Any], inside: Sequence[Any]) -> int:
    """How many of a scan's variables have no axis of steps, which its constants and carry lack.
    The parameters that say so differ between versions of JAX."""
    return sum(a.aval.ndim == b.aval.ndim for a, b in zip(outside, inside, strict=True))


def _operand(x: Any) -> Operand:
    return x if isinstance(x, Value) else np.asarray(x)
