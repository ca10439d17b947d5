"""Writes commands.md, settings.md and metrics.md from the code. Run it with `make reference`."""

import ast
import dataclasses
import functools
import importlib
import inspect
import itertools
import json
import sys
import typing
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import msgspec.inspect as kinds
import typer.main

from tutelage.cli.commands import app
from tutelage.collect.expert import ExpertSettings
from tutelage.collect.guard import GuardSettings
from tutelage.collect.tether import TetherSettings
from tutelage.config.settings import Settings
from tutelage.core import registry
from tutelage.core.form import Form
from tutelage.data.formats import detect
from tutelage.envs.unity.settings import GameSettings
from tutelage.parts.side_losses import LossSettings
from tutelage.run.rewards import RewardSettings
from tutelage.store.metrics import METRICS

NOTICE = "<!-- Written from the code by `make reference`. Edit the code, not this page. -->"

SECTIONS = {
    "data": "../data.md",
    "env": "../environments.md",
    "env.game": "../guides/games.md",
    "evaluation": "../runs.md#evaluation",
    "tuning": "../guides/robots.md#2-train",
    "cluster": "../scaling.md#workers",
    "trunk": "../policies.md",
    "policy": "../policies.md#policies-that-remember",
    "guard": "../online.md#the-guard",
    "tether": "../online.md#the-tether",
    "expert": "../imitation.md#dagger",
    "model": "../guides/plants.md#2-check-the-model",
    "estimate": "../offline.md#off-policy-evaluation",
}
"""Those with fixed keys, and where each is explained."""

CHECKED_LATER = {
    "env.game": GameSettings,
    "policy": Form,
    "guard": GuardSettings,
    "tether": TetherSettings,
    "expert": ExpertSettings,
}
OF_PARTS = ("learner", "losses", "rewards", "explore")
INTERNAL = ("own_steps",)

LARGEST_SHOWN = 10**7
"""A bound above this is only that of a machine's integers."""


class Setting(NamedTuple):
    key: str
    default: str
    takes: str
    meaning: str


def commands_page() -> Iterator[str]:
    root: Any = typer.main.get_command(app)
    flags = {name: list(map(_flag, command.params)) for name, command in root.commands.items()}
    everywhere = list(itertools.chain(*flags.values()))
    shared = [row for row in dict.fromkeys(everywhere) if everywhere.count(row) > 1]
    shared = sorted(row for row in shared if row[0].startswith("`--"))
    header = "Flag", "Default", "Meaning"

    yield "# Commands"
    yield "The [reference](reference.md) has the exit statuses and the keys of `--json`."
    yield _table(header, map(_flag, root.params))
    for name, command in root.commands.items():
        usage = [_usage(p) for p in command.params if p.required or p.param_type_name == "argument"]
        yield f"## `{name}`"
        yield f"`{' '.join(['tutelage', name, *usage])}`: {command.help}"
        if own := [row for row in flags[name] if row not in shared]:
            yield _table(header, own)
        common = [row[0].strip("`").split()[0] for row in flags[name] if row in shared]
        yield f"[Shared flags](#shared-flags): {_names(common)}."
    yield "## Shared flags"
    yield _table(header, shared)


def settings_page() -> Iterator[str]:
    yield "# Settings"
    yield (
        "Each key goes [in a file or after `--set`](../runs/runs.md#settings). A default of None\n"
        "(`null` in YAML) is off or is chosen by the run, whose `config.yaml` then has the value.\n"
        "A [plan](../improving.md) or a [preset](../adversarial.md#what-a-preset-sets) has\n"
        "defaults of its own. A sweep's file has\n"
        "[one more section](../scaling/sweeps.md#the-section-sweep)."
    )
    yield "## The run"
    yield (
        "See [Runs](../runs/runs.md#settings) and\n[Online RL](../online.md#settings-of-the-run)."
    )
    elsewhere = (*SECTIONS, *OF_PARTS, *INTERNAL)
    yield _settings(s for s in _settings_of(Settings) if s.key not in elsewhere)
    classes = typing.get_type_hints(Settings) | CHECKED_LATER
    for section, page in SECTIONS.items():
        yield f"## [`{section}.`]({page})"
        yield _settings(s for s in _settings_of(classes[section]) if s.key != "game")

    learners = _ours("learner")
    yield "## `learner.`"
    yield (
        "`algo` chooses the learner. See [Cloning](../cloning.md),\n"
        "[Online RL](../online.md) and [Offline RL](../offline.md#settings)."
    )
    yield _side_by_side({name: _settings_of(part) for name, part in learners.items()})
    for name, part in learners.items():
        for where, others in {
            "Where all actions are discrete": part.spec.discrete_defaults,
            "With `policy.memory`": part.spec.memory_defaults,
        }.items():
            if listed := ", ".join(f"`{key}` {_value(value)}" for key, value in others.items()):
                yield f"{where}, `{name}` has {listed}."

    yield "## [`losses.NAME.`](../losses.md#settings-of-every-loss)"
    yield "Every loss has `name`, `data`, `action_units` and these:"
    yield _settings(_settings_of(LossSettings))
    for name, part in _ours("loss").items():
        yield f"`{name}` has a joint `weight` of {_value(part.joint_weight)}, and also:"
        yield _settings(_settings_of(part))

    yield "## [`rewards.NAME.`](../adversarial.md#rewards)"
    yield (
        f"Every reward has a `weight`, by default {_value(RewardSettings.weight)}, and all but "
        "`env` a `name`. Those that learn have\n`from` and these, and if they read demonstrations "
        "also `data` and `action_units`:"
    )
    yield _side_by_side({name: _settings_of(part) for name, part in _ours("reward").items()})

    explorers = _ours("explorer")
    yield "## [`explore.`](../online.md#explorers)"
    yield f"`name` is one of {_names(explorers)}, or [your own](../extending.md#an-explorer)."
    yield _side_by_side({name: _settings_of(part) for name, part in explorers.items()})

    yield "## [`data.options.`](../data/formats.md)"
    yield f"These go to the reader. `format` names it: {_names(sorted(detect.FORMATS))}."
    yield "For any format, `image_size` [resizes cameras](../cameras.md#resizing)."
    yield _side_by_side({name: _options_of(name) for name in sorted(detect.FORMATS)})


def metrics_page() -> Iterator[str]:
    yield "# Metrics"
    yield (
        "A line of [`metrics.jsonl`](../runs/runs.md#the-run-folder) holds those that apply.\n"
        "A measure of training is its mean since the line before.\n"
        "LOSS and REWARD stand for a name under\n"
        "`losses` and `rewards`, and a loss or an explorer of your own may add more. For healthy\n"
        "values, see [Cloning](../cloning.md#judging-a-clone),\n"
        "[Online RL](../online.md#metrics) and\n"
        "[Adversarial imitation](../adversarial.md#reading-the-log)."
    )
    for topic, metrics in METRICS.items():
        yield f"## {topic}"
        yield _table(("Name", "Meaning"), ((f"`{name}`", text) for name, text in metrics.items()))


def pages() -> dict[str, str]:
    """The text of each, by its file's name."""
    made = {"commands": commands_page(), "settings": settings_page(), "metrics": metrics_page()}
    sys.path.append(str(Path(__file__).parent))
    for file in sorted(Path(__file__).parent.glob("generator/*_page.py")):
        module = importlib.import_module(f"generator.{file.stem}")
        made[file.stem.removesuffix("_page")] = module.page()
    return {f"{name}.md": "\n\n".join([NOTICE, *parts]) + "\n" for name, parts in made.items()}


def _usage(parameter: Any) -> str:
    names = parameter.opts if parameter.param_type_name == "option" else []
    return " ".join(filter(None, [*names, parameter.metavar]))


def _flag(parameter: Any) -> tuple[str, str, str]:
    unset = parameter.default is None or parameter.default is False
    return f"`{_usage(parameter)}`", "" if unset else _value(parameter.default), parameter.help


def _ours(kind: registry.Kind) -> dict[str, Any]:
    names = [name for name in registry.names(kind) if registry.is_ours(kind, name)]
    return {name: registry.resolve(kind, name) for name in names}


def _settings_of(cls: type) -> list[Setting]:
    hints, found = typing.get_type_hints(cls, include_extras=True), []
    for field in (field for field in dataclasses.fields(cls) if field.init):
        factory = field.default_factory
        default = field.default if factory is dataclasses.MISSING else factory()
        if dataclasses.is_dataclass(default):
            continue
        meanings = filter(None, (_docstrings(base).get(field.name) for base in cls.__mro__))
        takes = _takes(kinds.type_info(hints[field.name]))
        found.append(Setting(field.name, _value(default), takes, next(meanings, "")))
    return found


def _options_of(format: str) -> list[Setting]:
    module = importlib.import_module(f"{detect.__package__}.{detect.FORMATS[format].module}")
    _, *options = inspect.signature(module.read).parameters.values()
    return [
        Setting(option.name, _value(option.default), _takes(kinds.type_info(option.annotation)), "")
        for option in options
        if option.name != "image_size"
    ]


@functools.cache
def _docstrings(cls: type) -> dict[str, str]:
    """The text that follows each field. Python keeps none of it."""
    if not dataclasses.is_dataclass(cls):
        return {}
    found = {}
    for pair in itertools.pairwise(ast.parse(inspect.getsource(cls)).body[0].body):
        match pair:
            case ast.AnnAssign(target=ast.Name(name)), ast.Expr(ast.Constant(str(text))):
                found[name] = " ".join(text.split())
    return found


def _takes(kind: kinds.Type) -> str:
    match kind:
        case kinds.UnionType():
            return " or ".join(filter(None, map(_takes, kind.types)))
        case kinds.LiteralType():
            return _names(kind.values)
        case kinds.IntType() | kinds.FloatType():
            signs = {"≥": kind.ge, ">": kind.gt, "≤": kind.le, "<": kind.lt}
            shown = {sign: n for sign, n in signs.items() if n is not None and n <= LARGEST_SHOWN}
            word = "integer" if isinstance(kind, kinds.IntType) else "number"
            return f"{word} {', '.join(f'{sign} {n:,}' for sign, n in shown.items())}".strip()
        case kinds.CollectionType():
            return f"list of up to {kind.max_length}" if kind.max_length else "list"
        case kinds.TupleType():
            return f"list of {len(kind.item_types)}"
    words = {kinds.BoolType: "boolean", kinds.StrType: "text", kinds.DictType: "mapping"}
    return (words | {kinds.NoneType: "", kinds.AnyType: ""})[type(kind)]


def _value(value: Any) -> str:
    if isinstance(value, str):
        return f"`{value}`"
    if type(value) in (int, float):
        return f"{value:,}".removesuffix(".0")
    return "None" if value is None else json.dumps(value)


def _settings(settings: Iterable[Setting]) -> str:
    rows = ((f"`{key}`", *rest) for key, *rest in settings)
    return _table(("Key", "Default", "Takes", "Meaning"), rows)


def _side_by_side(parts: Mapping[str, Sequence[Setting]]) -> str:
    """One row for a setting that several parts have, with each default and whose it is."""
    owners: dict[Setting, dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
    for name, settings in parts.items():
        for setting in settings:
            owners[setting._replace(default="")][setting.default].append(name)
    rows = []
    for setting, defaults in sorted(owners.items()):
        whose = {default: _names(names) for default, names in defaults.items()}
        if sum(map(len, defaults.values())) == len(parts):
            usual = max(defaults, key=lambda default: len(defaults[default]))
            del whose[usual]
            whose[usual] = "the others" if whose else "all"
        listed = "; ".join(f"{default} for {names}" for default, names in whose.items())
        rows.append(setting._replace(default=listed))
    return _settings(rows)


def _names(names: Iterable[Any]) -> str:
    return ", ".join(f"`{name}`" for name in names)


def _table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    """Without the columns that are empty."""
    columns = [column for column in zip(header, *rows, strict=True) if any(column[1:])]
    cells = ([cell.replace("|", "\\|") for cell in row] for row in zip(*columns, strict=True))
    head, *body = (f"| {' | '.join(row)} |" for row in cells)
    return "\n".join([head, "|---" * len(columns) + "|", *body])


if __name__ == "__main__":
    for name, text in pages().items():
        (Path(__file__).parent / "reference" / name).write_text(text, encoding="utf-8")
