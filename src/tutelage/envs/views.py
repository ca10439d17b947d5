"""What environments show, as arrays with one row for each of them."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Bool, Float

from tutelage.core import tree
from tutelage.core.actions import ActionCodec
from tutelage.core.conform import Layout
from tutelage.core.spaces import Space
from tutelage.core.tree import Tree


class View(NamedTuple):
    obs: Tree
    mask: Bool[np.ndarray, "envs choices"] | None

    def row(self, env: int) -> "View":
        return View(tree.take(self.obs, env), tree.take(self.mask, env))


class Outcome(NamedTuple):
    """What an action led to."""

    view: View
    """At an episode's end, the real final observation."""
    reward: Float[np.ndarray, " envs"]
    terminated: Bool[np.ndarray, " envs"]
    truncated: Bool[np.ndarray, " envs"]
    real: Bool[np.ndarray, " envs"]
    """False where no step was made, as when a vector environment spent it on a reset."""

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

    def gather(self, observations: Sequence[Tree], masks: Sequence[Any]) -> View:
        """From one observation and one mask, or None, for each environment."""
        layout = self.observations
        if layout.parts is layout.space:
            return View(layout.split(observations)[0], self.masks(masks))
        rows = [tuple(layout.split_one(obs)) for obs in observations]
        return View(layout.join(list(tree.concatenate(rows))), self.masks(masks))

    def masks(self, masks: Sequence[Any]) -> Bool[np.ndarray, "envs choices"] | None:
        if not self.actions.branches or all(mask is None for mask in masks):
            return None
        free = np.ones(sum(self.actions.branches), bool)
        return np.array([free if m is None else self.actions.flatten_mask(m) for m in masks])
