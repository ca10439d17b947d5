"""Merging, filtering and repairing recordings, and writing them in any format.

`convert` merges its sources into one dataset, and applies [its flags](commands.md#convert) in this
order:

1. `--env` checks that the data fits, stores the environment's spaces, and supplies the bounds and
   the time limit. `--action-units` stores the units, and `normalized` actions are scaled to the
   bounds where those are known.
2. `--repair` marks time limits as truncations, and leaves out final observations from after a
   reset.
3. `--terminate` marks each episode that stops before the time limit as terminated.
4. `--keep` and `--drop` choose episodes by their numbers, which count from 0 through all sources.
5. `--repair` cuts apart episodes that ran together, and drops duplicates.
6. The limits on returns and lengths, which are inclusive, choose among the rest.
7. `--repair` clips the actions, unless their units are in doubt.
8. `--thin` keeps every Nth step as an episode of its own, with its next observation.

All sources are held in memory, unless they have [large cameras](#large-recordings). A Source of
your own is read to the end of the episode in which it reaches `--max-steps`. Without that flag, it
is refused if it has not ended within 5 million steps or 1 GiB.
"""

import math
from collections.abc import Iterable, Mapping
from typing import Any

from tutelage.api.keywords import PathLike, partial_settings
from tutelage.api.reading import codec_of, examine, find_rules, listed, sources_of
from tutelage.config.settings import Settings
from tutelage.core import fields
from tutelage.core.errors import InputError
from tutelage.core.rules import Rules
from tutelage.data import targets
from tutelage.data.checks import fit
from tutelage.data.checks import repair as repairs
from tutelage.data.checks.survey import Survey
from tutelage.data.dataset import ActionUnits, Dataset, facts, join
from tutelage.data.outline import Outline
from tutelage.data.select import Choice
from tutelage.data.sources import Context, is_path, open_source
from tutelage.data.unflatten import unflattened
from tutelage.system import files, shortages, stopping
from tutelage.system.ray_on_demand import ray_on_demand

MAX_STEPS, MAX_BYTES = 5_000_000, 2**30
"""A Source must end within these, unless `max_steps` is given."""


@stopping.heeded()
@shortages.explained()
def convert(
    *sources: Any,
    out: PathLike,
    format: str | None = None,
    keep: str | int | Iterable[int] | None = None,
    drop: str | int | Iterable[int] | None = None,
    min_return: float | None = None,
    max_return: float | None = None,
    min_length: int | None = None,
    max_length: int | None = None,
    thin: int = 1,
    repair: bool = False,
    terminate: bool = False,
    max_steps: int | None = None,
    env: Any = None,
    action_units: str | None = None,
    settings: Mapping[str, Any] | None = None,
    force: bool = False,
) -> dict[str, Any]:
    """Write recordings to `out` as one dataset, and say what was changed and what was lost.

    `keep` and `drop` number the episodes as `read` does, from 0. `repair` mends what `inspect`
    finds, and `terminate` marks each end before the time limit as the task's own. A Source of
    your own is read to its end, or for `max_steps` steps.
    """
    checked = partial_settings(settings, data=listed(sources), env=env, action_units=action_units)
    limits = {"min_return": min_return, "max_return": max_return, "thin": thin}
    limits |= {"min_length": min_length, "max_length": max_length}
    choice = fields.build(Choice, {"keep": keep, "drop": drop, **limits})
    max_steps = fields.convert(max_steps, fields.Count | None, "max_steps")
    format = targets.choose_format(files.as_path(out), format)
    paths = [files.as_path(entry.source) for entry in checked.data.each() if is_path(entry.source)]
    with targets.output_for(files.as_path(out), format, force, paths) as output:
        rules, changes = find_rules(checked.env), list[str]()
        dataset, outline = _gathered(checked, rules, max_steps, changes)
        dataset = _converted(dataset, rules, choice, repair, terminate, changes)
        warnings = [*dataset.warnings, *examine(Survey(dataset), dataset.action_units, rules)]
        lost = targets.write(dataset, output, format, outline)
    written = {"out": str(output.path), "format": format, "episodes": len(dataset)}
    return written | {
        "steps": dataset.steps,
        "changes": list(dict.fromkeys(changes)),
        "lost": lost,
        "warnings": warnings,
    }


def _gathered(
    checked: Settings, rules: Rules | None, max_steps: int | None, changes: list[str]
) -> tuple[Dataset, Outline | None]:
    """All sources as one, with the Outline that it is if its cameras are too large to hold."""
    sources = sources_of(checked.data, seed=0)

    def fitted(part: Dataset, source: int) -> Dataset:
        if rules is not None and fit.labels_are_guessed(part, sources[source][1].options):
            raise InputError(fit.ask_for_labels(part.action_labels or (), rules.name))
        return _fitted(part, rules, checked.action_units, changes)

    if outline := Outline.of(sources, checked.data.stream, fitted):
        return outline.read(), outline
    parts = [_read(*each, max_steps, changes) for each in sources]
    return join([fitted(part, source) for source, part in enumerate(parts)]), None


def _converted(
    dataset: Dataset,
    rules: Rules | None,
    choice: Choice,
    repair: bool,
    terminate: bool,
    changes: list[str],
) -> Dataset:
    limit = None if rules is None else rules.time_limit
    survey = Survey(dataset)
    episodes = repairs.mend_ends(survey, limit, changes) if repair else list(dataset)
    if terminate:
        episodes = repairs.terminate(episodes, survey, limit, changes)
    episodes = choice.by_number(episodes, changes)
    if repair:
        episodes = repairs.without_duplicates(repairs.separate(episodes, limit, changes), changes)
    episodes = choice.by_size(episodes, changes)
    codec, units = codec_of(dataset, rules), dataset.action_units
    if repair and codec is not None and units != "normalized":
        episodes = repairs.clipped(episodes, codec, units, changes)
    episodes = repairs.flagged(choice.thinned(episodes, changes))
    return Dataset(episodes, **facts(dataset) | _spaces(dataset))


@ray_on_demand()
def _read(source: Any, context: Context, max_steps: int | None, changes: list[str]) -> Dataset:
    if isinstance(stream := open_source(source, context), Dataset):
        return stream
    dataset = stream.gather(max_steps or MAX_STEPS, math.inf if max_steps else MAX_BYTES)
    if stream.ended or stream.following() is None:
        return dataset
    if max_steps is None:
        raise InputError(
            f"{stream.name} had not ended after {dataset.steps:,} steps, and convert holds all its "
            "data in memory. Limit the steps to read with --max-steps N."
        )
    changes.append(f"{stream.name} goes on, but only {dataset.steps:,} steps were read.")
    return dataset


def _spaces(dataset: Dataset) -> dict[str, Any]:
    """Spaces that were inferred from all episodes do not shrink to those that are kept."""
    return {"observation_space": dataset.observation_space, "action_space": dataset.action_space}


def _fitted(
    dataset: Dataset, rules: Rules | None, units: ActionUnits | None, changes: list[str]
) -> Dataset:
    """One source in the environment's spaces and, where the bounds are known, in its units."""
    if rules is None and units is None and dataset.action_units != "normalized":
        return dataset
    if rules is not None:
        dataset = unflattened(dataset, rules.observations.space, rules.actions.space)
    stated, episodes, units = facts(dataset), list(dataset), units or dataset.action_units
    if rules is not None:
        fit.check_fit(dataset, rules.observations, rules.actions, rules.name)
        episodes = repairs.shaped(episodes, rules)
        stated |= {
            "observation_space": rules.observations.space,
            "env_id": dataset.env_id or rules.id,
        }
        stated |= {"action_space": None if dataset.action_space is None else rules.actions.space}
    codec = codec_of(dataset, rules)
    if units == "normalized" and codec is not None:
        fit.check_unscaled(dataset)
        if rules is not None or not codec.dimensions or codec.bounded.all():
            fit.check_units(units, dataset, codec)
            episodes, units = repairs.in_env_units(episodes, codec, changes), "env"
    stated["action_units"] = units
    return Dataset(episodes, **stated)
