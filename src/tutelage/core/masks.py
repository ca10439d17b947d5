"""Action masks that are a part of the observation, as RLlib, PettingZoo and Tianshou give them."""

import dataclasses
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool

from tutelage.core import tree
from tutelage.core.actions import ActionCodec
from tutelage.core.conform import Layout
from tutelage.core.episode import Episode

MASK_NAMES = (
    "action_mask",
    "action_masks",
    "valid_action_mask",
    "legal_action_mask",
    "legal_actions_mask",
)
"""The keys and methods that give a mask. In each of them, true means allowed."""


class ObservedMask(NamedTuple):
    key: str
    """As Python would index it, such as observation['action_mask']."""
    leaves: tuple[int, ...]
    """Which of the observation's leaves hold it. There may be one for each branch."""
    actions: ActionCodec

    @classmethod
    def find(cls, observations: Layout, actions: ActionCodec) -> "ObservedMask | None":
        """A key counts if it has a mask's name, and one entry for each choice."""
        parts = observations.parts
        for place, numbers in named_masks(observations).items():
            size = sum(math.prod(observations.leaves[n].shape or ()) for n in numbers)
            if actions.branches and size == sum(actions.branches):
                return cls(tree.label("observation", place), tuple(numbers), actions)
        if isinstance(parts, dict) and {"obs", "mask"} <= parts.keys():  # As Tianshou has it.
            places = [place for place, _ in tree.walk(parts)]
            if ("mask",) in places and actions.branches == parts["mask"].shape:
                return cls("observation['mask']", (places.index(("mask",)),), actions)
        return None

    def read(self, leaves: Sequence[np.ndarray]) -> Bool[np.ndarray, "rows choices"]:
        """From the leaves of rows of observations. A branch in which nothing is allowed, as after
        a game's last move, is left open."""
        mask = np.hstack([leaves[n].reshape(len(leaves[n]), -1) for n in self.leaves]) != 0
        stuck = ~np.logical_or.reduceat(mask, self.actions.offsets, axis=1)
        return np.asarray(mask | np.repeat(stuck, self.actions.branches, axis=1))


def named_masks(observations: Layout) -> dict[tree.Place, list[int]]:
    """The keys that have a mask's name, each with the numbers of the leaves below it."""
    found: dict[tree.Place, list[int]] = {}
    for number, (place, _) in enumerate(tree.walk(observations.parts)):
        if depths := [depth for depth, key in enumerate(place, 1) if key in MASK_NAMES]:
            found.setdefault(place[: depths[0]], []).append(number)
    return found


def with_observed_masks(episode: Episode, observations: Layout, actions: ActionCodec) -> Episode:
    """With the masks that its observations hold, unless it has masks of its own."""
    observed = ObservedMask.find(observations, actions)
    if observed is None or episode.action_masks is not None:
        return episode
    masks = observed.read(observations.split(episode.observations))
    return dataclasses.replace(episode, action_masks=masks)
