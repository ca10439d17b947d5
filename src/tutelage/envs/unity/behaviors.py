"""A behaviour's spaces, and its agents' records as arrays.

One sensor is a Box, and several are a Tuple. One branch of actions is a Discrete, and mixed actions
are a Dict of `continuous` and `discrete`. Only a sensor's name tells a grid from a camera, so to
use `--no-graphics`, a grid's name must contain "Grid" or "Match3".
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Bool, Float

from tutelage.core.batch import Action
from tutelage.core.spaces import fold, is_image
from tutelage.data.formats.unity.framing import Damage
from tutelage.data.formats.unity.records import UNCOMPRESSED, ActionSpec, read_sensor, sensor_space

GOAL_SIGNAL, VARIABLE_SIZE = 1, 4
"""An observation's type, and a property of one of its axes."""


class Records(NamedTuple):
    """What one behaviour's agents sent in one exchange, in the order in which they sent it."""

    agents: list[tuple[int, int]]
    """The copy and the id."""
    done: list[bool]
    first: list[bool]
    """Whether the agent was in no episode before."""
    timed_out: Bool[np.ndarray, " records"]
    reward: Float[np.ndarray, " records"]
    """Earned since the agent's previous record, including its group's reward."""
    sensors: list[np.ndarray]
    mask: Bool[np.ndarray, "records choices"] | None


class Behavior:
    """Its spaces are those that the `.demo` reader gives for its first agent's record."""

    def __init__(self, name: str, description: Any, info: Any) -> None:
        self.name, self.spec, given = name, ActionSpec.of(description), info.observations
        if not given:
            raise Damage("it has no observation")
        self._like = [read_sensor(each, None) for each in given]
        self._is_raw = [each.compression == UNCOMPRESSED for each in given]
        parts = tuple(sensor_space(sensor[None]) for sensor in self._like)
        self.observation_space = fold(parts if len(parts) > 1 else parts[0])
        self.has_images = any(map(is_image, parts))
        self.has_small_pictures = any(s.dtype == np.uint8 and not is_image(s) for s in parts)
        self.has_goals = any(each.kind == GOAL_SIGNAL for each in given)
        self.has_buffers = any(VARIABLE_SIZE in each.axis_properties for each in given)
        self.cameras = [
            each.name.decode(errors="replace") or str(number)
            for number, each in enumerate(given)
            if _is_camera(each)
        ]
        self._alive: set[tuple[int, int]] = set()
        self.most_agents = 0
        """The most that were in an episode at once, in all copies."""

    @property
    def present(self) -> int:
        return len(self._alive)

    def forget_agents(self) -> None:
        self._alive.clear()

    def read(self, copies: Sequence[int], infos: Sequence[Any]) -> Records:
        """Each record with the number of its copy. Raises Damage."""
        agents = [(copy, info.id) for copy, info in zip(copies, infos, strict=True)]
        done, first, alive = [info.done for info in infos], [], self._alive
        for agent, ended in zip(agents, done, strict=True):
            first.append(agent not in alive)
            (alive.discard if ended else alive.add)(agent)
        self.most_agents = max(self.most_agents, len(alive))
        timed_out = np.zeros(len(infos), bool)
        if any(done):
            timed_out = np.array([info.max_step_reached for info in infos])
        reward = np.array([info.reward + info.group_reward for info in infos])
        return Records(
            agents, done, first, timed_out, reward, self._sensors(infos), self._mask(infos, done)
        )

    def idle(self, records: Records) -> Action:
        """For each record: no movement, and the first choice that is allowed."""
        rows, branches = len(records.done), self.spec.branches
        choices = np.zeros((rows, len(branches)), int)
        if records.mask is not None:
            pieces = np.split(records.mask, np.cumsum(branches)[:-1], axis=1)
            choices = np.stack([piece.argmax(axis=1) for piece in pieces], axis=1)
        return Action(np.zeros((rows, self.spec.continuous)), choices)

    def _sensors(self, infos: Sequence[Any]) -> list[np.ndarray]:
        given, sensors = [info.observations for info in infos], []
        if set(map(len, given)) != {len(self._like)}:
            raise Damage("its agents differ in their number of sensors")
        for number, like in enumerate(self._like):
            if self._is_raw[number]:
                # The bytes of a list of floats end in its values, which is the fastest way to them.
                packed = [each[number].floats.SerializeToString() for each in given]
                header = len(packed[0]) - like.nbytes
                fits = len(given[0][number].floats.values) == like.size
                if fits and len(set(map(len, packed))) == 1:
                    flat = np.frombuffer(b"".join([each[header:] for each in packed]), "<f4")
                    sensors.append(flat.reshape(len(given), *like.shape))
                    continue
            rows = [read_sensor(each[number], None) for each in given]
            for row in (row for row in rows if (row.shape, row.dtype) != (like.shape, like.dtype)):
                raise Damage(
                    f"sensor {number} has the shape {list(row.shape)} in one agent, and "
                    f"{list(like.shape)} or another compression in the first"
                )
            sensors.append(np.array(rows))
        return sensors

    def _mask(self, infos: Sequence[Any], done: list[bool]) -> Bool[np.ndarray, "rows n"] | None:
        """Unity says what is forbidden. The mask of a finished episode is stale."""
        mask, width = None, sum(self.spec.branches)
        for row, info in enumerate(infos if width else ()):
            if (
                True in (forbidden := info.forbidden[:])
                and len(forbidden) == width
                and not done[row]
            ):
                mask = np.ones((len(infos), width), bool) if mask is None else mask
                mask[row] = np.logical_not(forbidden)
        return mask


def _is_camera(observation: Any) -> bool:
    """Grid and Match-3 sensors also send pictures, but need no graphics. Only names tell."""
    name = observation.name.lower()
    drawn = b"camera" in name or b"render" in name or not (b"grid" in name or b"match3" in name)
    return len(observation.shape) == 3 and drawn
