"""Demonstrations recorded in Unity with ML-Agents. The recorder writes a record when the agent asks
for a decision, before it gets one. So a record holds an observation with the action, reward and
flags that *led to* it, and T steps take T + 1 records. No step leads out of a done record.

ML-Agents' recordings from 2018 on are read, including those whose recorder was interrupted. One
sensor gives a Box and several a tuple, in which compressed sensors are bytes. One branch of actions
gives a Discrete and several a MultiDiscrete. Actions of both kinds give a dict of `continuous` and
`discrete`. Continuous actions have the bounds ±1, or none if the recording exceeds them. The reward
of an agent's group is added to its own, as ML-Agents does in training, with a warning.

Unity stores an action in the record after the observation for which it was chosen, and Tutelage
pairs them so. ML-Agents' own loader takes both from the same record, which is right only for
converted files. Tutelage recognises those by their empty last action.

`partial=true` reads a damaged file up to its last whole record, and accepts a file that goes on
after the records that its header counts. It also leaves out each step whose action or reward cannot
be used, such as a choice beyond the size of its branch, and cuts the episode there. A file that
another tool converted, and that has lost its end, also needs `alignment=same_record`.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, TypeAlias, get_args

import numpy as np

from tutelage.core import tree
from tutelage.core.episode import Episode
from tutelage.core.errors import InputError, suggest
from tutelage.core.spaces import fold, summary
from tutelage.core.words import counted, some_of
from tutelage.data import limits
from tutelage.data.dataset import Dataset
from tutelage.data.formats.common.partial_reads import Salvage
from tutelage.data.formats.unity.channels import End, likely_end
from tutelage.data.formats.unity.framing import SAME_RECORD_MARK, Damage, DemoFile, looks_like_demo
from tutelage.data.formats.unity.records import (
    ActionSpec,
    OutsideBranch,
    Record,
    sensor_space,
    unstated_layouts,
)

Alignment: TypeAlias = Literal["auto", "next_record", "same_record"]
Channels: TypeAlias = Literal["auto", "first", "last"]

KEEPS_IMAGE_SIZE = True
"""A model for Unity must take the game's own frames, so those are resized only on request."""

ROUNDING = 1e-4
"""By so much may the arithmetic of a heuristic carry an action past ±1."""


@dataclass
class _Recording:
    """The sound records of one file."""

    spec: ActionSpec
    same_record: bool
    """Whether each record holds the action that answered its own observation."""
    columns: dict[str, tuple[str, ...]]
    records: list[Record] = field(default_factory=list)


def recognises(path: Path, head: bytes) -> bool:
    return looks_like_demo(head)


def read(
    files: Sequence[Path],
    alignment: Alignment = "auto",
    partial: bool = False,
    channels: Channels = "auto",
) -> Dataset:
    """Read recordings of one behaviour. No episode runs on from one file into the next.

    `alignment` says which record holds the action that answered an observation. Unity's recorder
    puts it in the `next_record`. ML-Agents' own loader takes it from the `same_record`, which is
    right only for files whose actions were moved there. That leaves the last record's action
    empty, and `auto` goes by this sign, file by file.

    With `partial`, a damaged file is read up to the damage, and an episode is cut at a step whose
    action or reward cannot be used.

    `channels` is for uncompressed sensors of three axes whose file does not show where theirs are.
    """
    options = ("alignment", alignment, Alignment), ("place for channels", channels, Channels)
    for option, value, kind in options:
        if value not in (known := get_args(kind)):
            raise InputError(f"There is no {option} '{value}'. {suggest(value, known)}")
    episodes: list[Episode] = []
    salvage = Salvage(partial)
    kinds: dict[Path, tuple[ActionSpec, str]] = {}
    named = []
    for file in files:
        if (recording := _read_records(file, channels, salvage)) is None:
            continue
        if alignment != "auto":
            recording.same_record = alignment == "same_record"
        masked = any(record.allowed is not None for record in recording.records)
        found = [_episode(run, recording, masked) for run in _runs(recording, salvage)]
        if found:
            kinds[file] = recording.spec, recording.records[0].sensor_kinds()
            named.append(recording.columns)
        else:
            salvage.warnings.append(f"{file} holds no steps.")
        episodes += found
    name = some_of(files)
    if not episodes:
        salvage.check_anything_left(0)
        raise InputError(f"{name} holds no steps: each needs two records. Record for longer.")
    spec = _common_spec(kinds)
    reach = max(np.abs(tree.leaves(e.actions)[0]).max() for e in episodes) if spec.continuous else 0
    if unbounded := reach > 1 + ROUNDING:
        salvage.warnings.append(
            f"The continuous actions of {name} reach {reach:g}, beyond Unity's usual ±1, so they "
            "are read as unbounded."
        )
    return Dataset(
        episodes,
        observation_space=fold(tree.apply(sensor_space, *(e.observations for e in episodes))),
        action_space=spec.space(np.inf if unbounded else 1),
        action_units="env",
        # An agent's code takes its actions by their place, however they were described since.
        columns=named[0] if all(each == named[0] for each in named) else None,
        name=name,
        warnings=dict.fromkeys(salvage.warnings),
    )


def _read_records(file: Path, channels: Channels, salvage: Salvage) -> _Recording | None:
    recording, grouped = None, False
    records: list[Record] = []
    with file.open("rb") as stream:
        demo, size = DemoFile(stream, str(file)), 0
        try:
            behaviour = demo.behaviour()
            spec, end = ActionSpec.of(behaviour), _channels_end(behaviour, channels)
            moved = SAME_RECORD_MARK in behaviour.old_descriptions
            recording = _Recording(spec, moved, spec.columns(behaviour), records)
            for info, action in demo.records():
                record = Record.of(info, action, behaviour, spec, demo.place, end)
                if records:
                    record.check_like(records[0])
                elif end is None:
                    salvage.warnings += _guesses(info)
                records.append(record)
                grouped = grouped or info.group_reward != 0
                size += sum(sensor.nbytes for sensor in record.sensors) + sum(spec.branches)
                if size > limits.MAX_UNPACKED_BYTES:
                    raise InputError(
                        f"{demo.place}: the file unpacks to more than "
                        f"{limits.MAX_UNPACKED_BYTES:,} bytes. Record several shorter files."
                    )
        except Damage as damage:
            lost = f"{demo.count - len(records):,} of its {demo.count:,} records"
            if len(records) >= demo.count:
                lost = f"all after its first {len(records):,} records"
            salvage.leave_out(_refusal(demo.place, damage), lost)
    if recording and records and not len(records[-1].action):
        recording.same_record = True
    if grouped:
        salvage.warnings.append(
            "The reward of the agent's group was added to its own, as ML-Agents does in training."
        )
    salvage.warnings += demo.warnings
    return recording


def _channels_end(behaviour: Any, channels: Channels) -> End | None:
    """Behaviours had their ActionSpec years before the channels moved to the front."""
    if channels != "auto":
        return channels
    return None if behaviour.HasField("action_spec") else "last"


def _guesses(info: Any) -> Iterator[str]:
    for number, shape in unstated_layouts(info).items():
        end = likely_end(shape)
        yield (
            f"Sensor {number}, of shape {list(shape)}, does not say where its channels are, so "
            f"they were taken to be {end}. ML-Agents has them first from version 3 on. If that is "
            f"wrong, pass --set data.options.channels={'first' if end == 'last' else 'last'}."
        )


def _runs(recording: _Recording, salvage: Salvage) -> Iterator[Sequence[Record]]:
    """The records of each episode. A record on its own makes no step, and is dropped."""
    records, start = recording.records, 0
    faults: list[InputError] = []
    for end, record in enumerate(records, 1):
        ends = record.done or end == len(records)
        if not ends and (fault := _fault(record, records[end], recording)):
            faults.append(fault)
            ends = True
        if ends:
            if end - start > 1:
                yield records[start:end]
            start = end
    if faults:
        salvage.leave_out(faults[0], f"{counted(len(faults), 'such step')}, cutting episodes there")


def _fault(record: Record, following: Record, recording: _Recording) -> InputError | None:
    """What is wrong with the step from one record to the next."""
    acting = record if recording.same_record else following
    if acting is recording.records[-1] and not len(acting.action):
        raise InputError(
            f"{acting.place} has no action, as in a file whose actions were moved one record "
            "earlier. Read it with the alignment 'same_record'."
        )
    try:
        recording.spec.check(acting.action)
    except OutsideBranch as outside:
        return InputError(
            f"{acting.place}: {outside}. No model can make that choice, so correct the agent's "
            "Heuristic, or the branch size in its Behavior Parameters, and record again."
        )
    except Damage as damage:
        return _refusal(acting.place, damage)
    if not math.isfinite(following.reward or 0):
        return _refusal(following.place, Damage(f"its reward is {following.reward}"))
    return None


def _episode(run: Sequence[Record], recording: _Recording, masked: bool) -> Episode:
    spec, acting = recording.spec, run[:-1] if recording.same_record else run[1:]
    seen = run[:-1] if run[-1].is_filler else run
    sensors = tree.stack([record.sensors for record in seen])
    anything = np.ones(sum(spec.branches), bool)
    masks = [anything if record.allowed is None else record.allowed for record in seen]
    rewards = [record.reward for record in run[1:]]
    terminated = run[-1].done and not run[-1].timed_out
    return Episode(
        sensors if len(sensors) > 1 else sensors[0],
        spec.unflatten(np.array([record.action for record in acting])),
        rewards=None if None in rewards else np.array(rewards, np.float32),
        terminated=terminated,
        truncated=not terminated,
        action_masks=np.array(masks) if masked else None,
    )


def _common_spec(kinds: dict[Path, tuple[ActionSpec, str]]) -> ActionSpec:
    def told(file: Path) -> str:
        spec, sensors = kinds[file]
        return f"{file} has the sensors {sensors} and the actions {summary(spec.space())}"

    first, *others = kinds
    for file in others:
        if kinds[file] != kinds[first]:
            raise InputError(
                f"{told(file)}, but {told(first)}. Use recordings of one behaviour at a time."
            )
    return kinds[first][0]


def _refusal(place: str, damage: Damage) -> InputError:
    return InputError(f"{place} is damaged: {damage}. Copy the file again, or record it anew.")
