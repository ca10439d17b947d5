"""What one record of a .demo file holds, whichever version of ML-Agents wrote it."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from gymnasium import spaces
from jaxtyping import Bool, Float, Shaped

from tutelage.core.spaces import Space, is_image_shape
from tutelage.core.tree import Tree
from tutelage.data import limits
from tutelage.data.formats.unity import channels, images
from tutelage.data.formats.unity.channels import End
from tutelage.data.formats.unity.framing import SAME_RECORD_MARK, Damage

MAX_ACTION_SIZE = 2**16
"""Continuous actions and discrete choices together."""

UNCOMPRESSED, PNG = 0, 1


class OutsideBranch(Damage):
    """A choice that its branch does not have. Unity records whatever a heuristic gives."""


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

    def space(self, reach: float = 1) -> Space:
        box = spaces.Box(-reach, reach, (self.continuous,), np.float32)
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
                raise OutsideBranch(
                    f"its action picks {choice:g}, but a branch of size {count} has the choices "
                    f"0 to {count - 1}"
                )

    def columns(self, behaviour: Any) -> dict[str, tuple[str, ...]]:
        """The descriptions of the actions, where each has one of its own."""
        given = behaviour.action_spec.descriptions or behaviour.old_descriptions
        names = tuple(text.decode(errors="replace") for text in given if text != SAME_RECORD_MARK)
        if not (
            all(names) and len(set(names)) == len(names) == self.continuous + len(self.branches)
        ):
            return {}
        if not (self.continuous and self.branches):
            return {"actions": names}
        return {
            "actions['continuous']": names[: self.continuous],
            "actions['discrete']": names[self.continuous :],
        }

    def parts(self, actions: Tree) -> tuple[np.ndarray, np.ndarray]:
        """Of members of `space`: the continuous values, and the choices."""
        if self.continuous and self.branches:
            return actions["continuous"], actions["discrete"].reshape(-1, len(self.branches))
        rows = actions.reshape(len(actions), -1)
        return (rows, rows[:, :0]) if self.continuous else (rows[:, :0], rows)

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
    reward: float | None
    """With that of the agent's group. None where our writer had none."""
    done: bool
    timed_out: bool
    allowed: Bool[np.ndarray, " choices"] | None
    is_filler: bool
    """Whether our writer repeated the sensors of the record before, for want of real ones."""

    @classmethod
    def of(
        cls,
        info: Any,
        action: Any | None,
        behaviour: Any,
        spec: ActionSpec,
        place: str,
        end: End | None,
    ) -> Self:
        """Unity's masks say what is forbidden, and one of the wrong length forbids nothing.

        `end` holds the channels of the uncompressed sensors that do not state their own.
        """
        if action is None:
            values = info.old_action
        else:
            values = [*action.continuous, *action.discrete] or action.old_values
        masked = 0 < len(info.forbidden) == sum(spec.branches)
        allowed = ~np.array(info.forbidden, bool) if masked else None
        sensors, flat = _checked(_sensors(info, behaviour, end)), _floats(values)
        reward = None if info.reward_is_filler else info.reward + info.group_reward
        flags = info.done, info.max_step_reached
        return cls(place, sensors, flat, reward, *flags, allowed, info.observation_is_filler)

    def check_like(self, first: "Record") -> None:
        mine, theirs = ([(s.shape, s.dtype) for s in each.sensors] for each in (self, first))
        if mine != theirs:
            raise Damage(
                f"it has the sensors {self.sensor_kinds()}, but the first record has "
                f"{first.sensor_kinds()}"
            )

    def sensor_kinds(self) -> str:
        kinds = (("PNG " if s.dtype == np.uint8 else "") + str(list(s.shape)) for s in self.sensors)
        return ", ".join(kinds)


def unstated_layouts(info: Any) -> dict[int, tuple[int, ...]]:
    """The shape of each sensor that has channels, and nothing to show at which end."""
    return {
        number: tuple(sensor.shape)
        for number, sensor in enumerate(info.observations)
        if len(sensor.shape) == 3
        and sensor.compression == UNCOMPRESSED
        and not channels.stated_end(tuple(sensor.axis_properties))
    }


def sensor_space(*parts: np.ndarray) -> Space:
    shape, dtype = parts[0].shape[1:], parts[0].dtype
    if dtype == np.uint8:
        return spaces.Box(0, 255, shape, np.uint8)
    if is_image_shape(shape, dtype) and all(p.min() >= 0 and p.max() <= 1 for p in parts):
        return spaces.Box(0, 1, shape, np.float32)
    return spaces.Box(-np.inf, np.inf, shape, np.float32)


def _sensors(info: Any, behaviour: Any, end: End | None) -> Iterator[np.ndarray]:
    """Bare records keep their cameras and their vector in fields of their own."""
    if len(info.old_images) > len(behaviour.cameras):
        raise Damage(f"it has {len(info.old_images)} images for {len(behaviour.cameras)} cameras")
    for png, camera in zip(info.old_images, behaviour.cameras, strict=False):
        yield images.decode(png, (camera.height, camera.width, 1 if camera.grey else 3), ())
    for observation in info.observations:
        yield read_sensor(observation, end)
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


def read_sensor(observation: Any, end: End | None) -> np.ndarray:
    shape = list(observation.shape)
    if observation.compression == PNG:
        return images.decode(observation.pngs, shape, list(observation.channel_mapping))
    if observation.compression != UNCOMPRESSED:
        raise Damage(f"a sensor uses the unknown compression {observation.compression}")
    values = _floats(observation.floats.values)
    plausible = 1 <= len(shape) <= 3 and all(0 <= n <= max(len(values), 2**16) for n in shape)
    if not plausible or math.prod(shape) != len(values):
        raise Damage(f"a sensor of shape {shape[:8]} has {len(values)} values")
    if len(shape) == 3 and (end := channels.stated_end(tuple(observation.axis_properties)) or end):
        return values.reshape(channels.telling_shape(tuple(shape), end))
    return values.reshape(shape)


def _floats(values: Any) -> Float[np.ndarray, " values"]:
    with np.errstate(invalid="ignore"):
        return np.array(values, np.float32)


def _check_finite(values: np.ndarray, name: str) -> None:
    if values.dtype.kind == "f" and not np.isfinite(values).all():
        column = int(np.flatnonzero(~np.isfinite(values))[0])
        raise Damage(f"{name} has {values.flat[column]} in column {column}")
