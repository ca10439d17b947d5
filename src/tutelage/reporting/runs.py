"""Run folders as a report sees them, in groups that differ only in their seed."""

import hashlib
import json
import os
import re
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from tutelage.config.combining import read_config
from tutelage.config.settings import CONFIG
from tutelage.config.text import read_yaml
from tutelage.core.errors import InputError
from tutelage.core.words import some_of
from tutelage.judge.improvement import Improvement
from tutelage.reporting.log import Axis, Log
from tutelage.reporting.masking import Mask, told_apart
from tutelage.store.checkpoints import Checkpoint
from tutelage.store.layout import COPY, METRICS

EARLIER_ALGO = re.compile(r"stages\.\d+\.algo")

OWNER = "versions.owner"
"""The mark of whoever made the run, which is no setting and nobody else's business."""


class Run:
    def __init__(self, path: Path, name: str) -> None:
        self.path, self.name = path, name
        self.config = read_config(path / CONFIG)
        self._digests: dict[str, str] = {}
        self.written = read_yaml(path / CONFIG)
        self.settings = self._as_text(self.written)
        """By dotted key. They hold secrets, so they are for comparing, and `shown` for a page."""
        if not {"format", "algo"} <= self.settings.keys():
            raise InputError(
                f"{path / CONFIG} is not a run's whole configuration. Copy the run folder again."
            )
        self.log = Log(path / METRICS)
        self.axis: Axis = "env_steps" if self.log.end("env_steps") else "updates"

    def section(self, name: str) -> dict[str, Any]:
        section = self.config.get(name)
        return section if isinstance(section, dict) else {}

    @cached_property
    def improvement(self) -> Improvement | None:
        """A run whose checkpoints are gone or damaged still has its log to show."""
        try:
            return Improvement.stored(Checkpoint.find(self.path).improvement)
        except InputError:
            return None

    @property
    def method(self) -> str:
        parts = self.section("rewards") | self.section("losses")
        used = [name for name, part in parts.items() if name != "env" and part.get("weight") != 0]
        earlier = [text for key, text in self.settings.items() if EARLIER_ALGO.fullmatch(key)]
        return ", then ".join([*earlier, " + ".join(map(str, [self.settings["algo"], *used]))])

    @property
    def notes(self) -> list[str]:
        done, total = self.log.end(self.axis), self.config.get("steps")
        rules = [self.config.get(key) for key in ("stop_at_return", "stop_after_seconds")]
        if isinstance(total, int) and 0 < done < total and rules == [None, None]:
            return [f"It is unfinished, at {done:,.0f} of {total:,} steps.", *self.log.notes]
        return self.log.notes

    def shown(self, mask: Mask) -> dict[str, str]:
        return self._as_text(mask.setting("", self.written))

    def _as_text(self, values: Mapping[str, Any]) -> dict[str, str]:
        return {
            k: text for k, text in self._flat(values, "") if not f"{k}.".startswith(f"{OWNER}.")
        }

    def _flat(self, value: Any, key: str) -> Iterator[tuple[str, str]]:
        if key == "stages" and isinstance(value, list):
            value = dict(enumerate(value, 1))
        if isinstance(value, Mapping):
            for name, item in value.items():
                yield from self._flat(item, f"{key}.{name}" if key else str(name))
        else:
            yield key, self._text(value)

    def _text(self, value: Any) -> str:
        if isinstance(value, list):
            return f"[{', '.join(map(self._text, value))}]"
        if isinstance(value, dict):
            return f"{{{', '.join(f'{key}: {self._text(v)}' for key, v in value.items())}}}"
        if isinstance(value, str) and re.fullmatch(rf"{COPY}[\w-]*", value):
            if value not in self._digests:
                self._digests[value] = _digest(self.path / value)
            return f"{value} ({self._digests[value]})"
        return json.dumps(value) if value is None or isinstance(value, bool) else str(value)


@dataclass(frozen=True)
class Group:
    name: str
    runs: list[Run]
    number: int
    """Its place in the report, which decides its colour."""

    @property
    def axis(self) -> Axis:
        return "env_steps" if any(run.axis == "env_steps" for run in self.runs) else "updates"

    @cached_property
    def settings(self) -> dict[str, str]:
        """With each value that its runs have."""
        return self.joined(lambda run: run.settings)

    def joined(self, settings: Callable[[Run], Mapping[str, str]]) -> dict[str, str]:
        each = list(map(settings, self.runs))
        keys = dict.fromkeys(key for values in each for key in values)
        return {k: ", ".join(dict.fromkeys(values.get(k, "none") for values in each)) for k in keys}


def read_groups(paths: Sequence[Path]) -> list[Group]:
    """A run that repeats another's seed is no further sample, so it starts a group of its own."""
    places: dict[Path, Path] = {}
    for path in paths:
        places.setdefault(path.resolve(), Path(os.path.abspath(path)))  # noqa: PTH100 - keeps links
    found: dict[object, list[Run]] = {}
    repeats: Counter[object] = Counter()
    for path, name in zip(places.values(), _names(list(places.values())), strict=True):
        run = Run(path, name)
        chosen = {pair for pair in run.settings.items() if not pair[0].startswith("versions.")}
        repeats[whole := frozenset(chosen)] += 1
        alike = frozenset(pair for pair in chosen if pair[0] != "seed")
        found.setdefault((alike, repeats[whole]), []).append(run)
    names = list(map(_shared_name, found.values()))
    return [
        Group(name if names.count(name) == 1 else some_of([r.name for r in runs]), runs, number)
        for number, (name, runs) in enumerate(zip(names, found.values(), strict=True))
    ]


def _names(paths: Sequence[Path]) -> list[str]:
    """The shortest ends of the paths that tell them apart, without the names of users, and with
    no run of folders that they all share."""
    depth = 1
    while len({path.parts[-depth:] for path in paths}) < len(paths):
        depth += 1
    ends, mask = [path.parts[1:][-depth:] for path in paths], Mask(paths)
    shared = {n for n in range(2, depth) if len({end[-n:][:1] for end in ends}) == 1}
    names = {}
    for path, end in zip(paths, ends, strict=True):
        parts = ("…" if len(end) - n in shared else mask.anonymous(p) for n, p in enumerate(end))
        names[str(path)] = re.sub("(…/)+", "…/", "/".join(parts))
    return list(told_apart(names).values())


def _shared_name(runs: Sequence[Run]) -> str:
    if len(runs) == 1:
        return runs[0].name
    start = os.path.commonprefix([run.name for run in runs])  # noqa: RUF071 - of text
    return re.sub(r"(^|[\W_]+|(?=seed))(seed|s)?[\W_]*\d*$", "", start) or runs[0].method


def _digest(folder: Path) -> str:
    """Every run names its copy of a Dataset alike, so only the contents tell two apart."""
    digest = hashlib.sha256()
    for path in sorted(filter(Path.is_file, folder.glob("*.parquet"))):
        with path.open("rb") as file:
            digest.update(hashlib.file_digest(file, "sha256").digest())
    return digest.hexdigest()[:8]
