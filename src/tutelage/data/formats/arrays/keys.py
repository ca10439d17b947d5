"""Which arrays of an npz or HDF5 file hold the observations, the actions and the rest."""

import re
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from jaxtyping import Shaped

from tutelage.core import terminal
from tutelage.core.errors import InputError, suggest
from tutelage.core.tree import Tree
from tutelage.data.formats.arrays.npz import listed
from tutelage.data.formats.common.key_map import named_by
from tutelage.data.formats.tables import names

Names: TypeAlias = str | Sequence[str] | None
"""A key or a glob, or a list of them. An empty list says that there is no such array."""

ROLES = {
    "observations": "observations",
    "actions": "actions",
    "next_observations": "next_observations",
    "reward": "rewards",
    "terminated": "terminals",
    "truncated": "timeouts",
    "done": "dones",
    "episode": "episode",
    "step": "step",
}
"""For each option, the key under which `flat_steps` expects its array."""

BOUNDARIES = ("episode_starts", "episode_ends", "episode_lengths")

_FURTHER = {
    **dict.fromkeys(("obses", "obss"), "observations"),
    **dict.fromkeys(("acs", "ac"), "actions"),
    **dict.fromkeys(("next_obses", "obs_2", "obs_tp_1"), "next_observations"),
    **dict.fromkeys(("episode_starts", "episode_start", "is_first"), "episode_starts"),
    **dict.fromkeys(("episode_lengths", "ep_lengths", "traj_lengths"), "episode_lengths"),
    "episode_ends": "episode_ends",
}
_WHOSE = re.compile(r"^(expert|demo|demos|demonstration|teacher|human|all)_")


class Store(NamedTuple):
    """The arrays of one file, or of one group in it. Only those that are chosen are opened."""

    name: str
    keys: Sequence[str]
    under: Callable[[str], list[str]]
    """The paths of the arrays in a group, or the path of an array itself."""
    load: Callable[[Collection[str], Collection[str]], Mapping[str, Shaped[np.ndarray, "..."]]]
    """Given their paths, and those among them that may hold text."""


def role_of(key: str) -> str | None:
    """By the names that a table's columns may have, perhaps after a word such as `expert`."""
    plain = _WHOSE.sub("", names.words(key))
    if plain in _FURTHER:
        return _FURTHER[plain]
    found = names.meaning(plain)
    if found is None or found.part or plain in names.CLOCKS:
        return None
    return found.role if found.role in ROLES else None


def holds_no_steps(keys: Collection[str], options: Mapping[str, Any]) -> bool:
    """Not even under other names, as in a file of weights or of scores."""
    main = ("observations", "actions")
    tops = [part.split("/")[0] for role in main for part in _patterns(options.get(role), role)]
    return not any(names.matching(pattern, list(keys)) for pattern in tops) and not any(
        role_of(key) in main for key in keys
    )


def chosen(store: Store, options: Mapping[str, Any]) -> tuple[dict[str, Tree], list[str]]:
    """The arrays under D4RL's keys, and a warning that names the others."""
    picked = {
        role: named(store, options[role], role) for role in ROLES if options.get(role) is not None
    }
    taken = {path.split("/")[0] for paths in picked.values() for path in paths}
    usual: dict[str, list[str]] = {}
    for key in store.keys:
        if key not in taken and (role := role_of(key)) is not None and role not in picked:
            usual.setdefault(role, []).append(key)
    if "next_observations" in usual:
        usual["next_observations"] = _successors(usual, picked.get("observations"))
    for role, keys in filter(lambda each: each[1], usual.items()):
        keys = _without_rivals(store, role, keys)
        picked[role] = [path for key in keys for path in store.under(key)]
        taken.update(keys)
    if options.get("observations") is not None and "next_observations" in usual:
        members = {path.partition("/")[2] for path in picked["observations"]}
        following = picked.get("next_observations", [])
        kept = [path for path in following if path.partition("/")[2] in members]
        picked["next_observations"] = kept or following
    # A misspelt key must not pass for a missing one. D4RL keeps its extras under these two.
    others = [k for k in store.keys if k not in taken and not k.startswith(("infos", "metadata"))]
    if not picked.get("observations") or ("actions" not in picked and others):
        raise InputError(
            f"{store.name} has the keys {listed(store.keys)}, but observations and actions are "
            "needed. Say which they are with --set data.options.observations=KEY and "
            "--set data.options.actions=KEY, or actions=[] for states alone."
        )
    loaded = store.load(
        [path for paths in picked.values() for path in paths], picked.get("episode", ())
    )
    arrays = {
        ROLES.get(role, role): _one(store, role, {path: loaded[path] for path in paths})
        for role, paths in picked.items()
        if paths
    }
    left = [f"{store.name}: left out the unknown keys {listed(others)}."]
    return arrays, left if others else []


def named(store: Store, given: Any, role: str) -> list[str]:
    """The paths of the arrays that an option names."""
    return [path for each in _patterns(given, role) for path in _find(store, each, role)]


def members(known: list[str], wanted: Names, owner: object, kind: str = "observation") -> list[str]:
    """Those of a group that an option lists by their exact names. None means all."""
    if wanted is None:
        return known
    found = [str(name) for name in wanted] if isinstance(wanted, list | tuple) else [str(wanted)]
    for name in found:
        if name not in known:
            raise InputError(f"{owner} has no {kind} '{name}'. {suggest(name, known)}")
    return found


def _patterns(given: Any, role: str) -> list[str]:
    found = [] if given is None else list(given) if isinstance(given, list | tuple) else [given]
    if not all(isinstance(each, str) or type(each) is int for each in found):
        raise InputError(
            f"The option `{role}` is {given!r}. Give an array's key, a pattern such as sensor_*, "
            "or a list of them; [] says that there is no such array."
        )
    return [str(each).strip("/") for each in found]


def _find(store: Store, pattern: str, role: str) -> list[str]:
    tops = names.matching(pattern.split("/")[0], store.keys)
    known = found = [path for top in tops for path in store.under(store.keys[top])]
    if "/" in pattern:
        matched = names.matching(pattern, known) or names.matching(f"{pattern}/*", known)
        found = [known[number] for number in matched]
    if not found:  # As `inspect` shows it: with dots, and perhaps without the usual group.
        first = re.split(r"[./]", pattern)[0]
        groups = [top for top in store.keys if top == first or role_of(top) == role]
        found = named_by(pattern, [path for top in groups for path in store.under(top)])
    if not found:
        raise InputError(
            f"{store.name} has no key '{pattern}', which the option `{role}` names. "
            f"{suggest(pattern, known or store.keys)}"
        )
    return found


def _successors(usual: Mapping[str, list[str]], named: list[str] | None) -> list[str]:
    """Where a file has observations of two kinds, `next_states` does not follow `observations`."""
    found = usual["next_observations"]
    if named is None and len(usual.get("observations", ())) < 2:
        return found
    stems = {_WHOSE.sub("", names.words(key))[:3] for key in named or ["observations"]}
    return [key for key in found if any(stem in key.lower() for stem in stems)]


def _without_rivals(store: Store, role: str, keys: list[str]) -> list[str]:
    """D4RL's own key wins. Two names of one flag are kept, to be compared."""
    if len(keys) == 1 or role in ("terminated", "truncated"):
        return keys
    if ROLES.get(role, role) in keys or role in ("step", *BOUNDARIES):
        return [ROLES.get(role, role)] if ROLES.get(role, role) in keys else keys[:1]
    raise InputError(
        f"{store.name} has the keys {listed(keys)}, each of which may be the {role}. Choose with "
        f"{terminal.set_flag(f'data.options.{role}', keys[0])}."
    )


def _one(store: Store, role: str, arrays: Mapping[str, np.ndarray]) -> Tree:
    """Several arrays make a dict, whose keys leave out the group that they share."""
    (first, values), *others = arrays.items()
    if role in names.VECTORS and (others or "/" in first):
        shared = len({path.split("/")[0] for path in arrays}) == 1
        return {p.split("/", shared)[-1].replace("/", "."): part for p, part in arrays.items()}
    for other, again in others:
        if not np.array_equal(values, again):
            raise InputError(
                f"{store.name}: {first} and {other} name one flag, but differ. Choose with "
                f"{terminal.set_flag(f'data.options.{role}', first)}."
            )
    return values
