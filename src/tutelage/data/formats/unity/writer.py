"""Writing a .demo file from which ML-Agents' trainer learns the right pairs. The file's last action
is left empty, the sign by which such files are known. A reward or a final observation that only
fills its place is marked, in a field that ML-Agents passes over.

**`unity_demo`** has each action in the record of its observation, so ML-Agents' trainer learns the
right pairs. Give that trainer the file itself as `demo_path`: in a folder with other files, its
empty last action makes a broken row. Each part of an observation becomes a sensor, and cameras have
their channels first, as ML-Agents 1.0 needs. Numbers become float32, and discrete actions count
from 0. It holds no log-probabilities, bounds or names of discrete choices.
"""

import math
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from gymnasium import spaces
from jaxtyping import Float

from tutelage.core import tree
from tutelage.core.episode import Episode, count_rows
from tutelage.core.errors import InputError
from tutelage.core.spaces import Space, choices, summary, unfold
from tutelage.data import limits
from tutelage.data.dataset import Dataset, facts
from tutelage.data.formats.common import not_kept
from tutelage.data.formats.common.whole_steps import filled_in
from tutelage.data.formats.unity import sensors as unity_sensors
from tutelage.data.formats.unity.framing import HEADER_BYTES, SAME_RECORD_MARK, Damage, framed
from tutelage.data.formats.unity.messages import message_type
from tutelage.data.formats.unity.records import MAX_ACTION_SIZE, ActionSpec

TARGET = "Unity's .demo"

MAX_NAME_CHARACTERS = 16


def write(dataset: Dataset, out: Path, *, name: str) -> list[str]:
    """Write one file at `out` for the behaviour `name`, and say what it could not hold."""
    episodes, notes = filled_in(dataset, TARGET)
    actions = _Actions(dataset)
    sensors = unity_sensors.of(dataset[0].observations)
    records = dataset.steps + len(dataset)
    size = sum(sensor.nbytes for sensor in sensors) + sum(actions.spec.branches)
    if records * size > limits.MAX_UNPACKED_BYTES or size > limits.MAX_LINE_BYTES // 2:
        raise InputError(
            f"{dataset.name} is too large to be read back from one .demo file ({records * size:,} "
            "bytes). Write fewer episodes, or choose the format tutelage."
        )
    behaviour = message_type("Behaviour")(
        name=name.encode(errors="replace") or b"Demonstration",
        old_descriptions=[SAME_RECORD_MARK],
        action_spec={
            "continuous": actions.spec.continuous,
            "branch_count": len(actions.spec.branches),
            "branches": actions.spec.branches,
            "descriptions": [text.encode(errors="replace") for text in actions.names],
        },
    )
    with out.open("xb") as opened:
        opened.write(_header(name, episodes, records) + framed(behaviour))
        for number, (episode, given) in enumerate(zip(episodes, dataset, strict=True)):
            flat = actions.flat(episode, f"{dataset.name}, episode {number}")
            ends_file = number == len(episodes) - 1
            opened.writelines(_records(episode, given, flat, actions.spec, sensors, ends_file))
    if any(e.rewards is None or not e.has_final_observation for e in dataset):
        notes.append("What was filled in is marked, so Tutelage reads it back as missing.")
    notes += not_kept.extras(dataset, TARGET, but=["masks", "normalized"])
    notes += unity_sensors.changes(dataset[0].observations, sensors) + actions.changes(episodes)
    values = [
        leaf for e in episodes for leaf in tree.leaves((e.observations, e.actions, e.rewards))
    ]
    if not all(np.array_equal(leaf, leaf.astype(np.float32)) for leaf in values):
        notes.append(f"{TARGET} holds numbers as float32, so some were rounded.")
    if any(episode.terminated and episode.truncated for episode in episodes):
        notes.append("Episodes that were both terminated and truncated count as terminated.")
    return notes


class _Actions:
    """A dataset's actions as Unity has them: continuous values, and then choices from 0."""

    def __init__(self, dataset: Dataset) -> None:
        assert dataset.action_space is not None
        self._space: Space = dataset.action_space
        self._inferred = facts(dataset)["action_space"] is None
        parts = tree.leaves(unfold(self._space))
        self._is_box = [isinstance(part, spaces.Box) for part in parts]
        named = [
            (not is_box, dataset.columns.get(tree.label("actions", place), ()))
            for is_box, (place, _) in zip(self._is_box, tree.walk(unfold(self._space)), strict=True)
        ]
        named.sort(key=lambda part: part[0])
        whole = all(names for _, names in named)
        self.names = [name for _, names in named for name in names] if whole else []
        ranges = [choices(part) for part in parts if not isinstance(part, spaces.Box)]
        start, count = np.hstack([np.zeros((2, 0), np.int64), *map(np.array, ranges)])
        # Choices that happen never to be taken must not shift the others.
        self._first = np.minimum(start, 0) if self._inferred else start
        continuous = sum(math.prod(p.shape) for p in parts if isinstance(p, spaces.Box))
        self.spec = ActionSpec(continuous, tuple((start + count - self._first).tolist()))
        if not 0 < continuous + sum(self.spec.branches) <= MAX_ACTION_SIZE:
            raise InputError(
                f"{dataset.name} has the actions {summary(self._space)}, but {TARGET} holds from 1 "
                f"to {MAX_ACTION_SIZE:,} values and choices. Choose the format tutelage."
            )

    def flat(self, episode: Episode, place: str) -> Float[np.ndarray, "steps flat"]:
        leaves = [leaf.reshape(len(leaf), leaf[0].size) for leaf in tree.leaves(episode.actions)]
        order = np.argsort(np.logical_not(self._is_box), kind="stable")
        flat = np.hstack([leaves[n] for n in order], dtype=np.float64)
        try:
            self.spec.check(np.zeros(flat.shape[1]))
            flat[:, self.spec.continuous :] -= self._first
            for action in np.unique(flat, axis=0) if self.spec.branches else ():
                self.spec.check(action)
        except Damage as misfit:
            raise InputError(
                f"{place} does not fit the actions {summary(self._space)}: {misfit}. Correct the "
                "action or the space."
            ) from None
        return flat

    def changes(self, episodes: Sequence[Episode]) -> list[str]:
        notes, spec = [], self.spec
        shapes = [
            tree.apply(lambda part: [part.shape], unfold(s)) for s in (self._space, spec.space())
        ]
        if shapes[0] != shapes[1] or self._first.any():
            notes.append(
                f"The actions {summary(self._space)} became {spec.continuous} continuous values "
                f"and the branches {list(spec.branches)}, whose choices count from 0."
            )
        if self._inferred and spec.branches:
            notes.append(
                f"The data states no sizes of branches, so {list(spec.branches)} were written, as "
                "the actions suggest. ML-Agents needs them to equal the agent's."
            )
        boxes = [n for n, is_box in enumerate(self._is_box) if is_box]
        if any((np.abs(tree.leaves(e.actions)[n]) > 1).any() for e in episodes for n in boxes):
            notes.append(
                "Some continuous actions lie outside [-1, 1], the range of Unity's agents. They "
                "were written as they are."
            )
        if any(e.action_masks is not None and not _masks_fit(e, spec) for e in episodes):
            notes.append("The action masks do not match the branches, so they were left out.")
        return notes


def _masks_fit(episode: Episode, spec: ActionSpec) -> bool:
    return episode.action_masks is not None and episode.action_masks.shape[1] == sum(spec.branches)


def _header(name: str, episodes: Sequence[Episode], records: int) -> bytes:
    """The name gives way where the counts need the room."""
    returns = [e.rewards.sum(dtype=float) for e in episodes if e.rewards is not None]
    most = float(np.finfo(np.float32).max)
    plain = re.sub(r"[^A-Za-z0-9 -]", "", name) or "Demonstration"
    header = message_type("Header")(
        api_version=1,
        name=plain[:MAX_NAME_CHARACTERS].encode(),
        records=records,
        episodes=len(episodes),
        mean_reward=float(np.clip(np.mean(returns), -most, most)),
    )
    while header.ByteSize() >= HEADER_BYTES:
        header.name = header.name[:-1]
    return framed(header).ljust(HEADER_BYTES, b"\0")


def _records(
    episode: Episode,
    given: Episode,
    flat: Float[np.ndarray, "steps flat"],
    spec: ActionSpec,
    sensors: Sequence[unity_sensors.Sensor],
    ends_file: bool,
) -> Iterator[bytes]:
    """The trainer makes a row of each done record but the file's last, so these need actions.

    `episode` is the `given` one, filled in.
    """
    steps, seen = len(episode), tree.leaves(episode.observations)
    rewards = [0.0, *np.asarray(episode.rewards, float).tolist()]
    masks = episode.action_masks if _masks_fit(episode, spec) else None
    for step in range(steps + 1):
        done = step == steps
        info: dict[str, Any] = {
            "reward": rewards[step],
            "reward_is_filler": given.rewards is None,
            "observation_is_filler": step == count_rows(given.observations),
            "done": done,
            "max_step_reached": done and not episode.terminated,
            "forbidden": [] if masks is None else (~masks[step]).tolist(),
            "observations": [s.encode(leaf[step]) for s, leaf in zip(sensors, seen, strict=True)],
        }
        values = [] if done and ends_file else flat[min(step, steps - 1)].tolist()
        action = {
            "continuous": values[: spec.continuous],
            "discrete": [int(choice) for choice in values[spec.continuous :]],
        }
        yield framed(message_type("Pair")(info=info, action=action))
