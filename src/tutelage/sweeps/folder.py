"""The folder of a sweep. All that a resume needs is here.

- `sweep.yaml` is the configuration. `tutelage sweep DIR/sweep.yaml --out OTHER` repeats the sweep.
- `results.json` is the result of `--json` without `sweep`, as it was when the command last started
  or ended.
- `variant-N-seed-S/` is an ordinary run, which `evaluate`, `resume`, `export` and `report` take.
  Its `trial.json` says how the trial ended.

The folder's format has the version 1. It holds no code and none of Tune's state. `--force` replaces
only these entries, once all trials of the new sweep have ended and at least one has finished.
"""

import contextlib
import hashlib
import json
import os
import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, NamedTuple, TypeAlias

import msgspec

from tutelage.config.settings import CONFIG
from tutelage.config.text import read_yaml, shown, to_yaml
from tutelage.core import fields
from tutelage.core.errors import InputError, describe
from tutelage.store import layout, ownership
from tutelage.store.layout import METRICS
from tutelage.store.trust import StoredConfig
from tutelage.sweeps.plan import Plan, Trial
from tutelage.system import files, swap
from tutelage.system.locks import LOCK
from tutelage.system.outputs import CLAIM, FolderKind

SWEEP_VERSION = 1

SWEEP, RESULTS, OUTCOME = "sweep.yaml", "results.json", "trial.json"
TRIAL = re.compile(r"variant-[0-9]+-seed-[0-9]+")

Metric: TypeAlias = Literal["eval/return_mean", "held_out/loss"]
RETURN: Metric = "eval/return_mean"
LOSS: Metric = "held_out/loss"
SUCCESS = "eval/success_rate"
"""It goes before the return. Whether there is one shows only once trials have run."""

Status: TypeAlias = Literal["finished", "stopped", "failed", "unfinished", "skipped"]


class Outcome(msgspec.Struct, frozen=True):
    status: Status
    score: float | None = None
    """The last that was measured."""
    steps: int | None = None
    """At which it was."""
    error: str | None = None
    traceback: str | None = None
    warnings: tuple[str, ...] = ()
    success: float | None = None
    """The success rate that was measured with the score."""


class Measurement(NamedTuple):
    score: float
    steps: int
    share: float
    """Of the way to the trial's end."""
    success: float | None


class Gauge:
    """Follows the log of a run's last stage, for what the run is ranked by."""

    def __init__(self, run: Path, metric: str, iterations: int | None = None) -> None:
        """It starts with what has been logged. A line that a kill cut short is passed over."""
        self._metric, self._iterations = metric, iterations
        self.history: list[Measurement] = []
        with contextlib.suppress(OSError, InputError, KeyError, TypeError, ValueError):
            config = read_yaml(run / CONFIG)
            self._total, self._stages = max(1, int(config["steps"])), len(config["stages"]) + 1
            with (run / METRICS).open("rb") as log:
                for text in log:
                    with contextlib.suppress(AttributeError, KeyError, TypeError, ValueError):
                        self.hear(msgspec.json.decode(text))

    def hear(self, line: Mapping[str, float]) -> None:
        if self._metric in line and line.get("stage", 1) == self._stages:
            steps, count = int(line["env_steps"] or line["updates"]), len(self.history) + 1
            share = max(steps / self._total, count / self._iterations if self._iterations else 0)
            success = float(line[SUCCESS]) if SUCCESS in line else None
            self.history.append(Measurement(float(line[self._metric]), steps, share, success))

    def outcome(self, status: Status, **rest: Any) -> Outcome:
        """With the last measurement."""
        if not self.history:
            return Outcome(status, **rest)
        last = self.history[-1]
        return Outcome(status, last.score, last.steps, success=last.success, **rest)


@dataclass(frozen=True)
class Recorded:
    metric: Metric
    working_folder: str
    """Where relative paths start, and the user's modules lie."""
    digest: str
    """Of the trials, whose folders an edit would otherwise give to other variants."""
    by_success: bool = False
    """False in a sweep that an earlier release began, whose trials may not have counted any."""


def is_sweep(path: Path) -> bool:
    swap.settle(path)
    return os.path.lexists(path / SWEEP) and os.path.lexists(path / RESULTS)


@dataclass(frozen=True)
class SweepFolder:
    path: Path
    plan: Plan
    recorded: Recorded

    @classmethod
    def new(cls, path: Path, plan: Plan, metric: Metric) -> "SweepFolder":
        return cls(path, plan, Recorded(metric, str(Path.cwd()), _digest(plan), True))

    @classmethod
    def open(cls, path: Path) -> "SweepFolder":
        values = read_yaml(path / SWEEP)
        if (version := values.pop("format", SWEEP_VERSION)) != SWEEP_VERSION:
            raise InputError(
                f"{path} has format {version!r}, and this Tutelage reads sweeps of format "
                f"{SWEEP_VERSION}. Upgrade Tutelage to open it."
            )
        values.pop("versions", None)
        try:
            recorded = fields.build(Recorded, values.pop("recorded", {}), "recorded.")
            sound = recorded.digest == _digest(plan := Plan(values))
        except InputError:
            sound = False
        if not sound:
            raise InputError(
                f"{path / SWEEP} has changed since the sweep began. Restore it, or start a new "
                "sweep from it with another --out."
            )
        return cls(path, plan, recorded)

    def config(self, trust: bool) -> StoredConfig:
        return StoredConfig(self.path, trust, SWEEP, _entries(self.path))

    def write_plan(self) -> None:
        values = {"format": SWEEP_VERSION, **self.plan.written(), "recorded": vars(self.recorded)}
        text = to_yaml(values | {"versions": {ownership.OWNER: ownership.signature(values)}})
        self.path.mkdir(exist_ok=True)
        (self.path / SWEEP).write_text(text, encoding="utf-8")

    def write_results(self, results: Mapping[str, Any]) -> None:
        _write_json(self.path / RESULTS, {"format": SWEEP_VERSION, **results})

    def run_of(self, trial: Trial) -> Path:
        digits = len(str(len(self.plan.variants)))
        return self.path / f"variant-{trial.variant:0{digits}}-seed-{trial.seed}"

    def gauge(self, trial: Trial) -> Gauge:
        iterations = self.plan.sweep.stop_after_iterations
        return Gauge(self.run_of(trial), self.recorded.metric, iterations)

    def end(self, trial: Trial, outcome: Outcome) -> None:
        self.run_of(trial).mkdir(exist_ok=True)
        _write_json(self.run_of(trial) / OUTCOME, outcome)

    def ending(self, trial: Trial) -> Outcome | None:
        path = self.run_of(trial) / OUTCOME
        try:
            return msgspec.json.decode(path.read_bytes(), type=Outcome)
        except FileNotFoundError:
            return None
        except (OSError, ValueError) as error:
            raise InputError(
                f"{path} is damaged ({describe(error)}). Copy the sweep again, or delete this "
                "file and resume."
            ) from None

    def is_given_up(self, variant: int) -> bool:
        """When its first seed was stopped, its other seeds are too."""
        first = self.ending(Trial(variant, self.plan.seeds[0]))
        return first is not None and first.status == "stopped"

    def outcome(self, trial: Trial) -> Outcome:
        if (ending := self.ending(trial)) is not None:
            return ending
        if not self.is_given_up(trial.variant):
            return self.gauge(trial).outcome("unfinished")
        return self.gauge(trial).outcome("stopped" if self.run_of(trial).exists() else "skipped")

    def pending(self) -> list[Trial]:
        """One that failed is tried again, since the cause may have passed."""
        endings = {t: self.ending(t) for t in self.plan.trials if not self.is_given_up(t.variant)}
        return [trial for trial, end in endings.items() if end is None or end.status == "failed"]


def _digest(plan: Plan) -> str:
    trials = shown([plan.seeds, list(plan.variants.values())])
    return hashlib.sha256(trials.encode(errors="replace")).hexdigest()[:16]


def _write_json(path: Path, value: Any) -> None:
    """Strict: what is not finite becomes null."""
    text = json.dumps(msgspec.to_builtins(value))
    strict = json.loads(text, parse_constant=lambda _: None)
    with files.staged(path) as partial:
        partial.write_bytes(json.dumps(strict, indent=1).encode() + b"\n")


def _entries(path: Path) -> list[Path]:
    """A user's own configuration may well have the name of ours, and lie in the folder."""
    found = [path / name for name in (SWEEP, RESULTS) if os.path.lexists(path / name)]
    text = (path / SWEEP).read_bytes() if (path / SWEEP).is_file() else b""
    if found and not re.search(rb"^recorded:", text, re.MULTILINE):
        raise InputError(
            f"A sweep would write over {found[0]}, which no sweep wrote. Choose another --out."
        )
    for run in (run for run in path.glob("*") if TRIAL.fullmatch(run.name)):
        left = [
            e for e in run.glob("*") if e.name in (OUTCOME, LOCK) or files.PARTIAL.fullmatch(e.name)
        ]
        found += [run] if run.is_symlink() else [*layout.entries(run), *left]
    return found + [entry for entry in path.glob(".*") if CLAIM.fullmatch(entry.name)]


SWEEP_KIND = FolderKind(_entries)
