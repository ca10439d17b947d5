"""Gymnasium spaces, the one description of observations and actions."""

import math
from collections.abc import Mapping
from typing import Any, TypeAlias

import numpy as np
from gymnasium import spaces

from tutelage.core import tree
from tutelage.core.errors import InputError, describe
from tutelage.core.tree import Place, Tree

Space: TypeAlias = spaces.Space[Any]

MAX_SIZE = 2**26
"""The most numbers in one observation or action that a stored space may declare."""


def unfold(space: Space) -> Tree:
    """A space as plain dicts and tuples, whose leaves are the simple spaces."""
    if isinstance(space, spaces.Dict):
        return {key: unfold(space[key]) for key in sorted(space.spaces)}
    if isinstance(space, spaces.Tuple):
        return tuple(unfold(part) for part in space.spaces)
    if isinstance(space, spaces.Box | spaces.Discrete | spaces.MultiDiscrete | spaces.MultiBinary):
        return space
    raise InputError(
        f"The space {space} is not supported. Wrap the environment so that it uses Box, Discrete, "
        "MultiDiscrete or MultiBinary, or a Dict or Tuple of these."
    )


def fold(parts: Tree) -> Space:
    """The reverse of `unfold`."""
    if isinstance(parts, dict):
        return spaces.Dict({key: fold(part) for key, part in parts.items()})
    if isinstance(parts, tuple):
        return spaces.Tuple([fold(part) for part in parts])
    simple: Space = parts
    return simple


def pick(parts: Tree, value: Any, name: str, place: Place = ()) -> list[Any]:
    """The leaves of a value in the order of an unfolded space, matched by key."""
    if not isinstance(parts, dict | tuple):
        return [value]
    here = tree.label(name, place)
    if isinstance(parts, dict):
        if not isinstance(value, Mapping):
            raise InputError(f"{here} must be a dict with the keys {list(parts)}.")
        if missing := [key for key in parts if key not in value]:
            raise InputError(f"{here} lacks the key {missing[0]!r}. It has {list(value)}.")
        keys: Any = parts
    else:
        if not isinstance(value, tuple | list) or len(value) != len(parts):
            raise InputError(f"{here} must be a tuple of {len(parts)} parts.")
        keys = range(len(parts))
    return [leaf for key in keys for leaf in pick(parts[key], value[key], name, (*place, key))]


def choices(space: Space) -> tuple[np.ndarray, np.ndarray]:
    """The first value and the number of values of each branch of a simple discrete space."""
    if isinstance(space, spaces.Discrete):
        return np.array([space.start], np.int64), np.array([space.n], np.int64)
    if isinstance(space, spaces.MultiDiscrete):
        return space.start.ravel().astype(np.int64), space.nvec.ravel().astype(np.int64)
    size = math.prod(space.shape or ())
    return np.zeros(size, np.int64), np.full(size, 2, np.int64)


def is_image_shape(shape: tuple[int, ...], dtype: Any) -> bool:
    """Three axes of which two span at least 16 pixels, or two such axes of bytes."""
    if len(shape) == 2:
        return np.dtype(dtype) == np.uint8 and min(shape) >= 16
    return len(shape) == 3 and min(shape[1], max(shape[0], shape[2])) >= 16 and min(shape) > 0


def is_image(space: Space) -> bool:
    return isinstance(space, spaces.Box) and is_image_shape(space.shape, space.dtype)


def with_shape(image: Any, shape: tuple[int, ...]) -> Space:
    return spaces.Box(image.low.min(), image.high.max(), shape, image.dtype)


def summary(space: Space | None) -> str:
    """A space in one short line."""
    if space is None:
        return "not recorded"

    def brief(part: Tree) -> str:
        if isinstance(part, dict):
            return "{" + ", ".join(f"{key}: {brief(item)}" for key, item in part.items()) + "}"
        if isinstance(part, tuple):
            return "(" + ", ".join(map(brief, part)) + ")"
        if not isinstance(part, spaces.Box):
            return str(part)
        bounded = np.isfinite(part.low).any() or np.isfinite(part.high).any()
        bounds = f"{_numbers(part.low)}, {_numbers(part.high)}, " if bounded else ""
        return f"Box({bounds}{part.shape}, {part.dtype})"

    return brief(unfold(space))


def _numbers(values: np.ndarray) -> str:
    flat = values.ravel()
    if (flat == flat[0]).all():
        return f"{flat[0]:.4g}"
    return "[" + ", ".join(f"{v:.4g}" for v in flat[:8]) + (", ...]" if len(flat) > 8 else "]")


def to_json(space: Space) -> dict[str, Any]:
    """A space as strict JSON: infinite bounds are text, and uniform bounds are one value."""
    if isinstance(space, spaces.Dict):
        return {"type": "Dict", "spaces": {key: to_json(part) for key, part in space.items()}}
    if isinstance(space, spaces.Tuple):
        return {"type": "Tuple", "spaces": [to_json(part) for part in space.spaces]}
    unfold(space)
    simple = {"shape": [int(n) for n in space.shape or ()], "dtype": str(space.dtype)}
    if isinstance(space, spaces.Box):
        return {"type": "Box", **simple, "low": _bound(space.low), "high": _bound(space.high)}
    if isinstance(space, spaces.MultiBinary):
        return {"type": "MultiBinary", **simple}
    start, count = choices(space)
    kind = "Discrete" if isinstance(space, spaces.Discrete) else "MultiDiscrete"
    return {"type": kind, **simple, "start": start.tolist(), "n": count.tolist()}


def _bound(values: np.ndarray) -> list[float | str]:
    flat = values.ravel()
    kept = flat[:1] if (flat == flat[:1]).all() else flat
    return [v if math.isfinite(v) else str(v) for v in kept.tolist()]


def from_json(stored: Any) -> Space:
    try:
        return _parse(stored, depth=0)
    except (LookupError, TypeError, ValueError, AttributeError, AssertionError, OverflowError) as e:
        raise InputError(f"A stored space is damaged ({describe(e)}).") from None


def _parse(stored: Any, depth: int) -> Space:
    if depth > tree.MAX_DEPTH:
        raise ValueError(f"nested more than {tree.MAX_DEPTH} deep")
    kind = stored["type"]
    if kind == "Dict":
        return spaces.Dict({k: _parse(part, depth + 1) for k, part in stored["spaces"].items()})
    if kind == "Tuple":
        return spaces.Tuple([_parse(part, depth + 1) for part in stored["spaces"]])
    shape, dtype = tuple(map(int, stored["shape"])), np.dtype(stored["dtype"]).type
    if math.prod(shape) > MAX_SIZE:
        raise ValueError(f"the shape {shape} holds more than {MAX_SIZE} numbers")
    if kind == "Box":
        low, high = (np.resize(np.array(stored[end], dtype), shape) for end in ("low", "high"))
        return spaces.Box(low, high, shape, dtype)
    if kind == "MultiBinary":
        return spaces.MultiBinary(shape[0] if len(shape) == 1 else shape)
    if kind == "Discrete":
        return spaces.Discrete(stored["n"][0], start=stored["start"][0])
    if kind == "MultiDiscrete":
        count, start = (np.reshape(stored[key], shape) for key in ("n", "start"))
        return spaces.MultiDiscrete(count, dtype, start=start)
    raise ValueError(f"unknown type {kind!r}")
