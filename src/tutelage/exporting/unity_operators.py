"""A graph that keeps to the operators of ML-Agents' own models, by rewriting the others."""

import math
from typing import Any

import numpy as np

from tutelage.exporting.graph import Graph, Operand, Shape, Value, floats

OPERATORS = frozenset((
    "Add", "ArgMax", "Clip", "Concat", "Constant", "Conv", "Div", "Exp", "Gemm", "Identity", "LSTM",
    "LeakyRelu", "Log", "Mul", "Multinomial", "RandomNormalLike", "Reshape", "Sigmoid", "Slice",
    "Softmax", "Squeeze", "Sub", "Transpose",
))  # fmt: skip

STEEP = 1e30
"""The slope with which a clip stands in for a comparison."""

MAX_SELECTION = 1_000_000
"""How many entries a matrix may have that stands in for a Gather."""


class UnityGraph(Graph):
    """It covers all that our own networks use. A user's trunk may bring other operators."""

    def __init__(self, memory_input: str, size: int) -> None:
        super().__init__()
        self.memory = self.reshape(self.input(memory_input, (1, size), np.float32), (size,))

    def op(
        self, kind: str, /, *xs: Operand, shape: Shape | None = None, dtype: Any = None, **more: Any
    ) -> Value:
        rewritten = None
        if kind not in OPERATORS and (dtype or xs[-1].dtype) == np.float32:
            rewritten = self._rewrite(kind, xs, shape, more)
        return rewritten or super().op(kind, *xs, shape=shape, dtype=dtype, **more)

    def rows(self, x: Operand) -> Value:
        if isinstance(x, Value) or x.dtype != np.float32:
            return super().rows(x)
        zero = self.op("Mul", self.cut(self.memory, 0, 1), floats(0))
        return self.op("Add", self.reshape(zero, (1,) * x.ndim), x)

    def less(self, a: Operand, b: Operand) -> Value:
        return self.clip(self.affine(self.clip(self.op("Sub", b, a), 0, 1), STEEP, 0), 0, 1)

    def argmax_as_float(self, x: Value) -> Value:
        (count,) = x.shape
        is_best = self.affine(self.less(x, self._largest(x)), -1, 1)
        from_the_end = self._largest(self.affine(is_best, count - np.arange(count), 0))
        return self.affine(from_the_end, -1, count)

    def as_index(self, x: Value, count: int) -> Value:
        """A float that is a whole number below `count`, as an int64."""
        distance = self.op("Abs", self.op("Sub", x, floats(np.arange(count))))
        return self.argmax(self.affine(distance, -1, 0))

    def _rewrite(
        self, kind: str, xs: tuple[Any, ...], shape: Any, attributes: dict[str, Any]
    ) -> Value | None:
        x = xs[0]
        match kind:
            case "Neg":
                return self.affine(x, -1, 0)
            case "Relu":
                return self.clip(x, 0, np.inf)
            case "Abs":
                return self.op("Sub", self.clip(x, 0, np.inf), self.clip(x, -np.inf, 0))
            case "Elu":
                below = self.affine(self.op("Exp", self.clip(x, -np.inf, 0)), 1, -1)
                return self.op("Add", self.clip(x, 0, np.inf), below)
            case "Tanh":
                return self.affine(self.op("Sigmoid", self.affine(x, 2, 0)), 2, -1)
            case "Sqrt":
                return self.op("Exp", self.affine(self.op("Log", x), 0.5, 0))
            case "Max" | "Min":
                return self._extreme(kind == "Max", *xs)
            case "Where" if [isinstance(each, Value) for each in xs] == [False, True, True]:
                # A constant branch is often NaN or infinity, which a zero flag would not remove.
                return self._either(floats(x), *xs[1:])
            case "MatMul" if not isinstance(xs[1], Value) and xs[1].ndim == 2:
                return self._times(x, xs[1], shape)
            case "ReduceMean" if math.prod(x.shape[attributes["axes"][0] :]) == 1:
                count = x.shape[attributes["axes"][0] - 1]
                return self._times(x, np.full((count, 1), 1 / count), shape)
            case "Gather" if len(x.shape) == 1 and x.shape[0] * xs[1].size <= MAX_SELECTION:
                return self._times(x, np.arange(x.shape[0])[:, None] == xs[1].ravel(), shape)
        return None

    def _times(self, x: Value, matrix: np.ndarray, shape: Shape) -> Value:
        """The product along the last axes. Gemm takes only two, so the others join the batch's."""
        inner, outer = matrix.shape
        x = x if x.shape == (inner,) else self.regroup(x, (inner,))
        x = self.op("Gemm", x, floats(matrix), floats(np.zeros(outer)), shape=(outer,))
        return x if x.shape == tuple(shape) else self.regroup(x, shape)

    def _extreme(self, largest: bool, a: Any, b: Any) -> Value:
        """Choosing by a flag is exact, where a + max(b − a, 0) would round."""
        if not isinstance(a, Value):
            a, b = b, a
        if not isinstance(b, Value):
            b = np.nan_to_num(b, nan=np.nan)  # Zero times an infinite bound would be NaN.
            if np.all(b == b.max()) and np.broadcast_shapes(a.shape, b.shape) == a.shape:
                return self.clip(a, *((b.max(), np.inf) if largest else (-np.inf, b.max())))
        return self._either(self.less(a, b) if largest else self.less(b, a), b, a)

    def _either(self, flag: Operand, these: Operand, others: Operand) -> Value:
        def times(a: Operand, b: Operand) -> Operand:
            if isinstance(a, Value) or isinstance(b, Value):
                return self.op("Mul", a, b)
            return floats(a * b)

        opposite = self.affine(flag, -1, 1) if isinstance(flag, Value) else 1 - flag
        return self.op("Add", times(flag, these), times(opposite, others))

    def _largest(self, x: Value) -> Value:
        """Of a vector, by halving it. The halves of an odd one share its middle."""
        while (count := x.shape[0]) > 1:
            half = (count + 1) // 2
            x = self.op("Max", self.cut(x, 0, half), self.cut(x, count - half, count))
        return x
