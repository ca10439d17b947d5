"""Our own layers as ONNX operators. Each function mirrors one in `nets`."""

import functools
import itertools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from tutelage.core import registry
from tutelage.core.form import is_vector
from tutelage.core.frames import is_channels_first
from tutelage.exporting import tracing
from tutelage.exporting.graph import Graph, Operand, Value, floats
from tutelage.maths.distributions import FORBIDDEN
from tutelage.nets import chunk_flow, flow
from tutelage.nets.layers import MLP, NORM_FLOOR, Convolution, Dense, LayerNorm
from tutelage.nets.normalizer import CLIP
from tutelage.nets.picker import Picker
from tutelage.nets.trained import Trained
from tutelage.nets.trunk import PACE, Camera, Sensor, UserTrunk

LEAK = 0.01


class Network:
    """The Actor, from raw observations to actions in the policy's own units."""

    def __init__(
        self,
        g: Graph,
        trained: Trained,
        leaves: Sequence[Value],
        scaled: bool = False,
        actions: Value | None = None,
        memory: Value | None = None,
    ) -> None:
        """`leaves` are those of a History's frames, and `actions` and `memory` its other fields.
        With `scaled`, images come with white at 1 already."""
        self._g, self._actor = g, trained.networks.actor
        features = _trunk(g, trained, leaves, scaled)
        if actions is not None:
            features = g.concat([features, actions])
        if (lens := self._actor.lens) is not None:
            features = _dense(g, features, lens.weight, np.zeros(len(lens.weight)))
        seen = features
        self.memory: Value | None = None
        """The recurrent state after the step."""
        if (cell := self._actor.memory) is not None:
            self.memory = tracing.call(g, cell, features, memory)
            features = g.concat([features, tracing.call(g, cell.output, self.memory)])
        self._hidden = _mlp(g, self._actor.body, features)
        if lens is not None:
            self._hidden = tracing.call(g, lens.for_head, self._hidden, seen)
        self._noise_scale = trained.blueprint.form.noise
        self._drawn: list[tuple[Operand, Value]] = []

    @property
    def noise_width(self) -> int:
        return self._actor.noise_width

    def continuous(self, noise: Operand | None) -> Value:
        """Not yet clipped. A flow needs `noise`, which is standard normal."""
        g, bounded = self._g, np.array(self._actor.bounded)
        if self._actor.flow is not None:
            return g.cut(self._draw(noise), 0, len(bounded))
        location = self._head(slice(len(bounded)))
        if self._actor.lens is not None or not bounded.any():
            return location
        if bounded.all():
            return g.op("Tanh", location)
        return g.op("Where", bounded, g.op("Tanh", location), location)

    def discrete(self, allowed: Value | None, noise: Operand | None) -> Value:
        """The best of each branch, counted from 0, among those for which `allowed` is 1."""
        return self._g.concat([self._g.argmax(scores) for scores in self.scores(allowed, noise)])

    def scores(self, allowed: Value | None, noise: Operand | None) -> list[Value]:
        """The logits of each branch, masked."""
        g, dimensions = self._g, len(self._actor.bounded)
        if self._actor.flow_size is None:
            scores = self._head(slice(dimensions, None))
        else:
            scores = g.cut(self._draw(noise), dimensions, self.noise_width)
        if allowed is not None:
            scores = g.op("Add", scores, g.affine(allowed, -FORBIDDEN, FORBIDDEN))
        edges = itertools.pairwise(np.cumsum((0, *self._actor.branches)).tolist())
        return [g.cut(scores, start, stop) for start, stop in edges]

    def _draw(self, noise: Operand | None) -> Value:
        """Once for each noise, though both kinds of action may come of it."""
        g, head = self._g, self._actor.flow
        assert noise is not None and head is not None
        for given, drawn in self._drawn:
            if given is noise:
                return drawn
        start = g.affine(g.rows(noise), self._noise_scale, 0)
        if isinstance(head, flow.Flow):
            drawn = _flow(g, head, self._hidden, start)
        elif (picker := self._actor.picker) is None:
            drawn = _chunk_flow(g, head, self._hidden, start)
        else:
            drawn = _picked(g, picker, head, self._actor.bounded, self._hidden, start)
        self._drawn.append((noise, drawn))
        return drawn

    def _head(self, columns: slice) -> Value:
        weight, bias = floats(self._actor.head.weight), floats(self._actor.head.bias)
        return _dense(self._g, self._hidden, weight[:, columns], bias[columns])


def recall(g: Graph, trained: Trained, frames: Sequence[Sequence[Value]]) -> list[Value]:
    """The leaves that a Network takes, from those of each frame of a window, the oldest first."""
    moving = list(map(is_vector, trained.blueprint.observations.leaves))
    past = [
        g.op("Sub", b, a) if moves else a
        for older, newer in itertools.pairwise(frames)
        for a, b, moves in zip(older, newer, moving, strict=True)
    ]
    return [*past, *frames[-1]]


def _trunk(g: Graph, trained: Trained, leaves: Sequence[Value], scaled: bool) -> Value:
    trunk, (shifts,) = trained.networks.actor.trunk, trained.statistics.normalizer()
    sensed = [
        _sense(g, x, sensor, shift, Sensor.of(space).white if scaled else 1)
        for x, space, sensor, shift in zip(
            leaves, trained.blueprint.inputs.leaves, trunk.sensors, shifts, strict=True
        )
    ]
    if isinstance(trunk, UserTrunk):
        module, join = trunk.module.whole(), trained.blueprint.inputs.join
        name = registry.name_of(trained.blueprint.trunk)
        return tracing.translate(g, lambda *xs: module(join(list(xs))), sensed, name)
    features: list[Operand] = []
    for number, (x, camera) in enumerate(zip(sensed, trunk.cameras, strict=True)):
        if not isinstance(x, Value):
            continue
        if isinstance(camera, Camera):
            features.append(_camera(g, camera, x))
        elif trunk.sensors[number].is_image:
            features.append(tracing.call(g, functools.partial(trunk.features, number), x))
        else:
            features.append(g.reshape(x, (math.prod(x.shape),)))
    return g.concat(features or [floats([])])


def _sense(g: Graph, x: Value, sensor: Sensor, shift: np.ndarray | None, unit: float) -> Operand:
    """An image comes divided by `unit`."""
    if not math.prod(sensor.shape):
        return np.zeros(sensor.shape, np.float32)
    if sensor.branches:
        return _one_hot(g, x, sensor.branches)
    x = g.cast(x, np.float32)
    if shift is not None:
        # Folded into the weights, a mean near 1000 would cost three digits, and the clip its place.
        return g.clip(g.op("Div", g.op("Sub", x, floats(shift[0])), floats(shift[1])), -CLIP, CLIP)
    x = g.op("Sub", x, floats(sensor.black / unit)) if sensor.black else x
    span = (sensor.white - sensor.black) / unit
    return x if span == 1 else g.op("Div", x, floats(span))


def _one_hot(g: Graph, x: Value, branches: Sequence[tuple[int, int]]) -> Value:
    values = np.concatenate([start + np.arange(count) for start, count in branches])
    columns = np.repeat(np.arange(len(branches)), [count for _, count in branches])
    repeated = g.take(g.reshape(x, (len(branches),)), columns)
    distance = g.op("Abs", g.cast(g.op("Sub", repeated, values.astype(x.dtype)), np.float32))
    return g.less(distance, floats(0.5))


def _camera(g: Graph, camera: Camera, x: Value) -> Value:
    if len(x.shape) == 2:
        x = g.reshape(x, (1, *x.shape))
    elif not is_channels_first(x.shape):
        x = g.transpose(x, (2, 0, 1))
    # Axis by axis, since one long sum in float32 drifts.
    brightness = x
    for axis in (2, 1, 0):
        shape = (*x.shape[:axis], *[1] * (3 - axis))
        brightness = g.op("ReduceMean", brightness, shape=shape, axes=[axis + 1])
    x = g.op("Sub", x, brightness)
    for convolution in camera.convolutions:
        x = g.op("LeakyRelu", _convolution(g, convolution, x), alpha=LEAK)
    # The dense layer's rows go by pixel and then by channel, and ONNX has channels first.
    size = math.prod(x.shape)
    rows = np.arange(size).reshape(-1, x.shape[0]).T.ravel()
    weight, bias = floats(camera.dense.weight)[[*rows, size]], floats(camera.dense.bias)
    x = g.concat([g.reshape(x, (size,)), g.affine(g.reshape(brightness, (1,)), 10, -5)])
    return g.op("LeakyRelu", _dense(g, x, PACE * weight, PACE * bias), alpha=LEAK)


def _convolution(g: Graph, layer: Convolution, x: Value) -> Value:
    s, (channels, height, width) = layer.stride, x.shape
    cells = floats(layer.kernel.weight).reshape(2, 2, s, s, channels, -1)
    kernel = cells.transpose(5, 4, 0, 2, 1, 3).reshape(-1, channels, 2 * s, 2 * s)
    return g.op(
        "Conv",
        *(x, kernel, floats(layer.kernel.bias)),
        shape=(len(kernel), height // s - 1, width // s - 1),
        kernel_shape=[2 * s, 2 * s],
        strides=[s, s],
    )


def _dense(g: Graph, x: Value, weight: Any, bias: Any) -> Value:
    if x.shape == (0,):
        return g.rows(floats(bias))
    return g.op("Gemm", x, floats(weight), floats(bias), shape=(len(bias),))


def _mlp(g: Graph, mlp: MLP, x: Value, last_input: float | None = None) -> Value:
    """A `last_input`, which is the same for all rows, is folded into the first bias."""
    for linear, norm in itertools.zip_longest(mlp.linear, mlp.norms):
        weight, bias = floats(linear.weight), floats(linear.bias)
        if last_input is not None and linear is mlp.linear[0]:
            weight, bias = weight[:-1], bias + last_input * weight[-1]
        x = _dense(g, x, weight, bias)
        x = x if norm is None else _layer_norm(g, norm, x)
        if mlp.layers.activation == "silu":
            x = _silu(g, x)
        else:
            x = g.op(mlp.layers.activation.capitalize(), x)
    return x


def _silu(g: Graph, x: Value) -> Value:
    return g.op("Mul", x, g.op("Sigmoid", x))


def _rms_norm(g: Graph, x: Value) -> Value:
    square = g.op("ReduceMean", g.op("Mul", x, x), shape=(1,), axes=[1])
    return g.op("Div", x, g.op("Sqrt", g.affine(square, 1, NORM_FLOOR)))


def _layer_norm(g: Graph, norm: LayerNorm, x: Value) -> Value:
    centred = g.op("Sub", x, g.op("ReduceMean", x, shape=(1,), axes=[1]))
    return g.affine(_rms_norm(g, centred), floats(norm.gain), floats(norm.bias))


def _chunk_flow(g: Graph, head: chunk_flow.ChunkFlow, features: Value, x: Value) -> Value:
    """The features and the time do not change along the flow, so their part of the first layer is
    worked out apart."""

    def layer(dense: Dense, x: Value) -> Value:
        return _dense(g, x, dense.weight, dense.bias)

    edges = np.cumsum([len(head.prior.weight), head.noise_width])
    of_features, of_x, of_time = np.split(floats(head.first.weight), edges)
    seen = _dense(g, features, of_features, head.first.bias)
    for step in range(chunk_flow.STEPS):
        clock = chunk_flow.FREQUENCIES[0] * step / chunk_flow.STEPS
        bias = np.concatenate([np.sin(clock), np.cos(clock)]) @ of_time
        hidden = g.op("Add", seen, _dense(g, x, of_x, bias))
        for inner, outer in head.blocks:
            hidden = g.op("Add", hidden, layer(outer, _silu(g, layer(inner, _rms_norm(g, hidden)))))
        end, share = layer(head.last, _rms_norm(g, hidden)), 1 / (chunk_flow.STEPS - step)
        x = g.op("Add", g.affine(x, 1 - share, 0), g.affine(end, share, 0))
    guess = _dense(g, features, head.prior.weight, head.prior.bias)
    return g.op("Add", guess, g.affine(x, floats(head.prior.scale), 0))


def _picked(
    g: Graph,
    picker: Picker,
    head: chunk_flow.ChunkFlow,
    bounded: Sequence[bool],
    features: Value,
    noise: Value,
) -> Value:
    """The proposals become rows of their own, so that they share each matrix product."""

    def marked(scores: Value) -> Value:
        return _one_hot(g, g.argmax_as_float(scores), [(0, scores.shape[0])])

    count, width = picker.offsets.shape
    starts = g.op("Add", g.reshape(noise, (1, width)), floats(picker.offsets))
    features = g.regroup(g.concat([features] * count), features.shape)
    drawn = _chunk_flow(g, head, features, g.regroup(starts, (width,)))

    limit = np.where(bounded, 1, np.inf)
    numbers = [g.clip(g.cut(drawn, 0, len(limit)), -limit, limit)] if len(limit) else []
    for start, stop in itertools.pairwise(np.cumsum((len(limit), *head.branches)).tolist()):
        numbers.append(marked(g.cut(drawn, start, stop)))
    guess = _dense(g, features, head.prior.weight, head.prior.bias)
    left = g.affine(g.op("Sub", g.concat(numbers), guess), 1 / floats(head.prior.scale), 0)
    seen = g.concat([features, g.take(left, picker.columns)])
    pairs = zip(picker.critics.bodies, picker.critics.heads, strict=True)
    values = [_dense(g, _mlp(g, body, seen), last.weight, last.bias) for body, last in pairs]
    add = functools.partial(g.op, "Add")
    best = marked(g.regroup(functools.reduce(add, values), (count,)))
    kept = g.regroup(g.op("Mul", drawn, g.regroup(best, (1,))), (count * width,))
    return functools.reduce(add, (g.cut(kept, n * width, (n + 1) * width) for n in range(count)))


def _flow(g: Graph, head: flow.Flow, hidden: Value, x: Value) -> Value:
    weight, bias = floats(head.head.weight) / flow.STEPS, floats(head.head.bias) / flow.STEPS
    for step in range(flow.STEPS):
        inner = _mlp(g, head.body, g.concat([hidden, x]), last_input=step / flow.STEPS)
        x = g.op("Add", x, _dense(g, inner, weight, bias))
    return x
