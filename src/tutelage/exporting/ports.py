"""The names and types of the plain target's inputs and outputs, which both its forms share.

The file has opset 9. The first axis of every input and output is a batch of any size.

- `obs` is the observation as the environment gives it. It is float32, but uint8 for images of bytes
  and int64 for Discrete and MultiDiscrete.
- `action_mask` is an optional bool input for discrete actions. It has all choices side by side, and
  is true where a choice is allowed. A mask inside the observation is the input `action_mask_`, and
  applies unless `action_mask` is fed. A model with a chunk takes no mask.
- `noise` is a float32 input of a flow. Feed it a new standard normal number for each continuous
  action and, with `--algo flow`, for each choice. With `policy.chunk=H` its shape is (batch, H,
  ...). The model applies `policy.noise` itself.
- The output `action` is the greedy action in the environment's units. It is float32, but int64 for
  choices and whole numbers.

A Dict observation has an input for each key, named as the key, and a Tuple has `obs_0`, `obs_1` and
so on. Deeper parts are joined by `_`. The parts of an action are `action_KEY` or `action_0`. A name
that is already taken gains an underscore.

An optional input has a default, so onnxruntime lists it under `get_overridable_initializers()`, and
may log a harmless warning about it. The result of `export` names these as `optional_inputs`.

A graph cannot refuse its input as `policy.act` does. NaN passes through, and a mask that forbids a
whole branch gives that branch's first choice.
"""

import functools
import math
from collections.abc import Iterator, Sequence

import numpy as np
from gymnasium import spaces

from tutelage.core import frames, tree
from tutelage.core.actions import ActionCodec
from tutelage.core.batch import Action
from tutelage.core.conform import Layout
from tutelage.core.masks import ObservedMask
from tutelage.core.spaces import Space, is_image
from tutelage.exporting.graph import Graph, Shape, Value, floats
from tutelage.exporting.probes import Probe
from tutelage.nets.trained import Trained

MASK, NOISE = "action_mask", "noise"

MASK_IGNORED = (
    "The model chooses several actions at once, so it cannot obey the observation's mask."
)


def claim(name: str, taken: set[str]) -> str:
    """A name that is taken gains an underscore."""
    while not name or name in taken:
        name += "_"
    taken.add(name)
    return name


def names(layout: Layout, root: str, taken: set[str]) -> list[str]:
    """One for each leaf. An observation's keys stand alone."""
    prefix = () if root == "obs" and isinstance(layout.parts, dict) else (root,)
    places = (place for place, _ in tree.walk(layout.parts))
    return [claim("_".join(map(str, (*prefix, *place))), taken) for place in places]


def observation(g: Graph, layout: Layout, named: Sequence[str], window: Shape) -> list[Value]:
    """The inputs, with the cameras' own frames."""
    return [
        g.input(name, (*window, *(space.shape or ())), _input_type(space))
        for name, space in zip(named, layout.outer.leaves, strict=True)
    ]


def resized(g: Graph, layout: Layout, inputs: Sequence[Value]) -> list[Value]:
    """As `core.frames.resized` gives them."""
    leaves = list(inputs)
    for number, old in layout.recorded.items():
        x, space = leaves[number], layout.leaves[number]
        steps = frames.steps_between(old, space.shape or ())
        for axis, (places, weights, _) in steps:
            along, shape = axis + len(x.shape) - len(old), (-1, *[1] * (len(old) - axis - 1))
            taps = (
                g.affine(g.cast(g.take(x, at, along), np.float32), weight.reshape(shape), 0)
                for at, weight in zip(places, weights, strict=True)
            )
            x = functools.reduce(functools.partial(g.op, "Add"), list(taps))
        total, whole = math.prod(taps.total for _, taps in steps), np.dtype(space.dtype).kind != "f"
        x = g.op("Div", g.affine(x, 1, whole * total / 2), floats(total))
        leaves[number] = g.op("Floor", x) if whole else x
    return leaves


def allowed(
    g: Graph, codec: ActionCodec, observed: ObservedMask | None, leaves: Sequence[Value]
) -> Value:
    """1 for each allowed choice. The observation's mask holds unless another is given."""
    width = sum(codec.branches)
    mask = g.input(MASK, (width,), np.bool_, default=observed is None)
    # The default is a single row, which must be repeated before anything is computed from it.
    given = g.op("Where", mask, floats(1), g.rows(floats(np.zeros(width))))
    if observed is None:
        return given
    pieces = [g.reshape(leaves[n], (math.prod(leaves[n].shape),)) for n in observed.leaves]
    held = g.clip(g.op("Abs", g.concat([g.cast(x, np.float32) for x in pieces])), 0, 1)
    count = g.op("MatMul", given, floats(np.ones((width, 1))), shape=(1,))
    absent = g.affine(g.clip(count, 0, 1), -1, 1)
    return g.op("Add", given, g.op("Mul", absent, g.op("Ceil", held)))


def action(g: Graph, codec: ActionCodec, parts: dict[bool, Value], chunk: Shape) -> Iterator[Value]:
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


def feed(
    leaves: Sequence[Value], observed: ObservedMask | None, probe: Probe
) -> dict[str, np.ndarray]:
    """A probe's observations, and its mask unless the default says the same."""
    given = {
        x.name: leaf.reshape(len(leaf), *x.shape).astype(x.dtype)
        for x, leaf in zip(leaves, probe.given, strict=True)
    }
    return given if probe.mask.all() and not observed else given | {MASK: probe.mask}


def read(codec: ActionCodec, leaves: Sequence[np.ndarray], chunk: int) -> Action:
    """The leaves of the action side by side, and the actions of a chunk one after another."""
    rows = len(leaves[0])
    steps = [
        leaf.reshape(rows * chunk, *(space.shape or ()))
        for leaf, space in zip(leaves, codec.layout.leaves, strict=True)
    ]
    separate = codec.separate(codec.layout.join(steps))
    return Action(*(part.reshape(rows, chunk * part.shape[1]) for part in separate))


def _input_type(space: Space) -> type:
    if isinstance(space, spaces.Discrete | spaces.MultiDiscrete):
        return np.int64
    return np.uint8 if is_image(space) and space.dtype == np.uint8 else np.float32


def noise_shape(trained: Trained) -> tuple[int, ...]:
    """An equal share of a flow's noise for each step of a chunk."""
    chunk, width = trained.blueprint.form.chunk, trained.networks.actor.noise_width
    return (chunk, width // chunk) if chunk > 1 else (width,)
