"""A trained policy as people use it: NumPy in, NumPy out, in the environment's units."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import numpy as np
from jaxtyping import Bool

from tutelage.core import tree
from tutelage.core.batch import Action
from tutelage.core.episode import check_finite
from tutelage.core.errors import InputError
from tutelage.core.spaces import Space
from tutelage.core.tree import Tree
from tutelage.nets.actor import Actor
from tutelage.nets.blueprint import Blueprint
from tutelage.nets.normalizer import Statistics


class Trained(NamedTuple):
    """All that a policy consists of, whichever learner made it."""

    blueprint: Blueprint
    statistics: Statistics
    actor: Actor


class Greedy:
    """The best actions, in the environment's units, for rows of observations."""

    def __init__(self, trained: Trained) -> None:
        self._layout, self._codec = trained.blueprint.observations, trained.blueprint.actions
        # Flattening the modules at every call would cost more than running the network.
        weights, structure = jax.tree.flatten((trained.statistics.normalizer(), trained.actor))
        self._weights, self._compiled = jax.device_put(weights), _compile_greedy(structure)

    def __call__(self, obs: Tree, mask: Bool[np.ndarray, "rows choices"] | None) -> Tree:
        if mask is not None:
            self._codec.check_mask_width(mask.shape[1])
        obs = self._layout.for_network(self._layout.split(obs))
        packed, width = np.asarray(self._compiled(self._weights, obs, mask)), self._codec.dimensions
        return self._codec.decode(Action(packed[:, :width], packed[:, width:].astype(int)))


class Policy:
    """A trained policy, ready to act. `tutelage.load` gives one."""

    def __init__(self, trained: Trained) -> None:
        self._blueprint, self._greedy = trained.blueprint, Greedy(trained)

    @property
    def observation_space(self) -> Space:
        return self._blueprint.observations.space

    @property
    def action_space(self) -> Space:
        return self._blueprint.actions.space

    def reset(self) -> None:
        """Call at the start of each episode. A policy without memory has nothing to forget."""

    def act(self, observation: Tree, action_mask: Any = None) -> Tree:
        """The best action for one observation, among those that the mask leaves true."""
        layout, codec = self._blueprint.observations, self._blueprint.actions
        obs = layout.join(layout.split_one(observation))
        check_finite(obs, "observation", lambda _: "Cannot act", "Check where it comes from.")
        mask = None
        if action_mask is not None:
            mask = codec.flatten_mask(action_mask)[None]
            if codec.dead_ends(mask)[0]:
                raise InputError(
                    "The action mask forbids every choice of a branch. Allow at least one; "
                    "true means allowed."
                )
        return tree.take(self._greedy(obs, mask), 0)


@functools.lru_cache(maxsize=16)
def _compile_greedy(structure: Any) -> Callable[..., jax.Array]:
    def greedy(weights: list[jax.Array], obs: Tree, mask: jax.Array | None) -> jax.Array:
        normalizer, actor = jax.tree.unflatten(structure, weights)
        # As one array, since each that comes back costs microseconds.
        return jax.numpy.concatenate(actor(normalizer(obs), mask).mode(), axis=1)

    return jax.jit(greedy)
