"""Nested dicts and tuples of arrays, without JAX.

Dict keys are always visited in sorted order, as JAX visits them, so the order in which a
file or an environment happens to list them never matters.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np

from tutelage.core.errors import InputError

Tree: TypeAlias = Any
"""An array, or a dict or tuple of Trees."""

Place: TypeAlias = tuple[str | int, ...]
"""The keys and positions that lead to one leaf."""

MAX_DEPTH = 16


def walk(tree: Tree, place: Place = ()) -> Iterator[tuple[Place, Any]]:
    """Every leaf with its place."""
    if len(place) > MAX_DEPTH:
        raise InputError(f"Values are nested more than {MAX_DEPTH} deep. Flatten them.")
    if isinstance(tree, Mapping):
        for key in sorted(tree):
            yield from walk(tree[key], (*place, key))
    elif isinstance(tree, tuple):
        for position, item in enumerate(tree):
            yield from walk(item, (*place, position))
    else:
        yield place, tree


def leaves(tree: Tree) -> list[Any]:
    return [tree] if isinstance(tree, np.ndarray) else [leaf for _, leaf in walk(tree)]


def apply(function: Callable[..., Any], tree: Tree, *others: Tree) -> Tree:
    """Map a function over the leaves of one tree, or of several with the same structure."""
    if isinstance(tree, np.ndarray):
        return function(tree, *others)
    if isinstance(tree, Mapping):
        return {k: apply(function, tree[k], *(o[k] for o in others)) for k in sorted(tree)}
    if isinstance(tree, tuple):
        return tuple(apply(function, *items) for items in zip(tree, *others, strict=True))
    return function(tree, *others)


def rebuild(like: Tree, new_leaves: Sequence[Any]) -> Tree:
    """A tree with the structure of `like` and other leaves."""
    remaining = iter(new_leaves)
    return apply(lambda _: next(remaining), like)


def in_chunks(compute: Callable[[Tree], Tree], values: Tree, numbers: int = 2**21) -> Tree:
    """What `compute` gives for each row, with about so many numbers going in at a time. The last
    chunk is filled up from the first rows, so that a compiled function meets one shape."""
    arrays = [leaf for leaf in leaves(values) if leaf is not None]
    rows, width = len(arrays[0]), sum(leaf[0].size for leaf in arrays)
    size = min(rows, 4096, max(1, numbers // max(width, 1)))
    starts = range(0, rows, size)
    found = [compute(take(values, np.arange(start, start + size) % rows)) for start in starts]
    return take(concatenate(found), slice(rows))


def take(tree: Tree, index: Any) -> Tree:
    """Index the first axis of every leaf. None stays None."""
    if isinstance(tree, np.ndarray):
        return tree[index]
    return apply(lambda leaf: None if leaf is None else leaf[index], tree)


def stack(trees: Sequence[Tree]) -> Tree:
    return apply(lambda *rows: np.array(rows), *trees)


def concatenate(trees: Sequence[Tree]) -> Tree:
    return apply(lambda *parts: np.concatenate(parts), *trees)


def label(root: str, place: Place) -> str:
    """A place as Python would index it, such as observations['camera'][0]."""
    return root + "".join(f"[{step!r}]" for step in place)
