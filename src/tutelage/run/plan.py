"""From settings to parts, and to a value for every setting that was left open."""

import dataclasses
import inspect
from collections.abc import Mapping
from typing import Any

from tutelage.core import fields, registry, spaces
from tutelage.core.errors import InputError
from tutelage.nets.blueprint import Blueprint
from tutelage.parts.interfaces import Learner
from tutelage.run.display import Display
from tutelage.run.settings import Settings

LOG_LINES = 50
EVALUATIONS = 10


def choose_algo(settings: Settings, display: Display) -> Settings:
    if not settings.data.sources:
        raise InputError("There is nothing to learn from. Give recordings with --data.")
    if settings.algo is not None:
        return settings
    display.note("No --algo was given. Choosing bc, since there are demonstrations to clone.")
    return dataclasses.replace(settings, algo="bc")


def make_part(kind: registry.Kind, part: Any, options: Mapping[str, Any], prefix: str) -> Any:
    """A part from its name, its class or an instance, with `options` for its fields."""
    part = registry.resolve(kind, part)
    if dataclasses.is_dataclass(part):
        if isinstance(part, type):
            return fields.build(part, options, prefix)
        given = {f.name: getattr(part, f.name) for f in dataclasses.fields(part) if f.init}
        return fields.build(type(part), given | dict(options), prefix) if options else part
    if options:
        raise InputError(
            f"{registry.name_of(part)} has no setting '{prefix}{next(iter(options))}'. "
            "Make it a dataclass, whose fields become its settings."
        )
    return part() if inspect.isclass(part) else part


def settings_of(part: Any) -> dict[str, Any]:
    return fields.dump_fields(part) if dataclasses.is_dataclass(part) else {}


def has_images(blueprint: Blueprint) -> bool:
    return any(map(spaces.is_image, blueprint.observations.leaves))


def complete(
    settings: Settings, learner: Learner[Any], blueprint: Blueprint, rows: int
) -> Settings:
    """Fill in what was left to be chosen."""
    steps = settings.steps or _default_updates(rows, learner.batch_size, has_images(blueprint))
    every = settings.evaluation.every
    if settings.env.id is None:
        if every or settings.stop_at_return is not None:
            asked = "evaluation.every" if every else "--stop-at-return"
            raise InputError(f"{asked} needs an environment to play in. Pass --env.")
    elif every is None:
        every = steps if settings.stop_at_return is None else max(1, steps // EVALUATIONS)
    elif every == 0 and settings.stop_at_return is not None:
        raise InputError("--stop-at-return needs evaluations. Set evaluation.every above 0.")
    return dataclasses.replace(
        settings,
        steps=steps,
        learner=settings_of(learner),
        evaluation=dataclasses.replace(settings.evaluation, every=every),
        log_every=settings.log_every or max(1, steps // LOG_LINES),
    )


def _default_updates(rows: int, batch_size: int, images: bool) -> int:
    """Thirty passes over the data, within limits. An update on images costs hundreds of others."""
    passes = 100 * round(30 * rows / batch_size / 100)
    return min(max(passes, 300 if images else 10_000), 200_000)
