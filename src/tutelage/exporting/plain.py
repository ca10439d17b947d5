"""The plain target: observations in and actions out, both as the environment has them."""

import math
from collections.abc import Iterator

import numpy as np
from gymnasium import spaces

from tutelage.core import tree
from tutelage.core.actions import ActionCodec
from tutelage.core.batch import Action
from tutelage.core.conform import Layout
from tutelage.core.masks import ObservedMask
from tutelage.core.spaces import Space, is_image
from tutelage.exporting.graph import Graph, Shape, Value, floats
from tutelage.exporting.network import Network
from tutelage.exporting.probes import Draft, Probe
from tutelage.nets.trained import Trained

MASK, NOISE = "action_mask", "noise"


def draft(trained: Trained) -> Draft:
    blueprint, taken = trained.blueprint, {MASK, NOISE}
    layout, codec, form = blueprint.observations, blueprint.actions, blueprint.form
    outputs = list(_names(codec.layout, "action", taken))
    inputs = list(_names(layout, "obs", taken))
    window, chunk = ((size,) if size > 1 else () for size in (form.window, form.chunk))
    g = Graph([*taken])
    leaves = [
        g.input(name, (*window, *(space.shape or ())), _input_type(space))
        for name, space in zip(inputs, layout.leaves, strict=True)
    ]
    frames = [[g.take(x, n) if window else x for x in leaves] for n in range(form.window)]
    network, whole = Network(g, trained, frames), form.outputs(codec)
    parts: dict[bool, Value] = {}
    observed = ObservedMask.find(layout, codec)
    if codec.dimensions:
        noise = None
        if form.head == "flow":
            noise = g.input(NOISE, (*chunk, codec.dimensions), np.float32)
            noise = g.reshape(noise, (whole.dimensions,))
        x = g.affine(network.continuous(noise), whole.scale, whole.centre)
        parts[True] = g.reshape(g.clip(x, whole.low, whole.high), (*chunk, codec.dimensions))
    if codec.branches:
        x = network.discrete(None if chunk else _allowed(g, codec, observed, frames[-1]))
        x = g.op("Add", x, whole.starts) if whole.starts.any() else x
        parts[False] = g.reshape(x, (*chunk, len(codec.branches)))
    for name, x in zip(outputs, _assemble(g, codec, parts, chunk), strict=True):
        g.output(name, x)

    def feed(probe: Probe) -> dict[str, np.ndarray]:
        given = {
            x.name: leaf.reshape(len(leaf), *x.shape).astype(x.dtype)
            for x, leaf in zip(leaves, probe.leaves, strict=True)
        }
        noise = probe.noise.reshape(len(probe.noise), *chunk, codec.dimensions)
        return (
            given
            | {NOISE: noise}
            | ({} if probe.mask.all() and not observed else {MASK: probe.mask})
        )

    def read(found: dict[str, np.ndarray], probe: Probe) -> Action:
        rows = len(probe.quiet)
        steps = [
            found[name].reshape(rows * form.chunk, *(space.shape or ()))
            for name, space in zip(outputs, codec.layout.leaves, strict=True)
        ]
        separate = codec.separate(codec.layout.join(steps))
        return Action(*(part.reshape(rows, form.chunk * part.shape[1]) for part in separate))

    names = {"inputs": layout.join(inputs), "outputs": codec.layout.join(outputs)}
    unheeded = (
        "The model chooses several actions at once, so it cannot obey the observation's mask."
    )
    return Draft(g, feed, read, names, [unheeded] if observed and chunk else [])


def _allowed(
    g: Graph, codec: ActionCodec, observed: ObservedMask | None, leaves: list[Value]
) -> Value:
    """1 for each allowed choice. The observation's mask holds unless another is given."""
    width = sum(codec.branches)
    mask = g.input(MASK, (width,), np.bool_, default=observed is None)
    if observed is None:
        return g.cast(mask, np.float32)
    # The default is a single row, which must be repeated before anything is computed from it.
    given = g.op("Where", mask, floats(1), g.rows(floats(np.zeros(width))))
    pieces = [g.reshape(leaves[n], (math.prod(leaves[n].shape),)) for n in observed.leaves]
    held = g.clip(g.op("Abs", g.concat([g.cast(x, np.float32) for x in pieces])), 0, 1)
    count = g.op("MatMul", given, floats(np.ones((width, 1))), shape=(1,))
    absent = g.affine(g.clip(count, 0, 1), -1, 1)
    return g.op("Add", given, g.op("Mul", absent, g.op("Ceil", held)))


def _names(layout: Layout, root: str, taken: set[str]) -> Iterator[str]:
    """An observation's keys stand alone. A name that is taken gains an underscore."""
    for place, _ in tree.walk(layout.parts):
        keyed = root == "obs" and isinstance(layout.parts, dict)
        name = "_".join(map(str, place if keyed else (root, *place)))
        while not name or name in taken:
            name += "_"
        taken.add(name)
        yield name


def _input_type(space: Space) -> type:
    if isinstance(space, spaces.Discrete | spaces.MultiDiscrete):
        return np.int64
    return np.uint8 if is_image(space) and space.dtype == np.uint8 else np.float32


def _assemble(
    g: Graph, codec: ActionCodec, parts: dict[bool, Value], chunk: Shape
) -> Iterator[Value]:
    """Each leaf of the action, cut from the continuous part (True) or the discrete one."""
    used = {True: 0, False: 0}
    for space in codec.layout.leaves:
        is_box, shape = isinstance(space, spaces.Box), (*chunk, *(space.shape or ()))
        start, size = used[is_box], math.prod(space.shape or ())
        used[is_box] += size
        if not size:
            yield g.rows(np.zeros(shape, np.float32 if is_box else np.int64))
            continue
        x = g.reshape(g.cut(parts[is_box], start, start + size, axis=len(chunk)), shape)
        if is_box and np.dtype(space.dtype).kind != "f":
            x = g.cast(g.op("Floor", g.op("Add", x, floats(0.5))), np.int64)
        yield x
