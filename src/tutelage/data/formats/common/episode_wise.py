"""Formats that store each episode on its own, so that damage to one need not spoil the others."""

import functools
import math
from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeVar

import numpy as np

from tutelage.core import tree
from tutelage.core.episode import Episode
from tutelage.core.errors import InputError
from tutelage.core.tree import Tree
from tutelage.data.dataset import Dataset, Piece, check_episode
from tutelage.data.formats.common.partial_reads import Salvage

PIECE_BYTES = 32 * 2**20

Key = TypeVar("Key")
Part = TypeVar("Part")


def gather(
    keys: Iterable[Key],
    read: Callable[[Key], Part],
    name: object,
    partial: bool,
    stated: int = 0,
    unit: str = "episodes",
) -> tuple[list[Part], list[str]]:
    """The whole parts, and a warning that counts the others. The file says it has `stated`."""
    salvage = Salvage(partial)
    parts: list[Part] = []
    faults: list[InputError] = []
    tried = 0
    for key in keys:
        tried += 1
        try:
            part = read(key)
            if partial and isinstance(part, Episode):  # Otherwise the Dataset's check is enough.
                check_episode(part, part, f"{name}, episode {tried - 1}")
            parts.append(part)
        except InputError as error:
            faults = faults or [error]
            if not partial:
                break
    if tried < stated:
        faults.append(shortfall(name, tried, stated, unit))
    if faults:
        total = max(tried, stated)
        salvage.leave_out(faults[0], f"{total - len(parts)} of the {total} {unit}")
        salvage.check_anything_left(len(parts))
    return parts, salvage.warnings


def shortfall(name: object, found: int, stated: int, unit: str = "episodes") -> InputError:
    return InputError(f"{name} holds {found} of its {stated} {unit}. Copy it again.")


def ranges(keys: Sequence[Key], read: Callable[[Sequence[Key]], Dataset]) -> list[Piece]:
    """Pieces of about PIECE_BYTES. Three episodes are read to learn their size when unpacked."""
    sample = read(keys[:: math.ceil(len(keys) / 3)])
    leaves = [leaf for e in sample for leaf in tree.leaves((e.observations, e.actions))]
    size = max(1, sum(leaf.nbytes for leaf in leaves) // len(sample))
    count = max(1, min(PIECE_BYTES // size, len(keys) // 2))
    spans = (keys[start : start + count] for start in range(0, len(keys), count))
    return [Piece(size * len(span), functools.partial(read, span)) for span in spans]


def make(name: object, observations: Tree, actions: Tree, rewards: Any, terminated: Any) -> Episode:
    """An Episode whose faults carry its name. An end that is no termination is a truncation."""
    flag = np.ravel(terminated)
    if flag.shape != (1,) or flag[0] not in (0, 1):
        raise InputError(f"{name} has the end flag {flag}. Use one 0 or 1, or a boolean.")
    try:
        return Episode(observations, actions, rewards, bool(flag[0]), not flag[0])
    except InputError as error:
        raise InputError(f"{name}: {error}") from None


def need_final(episode: Episode, name: object) -> Episode:
    """Where a format keeps the final observation, one too few may as well be the first."""
    if not episode.has_final_observation:
        raise InputError(
            f"{name} has {len(episode)} observations for {len(episode)} actions, but this format "
            "keeps one more, and nothing tells which is lost. Save it again with the first and "
            "the final one."
        )
    return episode
