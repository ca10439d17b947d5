"""How much a policy sees, how far it plans, and how it chooses."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Literal

import numpy as np
from gymnasium import spaces
from msgspec import Meta

from tutelage.core.actions import ActionCodec
from tutelage.core.conform import Layout
from tutelage.core.spaces import Space, is_image
from tutelage.core.tree import Tree


@dataclass(frozen=True)
class Form:
    """To the networks a window is a tuple of observations, and a chunk a tuple of actions."""

    window: Annotated[int, Meta(ge=1, le=64)] = 1
    """The observations that it sees, the present one included."""
    chunk: Annotated[int, Meta(ge=1, le=256)] = 1
    """The actions that it chooses at once, and then takes one by one."""
    head: Literal["direct", "flow"] = "direct"
    """`flow` draws one of the demonstrated ways to act, where `direct` would average them."""

    @property
    def is_plain(self) -> bool:
        return self == Form()

    def inputs(self, observations: Layout) -> Layout:
        if self.window == 1:
            return observations
        return Layout(spaces.Tuple([observations.space] * self.window), observations.name)

    def outputs(self, actions: ActionCodec) -> ActionCodec:
        if self.chunk == 1:
            return actions
        centre, scale = (np.tile(each, self.chunk) for each in (actions.centre, actions.scale))
        return ActionCodec(spaces.Tuple([actions.space] * self.chunk), centre, scale)


def is_vector(space: Space) -> bool:
    return isinstance(space, spaces.Box) and not is_image(space)


def recall(observations: Layout, frames: Sequence[Sequence[np.ndarray]]) -> Tree:
    """The networks' input, from the leaves of each frame, the oldest first.

    A past vector is given as its change to the next frame. Neighbouring frames are nearly equal,
    and their difference would otherwise be lost when they are standardised.
    """
    present = observations.join(list(frames[-1]))
    if len(frames) == 1:
        return present
    moving = list(map(is_vector, observations.leaves))
    past = [
        [b - a if moves else a for a, b, moves in zip(older, newer, moving, strict=True)]
        for older, newer in itertools.pairwise(frames)
    ]
    return (*map(observations.join, past), present)
