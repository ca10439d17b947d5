"""Checkpoints: arrays in safetensors, all else in JSON, and no code.

checkpoints/step-000010000/checkpoint.json      progress, and how to rebuild the policy
                           policy.safetensors
                           state.safetensors    all that training needs; in the last one only
"""

import json
import math
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import safetensors.numpy

from tutelage.config.settings import FORMAT_VERSION, check_version
from tutelage.core.conform import Layout
from tutelage.core.errors import InputError
from tutelage.core.terminal import quoted
from tutelage.data.resizing import Resizing
from tutelage.nets.trained import Trained
from tutelage.store import arrays, names, policies
from tutelage.store.arrays import reading
from tutelage.store.layout import CHECKPOINT, CHECKPOINTS, METRICS, checkpoints_in
from tutelage.store.migrations import migrated
from tutelage.system import files, outputs, swap

T = TypeVar("T")


def name_at(steps: int, stage: str | None = None) -> str:
    return f"{stage}-step-{steps:09d}" if stage else f"step-{steps:09d}"


def _order(folder: Path) -> tuple[float, int]:
    """The stage and the steps."""
    match = CHECKPOINT.fullmatch(folder.name)
    assert match is not None
    return float(match[1] or "inf"), int(match[2])


def save(folder: Path, trained: Trained, record: Mapping[str, Any], state: Any = None) -> None:
    """Write one checkpoint. Its JSON, which makes it count, comes last."""

    def write(into: Path) -> None:
        into.mkdir(exist_ok=True)
        arrays.write(into / "policy.safetensors", policies.arrays_of(trained))
        if state is not None:
            arrays.write(into / "state.safetensors", state)
        whole = {"format": FORMAT_VERSION, **record, "policy": policies.described(trained)}
        with files.staged(into / "checkpoint.json") as partial:
            partial.write_text(json.dumps(whole, indent=1, allow_nan=False), encoding="utf-8")

    folder.parent.mkdir(exist_ok=True)
    if folder.exists():
        write(folder)
    else:
        with files.staged(folder) as partial:
            write(partial)


def prune(run: Path, last: str, others: Sequence[str]) -> None:
    """Leave the last checkpoint whole, and the policies of some others and of earlier stages."""
    stage = _order(Path(last))[0]
    for entry in checkpoints_in(run):
        if entry.name in others or _order(entry)[0] < stage:
            if entry.name != last:
                files.remove(entry / "state.safetensors")
        elif entry.name != last:
            files.discard(entry)


@dataclass(frozen=True)
class Checkpoint:
    """It holds its policy's file, since a run that is training may remove that at any time."""

    folder: Path
    record: dict[str, Any]
    policy_file: bytes = field(repr=False)

    @property
    def steps(self) -> int:
        return _order(self.folder)[1]

    @classmethod
    def find(cls, run: Path, which: str | int = "last") -> "Checkpoint":
        """The last, the best, the one that was kept at a step, or an earlier stage's last."""
        return _unraced(run, lambda: cls._find(run, which))

    @classmethod
    def _find(cls, run: Path, which: str | int) -> "Checkpoint":
        last = cls._last(run)
        if which == "last":
            return last
        with reading(last.folder):
            named = {"best": last.record["resume"]["best_steps"]}
        named |= {str(steps): steps for steps in last._kept()}
        stage = last.folder.name.rpartition("-step")[0]
        folders = {key: run / CHECKPOINTS / name_at(steps, stage) for key, steps in named.items()}
        for folder in sorted(checkpoints_in(run), key=_order):
            if _order(folder)[0] < math.inf:
                folders[folder.name.rpartition("-step")[0]] = folder
        if str(which) not in folders:
            known = ", ".join(["last", *folders])
            raise InputError(f"{run} has no checkpoint '{which}'. Choose from: {known}.")
        return cls._open(folders[str(which)])

    @classmethod
    def select(cls, run: Path, which: str | int) -> list["Checkpoint"]:
        """As `find`, or with "all" every one that was kept."""
        if which != "all":
            return [cls.find(run, which)]
        return _unraced(run, lambda: [cls._find(run, each) for each in cls._last(run)._kept()])

    def _kept(self) -> list[int]:
        with reading(self.folder):
            resume = self.record["resume"]
            return sorted(set(map(int, [*resume["kept"], resume["best_steps"], self.steps])))

    @classmethod
    def _last(cls, run: Path) -> "Checkpoint":
        if not (run / CHECKPOINTS).is_dir() and not (run / METRICS).exists():
            raise InputError(
                f"{run} is not a run: it has no folder `{CHECKPOINTS}`. "
                "Give the folder that `tutelage train` wrote."
            )
        for folder in sorted(checkpoints_in(run), key=_order, reverse=True):
            if "resume" in (last := cls._open(folder)).record:
                return last
        raise InputError(
            f"{run} holds no finished checkpoint. If it was stopped before its first, go on with: "
            f"tutelage resume {quoted(run)}"
        )

    @classmethod
    def _open(cls, folder: Path) -> "Checkpoint":
        with reading(folder):
            record = json.loads((folder / "checkpoint.json").read_bytes())
            version = record["format"]
        check_version(version, folder)
        outputs.reading([folder / "checkpoint.json"])
        with reading(folder):
            return cls(folder, record, (folder / "policy.safetensors").read_bytes())

    @classmethod
    def at(cls, run: Path, steps: int, stage: str | None) -> "Checkpoint":
        """For the run's own process, which knows what it has saved."""
        return cls._open(run / CHECKPOINTS / name_at(steps, stage))

    @property
    def has_own_trunk(self) -> bool:
        with reading(self.folder):
            return self.record["policy"]["trunk"] is not None

    @property
    def resizing(self) -> Resizing:
        with reading(self.folder):
            return policies.resizing_of(self.record["policy"])

    @property
    def observations(self) -> Layout:
        with reading(self.folder):
            return policies.observations_of(self.record["policy"])

    @property
    def form(self) -> dict[str, Any]:
        """The policy's policy.* settings."""
        with reading(self.folder):
            return dict(self.record["policy"].get("form", {}))

    @property
    def flow_size(self) -> dict[str, Any]:
        """The learner.* settings that a policy of `--algo flow` was built with."""
        with reading(self.folder):
            return dict(self.record["policy"].get("flow") or {})

    @property
    def improvement(self) -> dict[str, Any] | None:
        """The verdict, if the run ended here."""
        with reading(self.folder):
            return self.record["resume"].get("improvement") or None

    def policy(self, trunk: Any = None) -> Trained:
        """Rebuild the policy. A user's trunk is never imported by the name that the file gives."""
        with reading(self.folder):
            stored = self.record["policy"]
        return policies.rebuilt(stored, self.policy_file, trunk, self.folder)

    def state(self, like: T) -> T:
        stored = migrated(self._state_arrays(""), names.named(like), self.record["format"])
        return arrays.fitted(stored, like, self.folder)

    @classmethod
    def reward(cls, run: Path, name: str, like: T) -> T:
        """The latest state of a reward that a run has learned."""

        def read() -> T:
            last = cls._last(run)
            return arrays.fitted(last._state_arrays(f"rewards.{name}."), like, last.folder)

        return _unraced(run, read)

    def of_loss(self, name: str, like: tuple[Any, Any]) -> tuple[Any, Any]:
        """A side loss's parameters and state, wherever its learner keeps them."""
        halves = dict(zip((names.STORED["loss_params"], "loss_states"), like, strict=True))
        place = re.compile(rf"(?:.*?\.)?({'|'.join(halves)})\.{re.escape(name)}(\.arrays\b.*)")
        matches = (
            (place.fullmatch(k), array) for k, array in self._state_arrays("learner.").items()
        )
        stored = {match[1] + match[2]: array for match, array in matches if match}
        found = arrays.fitted(stored, halves, self.folder)
        return found[names.STORED["loss_params"]], found["loss_states"]

    def _state_arrays(self, prefix: str) -> dict[str, np.ndarray]:
        path = self.folder / "state.safetensors"
        with reading(self.folder), safetensors.safe_open(path, "numpy") as file:
            keys = [key for key in list(file.keys()) if key.startswith(prefix)]
            return {key.removeprefix(prefix): file.get_tensor(key) for key in keys}


def _unraced(run: Path, read: Callable[[], T]) -> T:
    swap.settle(run)
    return files.unraced(read, lambda: set(checkpoints_in(run)))
