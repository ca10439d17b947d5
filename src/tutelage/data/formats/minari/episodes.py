"""A Dataset from Minari's episodes, in whichever way they are stored."""

import dataclasses
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Protocol

import numpy as np
from jaxtyping import Shaped

from tutelage.core import tree
from tutelage.core.episode import Episode
from tutelage.core.errors import InputError
from tutelage.core.spaces import Space, fold
from tutelage.core.tree import Place, Tree
from tutelage.data.dataset import Dataset
from tutelage.data.formats.common import episode_wise
from tutelage.data.formats.minari.metadata import Leaf, Metadata

REWARDS, TERMINATIONS = Leaf(("rewards",)), Leaf(("terminations",))


class Stored(Protocol):
    """An episode in either storage. Its `str` names the file and the episode."""

    def parts(self, place: Place) -> list[str | int]:
        """The keys or positions under a place, or none at a leaf."""

    def read(self, leaf: Leaf) -> Shaped[np.ndarray, "..."]: ...


class Reader:
    def __init__(self, metadata: Metadata, open_episode: Callable[[str], Stored]) -> None:
        self._metadata, self._open = metadata, open_episode
        self._leaves = {"observations": metadata.observations, "actions": metadata.actions}
        self._flagged_early: list[str] = []

    def read(self, names: Iterable[str], path: Path, partial: bool, stated: int) -> Dataset:
        episodes, warnings = episode_wise.gather(names, self._episode, path, partial, stated)
        if texts := [tree.label("observations", place[1:]) for place in self._metadata.texts]:
            warnings.append(f"{path}: left out {', '.join(texts)}, which is text.")
        if early := self._flagged_early:
            warnings.append(
                f"{len(early)} episode(s) go on after a termination flag, first {early[0]}. Only "
                "the flag of the last step is used."
            )

        def space(column: str) -> Space | None:
            leaves = tree.leaves(self._leaves[column])
            if not episodes or leaves[0].space is None:
                return None
            for leaf, values in zip(leaves, tree.leaves(getattr(episodes[0], column)), strict=True):
                if leaf.shape != values.shape[1:]:
                    warnings.append(
                        f"{path}: {tree.label(column, leaf.place[1:])} has the shape "
                        f"{values.shape[1:]}, but the metadata says {leaf.shape}. The space is "
                        "inferred from the values instead."
                    )
                    return None
            return fold(tree.apply(lambda leaf: leaf.space, self._leaves[column]))

        return Dataset(
            episodes,
            observation_space=space("observations"),
            action_space=space("actions"),
            action_units=self._metadata.action_units,
            columns=self._metadata.columns,
            env_id=self._metadata.env_id,
            name=str(path),
            warnings=warnings,
        )

    def _episode(self, name: str) -> Episode:
        stored = self._open(name)
        for column, leaves in self._leaves.items():
            self._leaves[column] = leaves or _discover(stored, (column,))
        observations, actions = (tree.apply(stored.read, part) for part in self._leaves.values())
        flags = stored.read(TERMINATIONS).ravel()
        episode = episode_wise.make(
            stored, observations, actions, stored.read(REWARDS), flags[-1:] if flags.size else False
        )
        if len(flags) != len(episode):
            raise InputError(
                f"{stored} has {len(flags)} terminations for {len(episode)} actions. Save it again."
            )
        if flags[:-1].any():
            self._flagged_early.append(str(stored))
        return self._as_recorded(episode_wise.need_final(episode, stored), name)

    def _as_recorded(self, episode: Episode, name: str) -> Episode:
        """Without the placeholders that our writer had to put in."""
        digits = name.removeprefix("episode_")
        number = int(digits) if digits.isdecimal() and len(digits) < 20 else None
        if number in self._metadata.without_rewards:
            episode = dataclasses.replace(episode, rewards=None)
        if number in self._metadata.without_final:
            seen = tree.take(episode.observations, slice(-1))
            episode = dataclasses.replace(episode, observations=seen)
        return episode


def _discover(stored: Stored, place: Place) -> Tree:
    """The leaves of a column for which the metadata states no space."""
    if len(place) > tree.MAX_DEPTH + 1:
        raise InputError(f"{stored} is nested more than {tree.MAX_DEPTH} deep. Flatten it.")
    parts = {step: _discover(stored, (*place, step)) for step in stored.parts(place)}
    return tuple(parts.values()) if 0 in parts else parts or Leaf(place)
