"""What a policy sees and remembers, how far it plans, and how it chooses."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Literal

import numpy as np
from gymnasium import spaces
from msgspec import Meta

from tutelage.core import tree
from tutelage.core.actions import ActionCodec
from tutelage.core.conform import Layout
from tutelage.core.fields import Positive
from tutelage.core.spaces import Space, is_image
from tutelage.core.tree import Tree


@dataclass(frozen=True)
class Form:
    """To the networks a window is a tuple of observations, and a chunk a tuple of actions."""

    window: Annotated[int, Meta(ge=1, le=64)] = 1
    """How many observations the policy sees, the present one included."""
    past_actions: bool | Annotated[int, Meta(ge=0, le=64)] = 0
    """How many of the latest applied actions the policy sees. `true` means as many as `window`."""
    memory: Literal["none", "gru", "lstm"] = "none"
    """The recurrent cell with which the policy remembers its episode."""
    memory_size: Annotated[int, Meta(ge=1, le=4096)] = 64
    """How many units the recurrent cell has."""
    sequence_length: Annotated[int, Meta(ge=2, le=4096)] = 64
    """Over how many steps the recurrent cell is unrolled in training. A batch of demonstrations or
    of replay has `learner.batch_size` steps in sequences of this length."""
    chunk: Annotated[int, Meta(ge=1, le=256)] = 1
    """How many actions the policy chooses at once."""
    execute: Annotated[int, Meta(ge=1, le=256)] | None = None
    """How many actions of a chunk are taken before the next is chosen. None takes them all."""
    head: Literal["direct", "flow", "move"] = "direct"
    """How the policy makes its action. `direct` predicts it, and so averages different ways to act.
    `flow` draws one of the demonstrated ways. `move` chooses the change from the last action."""
    noise: Annotated[float, Meta(ge=0, le=2)] = 1.0
    """The factor that a flow policy's input noise is multiplied by when it acts. Below 1, the
    policy keeps nearer to the commonest way to act."""
    max_step: Positive | tuple[Positive, ...] | None = None
    """The largest change of a continuous action from one step to the next, in the environment's
    units: one number, or one for each dimension. An episode's first action is limited only if a
    `previous_action` comes with it. None sets no limit."""

    @property
    def is_plain(self) -> bool:
        """Whether one observation decides one action, so that there is nothing to carry."""
        return not (self.is_linked or self.head == "flow" or self.max_step)

    @property
    def is_linked(self) -> bool:
        """Whether learning from a step takes its neighbours."""
        return self.has_history or self.chunk > 1

    @property
    def has_history(self) -> bool:
        return bool(self.reach) or self.is_recurrent

    @property
    def is_recurrent(self) -> bool:
        return self.memory != "none"

    @property
    def follows_actions(self) -> bool:
        """Whether the policy must know which actions were applied."""
        return bool(self.actions_seen or self.max_step)

    @property
    def actions_seen(self) -> int:
        return self.window if self.past_actions is True else int(self.past_actions)

    @property
    def actions_taken(self) -> int:
        return self.execute or self.chunk

    @property
    def reach(self) -> int:
        """How many steps back the window and the past actions go. Critics see the actions of all
        these steps: without them, a window's frames say more about the behaviour that was logged
        than about the state."""
        return max(self.window - 1, self.actions_seen)

    @property
    def state_size(self) -> int:
        """The width of the recurrent state."""
        return {"none": 0, "gru": 1, "lstm": 2}[self.memory] * self.memory_size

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


def recall(frames: Sequence[Tree], moving: Sequence[bool]) -> tuple[Tree, ...]:
    """All frames but the newest as networks take them, the oldest first.

    A leaf that is `moving`, a vector, is given as its change to the next frame. Neighbouring frames
    are nearly equal, and their difference would otherwise be lost when they are standardised.
    """

    def seen(older: Tree, newer: Tree) -> Tree:
        leaves = zip(tree.leaves(older), tree.leaves(newer), moving, strict=True)
        return tree.rebuild(older, [b - a if moves else a for a, b, moves in leaves])

    return tuple(itertools.starmap(seen, itertools.pairwise(frames)))
