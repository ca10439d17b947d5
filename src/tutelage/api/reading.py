"""Reading recordings, and describing them."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from tutelage.api.keywords import partial_settings
from tutelage.core import spaces
from tutelage.core.actions import ActionCodec
from tutelage.core.errors import InputError
from tutelage.data.dataset import Dataset, join
from tutelage.data.fit import action_warnings, check_fit
from tutelage.data.sources import Context, read_source
from tutelage.envs.stepper import Stepper
from tutelage.run.settings import DataSettings


def read(*sources: Any, max_steps: int = 1_000_000, seed: int = 0, **options: Any) -> Dataset:
    """Read files, folders, globs or Sources into one Dataset, with the values as they are stored.

    `options` go to the format's reader, or into a Source's context. Files are read whole; a
    Source of your own, which may be endless, is left after `max_steps` steps, with a warning.
    """
    data = partial_settings({"data.options": options}, data=_listed(sources)).data
    return read_all(data, max_steps, seed)


def inspect(
    *sources: Any,
    env: Any = None,
    action_units: str | None = None,
    settings: Mapping[str, Any] | None = None,
) -> dict[str, Any]:
    """The facts about recordings, as plain values, with warnings about what looks wrong."""
    checked = partial_settings(settings, data=_listed(sources), env=env, action_units=action_units)
    dataset = read_all(checked.data, checked.data.shuffle_buffer, seed=0)
    warnings, units = list(dataset.warnings), checked.action_units or dataset.action_units
    stepper = None if checked.env.id is None else Stepper(checked.env)
    try:
        if stepper is not None:
            with stepper:
                check_fit(dataset, stepper.observations, stepper.actions, stepper.name)
                warnings += action_warnings(dataset, stepper.actions, units)
        elif dataset.action_space is not None:
            warnings += action_warnings(dataset, ActionCodec(dataset.action_space), units)
    except InputError as misfit:
        warnings.append(str(misfit))
    return {
        "format": dataset.format,
        "episodes": len(dataset),
        "steps": dataset.steps,
        "terminated": sum(episode.terminated for episode in dataset),
        "truncated": sum(episode.truncated and not episode.terminated for episode in dataset),
        **_spread("return", dataset.returns),
        **_spread("length", np.array([len(episode) for episode in dataset])),
        "observation_space": spaces.summary(dataset.observation_space),
        "action_space": spaces.summary(dataset.action_space),
        "action_units": dataset.action_units,
        "env": dataset.env_id,
        "warnings": warnings,
    }


def read_all(data: DataSettings, max_steps: int, seed: int) -> Dataset:
    if not data.sources:
        raise InputError("There is nothing to read. Give a path or a Source.")
    if data.thin > 1 or not data.actions:
        raise InputError("data.thin and data.actions are settings of training. Leave them out.")
    return join(
        [read_source(e.source, Context(e.options, seed=seed), max_steps) for e in data.each()]
    )


def _listed(sources: tuple[Any, ...]) -> Any:
    return sources[0] if len(sources) == 1 else list(sources)


def _spread(name: str, values: np.ndarray | None) -> dict[str, float | None]:
    return {
        f"{name}_{measure}": None if values is None else getattr(values, measure)().item()
        for measure in ("mean", "min", "max")
    }
