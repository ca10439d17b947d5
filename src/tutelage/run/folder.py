"""The run folder: config.yaml, metrics.jsonl and checkpoints, written by one process at a time."""

import dataclasses
import importlib.metadata
import json
import math
import os
import platform
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import filelock

from tutelage.core import fields, files
from tutelage.core.errors import InputError
from tutelage.data.formats.own import parquet_writer
from tutelage.data.sources import Context, in_memory, is_path
from tutelage.run import checkpoints, experience, listeners
from tutelage.run.config_text import to_yaml
from tutelage.run.device import device
from tutelage.run.settings import (
    CONFIG,
    FORMAT_VERSION,
    OF_ENTRIES,
    DataSettings,
    Settings,
    SourceSettings,
    entries_in,
    stages_in,
)

METRICS = "metrics.jsonl"
COPY = "given-data"
"""How the copies of Datasets that came from memory are named, so that the run can resume."""


class RunFolder:
    def __init__(self, path: Path) -> None:
        self.path = path

    @contextmanager
    def locked(self) -> Iterator[None]:
        files.make_folder(self.path)
        lock = filelock.FileLock(self.path / ".lock")
        try:
            lock.acquire(blocking=False)
        except filelock.Timeout:
            raise InputError(
                f"Another process is training in {self.path}. Stop it, or choose another folder."
            ) from None
        except OSError as error:
            raise InputError(
                f"Cannot write to {self.path} ({error.strerror}). Use a folder that you may change."
            ) from None
        try:
            yield
        finally:
            lock.release()

    def check_inputs_survive(self, settings: Settings) -> None:
        """Refuse to replace a run from which the new one reads."""
        parts = entries_in(vars(settings))
        own = [entry.get("data") for entry in parts]
        entries = [
            e
            for data in (settings.data, *own)
            if isinstance(data, DataSettings)
            for e in data.each()
        ]
        paths = [files.as_path(e.source).resolve() for e in entries if is_path(e.source)]
        here = self.path.resolve()
        played = any(
            path.is_relative_to(here / experience.FOLDER) or path == here for path in paths
        )
        experts = [stage.get("expert", {}).get("name") for stage in stages_in(vars(settings))]
        earlier = [settings.init, *experts, *(e.get("from") for e in parts)]
        started = any(
            isinstance(run, str | os.PathLike) and files.as_path(run).resolve() == here
            for run in earlier
        )
        if started or (played and (here / experience.FOLDER).exists()):
            raise InputError(
                f"This run reads from {self.path}, which --force would clear. Choose another --out."
            )

    def clear(self) -> None:
        """Remove an earlier run's log, checkpoints and experience, and nothing that is not ours."""
        files.remove(self.path / METRICS)
        for events in (self.path / listeners.TENSORBOARD).rglob(f"{listeners.EVENTS}*"):
            files.remove(events)
        for folder, ours in (
            (checkpoints.FOLDER, checkpoints.NAME),
            (experience.FOLDER, experience.PART),
        ):
            for entry in (self.path / folder).glob("*"):
                if ours.fullmatch(entry.name):
                    files.remove(entry)

    def write_config(self, settings: Settings) -> None:
        def lasting(entries: Mapping[str, Any], prefix: str) -> dict[str, Any]:
            return {
                name: entry | {"data": self._lasting_data(entry["data"], f"{prefix}-{name}")}
                if isinstance(entry.get("data"), DataSettings)
                else entry
                for name, entry in entries.items()
            }

        def of_stage(stage: Mapping[str, Any], prefix: str) -> dict[str, Any]:
            return {key: lasting(stage[key], prefix) for key in OF_ENTRIES if key in stage}

        stages = [s | of_stage(s, f"{COPY}-{n}") for n, s in enumerate(settings.stages or (), 1)]
        changes: dict[str, Any] = {
            "data": self._lasting_data(settings.data, COPY),
            "stages": stages,
        }
        values = fields.dump(
            dataclasses.replace(settings, **changes, **of_stage(vars(settings), COPY))
        )
        del values["out"], values["own_steps"]
        versions = {"python": platform.python_version()} | {
            package: importlib.metadata.version(package)
            for package in ("tutelage", "jax", "equinox", "optax", "gymnasium", "numpy")
        }
        versions["device"] = device()
        text = to_yaml({"format": FORMAT_VERSION, **values, "versions": versions})
        with files.staged(self.path / CONFIG) as partial:
            partial.write_text(text, encoding="utf-8")

    def log(self, line: Mapping[str, float]) -> None:
        strict = {key: value if math.isfinite(value) else None for key, value in line.items()}
        with (self.path / METRICS).open("ab") as file:
            file.write(json.dumps(strict).encode() + b"\n")

    def log_size(self) -> int:
        return (self.path / METRICS).stat().st_size if (self.path / METRICS).exists() else 0

    def cut_log(self, size: int) -> None:
        """Forget what was logged after the checkpoint from which the run goes on."""
        with (self.path / METRICS).open("ab") as file:
            file.truncate(min(size, self.log_size()))

    def _lasting_data(self, data: DataSettings, name: str) -> DataSettings:
        entries = [self._lasting(entry, f"{name}-{n}") for n, entry in enumerate(data.each())]
        sources = [entry if entry.options else entry.source for entry in entries]
        return dataclasses.replace(data, sources=sources, options={})

    def _lasting(self, entry: SourceSettings, name: str) -> SourceSettings:
        """A source as it can be found again, from any working folder."""
        source, here = entry.source, self.path.absolute()
        if (dataset := in_memory(source, Context(entry.options))) is not None:
            copy = here / name
            parquet_writer.write_dataset(dataset, copy, force=True)
            return SourceSettings(copy.name)
        if is_path(source):
            source = files.as_path(source).absolute()
            source = source.name if source.parent == here and source.exists() else source
        return SourceSettings(source, _absolute(entry.options))


def _absolute(option: Any, named_path: bool = False) -> Any:
    """Options with their paths made absolute: Path objects, the option `path`, and text with a
    slash or a suffix that names something that exists. Other text may be anything."""
    if isinstance(option, Mapping):
        return {key: _absolute(value, key == "path") for key, value in option.items()}
    if isinstance(option, list | tuple):
        return [_absolute(value, named_path) for value in option]
    if isinstance(option, str) and (named_path or re.search(r"[\\/]|\.\w+$", option)):
        folder_of_glob = re.split(r"[^\\/]*[*?]", option)[0] or ("." if named_path else "")
        if os.path.exists(folder_of_glob):  # noqa: PTH110
            option = Path(option)
    return option.absolute() if isinstance(option, Path) else option
