"""Flat arrays with one step a row, under D4RL's keys. Other formats rename theirs to these."""

from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np
from gymnasium import spaces

from tutelage.core import fields, tree
from tutelage.core.errors import InputError
from tutelage.core.tree import Tree
from tutelage.data import infer
from tutelage.data.dataset import Dataset, facts
from tutelage.data.formats.arrays import keys, shapes
from tutelage.data.formats.common.end_flags import end_flags
from tutelage.data.rows import cut_episodes

Arrays: TypeAlias = Mapping[str, Tree]

MAIN = ("observations", "actions")
SCALARS = ("rewards", "last", *shapes.FLAGS)


def read(
    store: keys.Store,
    options: Mapping[str, Any],
    needs_timeouts: bool = False,
    is_episode: bool = False,
) -> Dataset:
    """Plain arrays under any usual names. `is_episode` says that they are known to hold one."""
    found, warnings = keys.chosen(store, options)
    by_episode = fields.convert(options["by_episode"], bool | None, "by_episode")
    rows = tree.leaves(found.get("actions", found["observations"]))[0].shape[:1]
    for key in ("episode", "step"):
        if options[key] and found[key].shape[:1] != rows:
            raise InputError(
                f"{store.name}: the option `{key}` names an array of shape {found[key].shape}. "
                "Name one that has a value for each step."
            )
    if is_episode:
        found, by_episode = shapes.with_one_end(found), False
    arrays, limit = shapes.by_step(found, store.name, by_episode), options["step_limit"]
    shows_cuts = arrays.keys() & {"next_observations", "dones", "timeouts", "last"}
    if needs_timeouts and "terminals" in arrays and not shows_cuts and limit is None:
        warnings.append(
            f"{store.name} has no timeouts, so an episode that met a time limit is joined to the "
            "next. If its environment has one, give it with --set data.options.step_limit=STEPS."
        )
    return to_dataset(arrays, store.name, warnings, limit)


def to_dataset(
    arrays: Arrays, file: object, warnings: Sequence[str] = (), step_limit: int | None = None
) -> Dataset:
    """`step_limit` cuts an episode that has gone on for so many steps."""

    def where(row: int) -> str:
        return f"{file}, row {row}"

    rows = check_shapes(arrays, file)
    scalars = {key: arrays[key].reshape(rows) for key in SCALARS if key in arrays}
    terminated, truncated = end_flags(
        scalars, rows, where, terminated="terminals", truncated="timeouts", done="dones"
    )
    last = scalars.get("last")
    if step_limit is not None:
        if type(step_limit) is not int or step_limit < 1:
            raise InputError(f"step_limit is {step_limit!r}. Give a whole number of at least 1.")
        row = np.arange(rows)
        starts = np.maximum.accumulate(
            row * np.roll(terminated | truncated | scalars.get("last", False), 1)
        )
        truncated |= ((row - starts + 1) % min(step_limit, rows + 1) == 0) & ~terminated
    elif not (arrays.keys() & {"next_observations", "last"} or (terminated | truncated).any()):
        warnings = [
            *warnings,
            f"{file} has no end flag set and no next_observations, so its {rows} steps are taken "
            "for one episode. Add terminals and timeouts if it holds several.",
        ]
    episodes = cut_episodes(
        arrays["observations"],
        arrays.get("actions"),
        rewards=scalars.get("rewards"),
        terminated=terminated,
        truncated=truncated,
        last_rows=last,
        next_observations=arrays.get("next_observations"),
        where=where,
    )
    return Dataset(episodes, name=str(file), warnings=warnings)


def check_shapes(arrays: Arrays, file: object) -> int:
    """The number of steps, on which all arrays must agree."""
    parts = {key: list(tree.walk(values)) for key, values in arrays.items()}
    for key in parts.keys() & MAIN:
        for place, leaf in parts[key]:
            if leaf.ndim == 0 or leaf.size == 0:
                raise InputError(
                    f"{file} holds no steps: {tree.label(key, place)} has the shape {leaf.shape}. "
                    "Save at least one row of numbers."
                )
    rows, seen = len(parts.get("actions", parts["observations"])[0][1]), dict(parts["observations"])
    for key, leaves in parts.items():
        for place, leaf in leaves:
            like = seen.get(place, leaf) if key.endswith("observations") else leaf
            allowed = [(rows,), (rows, 1)] if key in SCALARS else [(rows, *like.shape[1:])]
            if leaf.shape not in allowed:
                raise InputError(
                    f"{file}: {tree.label(key, place)} has the shape {leaf.shape}, but "
                    f"{allowed[0]} is needed for {rows} steps. Save one step a row, with the "
                    "episodes one after another."
                )
    return rows


def with_single_choices(dataset: Dataset) -> Dataset:
    """For formats that store one choice as a column of one integer: the space is Discrete."""
    first = dataset[0].actions
    if not isinstance(first, np.ndarray) or first.shape[1:] != (1,):
        return dataset
    space = infer.action_space(dataset)
    if not isinstance(space, spaces.MultiDiscrete):
        return dataset
    stated = facts(dataset)
    stated["action_space"] = spaces.Discrete(int(space.nvec[0]), start=int(space.start[0]))
    return Dataset(dataset, **stated)
