"""Flat arrays with one step a row, under D4RL's keys. Other formats rename theirs to these."""

import re
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import TypeAlias

import numpy as np
from gymnasium import spaces
from jaxtyping import Shaped

from tutelage.core.errors import InputError
from tutelage.data import infer
from tutelage.data.dataset import Dataset, facts
from tutelage.data.formats.arrays.npz import listed
from tutelage.data.formats.common.end_flags import end_flags
from tutelage.data.rows import cut_episodes

Arrays: TypeAlias = Mapping[str, Shaped[np.ndarray, "..."]]

MAIN = ("observations", "actions")
TERMINATED = ("terminals", "terminations", "terminated", "terminateds")
TRUNCATED = ("timeouts", "truncations", "truncated", "truncateds")
SCALARS = ("rewards", "dones", *TERMINATED, *TRUNCATED)
KEYS = (*MAIN, "next_observations", *SCALARS)


def holds_no_steps(keys: Collection[str]) -> bool:
    """Not even under other names, as in a file of weights or of scores."""
    return not any(re.match(r"(?i)(obs|observations?|states?|actions?|acts)\b", k) for k in keys)


def check_keys(keys: Collection[str], file: Path) -> list[str]:
    """Refuse a file that lacks the main keys, and warn of those that are not used."""
    # A misspelt key must not pass for a missing one. D4RL keeps its extras under these two.
    others = [key for key in keys if key not in KEYS and not key.startswith(("infos", "metadata"))]
    if "observations" not in keys or ("actions" not in keys and others):
        raise InputError(
            f"{file} has the keys {listed(keys)}, but observations and actions are needed; "
            "rewards, terminals, timeouts and next_observations are optional. Save it with these "
            "keys and one step a row, or use tutelage.Dataset.from_arrays."
        )
    return [f"{file}: left out the unknown keys {listed(others)}."] if others else []


def to_dataset(
    arrays: Arrays, file: Path, warnings: Sequence[str] = (), step_limit: int | None = None
) -> Dataset:
    """`step_limit` cuts an episode that has gone on for so many steps."""

    def where(row: int) -> str:
        return f"{file}, row {row}"

    rows = check_shapes(arrays, file)
    scalars = {key: arrays[key].reshape(rows) for key in SCALARS if key in arrays}
    terminated, truncated = end_flags(
        scalars,
        rows,
        where,
        terminated=_spelling(TERMINATED, scalars, file),
        truncated=_spelling(TRUNCATED, scalars, file),
        done="dones",
    )
    if step_limit is not None:
        if type(step_limit) is not int or step_limit < 1:
            raise InputError(f"step_limit is {step_limit!r}. Give a whole number of at least 1.")
        row = np.arange(rows)
        starts = np.maximum.accumulate(row * np.roll(terminated | truncated, 1))
        truncated |= ((row - starts + 1) % min(step_limit, rows + 1) == 0) & ~terminated
    elif "next_observations" not in arrays and not (terminated | truncated).any():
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
        next_observations=arrays.get("next_observations"),
        where=where,
    )
    return Dataset(episodes, name=str(file), warnings=warnings)


def check_shapes(arrays: Arrays, file: Path) -> int:
    """The number of steps, on which all arrays must agree."""
    for key in arrays.keys() & MAIN:
        if arrays[key].ndim == 0 or arrays[key].size == 0:
            raise InputError(
                f"{file} holds no steps: {key} has the shape {arrays[key].shape}. Save at least "
                "one row of numbers."
            )
    rows = len(arrays.get("actions", arrays["observations"]))
    observations = (rows, *arrays["observations"].shape[1:])
    for key, array in arrays.items():
        allowed = [observations] if key.endswith("observations") else [(rows,), (rows, 1)]
        if key != "actions" and array.shape not in allowed:
            raise InputError(
                f"{file}: {key} has the shape {array.shape}, but {allowed[0]} is needed for {rows} "
                "steps. Save one step a row, with the episodes one after another."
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


def _spelling(spellings: Sequence[str], scalars: Arrays, file: Path) -> str:
    """The key under which a file keeps an end flag."""
    first, *others = [key for key in spellings if key in scalars] or spellings[:1]
    for other in others:
        if not np.array_equal(scalars[first], scalars[other]):
            raise InputError(f"{file}: {first} and {other} name one flag, but differ. Keep one.")
    return first
