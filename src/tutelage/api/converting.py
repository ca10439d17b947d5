"""Merging, filtering and repairing recordings, and writing them in any format."""

import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from tutelage.api.keywords import PathLike, partial_settings
from tutelage.api.reading import MAX_STEPS, codec_of, examine, find_rules, listed, read_each
from tutelage.core import fields, files
from tutelage.core.rules import Rules
from tutelage.data import fit
from tutelage.data import repair as repairs
from tutelage.data.dataset import ActionUnits, Dataset, facts, join
from tutelage.data.formats.detect import find_files
from tutelage.data.select import Choice
from tutelage.data.sources import Context, FileSource, is_path
from tutelage.data.survey import Survey
from tutelage.data.targets import Target
from tutelage.run.settings import DataSettings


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
    env: Any = None,
    action_units: str | None = None,
    settings: Mapping[str, Any] | None = None,
    force: bool = False,
) -> dict[str, Any]:
    """Write recordings to `out` as one dataset, and say what was changed and what was lost.

    `keep` and `drop` number the episodes as `read` does, from 0. `repair` mends what `inspect`
    finds, and `terminate` marks each end before the time limit as the task's own.
    """
    checked = partial_settings(settings, data=listed(sources), env=env, action_units=action_units)
    limits = {"min_return": min_return, "max_return": max_return, "thin": thin}
    limits |= {"min_length": min_length, "max_length": max_length}
    choice = fields.build(Choice, {"keep": keep, "drop": drop, **limits})
    target = Target.choose(files.as_path(out), format, force)
    target.check(_files_of(checked.data))
    rules, changes = find_rules(checked.env), list[str]()
    limit = None if rules is None else rules.time_limit

    parts = read_each(checked.data, MAX_STEPS, seed=0)
    dataset = join([_fitted(part, rules, checked.action_units, changes) for part in parts])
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

    result = Dataset(episodes, **facts(dataset) | _spaces(dataset))
    warnings = [*dataset.warnings, *examine(Survey(result), units, rules)]
    lost = target.write(result)
    written = {"out": str(target.path), "format": target.format, "episodes": len(result)}
    changes = list(dict.fromkeys(changes))
    return written | {"steps": result.steps, "changes": changes, "lost": lost, "warnings": warnings}


def _files_of(data: DataSettings) -> list[Path]:
    found: list[Path] = []
    for entry in data.each():
        if is_path(entry.source):
            found += find_files(entry.source)
        elif isinstance(entry.source, FileSource):
            found += map(Path, entry.source.files(Context(entry.options)))
        else:  # A Source of the user's own may read any file that its options name.
            named = [v for v in entry.options.values() if isinstance(v, str | os.PathLike)]
            found += [Path(name) for name in named if name and os.path.exists(name)]  # noqa: PTH110
    return found


def _spaces(dataset: Dataset) -> dict[str, Any]:
    """Spaces that were inferred from all episodes do not shrink to those that are kept."""
    return {"observation_space": dataset.observation_space, "action_space": dataset.action_space}


def _fitted(
    dataset: Dataset, rules: Rules | None, units: ActionUnits | None, changes: list[str]
) -> Dataset:
    """One source in the environment's spaces and, where the bounds are known, in its units."""
    if rules is None and units is None and dataset.action_units != "normalized":
        return dataset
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
