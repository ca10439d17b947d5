"""Demonstrations recorded in Unity with ML-Agents.

The recorder writes a record when the agent asks for a decision, before it gets one. So a record
holds an observation with the action, reward and flags that *led to* it, and T steps take T + 1
records. No step leads out of a done record: what follows it belongs to another episode.
"""

import math
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Literal, TypeAlias, get_args

import numpy as np
from gymnasium import spaces

from tutelage.core import tree
from tutelage.core.episode import Episode
from tutelage.core.errors import InputError, suggest
from tutelage.core.spaces import Space, fold, is_image_shape, summary
from tutelage.core.words import some_of
from tutelage.data import limits
from tutelage.data.dataset import Dataset
from tutelage.data.formats.common.partial_reads import Salvage
from tutelage.data.formats.unity.framing import SAME_RECORD_MARK, Damage, DemoFile, looks_like_demo
from tutelage.data.formats.unity.records import ActionSpec, Record

Alignment: TypeAlias = Literal["auto", "next_record", "same_record"]


def recognises(path: Path, head: bytes) -> bool:
    return looks_like_demo(head)


def read(files: Sequence[Path], alignment: Alignment = "auto", partial: bool = False) -> Dataset:
    """Read recordings of one behaviour. No episode runs on from one file into the next.

    `alignment` says which record holds the action that answered an observation. Unity's recorder
    puts it in the `next_record`. ML-Agents' own loader takes it from the `same_record`, which is
    right only for files whose actions were moved there. That leaves the last record's action
    empty, and `auto` goes by this sign, file by file.

    With `partial`, a damaged file is read up to the damage.
    """
    if alignment not in (known := get_args(Alignment)):
        raise InputError(f"There is no alignment '{alignment}'. {suggest(alignment, known)}")
    episodes: list[Episode] = []
    salvage = Salvage(partial)
    kinds: dict[Path, tuple[ActionSpec, str]] = {}
    for file in files:
        spec, records, same_record = _read_records(file, alignment, salvage)
        if spec is None:
            continue
        masked = any(record.allowed is not None for record in records)
        found = [_episode(run, spec, same_record, masked) for run in _runs(records)]
        if found:
            kinds[file] = spec, records[0].sensor_kinds()
        else:
            salvage.warnings.append(f"{file} holds no steps.")
        episodes += found
    name = some_of(files)
    if not episodes:
        salvage.check_anything_left(0)
        raise InputError(f"{name} holds no steps: each needs two records. Record for longer.")
    action_space = _common_spec(kinds).space
    return Dataset(
        episodes,
        observation_space=fold(tree.apply(_sensor_space, *(e.observations for e in episodes))),
        action_space=action_space,
        action_units="env",
        name=name,
        warnings=salvage.warnings,
    )


def _read_records(
    file: Path, alignment: Alignment, salvage: Salvage
) -> tuple[ActionSpec | None, list[Record], bool]:
    """The sound records, and whether each holds the action that answered its own observation."""
    spec, moved = None, False
    records: list[Record] = []
    with file.open("rb") as stream:
        demo, size = DemoFile(stream, str(file)), 0
        try:
            behaviour = demo.behaviour()
            spec, moved = ActionSpec.of(behaviour), SAME_RECORD_MARK in behaviour.old_descriptions
            for info, action in demo.records():
                record = Record.of(info, action, behaviour, spec, demo.place)
                record.check_like(records[0] if records else record)
                records.append(record)
                size += sum(sensor.nbytes for sensor in record.sensors) + sum(spec.branches)
                if size > limits.MAX_UNPACKED_BYTES:
                    raise InputError(
                        f"{demo.place}: the file unpacks to more than "
                        f"{limits.MAX_UNPACKED_BYTES:,} bytes. Record several shorter files."
                    )
            moved = moved or (bool(records) and not len(records[-1].action))
        except Damage as damage:
            lost = f"{demo.count - len(records):,} of its {demo.count:,} records"
            uncounted = f"all after its first {len(records):,} records"
            salvage.leave_out(_refusal(demo.place, damage), lost if demo.count else uncounted)
    salvage.warnings += demo.warnings
    return spec, records, moved if alignment == "auto" else alignment == "same_record"


def _runs(records: Sequence[Record]) -> Iterator[Sequence[Record]]:
    """The records of each episode. A record on its own makes no step, and is dropped."""
    start = 0
    for end, record in enumerate(records, 1):
        if record.done or end == len(records):
            if end - start > 1:
                yield records[start:end]
            start = end


def _episode(run: Sequence[Record], spec: ActionSpec, same_record: bool, masked: bool) -> Episode:
    acting = run[:-1] if same_record else run[1:]
    for record in acting:
        if not same_record and record is run[-1] and not len(record.action):
            raise InputError(
                f"{record.place} has no action, as in a file whose actions were moved one record "
                "earlier. Read it with the alignment 'same_record'."
            )
        try:
            spec.check(record.action)
        except Damage as damage:
            raise _refusal(record.place, damage) from None
    for record in run[1:]:
        if not math.isfinite(record.reward):
            raise _refusal(record.place, Damage(f"its reward is {record.reward}"))
    sensors = tree.stack([record.sensors for record in run])
    anything = np.ones(sum(spec.branches), bool)
    masks = [anything if record.allowed is None else record.allowed for record in run]
    terminated = run[-1].done and not run[-1].timed_out
    return Episode(
        sensors if len(sensors) > 1 else sensors[0],
        spec.unflatten(np.array([record.action for record in acting])),
        rewards=np.array([record.reward for record in run[1:]], np.float32),
        terminated=terminated,
        truncated=not terminated,
        action_masks=np.array(masks) if masked else None,
    )


def _common_spec(kinds: dict[Path, tuple[ActionSpec, str]]) -> ActionSpec:
    def told(file: Path) -> str:
        spec, sensors = kinds[file]
        return f"{file} has the sensors {sensors} and the actions {summary(spec.space)}"

    first, *others = kinds
    for file in others:
        if kinds[file] != kinds[first]:
            raise InputError(
                f"{told(file)}, but {told(first)}. Use recordings of one behaviour at a time."
            )
    return kinds[first][0]


def _sensor_space(*parts: np.ndarray) -> Space:
    shape, dtype = parts[0].shape[1:], parts[0].dtype
    if dtype == np.uint8:
        return spaces.Box(0, 255, shape, np.uint8)
    if is_image_shape(shape, dtype) and all(p.min() >= 0 and p.max() <= 1 for p in parts):
        return spaces.Box(0, 1, shape, np.float32)
    return spaces.Box(-np.inf, np.inf, shape, np.float32)


def _refusal(place: str, damage: Damage) -> InputError:
    return InputError(f"{place} is damaged: {damage}. Copy the file again, or record it anew.")
