"""A trained policy as people use it: NumPy in, NumPy out, in the environment's units."""

from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from jaxtyping import Float

from tutelage.core import tree
from tutelage.core.batch import Action
from tutelage.core.episode import is_finite
from tutelage.core.form import is_vector
from tutelage.core.spaces import Space
from tutelage.core.tree import Tree
from tutelage.nets.batch_policy import BatchPolicy
from tutelage.nets.trained import Trained


class Policy:
    """A trained policy, as `load` returns it. It takes and gives NumPy arrays in the environment's
    units."""

    def __init__(self, trained: Trained, run: Path | None = None) -> None:
        self._trained, self._blueprint, self._run = trained, trained.blueprint, run
        self._single = BatchPolicy(trained)
        self._vector = self.observation_space.shape if is_vector(self.observation_space) else None
        self.reset()

    @cached_property
    def batch(self) -> BatchPolicy:
        """The same policy for many observations at once, with episodes of its own."""
        return BatchPolicy(self._trained)

    @property
    def observation_space(self) -> Space:
        """The Gymnasium space of the observations that `act` takes."""
        return self._blueprint.observations.outer.space

    @property
    def action_space(self) -> Space:
        """The Gymnasium space of the actions that `act` returns."""
        return self._blueprint.actions.space

    @property
    def action_labels(self) -> tuple[str, ...] | None:
        """Where the recorded actions were text, action i stands for `action_labels[i]`."""
        return self._blueprint.action_labels

    def reset(self) -> None:
        """Start a new episode. A policy that remembers needs this before each one."""
        self._single.reset(np.ones(1, bool))

    def act(self, observation: Tree, action_mask: Any = None, previous_action: Tree = None) -> Tree:
        """The best action for one observation, among those that the mask leaves true.

        Without a mask, one that the observation holds under `action_mask` is obeyed.
        `previous_action` is what was really applied at the step before, where that may not have
        been this policy's answer. So a policy can watch another controller before it takes over.
        """
        leaves, mask, previous = self._one_row(observation), None, None
        if action_mask is not None:
            mask = self._blueprint.actions.flatten_mask(action_mask)[None]
        if previous_action is not None:
            previous = self._one_action(previous_action, "previous_action")
        return tree.take(self._single.choose(leaves, mask, previous), 0)

    def q_values(self, observation: Tree, action: Tree) -> Float[np.ndarray, " critics"]:
        """Each critic's estimate of the discounted return after an action.

        A policy that remembers treats the observation as the next of its episode, so call this
        before `act`.
        """
        values = self._single.values(self._one_row(observation), self._one_action(action, "action"))
        return values.ravel()

    def _one_action(self, action: Tree, name: str) -> Action:
        return self._single.encoded(self._blueprint.actions.layout.split_one(action), name)

    def _one_row(self, observation: Tree) -> list[np.ndarray]:
        usual = type(observation) is np.ndarray and observation.shape == self._vector
        if usual and observation.dtype.kind == "f" and is_finite(observation):
            return [observation[None].astype(np.float32)]  # It would pass every check.
        return self._single.checked(self._blueprint.observations.split_one(observation))
