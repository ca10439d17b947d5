"""What environments show, as arrays with one row for each of them."""

import zlib
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int8

from tutelage.core import tree
from tutelage.core.actions import ActionCodec
from tutelage.core.conform import Layout
from tutelage.core.errors import InputError
from tutelage.core.masks import ObservedMask
from tutelage.core.spaces import Space
from tutelage.core.tree import Tree

MISFIT = "Make its observation_space and what it returns agree."


class View(NamedTuple):
    obs: Tree
    mask: Bool[np.ndarray, "envs choices"] | None
    deciding: Bool[np.ndarray, " envs"] | None = None
    """The slots that need an action now; None where all always do. The others are vacant, or wait
    for the outcome of their last action. They show a valid row, and their actions are ignored."""

    def row(self, env: int) -> "View":
        return View(tree.take(self.obs, env), tree.take(self.mask, env))

    def checksum(self, env: int) -> int:
        """The CRC of one environment's observation."""
        return checksum(tree.take(self.obs, env))


def checksum(obs: Tree) -> int:
    return zlib.crc32(b"".join(np.asarray(leaf).tobytes() for leaf in tree.leaves(obs)))


class Outcome(NamedTuple):
    """What an action led to."""

    view: View
    """At an episode's end, the real final observation."""
    reward: Float[np.ndarray, " envs"]
    terminated: Bool[np.ndarray, " envs"]
    truncated: Bool[np.ndarray, " envs"]
    real: Bool[np.ndarray, " envs"]
    """False where no step was made, as when a vector environment spent it on a reset."""
    success: Int8[np.ndarray, " envs"] | None = None
    """Each step's flag, as `envs/success.py` codes it. It may be None where no step gave one."""

    @classmethod
    def of(cls, view: View, reward: Any, terminated: Any, truncated: Any, real: Any) -> "Outcome":
        def column(values: Any, dtype: type) -> np.ndarray:
            return np.array(values, dtype).reshape(len(real))

        return cls(
            view, column(reward, float), column(terminated, bool), column(truncated, bool), real
        )


class Viewer:
    """Makes Views. They are copies, since an environment may write into its arrays again."""

    def __init__(self, observation_space: Space, action_space: Space) -> None:
        self.observations = Layout(observation_space, "observation")
        self.actions = ActionCodec(action_space)
        self.observed = ObservedMask.find(self.observations, self.actions)

    def gather(self, observations: Sequence[Tree], masks: Sequence[Any]) -> View:
        """From one observation and one mask, or None, for each environment."""
        layout = self.observations
        if layout.parts is layout.space:
            try:
                obs = layout.split(observations)[0]
            except InputError:  # One by one, the fault is named, or turns out to be harmless.
                pass
            else:
                return View(obs, self.masks(masks))
        try:
            rows = [tuple(layout.split_one(obs)) for obs in observations]
        except InputError as error:
            raise InputError(f"{error} {MISFIT}") from None
        return self.view(list(tree.concatenate(rows)), masks)

    def view(self, leaves: list[np.ndarray], masks: Sequence[Any]) -> View:
        """A mask that is given beside an observation goes before one that it holds."""
        if self.observed is not None:
            held = self.observed.read(leaves)
            masks = [own if mask is None else mask for own, mask in zip(held, masks, strict=True)]
        return View(self.observations.join(leaves), self.masks(masks))

    def split(self, observations: Tree) -> list[np.ndarray]:
        """The leaves of observations that have a row for each environment."""
        try:
            return self.observations.split(observations)
        except InputError as error:
            raise InputError(f"{error} {MISFIT}") from None

    def check_values(self, view: View) -> None:
        """Refuse choices and pixels that no network could take. It is too slow for every step."""
        leaves = self.split(view.obs)
        try:
            self.observations.check_choices(leaves)
            self.observations.typed(leaves)
        except InputError as error:
            raise InputError(f"{error} {MISFIT}") from None

    def masks(self, masks: Sequence[Any]) -> Bool[np.ndarray, "envs choices"] | None:
        if not self.actions.branches or all(mask is None for mask in masks):
            return None
        free = np.ones(sum(self.actions.branches), bool)
        return np.array([free if m is None else self.actions.flatten_mask(m) for m in masks])
