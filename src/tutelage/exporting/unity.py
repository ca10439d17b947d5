"""The Unity target: the inputs, outputs and constants of ML-Agents' models of version 3."""

import math

import numpy as np
from gymnasium import spaces

from tutelage.core.actions import ActionCodec
from tutelage.core.batch import Action
from tutelage.core.errors import InputError
from tutelage.core.spaces import Space, is_image, summary
from tutelage.data.formats.unity import sensors as unity_sensors
from tutelage.exporting.graph import Graph, Value, floats
from tutelage.exporting.network import Network
from tutelage.exporting.probes import Draft, Probe
from tutelage.nets.trained import Trained
from tutelage.nets.trunk import Sensor

VERSION = 3
MASKS = "action_masks"


def draft(trained: Trained) -> Draft:
    blueprint = trained.blueprint
    layout, codec, form = blueprint.observations, blueprint.actions, blueprint.form
    if form.window > 1:
        raise InputError(
            f"This policy sees a window of {form.window} observations, but Unity hands a model "
            "one. Stack the sensors in Unity, record again and train with policy.window=1, or "
            "leave out --target."
        )
    if form.chunk > 1:
        raise InputError(
            f"This policy chooses {form.chunk} actions at once, but Unity takes one from a model. "
            "Train with policy.chunk=1, or leave out --target."
        )
    # The same sensors as in a .demo that we write.
    sensors = unity_sensors.of(
        layout.join([np.empty((0, *(s.shape or ())), s.dtype) for s in layout.leaves])
    )
    g, names = Graph(), [f"obs_{number}" for number in range(len(sensors))]
    each = list(zip(names, sensors, layout.leaves, strict=True))
    network = Network(g, trained, [[_sensor(g, *one) for one in each]], scaled=True)
    g.output("version_number", floats([VERSION]))
    g.output("memory_size", floats([0]))
    if codec.dimensions:
        drawn = steady = _continuous(g, network, codec, np.zeros(codec.dimensions, np.float32))
        if form.head == "flow":
            drawn = _continuous(g, network, codec, g.op("RandomNormalLike", network.location()))
        g.output("continuous_actions", drawn)
        g.output("continuous_action_output_shape", floats([codec.dimensions]))
        g.output("deterministic_continuous_actions", steady)
    if codec.branches:
        best = network.discrete(g.input(MASKS, (sum(codec.branches),), np.float32))
        g.output("discrete_actions", best)
        g.output("discrete_action_output_shape", floats([codec.branches]))
        g.output("deterministic_discrete_actions", best)

    def feed(probe: Probe) -> dict[str, np.ndarray]:
        given = {MASKS: floats(probe.mask)}
        for (name, sensor, space), leaf in zip(each, probe.leaves, strict=True):
            given[name] = sensor.laid_out(floats(leaf[:, 0]) / _white(sensor, space))
        return given

    def read(found: dict[str, np.ndarray], probe: Probe) -> Action:
        def actions(kind: str) -> np.ndarray:
            if f"{kind}_actions" not in found:
                return np.zeros((len(probe.quiet), 0), int)
            steady, drawn = found[f"deterministic_{kind}_actions"], found[f"{kind}_actions"]
            return np.where(probe.quiet[:, None], steady, drawn)

        x = actions("continuous")
        x = np.where(codec.bounded, codec.centre + codec.scale * x, x)
        return Action(x, actions("discrete") + codec.starts)

    warnings = [*_sensor_warnings(each), *_action_warnings(codec)]
    return Draft(g, feed, read, {"inputs": layout.join(names)}, warnings)


def _sensor(g: Graph, name: str, sensor: unity_sensors.Sensor, space: Space) -> Value:
    x = g.input(name, sensor.shape, np.float32)
    x = x if is_image(space) else g.affine(x, _white(sensor, space), 0)
    return g.reshape(g.transpose(x, (1, 2, 0)) if sensor.channels_move else x, space.shape or ())


def _white(sensor: unity_sensors.Sensor, space: Space) -> float:
    """The value that Unity feeds as 1. It divides a compressed sensor of any size by 255."""
    is_bytes = sensor.is_png and isinstance(space, spaces.Box) and space.high.max() == 255
    return 255 if is_bytes else Sensor.of(space).white


def _continuous(g: Graph, network: Network, codec: ActionCodec, noise: Value | np.ndarray) -> Value:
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
    return g.clip(g.affine(network.continuous(noise), scale, centre), low, high)


def _sensor_warnings(each: list[tuple[str, unity_sensors.Sensor, Space]]) -> list[str]:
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


def _action_warnings(codec: ActionCodec) -> list[str]:
    warnings, space = [], summary(codec.space)
    if (codec.bounded & ((codec.low != -1) | (codec.high != 1))).any():
        warnings.append(
            f"Unity's continuous actions run from -1 to 1. Scale them to the bounds of {space} "
            "in your agent."
        )
    if not codec.bounded.all():
        warnings.append("Actions without two bounds keep their own units, and may pass ±1.")
    if codec.starts.any():
        warnings.append(f"Unity counts choices from 0. Add the start of {space} in your agent.")
    return warnings
