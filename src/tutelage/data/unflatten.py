"""Giving RLlib's flat vectors the structure of the spaces that they came from.

RLlib logs observations as its preprocessor gave them, which is Gymnasium's flattening with the keys
sorted: parts side by side, and choices one-hot. Actions lie side by side too, choices as numbers.
"""

import dataclasses
import math
from collections.abc import Callable
from typing import TypeAlias

import numpy as np
from gymnasium import spaces
from jaxtyping import Shaped

from tutelage.core import tree
from tutelage.core.episode import Episode
from tutelage.core.errors import InputError
from tutelage.core.spaces import Space, choices, summary, unfold
from tutelage.core.tree import Tree
from tutelage.data.dataset import Dataset, facts

Restore: TypeAlias = Callable[[Episode], Episode]

_CHOICES = (spaces.Discrete, spaces.MultiDiscrete)


def unflattened(dataset: Dataset, observations: Space, actions: Space) -> Dataset:
    """The Dataset itself, unless it is RLlib's and holds a flat form of these spaces."""
    if not (flat := _flat_fields(dataset, observations, actions)):
        return dataset
    stated = facts(dataset)
    for field, space in flat.items():
        stated[f"{field[:-1]}_space"] = space
        stated["warnings"] += (
            f"{dataset.name} holds flattened {field}, which were read as {summary(space)}.",
        )
    return Dataset(map(restorer(dataset, observations, actions), dataset), **stated)


def restorer(dataset: Dataset, observations: Space, actions: Space) -> Restore:
    """What `unflattened` does to each episode, for further ones of the same recordings."""
    flat, name = _flat_fields(dataset, observations, actions), dataset.name

    def restore(episode: Episode) -> Episode:
        parts = {f: _unflatten(getattr(episode, f), s, f"{name}: {f}") for f, s in flat.items()}
        return dataclasses.replace(episode, **parts) if parts else episode

    return restore


def _flat_fields(dataset: Dataset, observations: Space, actions: Space) -> dict[str, Space]:
    if not all(format.startswith("rllib") for format in dataset.format.split("+")):
        return {}
    wanted = {"observations": observations, "actions": actions}
    return {f: s for f, s in wanted.items() if _is_flat(getattr(dataset[0], f), s)}


def _is_flat(values: Tree, space: Space) -> bool:
    if not isinstance(values, np.ndarray):
        return False
    plain, one_hot = (sum(_widths(space, hot)) for hot in (False, True))
    if isinstance(space, spaces.Dict | spaces.Tuple):
        return values[0].size in (plain, one_hot)
    if isinstance(space, _CHOICES):
        return values.ndim == 2 and values.shape[1] == one_hot != plain
    return values.shape[1:] == (plain,) and sum(size > 1 for size in space.shape or ()) > 1


def _widths(space: Space, one_hot: bool) -> list[int]:
    leaves = tree.leaves(unfold(space))
    return [spaces.flatdim(leaf) if one_hot else math.prod(leaf.shape) for leaf in leaves]


def _unflatten(values: Shaped[np.ndarray, "rows ..."], space: Space, name: str) -> Tree:
    """`gymnasium.spaces.unflatten` for all rows at once, which also checks the choices."""
    rows, parts = values.reshape(len(values), -1), unfold(space)
    one_hot = rows.shape[1] != sum(_widths(space, False))
    blocks = np.split(rows, np.cumsum(_widths(space, one_hot))[:-1], axis=1)
    leaves = []
    for leaf, block in zip(tree.leaves(parts), blocks, strict=True):
        if one_hot and isinstance(leaf, _CHOICES):
            starts, counts = choices(leaf)
            branches = np.split(block, np.cumsum(counts)[:-1], axis=1)
            if not (np.isin(block, (0, 1)).all() and all((b.sum(1) == 1).all() for b in branches)):
                raise InputError(
                    f"{name} are as wide as {summary(space)} when flattened, but its choices are "
                    "not one-hot. Use the environment in which the data was recorded, and record "
                    "with no observation filter."
                )
            block = np.stack([branch.argmax(axis=1) for branch in branches], axis=1) + starts
        with np.errstate(invalid="ignore"):
            typed = block.astype(leaf.dtype)
        # Values that the space's type cannot hold stay as they are, for the check of the fit.
        block = typed if typed.dtype.kind == "f" or (typed == block).all() else block
        leaves.append(block.reshape(len(rows), *leaf.shape))
    return tree.rebuild(parts, leaves)
