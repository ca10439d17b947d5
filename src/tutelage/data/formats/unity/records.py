"""What one record of a .demo file holds, whichever version of ML-Agents wrote it."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from gymnasium import spaces
from jaxtyping import Bool, Float, Shaped

from tutelage.core.spaces import Space
from tutelage.core.tree import Tree
from tutelage.data import limits
from tutelage.data.formats.unity import images
from tutelage.data.formats.unity.framing import Damage

MAX_ACTION_SIZE = 2**16
"""Continuous actions and discrete choices together."""

UNCOMPRESSED, PNG = 0, 1


@dataclass(frozen=True)
class ActionSpec:
    """A flat action has its continuous values first, and then one choice for each branch."""

    continuous: int
    branches: tuple[int, ...]

    @classmethod
    def of(cls, behaviour: Any) -> Self:
        stated, sizes = behaviour.action_spec, tuple(behaviour.old_action_sizes)
        if stated.continuous or stated.branch_count:
            spec = cls(stated.continuous, tuple(stated.branches))
        else:
            spec = cls(sum(sizes), ()) if behaviour.old_is_continuous else cls(0, sizes)
        size = spec.continuous + sum(spec.branches)
        if (
            spec.continuous < 0
            or any(n < 1 for n in spec.branches)
            or not 0 < size <= MAX_ACTION_SIZE
        ):
            raise Damage(
                f"it states {spec.continuous} continuous actions and the discrete branches "
                f"{list(spec.branches[:8])}"
            )
        return spec

    @property
    def space(self) -> Space:
        box = spaces.Box(-1, 1, (self.continuous,), np.float32)
        if not self.branches:
            return box
        first, *others = self.branches
        discrete: Space = (
            spaces.MultiDiscrete(list(self.branches)) if others else spaces.Discrete(first)
        )
        return spaces.Dict(continuous=box, discrete=discrete) if self.continuous else discrete

    def check(self, action: Float[np.ndarray, " flat"]) -> None:
        if len(action) != self.continuous + len(self.branches):
            raise Damage(
                f"its action has {len(action)} values, but the behaviour has {self.continuous} "
                f"continuous actions and {len(self.branches)} discrete branches"
            )
        _check_finite(action, "its action")
        for choice, count in zip(action[self.continuous :].tolist(), self.branches, strict=True):
            if not (choice.is_integer() and 0 <= choice < count):
                raise Damage(f"its action picks {choice:g} from the choices 0 to {count - 1}")

    def unflatten(self, actions: Float[np.ndarray, "steps flat"]) -> Tree:
        """Flat actions as members of `space`."""
        continuous, choices = np.split(actions, [self.continuous], axis=1)
        if not self.branches:
            return continuous
        discrete = (choices if len(self.branches) > 1 else choices[:, 0]).astype(np.int64)
        return {"continuous": continuous, "discrete": discrete} if self.continuous else discrete


@dataclass(frozen=True)
class Record:
    """One request for a decision. Its reward and flags are what came of the one before."""

    place: str
    sensors: tuple[Shaped[np.ndarray, "..."], ...]
    action: Float[np.ndarray, " flat"]
    reward: float
    done: bool
    timed_out: bool
    allowed: Bool[np.ndarray, " choices"] | None

    @classmethod
    def of(
        cls, info: Any, action: Any | None, behaviour: Any, spec: ActionSpec, place: str
    ) -> Self:
        """Unity's masks say what is forbidden, and one of the wrong length forbids nothing."""
        if action is None:
            values = info.old_action
        else:
            values = [*action.continuous, *action.discrete] or action.old_values
        masked = 0 < len(info.forbidden) == sum(spec.branches)
        allowed = ~np.array(info.forbidden, bool) if masked else None
        sensors, flat = _checked(_sensors(info, behaviour)), _floats(values)
        return cls(place, sensors, flat, info.reward, info.done, info.max_step_reached, allowed)

    def check_like(self, first: "Record") -> None:
        if (mine := self.sensor_kinds()) != (theirs := first.sensor_kinds()):
            raise Damage(f"it has the sensors {mine}, but the first record has {theirs}")

    def sensor_kinds(self) -> str:
        kinds = (("PNG " if s.dtype == np.uint8 else "") + str(list(s.shape)) for s in self.sensors)
        return ", ".join(kinds)


def _sensors(info: Any, behaviour: Any) -> Iterator[np.ndarray]:
    """Bare records keep their cameras and their vector in fields of their own."""
    if len(info.old_images) > len(behaviour.cameras):
        raise Damage(f"it has {len(info.old_images)} images for {len(behaviour.cameras)} cameras")
    for png, camera in zip(info.old_images, behaviour.cameras, strict=False):
        yield images.decode(png, (camera.height, camera.width, 1 if camera.grey else 3), ())
    yield from map(_sensor, info.observations)
    if info.old_vector:
        yield _floats(info.old_vector)


def _checked(sensors: Iterator[np.ndarray]) -> tuple[np.ndarray, ...]:
    kept, size = [], 0
    for number, sensor in enumerate(sensors):
        _check_finite(sensor, f"sensor {number}")
        if (size := size + sensor.nbytes) > limits.MAX_LINE_BYTES:
            raise Damage(f"its sensors unpack to more than {limits.MAX_LINE_BYTES:,} bytes")
        kept.append(sensor)
    if not kept:
        raise Damage("it has no observation")
    return tuple(kept)


def _sensor(observation: Any) -> np.ndarray:
    shape = list(observation.shape)
    if observation.compression == PNG:
        return images.decode(observation.pngs, shape, list(observation.channel_mapping))
    if observation.compression != UNCOMPRESSED:
        raise Damage(f"a sensor uses the unknown compression {observation.compression}")
    values = _floats(observation.floats.values)
    plausible = 1 <= len(shape) <= 3 and all(0 <= n <= max(len(values), 2**16) for n in shape)
    if not plausible or math.prod(shape) != len(values):
        raise Damage(f"a sensor of shape {shape[:8]} has {len(values)} values")
    return values.reshape(shape)


def _floats(values: Any) -> Float[np.ndarray, " values"]:
    with np.errstate(invalid="ignore"):
        return np.array(values, np.float32)


def _check_finite(values: np.ndarray, name: str) -> None:
    if values.dtype.kind == "f" and not np.isfinite(values).all():
        column = int(np.flatnonzero(~np.isfinite(values))[0])
        raise Damage(f"{name} has {values.flat[column]} in column {column}")
