"""The `sweep` section of a configuration, and the variants that it spells out. A stored sweep is
spelt out again whenever it is opened, so the order and the draws must not change.

| Distribution in `sweep.random` | Draws |
|---|---|
| `{uniform: [LOW, HIGH]}` | A number in that range, rounded to about four digits |
| `{log_uniform: [LOW, HIGH]}` | The same, with every factor of ten equally likely |
| `{integer: [LOW, HIGH]}` | A whole number, with both ends included |
| `{choice: [A, B, ...]}` | One item of the list |

Any setting can be varied except `seed`, `out` and `cluster.address`, and its key may be dotted or
nested. To vary values together, list whole sections, as in `learner: [{hidden: [64], learning_rate:
1e-3}, {hidden: [256], learning_rate: 3e-4}]`. `--set` reaches this section too, as in `--set
sweep.seeds=5` or `--set 'sweep.grid.algo=[ppo,pg]'`.

A draw depends only on `seed`, the setting's name and the sample's number. So all seeds of a variant
have the same values, and adding samples or settings leaves the earlier draws as they were. Variants
that come out equal are tried once. A sweep has at most 10,000 trials.
"""

import itertools
import math
import os
import random
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any, NamedTuple, TypeAlias

from msgspec import Meta

from tutelage.config.combining import combine, to_settings
from tutelage.config.settings import Settings
from tutelage.config.text import is_unnamed, leaves, shown
from tutelage.core import fields
from tutelage.core.errors import InputError, suggest
from tutelage.core.fields import Count

MAX_TRIALS = 10_000
SAMPLES = 10

AXES = ("grid", "random")
DISTRIBUTIONS = ("uniform", "log_uniform", "integer", "choice")

NOT_VARIED = {
    "seed": "Give sweep.seeds instead.",
    "out": "Each trial gets a folder under --out.",
    "cluster.address": "All trials run on one cluster.",
    "sweep": "Leave it out.",
}

PATHS = re.compile(r"(.*\.)?(data(\.sources?)?|from)|init|expert(\.name)?")
"""The settings whose values may be paths."""

Seed: TypeAlias = Annotated[int, Meta(ge=0, lt=2**32)]


@dataclass(frozen=True)
class SweepSettings:
    grid: dict[str, Any] = field(default_factory=dict)
    """A list of values for each setting that is varied. Every combination is tried."""
    random: dict[str, Any] = field(default_factory=dict)
    """A distribution, from the table below, for each setting whose values are drawn at random."""
    samples: Count | None = None
    """How many draws are made from `random`. Each is tried at every point of the grid. None takes
    10."""
    seeds: Count | Annotated[list[Seed], Meta(min_length=1)] = 1
    """How many seeds each variant is trained with, counting up from `seed`, or a list of them."""
    stop_early: bool = False
    """Whether a variant is [given up](commands.md#when-a-trial-ends) when its first seed falls
    behind those of the others."""
    stop_after_iterations: Count | None = None
    """After how many evaluations a trial ends, or without evaluations after how many lines of the
    log. Unlike `steps`, it leaves schedules such as the learning rate's as they are. None sets no
    limit."""
    at_once: Annotated[int, Meta(ge=1, le=MAX_TRIALS)] | None = None
    """The most trials that run side by side. None runs as many as there are CPUs for."""
    cpus: Annotated[int, Meta(ge=1, le=1024)] = 1
    """How many CPUs each trial reserves, besides those of its workers. XLA gets as many threads."""


class Trial(NamedTuple):
    variant: int
    """Counted from 1."""
    seed: int


class Plan:
    """A variant is a value for each setting that is varied. A trial is a variant with a seed."""

    def __init__(self, *layers: Mapping[str, Any], folder: Path | None = None) -> None:
        """Later layers win. Varied paths start from `folder` if they exist there."""
        spelt = [combine(layer) for layer in layers]
        sections = [layer.pop("sweep") for layer in spelt if "sweep" in layer]
        if not any(sections):
            raise InputError(
                "These settings have no section `sweep`. Add one, as in `sweep: {grid: "
                "{learner.learning_rate: [1e-3, 3e-4]}}`, or make a single run with `train`."
            )
        self.base = {key: value for key, value in combine(*spelt).items() if key != "out"}
        self.sweep = sweep = fields.build(SweepSettings, _laid(sections, folder), "sweep.")
        self.varied = [*sweep.grid, *sweep.random]
        if sweep.samples and not sweep.random:
            raise InputError("sweep.samples counts the draws from sweep.random. Give that too.")
        first = fields.convert(self.base.get("seed", 0), Seed, "seed")
        samples = sweep.samples or (SAMPLES if sweep.random else 1)
        seeds = sweep.seeds if isinstance(sweep.seeds, list) else range(first, first + sweep.seeds)
        if math.prod([*map(len, sweep.grid.values()), samples, len(seeds)]) > MAX_TRIALS:
            raise InputError(
                f"The grid, the samples and the seeds multiply to over {MAX_TRIALS:,} trials. "
                "Vary less, or move settings from sweep.grid to sweep.random."
            )
        self.seeds = list(dict.fromkeys(seeds))
        fields.convert(max(self.seeds), Seed, "sweep.seeds")
        draws = [
            [_draw(f"{first} {key} {sample}", **given) for key, given in sweep.random.items()]
            for sample in range(samples)
        ]
        rows = ([*p, *draw] for p in itertools.product(*sweep.grid.values()) for draw in draws)
        distinct = {shown(row): row for row in rows}.values()
        self.variants = {
            number: dict(zip(self.varied, row, strict=True))
            for number, row in enumerate(distinct, 1)
        }

    @property
    def trials(self) -> list[Trial]:
        """Every variant has its first seed before any has its second."""
        return [Trial(variant, seed) for seed in self.seeds for variant in self.variants]

    def values(self, trial: Trial) -> dict[str, Any]:
        return combine(self.base, self.variants[trial.variant], {"seed": trial.seed})

    def settings(self, variant: int) -> Settings:
        return to_settings(self.values(Trial(variant, self.seeds[0])))

    def everything(self) -> dict[str, Any]:
        """Each section as a list of all that it is in any variant."""
        variants = [self.values(Trial(variant, self.seeds[0])) for variant in self.variants]
        keys = dict.fromkeys(key for values in variants for key in values)
        return {key: [values[key] for values in variants if key in values] for key in keys}

    def written(self) -> dict[str, Any]:
        """A configuration that gives the same plan."""
        values: dict[str, Any] = fields.dump(self.base | {"sweep": self.sweep})
        return values


def label(values: Mapping[str, Any]) -> str:
    return ", ".join(f"{key}={shown(value)}" for key, value in values.items())


def _laid(sections: list[Any], folder: Path | None) -> dict[str, Any]:
    laid: dict[str, Any] = {axis: {} for axis in AXES}
    known = vars(SweepSettings())
    for number, section in enumerate(sections):
        if not isinstance(section, Mapping):
            fields.build(SweepSettings, section, "sweep.")
        seen = set()
        for dotted, value in leaves(section):
            name, _, key = dotted.partition(".")
            if name not in known:
                raise InputError(f"There is no setting 'sweep.{name}'. {_instead(name, known)}")
            if name not in AXES:
                laid[name] = {key: value} if key else value
                continue
            if not key and value not in (None, {}):
                raise InputError(f"sweep.{name} must be a mapping of `setting: values` lines.")
            if not key:
                laid[name] = {}
                continue
            key, kind, values = _axis(name, key, value)
            if key in seen:
                raise InputError(f"The sweep varies '{key}' twice. Leave one out.")
            seen.add(key)
            if folder is not None and number == 0 and PATHS.fullmatch(key):
                values = _anchored(values, folder)
            laid["random" if name == "grid" else "grid"].pop(key, None)
            laid[name][key] = {kind: values} if kind else values
    return laid


def _instead(name: str, known: Mapping[str, Any]) -> str:
    if name in vars(Settings()):
        return f"Put '{name}' at the top level, for all trials, or under sweep.grid to vary it."
    return suggest(name, known)


def _axis(axis: str, key: str, values: Any) -> tuple[str, str | None, list[Any]]:
    """The setting, its distribution if it has one, and its list."""
    place, kind = f"sweep.{axis}.{key}", None
    start, _, end = key.rpartition(".")
    if axis == "random":
        if end not in DISTRIBUTIONS or not start:
            raise InputError(
                f"{place} needs a distribution, as in `learner.learning_rate: "
                f"{{log_uniform: [1e-4, 1e-2]}}`. {suggest(end, DISTRIBUTIONS)}"
            )
        key, kind = start, end
    elif start and end in DISTRIBUTIONS:
        raise InputError(f"{place} is a distribution. Move it to sweep.random.")
    for fixed, remedy in NOT_VARIED.items():
        if f"{key}.".startswith(f"{fixed}.") or f"{fixed}.".startswith(f"{key}."):
            raise InputError(f"A sweep cannot vary '{key}'. {remedy}")
    values = list(values) if isinstance(values, tuple | range) else values
    values = values.tolist() if hasattr(values, "tolist") else values
    if not isinstance(values, list) or not values:
        raise InputError(f"{place} is {shown(values)}. Give a list, as in [1, 2].")
    if is_unnamed(values):
        raise InputError(
            f"{place} holds a Python object, which has no name for the table. Register it, name "
            "it as module:attribute, or give data by its path."
        )
    return key, kind, values if kind in (None, "choice") else _range(place, kind, values)


def _range(place: str, kind: str | None, values: list[Any]) -> list[Any]:
    if len(values) != 2:
        raise InputError(f"{place} must be [LOW, HIGH]. For a list of values, use `choice`.")
    low, high = (fields.convert(end, int if kind == "integer" else float, place) for end in values)
    if not 0 < high - low < 1e300 or (kind == "log_uniform" and low <= 0):
        order = "0 < LOW < HIGH" if kind == "log_uniform" else "LOW < HIGH"
        raise InputError(f"{place} is {shown(values)}. Give [LOW, HIGH] with {order}.")
    return [low, high]


def _anchored(value: Any, folder: Path) -> Any:
    if isinstance(value, list):
        return [_anchored(item, folder) for item in value]
    there = isinstance(value, str) and value and os.path.exists(folder / value)  # noqa: PTH110
    return str(folder / value) if there else value


def _draw(name: str, **distribution: list[Any]) -> Any:
    """A draw depends on its own name alone, and of Python's generator only `random` is promised to
    stay as it is. Numbers are rounded to about four digits, so that the table shows them whole."""
    ((kind, values),) = distribution.items()
    share = random.Random(name).random()
    if kind == "choice":
        return values[int(share * len(values))]
    low, high = values
    if kind == "integer":
        return min(low + int(share * (high - low + 1)), high)
    value, size = low + share * (high - low), high - low
    if kind == "log_uniform":
        value = math.exp((1 - share) * math.log(low) + share * math.log(high))
        size = min(size, value)
    return min(max(round(value, 3 - math.floor(math.log10(size))), low), high)
