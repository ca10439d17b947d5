"""The Unity target: the inputs, outputs and constants of ML-Agents' models of version 3.

With `--target unity` the file is laid out as ML-Agents' own models are. **These files have not been
run in Unity itself.** Their names, shapes, types and opset were compared with models that
`mlagents` 1.1.0 exported, for continuous, discrete, mixed and camera agents without memory. The
stateful form follows ML-Agents' layout for memory, and has been run only in onnxruntime.

- The inputs `obs_0`, `obs_1` and so on are the sensors in their order, with a Dict's keys sorted. A
  sensor of three axes has the shape (batch, channels, height, width), however it was recorded.
  Cameras and compressed sensors run from 0 to 1, and other sensors keep their values. Outside a
  `.demo`, three axes of bytes from 0 to 255 count as a compressed sensor.
- The input `action_masks` is for discrete actions, and is 1 where a choice is allowed.
- The outputs `continuous_actions` and `deterministic_continuous_actions` run from -1 to 1, so your
  agent must restore any other bounds. Unbounded actions keep their units.
- The outputs `discrete_actions` and `deterministic_discrete_actions` have one index for each
  branch, counted from 0.
- A stateful model has its whole state in `recurrent_in` and `recurrent_out`, of the shape (batch,
  1, `memory_size`).
- The constant `version_number` is 3, and `memory_size` is the size of the state, or 0.
  `continuous_action_output_shape` and `discrete_action_output_shape` give the sizes of the actions.

Both kinds of output give the greedy action, where ML-Agents' own models sample. A flow is the
exception: it draws its noise inside the graph, and its deterministic output starts from zero noise.
A recorded sensor of size 0 stays an input, as in ML-Agents, so the agent must still have it. The
export warns of that, and of every unit that your agent must convert. A policy that resizes its
cameras cannot be exported for Unity.

Unity hands a model one observation and takes one action, so a window or a chunk is carried in the
agent's memory, like a recurrent state. In such a stateful model:

- A step is one decision of the agent. There is no `previous_action`, so the model's own last action
  counts.
- Only the operators of ML-Agents' own models are used. If a trunk of your own needs others, a
  warning names them.
- With a chunk, `action_masks` is an input but is ignored, and the export warns of it.
- A flow's sampled and deterministic outputs each keep a state, which doubles `memory_size` and the
  work of a step.
- A window of camera images makes the memory large, since it holds a float for each value of each
  earlier frame.
"""

import math
from collections.abc import Callable
from typing import TypeAlias

import numpy as np
from gymnasium import spaces

from tutelage.core.actions import ActionCodec
from tutelage.core.batch import Action
from tutelage.core.errors import InputError
from tutelage.core.form import Form
from tutelage.core.spaces import Space, is_image, summary
from tutelage.data.formats.unity import sensors as unity_sensors
from tutelage.exporting import stepping
from tutelage.exporting.graph import Graph, Operand, Shape, Value, floats
from tutelage.exporting.network import Network
from tutelage.exporting.probes import DRAWN_NOISE, Draft, Probe, State
from tutelage.exporting.unity_operators import OPERATORS, UnityGraph
from tutelage.nets.trained import Trained
from tutelage.nets.trunk import Sensor

VERSION = 3
MASKS, MEMORY_IN, MEMORY_OUT = "action_masks", "recurrent_in", "recurrent_out"

NamedSensor: TypeAlias = tuple[str, unity_sensors.Sensor, Space]


def draft(trained: Trained, stateful: bool) -> Draft:
    blueprint = trained.blueprint
    layout, codec, form = blueprint.observations, blueprint.actions, blueprint.form
    if layout.recorded:
        raise InputError(
            "This policy resizes its cameras' frames, which a model for Unity cannot do. Train "
            "it with data.options.image_size=null, and make the cameras smaller in the game."
        )
    # The same sensors as in a .demo that we write.
    sensors = unity_sensors.of(
        layout.join([np.empty((0, *(s.shape or ())), s.dtype) for s in layout.leaves])
    )
    names = [f"obs_{number}" for number in range(len(sensors))]
    each = list(zip(names, sensors, layout.leaves, strict=True))
    # Unity does not tell a model which of its two outputs it takes. Those of a flow head differ,
    # so each has a carry of its own: first the sampled one's, then the deterministic one's.
    width, has_two = sum(blueprint.step.widths), form.head == "flow"
    size = width * (2 if has_two else 1)
    g = _stateful(trained, each, size) if stateful else _stateless(trained, each)

    def feed(probe: Probe) -> dict[str, np.ndarray]:
        given = {MASKS: floats(probe.mask[:, : sum(codec.branches)]), DRAWN_NOISE: probe.noise}
        for (name, sensor, space), leaf in zip(each, probe.leaves, strict=True):
            given[name] = sensor.laid_out(floats(leaf[:, 0]) / _white(sensor, space))
        if probe.past is not None:
            carry, quiet = probe.past.carry, probe.quiet[:, None]
            memory = np.hstack([carry * ~quiet, carry * quiet]) if has_two else carry
            given[MEMORY_IN] = memory[:, None]
        return given

    def read_carry(found: dict[str, np.ndarray], probe: Probe) -> np.ndarray:
        memory = found[MEMORY_OUT][:, 0]
        return np.where(probe.quiet[:, None], memory[:, -width:], memory[:, :width])

    def read(found: dict[str, np.ndarray], probe: Probe) -> Action:
        def actions(kind: str) -> np.ndarray:
            if f"{kind}_actions" not in found:
                return np.zeros((len(probe.quiet), 0), int)
            steady, drawn = found[f"deterministic_{kind}_actions"], found[f"{kind}_actions"]
            return np.where(probe.quiet[:, None], steady, drawn)

        x = actions("continuous")
        x = np.where(codec.bounded, codec.centre + codec.scale * x, x)
        return Action(x, actions("discrete") + codec.starts)

    warnings = [*_sensor_warnings(each), *_action_warnings(codec, form)]
    if stateful and (others := sorted(g.operators() - OPERATORS)):
        warnings.append(
            f"The trunk needs operators that ML-Agents' own models lack: {', '.join(others)}. "
            "Check that your version of Unity runs them."
        )
    state = State(size, read_carry, takes_previous_action=False) if stateful else None
    return Draft(g, feed, read, {"inputs": layout.join(names)}, warnings, state)


def _stateless(trained: Trained, sensors: list[NamedSensor]) -> Graph:
    g, codec = Graph(), trained.blueprint.actions
    network = Network(g, trained, [_sensor(g, *one, scaled=True) for one in sensors], scaled=True)
    _write_constants(g, memory_size=0)
    noises: list[Operand] = [np.zeros(network.noise_width, np.float32)]
    if trained.blueprint.form.head == "flow":
        noises.insert(0, _noise(g, network))
    if codec.dimensions:
        actions = [_in_units(g, codec, network.continuous(noise)) for noise in noises]
        _write_actions(g, "continuous", actions[0], actions[-1], codec.dimensions)
    if codec.branches:
        masks = g.input(MASKS, (sum(codec.branches),), np.float32)
        actions = [network.discrete(masks, noise) for noise in noises]
        _write_actions(g, "discrete", actions[0], actions[-1], codec.branches)
    return g


def _stateful(trained: Trained, sensors: list[NamedSensor], size: int) -> Graph:
    g, codec, form = UnityGraph(MEMORY_IN, size), trained.blueprint.actions, trained.blueprint.form
    leaves = [_sensor(g, *one, scaled=False) for one in sensors]
    # Unity wants the masks' input with any discrete action, even if a chunk cannot use it.
    masks = g.input(MASKS, (sum(codec.branches),), np.float32) if codec.branches else None
    allowed, width = masks if form.chunk == 1 else None, sum(trained.blueprint.step.widths)
    noises: list[Callable[[Network], Operand | None]] = [lambda _: None]
    if form.head == "flow":
        zeros = np.zeros(trained.networks.actor.noise_width, np.float32)
        noises = [lambda network: _noise(g, network), lambda _: zeros]
    carries = [g.cut(g.memory, start, start + width) for start in range(0, size, width)]
    steps = [
        stepping.step(g, trained, carry, leaves, None, allowed, noise)
        for carry, noise in zip(carries, noises, strict=True)
    ]
    _write_constants(g, memory_size=size)
    if codec.dimensions:
        actions = [_in_units(g, codec, step.continuous) for step in steps]
        _write_actions(g, "continuous", actions[0], actions[-1], codec.dimensions)
    if codec.branches:
        actions = [_indices(g, codec, step.discrete) for step in steps]
        _write_actions(g, "discrete", actions[0], actions[-1], codec.branches)
    g.output(MEMORY_OUT, g.reshape(g.concat([step.carry for step in steps]), (1, size)))
    return g


def _write_constants(g: Graph, memory_size: int) -> None:
    g.output("version_number", floats([VERSION]))
    g.output("memory_size", floats([memory_size]))


def _write_actions(g: Graph, kind: str, drawn: Value, steady: Value, sizes: int | Shape) -> None:
    g.output(f"{kind}_actions", drawn)
    g.output(f"{kind}_action_output_shape", floats([sizes]))
    g.output(f"deterministic_{kind}_actions", steady)


def _noise(g: Graph, network: Network) -> Value:
    return g.op("RandomNormalLike", g.rows(np.zeros(network.noise_width, np.float32)))


def _indices(g: UnityGraph, codec: ActionCodec, choices: Value) -> Value:
    branches = enumerate(codec.branches)
    return g.concat([g.as_index(g.cut(choices, n, n + 1), count) for n, count in branches])


def _sensor(g: Graph, name: str, sensor: unity_sensors.Sensor, space: Space, scaled: bool) -> Value:
    """As it was recorded, except that with `scaled` an image keeps its white at 1."""
    x = g.input(name, sensor.shape, np.float32)
    x = x if scaled and is_image(space) else g.affine(x, _white(sensor, space), 0)
    return g.reshape(g.transpose(x, (1, 2, 0)) if sensor.channels_move else x, space.shape or ())


def _white(sensor: unity_sensors.Sensor, space: Space) -> float:
    """The value that Unity feeds as 1. It divides a compressed sensor of any size by 255."""
    is_bytes = sensor.is_png and isinstance(space, spaces.Box) and space.high.max() == 255
    return 255 if is_bytes else Sensor.of(space).white


def _in_units(g: Graph, codec: ActionCodec, continuous: Value) -> Value:
    """Within ±1 where there are bounds, and otherwise in the environment's units."""
    scale, centre, low, high = (
        np.where(codec.bounded, bounded, other)
        for bounded, other in (
            (1, codec.scale),
            (0, codec.centre),
            (-1, codec.low),
            (1, codec.high),
        )
    )
    return g.clip(g.affine(continuous, scale, centre), low, high)


def _sensor_warnings(each: list[NamedSensor]) -> list[str]:
    warnings = []
    for name, sensor, space in each:
        if sensor.channels_move:
            warnings.append(
                f"{name} was recorded with its channels last. The model takes them first, "
                f"like those of ML-Agents: {list(sensor.shape)}."
            )
        if _white(sensor, space) != 1 and not is_image(space):
            warnings.append(
                f"{name} was recorded as bytes. The model takes it from 0 to 1, as Unity feeds a "
                "compressed sensor."
            )
        if not math.prod(sensor.shape):
            warnings.append(
                f"{name} has the size 0, as it was recorded. Unity wants a sensor for each input, "
                "so if your agent has no such sensor, record it again."
            )
        if isinstance(space, spaces.Discrete | spaces.MultiDiscrete):
            warnings.append(f"{name} takes the values of {space} as they are, not one-hot.")
    return warnings


def _action_warnings(codec: ActionCodec, form: Form) -> list[str]:
    warnings, space = [], summary(codec.space)
    if (codec.bounded & ((codec.low != -1) | (codec.high != 1))).any():
        warnings.append(
            f"Unity's continuous actions run from -1 to 1. Scale them to the bounds of {space} "
            "in your agent."
        )
    if not codec.bounded.all():
        warnings.append("Unbounded actions keep their own units, and may exceed ±1.")
    if codec.starts.any():
        warnings.append(f"Unity counts choices from 0. Add the start of {space} in your agent.")
    if codec.branches and form.chunk > 1:
        warnings.append(
            f"The model chooses several actions at once, so it ignores {MASKS}. If your agent "
            "masks actions, train with policy.chunk=1."
        )
    return warnings
