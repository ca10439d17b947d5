"""Every setting, with its default, its range and its field's docstring."""

import typing
from collections.abc import Iterator
from typing import Any

from tutelage.collect.expert import ExpertSettings
from tutelage.collect.guard import GuardSettings
from tutelage.collect.tether import TetherSettings
from tutelage.config.settings import Settings
from tutelage.core import registry
from tutelage.core.form import Form
from tutelage.envs.unity.settings import GameSettings
from tutelage.parts.side_losses import LossSettings
from tutelage.run.losses import IMAGE_BATCH
from tutelage.run.rewards import RewardSettings
from tutelage.sweeps.plan import SweepSettings

from .fields import Setting, settings_of, settings_table, side_by_side
from .formats_page import option_rows
from .from_docstrings import docstring
from .tables import names, shown, table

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

REGIMES = {
    "cloning": "Demonstrations",
    "offline": "A log with rewards",
    "off-policy": "A replay buffer",
    "on-policy": "On-policy rollouts",
    "model": "A model of a plant",
}

FROM = "A run whose learned reward of the same name is reused, frozen, in place of a new one."


def page() -> Iterator[str]:
    yield "# Settings"
    yield docstring("config/settings.py")
    yield "## The run"
    elsewhere = (*SECTIONS, *OF_PARTS, *INTERNAL)
    yield settings_table(s for s in settings_of(Settings) if s.key not in elsewhere)
    classes = typing.get_type_hints(Settings) | CHECKED_LATER
    for section, explained in SECTIONS.items():
        yield f"## [`{section}.`]({explained})"
        yield settings_table(s for s in settings_of(classes[section]) if s.key != "game")
        if section == "data":
            yield "## [`data.options.`](formats.md#options)"
            yield table(("Key", "Default", "Formats", "Meaning"), option_rows())
    yield from _learners()
    yield from _losses()
    yield from _rewards()
    yield from _explorers()
    yield "## [`sweep.`](../scaling.md#sweeps)"
    yield settings_table(settings_of(SweepSettings))
    yield docstring("sweeps/plan.py")


def _learners() -> Iterator[str]:
    learners = _ours("learner")
    yield "## `learner.`"
    yield (
        "`algo` chooses the learner. See [Imitation learning](../imitation.md),\n"
        "[Online RL](../online.md) and [Offline RL](../offline.md). Some learners have their own\n"
        "defaults for three settings of the run:"
    )
    rows = (_of_the_run(name, part.spec) for name, part in learners.items())
    yield table(
        ("`algo`", "Learns from", "`explore.name`", "`envs`", "`steps`"),
        (row for row in rows if any(row[2:])),
    )
    yield "A learner has only those of the following settings for which it is named."
    yield side_by_side({name: settings_of(part) for name, part in learners.items()})
    for name, part in learners.items():
        for where, others in {
            "Where all actions are discrete": part.spec.discrete_defaults,
            "With `policy.memory`": part.spec.memory_defaults,
        }.items():
            if listed := ", ".join(f"`{key}` {shown(value)}" for key, value in others.items()):
                yield f"{where}, `{name}` has other defaults: {listed}."
    yield f"With images, `flow` has a `batch_size` of {IMAGE_BATCH}."


def _of_the_run(name: str, spec: Any) -> tuple[str, ...]:
    online = (shown(spec.explorer), shown(spec.envs)) if spec.is_online else ("", "")
    return shown(name), REGIMES[spec.regime], *online, shown(spec.updates) if spec.updates else ""


def _losses() -> Iterator[str]:
    yield "## [`losses.NAME.`](../imitation.md#imitation-beside-a-reward)"
    yield (
        "NAME is a word of your choice, under which the loss is logged. If\n"
        "[a loss of your own](../extending.md#a-loss) is a dataclass, its fields are further\n"
        "settings, and take the place of any below that have the same name."
    )
    name, *data = _of_an_entry("loss")
    yield settings_table([name, *settings_of(LossSettings), *data])
    yield f"With images, the default `batch_size` is {IMAGE_BATCH}."
    for name, part in _ours("loss").items():
        yield (
            f"The loss `{name}` has a default `weight` of {shown(part.joint_weight)} in the mode "
            "`joint`, and these further settings:"
        )
        yield settings_table(settings_of(part))


def _rewards() -> Iterator[str]:
    yield "## [`rewards.NAME.`](../imitation.md#imitation-beside-a-reward)"
    yield (
        "NAME is a word of your choice, under which the reward is logged. `rewards.env` is the\n"
        "environment's own reward, and has only a `weight`."
    )
    name, *data = _of_an_entry("reward")
    saved = Setting("from", "None", "", FROM)
    yield settings_table([name, *settings_of(RewardSettings), saved, *data])
    yield "The built-in rewards have these further settings:"
    yield side_by_side({name: settings_of(part) for name, part in _ours("reward").items()})


def _explorers() -> Iterator[str]:
    explorers = _ours("explorer")
    yield "## [`explore.`](../online.md#exploration)"
    yield (
        f"`explore.name` is one of {names(explorers)}, or\n"
        "[an explorer of your own](../extending.md#an-explorer). Its default is\n"
        "[the learner's](#learner)."
    )
    yield side_by_side({name: settings_of(part) for name, part in explorers.items()})


def _of_an_entry(kind: registry.Kind) -> list[Setting]:
    """The keys that run/entries.py reads, which are no dataclass's fields."""
    which = (
        f"Which {kind} this is: {names(_ours(kind))}, a registered name, a `module:attribute` "
        f"path, or in Python the {kind} itself."
    )
    data = (
        f"Demonstrations for this {kind} alone, in any form that `data` takes. None takes the "
        "run's."
    )
    units = "The units of the logged actions in that `data`, as for the run's `action_units`."
    return [
        Setting("name", "NAME", "", which),
        Setting("data", "None", "", data),
        Setting("action_units", "None", names(["env", "normalized"]), units),
    ]


def _ours(kind: registry.Kind) -> dict[str, Any]:
    ours = [name for name in registry.names(kind) if registry.is_ours(kind, name)]
    return {name: registry.resolve(kind, name) for name in ours}
