"""Formats that store each episode on its own, so that damage to one need not spoil the others."""

from collections.abc import Callable, Iterable
from typing import Any, TypeVar

import numpy as np

from tutelage.core.episode import Episode
from tutelage.core.errors import InputError
from tutelage.core.tree import Tree
from tutelage.data.dataset import check_episode
from tutelage.data.formats.partial_reads import Salvage

Key = TypeVar("Key")
Piece = TypeVar("Piece")


def gather(
    keys: Iterable[Key],
    read: Callable[[Key], Piece],
    name: object,
    partial: bool,
    stated: int = 0,
    unit: str = "episodes",
) -> tuple[list[Piece], list[str]]:
    """The whole pieces, and a warning that counts the others. The file says it has `stated`."""
    salvage = Salvage(partial)
    pieces: list[Piece] = []
    faults: list[InputError] = []
    tried = 0
    for key in keys:
        tried += 1
        try:
            piece = read(key)
            if partial and isinstance(piece, Episode):  # Otherwise the Dataset's check is enough.
                check_episode(piece, piece, f"{name}, episode {tried - 1}")
            pieces.append(piece)
        except InputError as error:
            faults = faults or [error]
            if not partial:
                break
    if tried < stated:
        faults.append(InputError(f"{name} holds {tried} of its {stated} {unit}. Copy it again."))
    if faults:
        total = max(tried, stated)
        salvage.leave_out(faults[0], f"{total - len(pieces)} of the {total} {unit}")
        salvage.check_anything_left(len(pieces))
    return pieces, salvage.warnings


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
