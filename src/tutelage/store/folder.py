"""The run folder: config.yaml, metrics.jsonl and checkpoints, written by one process at a time."""

import json
import math
import os
import re
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from safetensors import SafetensorError

from tutelage.config.settings import CONFIG, Settings
from tutelage.core.errors import InputError, RunError
from tutelage.plant import storing
from tutelage.plant.model import PlantModel
from tutelage.store import layout, stored_config
from tutelage.store.layout import METRICS
from tutelage.system import files
from tutelage.system.outputs import FolderKind
from tutelage.system.shortages import cannot_write
from tutelage.system.work_folder import WorkFolder


def _entries(run: Path) -> list[Path]:
    found = layout.entries(run)
    if layout.checkpoints_in(run) or _has_our_config(run):
        return found
    for name in (CONFIG, METRICS):
        if run / name in found:
            raise InputError(
                f"{run / name} was not written by a run, so not even --force replaces it. "
                "Choose another --out."
            )
    return found


def _has_our_config(run: Path) -> bool:
    """A user's own configuration may well have the name of ours, and lie in the folder."""
    text = (run / CONFIG).read_bytes() if (run / CONFIG).is_file() else b""
    return all(re.search(key, text, re.MULTILINE) for key in (rb"^format:", rb"^versions:"))


def _is_unbegun(run: Path) -> bool:
    """Whether a run was killed here before its first checkpoint."""
    empty_log = (run / METRICS).is_file() and not (run / METRICS).stat().st_size
    return empty_log and not layout.checkpoints_in(run) and _has_our_config(run)


RUN = FolderKind(_entries, _is_unbegun)


class RunFolder:
    def __init__(self, work: WorkFolder) -> None:
        self.work = work

    def announce(self, settings: Settings) -> None:
        """Write the settings as they were given, before the data is read, so that a run that is
        killed meanwhile can be resumed."""
        output, names = self.work.output, (CONFIG, METRICS)
        with output.staged([entry for entry in output.old if entry.name in names]) as new:
            new.mkdir()
            (new / CONFIG).write_text(stored_config.as_given(settings), encoding="utf-8")
            (new / METRICS).touch()
        output.pass_over(self.work.path / name for name in names)

    def withdraw(self) -> None:
        """Undo `announce`, since the run was refused."""
        if {entry.name for entry in self.work.entries()} == {CONFIG, METRICS}:
            for name in (CONFIG, METRICS):
                files.remove(self.work.path / name)

    def begin(self, settings: Settings, plant: PlantModel | None) -> None:
        """Start a new run, with its settings in full and any model that it learns in."""
        with self.work.begun() as new:
            stored_config.write(settings, new, home=self.work.path)
            (new / METRICS).touch()
            if plant is not None:
                storing.save(plant, new)

    def rewrite_config(self, settings: Settings, mark: Mapping[str, Any] | None) -> None:
        self.write(lambda run: stored_config.write(settings, run, run, mark))

    def write(self, action: Callable[[Path], object]) -> None:
        """Do some writing in the folder, and again if the folder was renamed in the middle."""
        while True:
            path = self.work.path
            try:
                action(path)
                return
            except (OSError, SafetensorError) as error:
                if self.work.path == path:
                    saved = bool(layout.checkpoints_in(path))
                    go_on = f" To go on from its last checkpoint: {self.work.resume_command}"
                    raise RunError(cannot_write(self.work.shown, error) + go_on * saved) from None

    def clear_leftovers(self) -> None:
        run = self.work.path
        for folder in (
            run / layout.CHECKPOINTS,
            run / layout.EXPERIENCE,
            *layout.checkpoints_in(run),
        ):
            files.clear_scratch(folder)

    def log(self, line: Mapping[str, float]) -> None:
        def append(run: Path) -> None:
            size = log_size(run)
            try:
                with (run / METRICS).open("ab") as file:
                    file.write(json.dumps(strict(line)).encode() + b"\n")
            except OSError:
                os.truncate(run / METRICS, size)  # A full disk takes a part of the line.
                raise

        self.write(append)

    def cut_log(self, size: int) -> None:
        """Forget what was logged after the checkpoint from which the run goes on."""

        def cut(run: Path) -> None:
            with (run / METRICS).open("ab") as file:
                file.truncate(min(size, log_size(run)))

        self.write(cut)


def log_size(run: Path) -> int:
    return (run / METRICS).stat().st_size if (run / METRICS).exists() else 0


def strict(line: Mapping[str, float]) -> dict[str, float | None]:
    """JSON has no NaN and no infinity."""
    return {key: value if math.isfinite(value) else None for key, value in line.items()}
