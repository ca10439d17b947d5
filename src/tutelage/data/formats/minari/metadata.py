"""What a Minari dataset says about itself, and its way of writing spaces as JSON."""

import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from gymnasium import spaces

from tutelage.core import tree
from tutelage.core.errors import InputError
from tutelage.core.spaces import Space, from_json, to_json
from tutelage.core.tree import Place, Tree
from tutelage.data import limits
from tutelage.data.dataset import UNITS, ActionUnits
from tutelage.data.formats.common.partial_reads import damaged

METADATA_FILE = "metadata.json"
HDF5_FILE = "main_data.hdf5"
UNITS_KEY = "tutelage_action_units"
"""Our own addition, for actions whose units are normalised or unknown. Minari passes over it."""
FILLED_KEY = "tutelage_filled_in"
"""The numbers of the episodes whose `rewards` or `final_observations` are only placeholders."""
COLUMNS_KEY = "tutelage_columns"

_DAMAGE = (LookupError, TypeError, ValueError, AttributeError, RecursionError, OverflowError)


@dataclass(frozen=True)
class Leaf:
    """Where an episode keeps one array, starting with the column, and its space if stated."""

    place: Place
    space: Space | None = None

    @property
    def shape(self) -> tuple[int, ...] | None:
        return None if self.space is None else self.space.shape

    @property
    def may_be_jpeg(self) -> bool:
        box = self.space
        return isinstance(box, spaces.Box) and box.dtype == np.uint8 and len(box.shape) in (2, 3)


@dataclass(frozen=True)
class Metadata:
    observations: Tree
    actions: Tree
    """Trees of Leaves, or None where no space is stated."""
    texts: list[Place]
    """Parts of the observations that are left out."""
    episodes: int
    env_id: str | None
    action_units: ActionUnits | None
    without_rewards: set[int]
    without_final: set[int]
    columns: dict[str, list[str]]


def hdf5_path(place: Place) -> str:
    return "/".join(f"_index_{step}" if isinstance(step, int) else step for step in place)


def positions(names: list[str], prefix: str) -> list[str | int]:
    """The parts of a tuple are stored under their numbers."""
    is_tuple = names == [f"{prefix}{position}" for position in range(len(names))]
    return list(range(len(names))) if is_tuple else list(names)


def load(file: Path) -> Metadata:
    if file.stat().st_size > limits.MAX_LINE_BYTES:
        raise InputError(f"{file} is past the limit of {limits.MAX_LINE_BYTES:,} bytes. Trim it.")
    try:
        return parse(json.loads(file.read_bytes()).get, file)
    except _DAMAGE as error:
        raise _damaged(file, error) from None


def parse(get: Callable[[str], Any], name: object) -> Metadata:
    """`get` gives the value of a key, or None. Nothing that `env_spec` names is imported."""
    texts: list[Place] = []

    def decoded(key: str) -> Any:
        value = get(key)
        return json.loads(value) if isinstance(value, str) else value

    def leaves(key: str, column: str) -> Tree:
        if (stored := decoded(key)) is None:
            return None
        found = _leaves(stored, (column,), texts)
        if found is None or (texts and texts[-1][0] == "actions"):
            raise InputError(f"{name}: the {column} are text. Encode them as numbers.")
        return found

    try:
        spec = decoded("env_spec") or {}
        wrappers = [wrapper["name"] for wrapper in spec.get("additional_wrappers") or ()]
        # Minari records what was passed to `step`, which a wrapper may then have rescaled.
        units = get(UNITS_KEY) or (None if any("Action" in w for w in wrappers) else "env")
        filled = get(FILLED_KEY) or {}
        return Metadata(
            leaves("observation_space", "observations"),
            leaves("action_space", "actions"),
            texts,
            episodes=int(get("total_episodes") or 0),
            env_id=str(spec["id"]) if spec.get("id") else None,
            action_units=next((known for known in UNITS if known == units), None),
            without_rewards=set(filled.get("rewards", ())),
            without_final=set(filled.get("final_observations", ())),
            columns={key: list(names) for key, names in (get(COLUMNS_KEY) or {}).items()},
        )
    except _DAMAGE as error:
        raise _damaged(name, error) from None


def space_as_json(space: Space) -> dict[str, Any]:
    if isinstance(space, spaces.Dict):
        return {"type": "Dict", "subspaces": {k: space_as_json(s) for k, s in space.items()}}
    if isinstance(space, spaces.Tuple):
        return {"type": "Tuple", "subspaces": [space_as_json(part) for part in space.spaces]}
    simple = {key: to_json(space)[key] for key in ("type", "dtype", "shape")}
    if isinstance(space, spaces.Box):
        return simple | {"low": space.low.tolist(), "high": space.high.tolist()}
    if isinstance(space, spaces.Discrete):
        return simple | {"start": int(space.start), "n": int(space.n)}
    if isinstance(space, spaces.MultiDiscrete):
        return simple | {"start": space.start.tolist(), "nvec": space.nvec.tolist()}
    return simple | {"n": simple["shape"][0] if len(simple["shape"]) == 1 else simple["shape"]}


def _leaves(stored: Mapping[str, Any], place: Place, texts: list[Place]) -> Tree:
    """None where there is nothing but text."""
    if len(place) > tree.MAX_DEPTH + 1:
        raise ValueError(f"a space is nested more than {tree.MAX_DEPTH} deep")
    if (kind := stored["type"]) == "Text":
        texts.append(place)
        return None
    if kind not in ("Dict", "Tuple"):
        return Leaf(place, _simple_space(stored))
    parts = stored["subspaces"].items() if kind == "Dict" else enumerate(stored["subspaces"])
    found = {key: _leaves(part, (*place, key), texts) for key, part in parts}
    kept = {key: part for key, part in found.items() if part is not None}
    return (kept if kind == "Dict" else tuple(kept.values())) or None


def _simple_space(stored: Mapping[str, Any]) -> Space:
    """By way of our own JSON, whose reader checks sizes and types."""
    ours = {"shape": [], "dtype": "int64", **stored}
    if stored["type"] == "Discrete":
        ours |= {"n": [stored["n"]], "start": [stored.get("start", 0)]}
    elif stored["type"] == "MultiDiscrete":
        count = np.array(stored["nvec"])
        ours |= {"shape": count.shape, "n": count, "start": stored.get("start", 0 * count)}
    elif stored["type"] == "MultiBinary":
        ours["shape"] = np.ravel(stored["n"]).tolist()
    try:
        return from_json(ours)
    except InputError as error:
        raise ValueError(str(error)) from None


def _damaged(name: object, error: Exception) -> InputError:
    return damaged(f"The metadata in {name}", error)
