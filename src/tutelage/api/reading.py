"""Reading recordings, and describing them.

`inspect` shows the spaces, each column's range, and histograms of the episodes' lengths and
returns. An image has one range. Of a wide array only the first columns are printed, and `--json`
has them all. Of a Source of your own it reads `data.shuffle_buffer` steps. For [a plant's
log](../guides/plants.md) it does not check the episodes' ends, and says instead whether each
action's effect can be learned.
"""

import itertools
from collections.abc import Mapping
from typing import Any

import numpy as np

from tutelage.api.keywords import is_config, partial_settings, sections_of
from tutelage.config.combining import combine
from tutelage.config.settings import DataSettings
from tutelage.core import spaces
from tutelage.core.actions import ActionCodec
from tutelage.core.errors import InputError
from tutelage.core.rules import Rules
from tutelage.data.checks import fit
from tutelage.data.checks.doctor import diagnose
from tutelage.data.checks.survey import Survey
from tutelage.data.dataset import ActionUnits, Dataset, join
from tutelage.data.outline import Outline
from tutelage.data.process import advice
from tutelage.data.process.stretch import is_process
from tutelage.data.resizing import Resizing, layout_of
from tutelage.data.sources import Context, read_source
from tutelage.data.unflatten import unflattened
from tutelage.envs.make import EnvSettings
from tutelage.envs.rules import rules_of
from tutelage.envs.stepper import Stepper
from tutelage.system import shortages
from tutelage.system.ray_on_demand import ray_on_demand

BINS = 8

MAX_STEPS = 1_000_000
"""The most that is read from a Source, which may be endless."""


@shortages.explained()
def read(*sources: Any, max_steps: int = MAX_STEPS, seed: int = 0, **options: Any) -> Dataset:
    """Read files, folders, globs or Sources into one Dataset, with the values as they are stored.

    `options` go to the format's reader, or into a Source's context. Files, DataFrames and Ray
    Datasets are read whole; a Source of your own, which may be endless, is left after `max_steps`
    steps, with a warning.
    """
    data = partial_settings({"data.options": options}, data=listed(sources)).data
    return read_all(data, max_steps, seed)


@shortages.explained()
def inspect(
    *sources: Any,
    env: Any = None,
    action_units: str | None = None,
    settings: Mapping[str, Any] | None = None,
    trust: bool = False,
) -> dict[str, Any]:
    """The facts about recordings, as plain values, with warnings about what looks wrong.

    A YAML file of settings stands for its `data`, with the options that it gives.
    """
    if is_config(data := listed(sources)):
        flags = combine(settings or {})
        data, settings = None, combine(sections_of(data, {"data"}, flags, trust), flags)
    checked = partial_settings(settings, data=data, env=env, action_units=action_units)
    outline = Outline.of(sources_of(checked.data, seed=0), checked.data.stream)
    dataset = outline.read() if outline else read_all(checked.data, checked.data.shuffle_buffer, 0)
    if (rules := find_rules(checked.env)) is not None:
        dataset = unflattened(dataset, rules.observations.space, rules.actions.space)
    survey, units = Survey(dataset), checked.action_units or dataset.action_units
    warnings = [*dataset.warnings, *examine(survey, units, rules)]
    space = outline.real_space(dataset) if outline else dataset.observation_space
    return {
        "format": dataset.format,
        "episodes": len(dataset),
        "steps": dataset.steps,
        "terminated": int(survey.terminated.sum()),
        "truncated": int((survey.truncated & ~survey.terminated).sum()),
        **_spread("return", dataset.returns),
        **_spread("length", survey.lengths),
        "observation_space": spaces.summary(space),
        "action_space": spaces.summary(dataset.action_space),
        "action_units": dataset.action_units,
        "action_labels": dataset.action_labels and list(dataset.action_labels),
        "env": dataset.env_id,
        "ranges": {
            each.name(column): [low, high]
            for each in (*survey.observations, *survey.actions, *survey.rewards)
            for column, (low, high) in enumerate(np.stack([each.low, each.high], 1).tolist())
        },
        "warnings": warnings,
        "plant": _of_a_plant(survey) if is_process(dataset) else None,
    }


def _of_a_plant(survey: Survey) -> dict[str, Any]:
    dataset, returns = survey.dataset, survey.dataset.returns
    arrays = {"observations": survey.observations, "actions": survey.actions}
    columns = {
        ranges[0].name(column): name
        for field, ranges in arrays.items()
        for column, name in enumerate(dataset.columns.get(field, ()))
    }
    step_reward = None if returns is None else float(returns.sum() / dataset.steps)
    return advice.assess(dataset) | {"columns": columns, "step_reward": step_reward}


def examine(survey: Survey, units: ActionUnits | None, rules: Rules | None) -> list[str]:
    """What `train` would warn of, and what it would refuse."""
    dataset, refusals = survey.dataset, []
    if rules is not None:
        try:
            fit.check_fit(
                dataset, layout_of(dataset, rules.observations), rules.actions, rules.name
            )
        except InputError as misfit:
            refusals, rules = [str(misfit)], None
    try:
        if units == "normalized":
            fit.check_unscaled(dataset)
        return refusals + diagnose(survey, codec_of(dataset, rules), units, rules)
    except InputError as error:
        return [*refusals, str(error), *diagnose(survey, None, None, rules)]


def codec_of(dataset: Dataset, rules: Rules | None) -> ActionCodec | None:
    if dataset.action_space is None:
        return None
    return ActionCodec(dataset.action_space) if rules is None else rules.actions


@ray_on_demand()
def find_rules(env: EnvSettings) -> Rules | None:
    if env.id is None:
        return None
    with Stepper(env) as stepper:
        return rules_of(stepper)


def read_all(
    data: DataSettings, max_steps: int, seed: int, resizing: Resizing | None = None
) -> Dataset:
    sources = (
        (each, context.with_resizing(each, resizing)) for each, context in sources_of(data, seed)
    )
    return join([read_source(*each, max_steps) for each in sources])


def sources_of(data: DataSettings, seed: int) -> list[tuple[Any, Context]]:
    if not data.sources:
        raise InputError("There is nothing to read. Give a path or a Source.")
    if data.thin > 1 or not data.actions:
        raise InputError("data.thin and data.actions apply only to training. Leave them out.")
    return [(entry.source, Context(entry.options, seed=seed)) for entry in data.each()]


def listed(sources: tuple[Any, ...]) -> Any:
    return sources[0] if len(sources) == 1 else list(sources)


def _spread(name: str, values: np.ndarray | None) -> dict[str, Any]:
    spread = {
        f"{name}_{measure}": None if values is None else getattr(values, measure)().item()
        for measure in ("mean", "min", "max")
    }
    return spread | {f"{name}_histogram": None if values is None else _histogram(values)}


def _histogram(values: np.ndarray) -> list[dict[str, float]]:
    """Bins of equal width, each given by the least and the greatest value that it can hold."""
    low, high = values.min().item(), values.max().item()
    if (values % 1 == 0).all() and high - low < 2**40:
        width = (high - low) // BINS + 1
        counts = np.bincount(((values - low) // width).astype(int))
        ends = [(low + n * width, min(low + (n + 1) * width - 1, high)) for n in range(len(counts))]
    elif high - low <= 1e-6 * max(-low, high):
        counts, ends = np.array([len(values)]), [(low, high)]
    else:
        counts, edges = np.histogram(values, BINS)
        ends = list(itertools.pairwise(edges.tolist()))
    return [
        {"low": least, "high": most, "episodes": count}
        for (least, most), count in zip(ends, counts.tolist(), strict=True)
    ]
