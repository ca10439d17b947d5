"""Arrays from decoded JSON, with errors that point at the value in the way."""

import json
from itertools import chain
from typing import Any

import numpy as np
from jaxtyping import Shaped

from tutelage.core import tree
from tutelage.core.errors import InputError
from tutelage.core.tree import Place, Tree
from tutelage.core.words import Where


def stack_rows(rows: list[Any], name: str, where: Where) -> Tree:
    """One JSON value a step as arrays with time first.

    Objects become dicts of arrays, and lists whose items differ in shape become tuples.
    """

    def shapes(row: int) -> Tree:
        try:
            return _shapes_of(rows[row], name, ())
        except InputError as error:
            raise InputError(f"{where(row)}: {error}") from None

    first = shapes(0)
    try:
        return _gather(rows, first)
    except ValueError:
        row = next(row for row in range(len(rows)) if shapes(row) != first)
        raise uneven(name, shapes(row), where(row), first, where(0)) from None


def uneven(name: str, shapes: Tree, place: str, usual: Tree, usual_place: str) -> InputError:
    return InputError(
        f"{place}: {name} has the shape {shapes}, but {usual} in {usual_place}. All steps need "
        "the same shape: correct the value, or use recordings of one task at a time."
    )


def _shapes_of(value: Any, name: str, place: Place) -> Tree:
    """The shape of one step's value as a list, or a dict or tuple of such shapes."""
    if isinstance(value, float) or (isinstance(value, int) and -(2**63) <= value < 2**63):
        return []
    if len(place) < tree.MAX_DEPTH and value:
        if isinstance(value, dict):
            return {key: _shapes_of(item, name, (*place, key)) for key, item in value.items()}
        if isinstance(value, list):
            parts = [_shapes_of(item, name, (*place, i)) for i, item in enumerate(value)]
            regular = isinstance(parts[0], list) and parts.count(parts[0]) == len(parts)
            return [len(parts), *parts[0]] if regular else tuple(parts)
    nested = isinstance(value, list | dict) and value
    shown = "nested too deeply" if nested else json.dumps(value)[:50]
    raise InputError(
        f"{tree.label(name, place)} is {shown}, but a number of at most 64 bits is needed. "
        "Correct the value or leave that episode out."
    )


def _gather(rows: list[Any], shapes: Tree) -> Tree:
    """Stack rows that all have the given shapes, and raise ValueError if one does not."""
    if isinstance(shapes, dict):
        _require(all(type(row) is dict and row.keys() == shapes.keys() for row in rows))
        return {key: _gather([row[key] for row in rows], part) for key, part in shapes.items()}
    if isinstance(shapes, tuple):
        _require(all(type(row) is list and len(row) == len(shapes) for row in rows))
        return tuple(_gather([row[i] for row in rows], part) for i, part in enumerate(shapes))
    return _array(rows, shapes)


def _array(rows: list[Any], shape: list[int]) -> Shaped[np.ndarray, "rows ..."]:
    values = rows
    for size in shape:
        _require(set(map(type, values)) == {list} and set(map(len, values)) == {size})
        values = list(chain.from_iterable(values))
    kinds = set(map(type, values))
    _require(kinds <= {float, int, bool})
    dtype = np.float64 if float in kinds else np.int64 if int in kinds else np.bool_
    try:
        return np.array(values, dtype).reshape(len(rows), *shape)
    except OverflowError:
        raise ValueError from None


def _require(condition: bool) -> None:
    if not condition:
        raise ValueError
