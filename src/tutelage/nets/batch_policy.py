"""A trained policy on many observations at once, in NumPy and in the environment's units."""

from typing import Any

import equinox as eqx
import jax
import numpy as np
from jaxtyping import Array, Bool, Float

from tutelage.core.batch import Action, Inputs
from tutelage.core.episode import check_finite
from tutelage.core.errors import InputError
from tutelage.core.masks import ObservedMask
from tutelage.core.tree import Tree
from tutelage.maths.distributions import FORBIDDEN, Distribution
from tutelage.nets.acting import Greedy
from tutelage.nets.actor import Actor
from tutelage.nets.normalizer import Normalizer
from tutelage.nets.step import Previous
from tutelage.nets.trained import Networks, Trained

Masks = Bool[np.ndarray, "rows choices"] | None


class BatchPolicy:
    """A policy for many observations at once. Every array has a row for each of them.

    To a policy that remembers, each row is an environment of its own, and an observation is the
    next of that row's episode. Only `act` moves the episodes on.
    """

    def __init__(self, trained: Trained) -> None:
        self._trained, self._form = trained, trained.blueprint.form
        self._layout, self._codec = trained.blueprint.observations, trained.blueprint.actions
        self._greedy = Greedy.of(trained, for_critics=trained.networks.critics is not None)
        self._observed = ObservedMask.find(self._layout, self._codec)
        self._episodes, self._rows = 0, 0

    def reset(self, which: Any = None) -> None:
        """Begin new episodes in the rows where `which` is true. Without it all begin anew, and the
        next batch may have any size."""
        if which is None:
            self._rows = 0
            return
        fresh = np.asarray(which)
        if fresh.dtype != bool or fresh.ndim != 1 or self._rows not in (0, len(fresh)):
            raise InputError(
                f"reset takes one true or false for each row, and got {fresh.dtype} of shape "
                f"{fresh.shape}. Flag the rows whose next observation begins an episode."
            )
        fresh = fresh | (self._rows == 0)
        self._greedy.begin(fresh, self._episodes + fresh.cumsum() - 1)
        self._episodes += int(fresh.sum())
        self._rows = 0 if self._form.is_plain else len(fresh)

    def act(
        self, observations: Tree, action_masks: Any = None, previous_actions: Tree = None
    ) -> Tree:
        """The best action for each observation, as `Policy.act` would choose it."""
        leaves = self._leaves(observations)
        previous = None
        if previous_actions is not None:
            previous = self._actions(previous_actions, len(leaves[0]), "previous_actions")
        return self.choose(leaves, self._given_masks(action_masks, len(leaves[0])), previous)

    def probabilities(
        self, observations: Tree, action_masks: Any = None
    ) -> Float[np.ndarray, "rows choices"]:
        """The probability of each discrete choice. Branches lie side by side, as in a mask.

        Those of `dqn` and discrete `cql` are a softmax of their Q-values.
        """
        if not self._codec.branches:
            raise InputError("These actions are continuous. For their density, use `log_prob`.")
        chances = np.exp(self._distribution(self._leaves(observations), action_masks).log_probs)
        return np.hstack([chances[:, n, :size] for n, size in enumerate(self._codec.branches)])

    def log_prob(
        self, observations: Tree, actions: Tree, action_masks: Any = None
    ) -> Float[np.ndarray, " rows"]:
        """The logarithm of each action's probability or density, in the environment's units.

        A density is a Gaussian's, before actions are clipped to their bounds. Its width is learned
        only by `pg`, `ppo`, `sac`, `cql` and `objective=likelihood`. A flow or a chunk has none.
        """
        leaves, codec = self._leaves(observations), self._codec
        policy = self._distribution(leaves, action_masks)
        inner = self._actions(actions, len(leaves[0]), "actions")
        given = codec.separate(actions).continuous
        beyond = (given - given.clip(codec.low, codec.high)) / np.where(codec.scale, codec.scale, 1)
        found = policy.log_prob(inner._replace(continuous=inner.continuous + beyond))
        impossible = (found < FORBIDDEN / 2) | (policy.squashed & beyond.any(axis=1))
        return np.where(impossible, -np.inf, np.asarray(found) - codec.log_stretch)

    def features(self, observations: Tree) -> Float[np.ndarray, "rows features"]:
        """What a side loss sees: the output of your trunk, or else of the last hidden layer."""
        inputs = self._inputs(self._leaves(observations))
        return np.array(_features(self._normalizer, self._trained.networks.actor, inputs))

    def q_values(self, observations: Tree, actions: Tree) -> Float[np.ndarray, "rows critics"]:
        """Each critic's estimate of the discounted return after each action."""
        leaves = self._leaves(observations)
        return self.values(leaves, self._actions(actions, len(leaves[0]), "actions"))

    def choose(self, leaves: list[np.ndarray], given: Masks, applied: Action | None) -> Tree:
        """`act`, for what has been checked."""
        mask, obs = self._masks(leaves, given), self._layout.join(leaves)
        previous = applied and Previous(applied, np.ones((len(leaves[0]), 1), np.float32))
        if given is not None or mask is None or self._form.chunk == 1:
            return self._codec.decode(self._greedy.choose(obs, mask, None, previous))
        planned = self._greedy.choose(obs, None, None, previous)
        if not np.take_along_axis(mask, self._codec.offsets + planned.discrete, axis=1).all():
            raise InputError(
                "The observation's mask forbids the action that the policy had planned. Train it "
                "with policy.chunk=1."
            )
        return self._codec.decode(planned)

    def values(self, leaves: list[np.ndarray], action: Action) -> Float[np.ndarray, "rows critics"]:
        """`q_values`, for what has been checked."""
        networks = self._trained.networks
        if networks.critics is None and networks.actor.baseline is None:
            raise InputError(
                "This policy has no Q-values. Those of bc, pg, ppo and marwil lack them, and so do "
                "those of sac with discrete choices or memory."
            )
        learned = _q_values(self._normalizer, networks, self._inputs(leaves), action)
        return np.asarray(self._trained.reward_units.value_of(np.array(learned).T))

    def checked(self, leaves: list[np.ndarray]) -> list[np.ndarray]:
        """Observations in the types that networks take."""
        self._layout.check_choices(leaves)
        _check_finite(self._layout.join(leaves), "observation")
        return self._layout.typed(leaves)

    def encoded(self, leaves: list[np.ndarray], name: str) -> Action:
        actions = self._codec.layout.join(leaves)
        _check_finite(actions, name)
        return self._codec.encode(actions)

    @property
    def _normalizer(self) -> Normalizer:
        return self._trained.statistics.normalizer()

    def _leaves(self, observations: Tree) -> list[np.ndarray]:
        leaves = self._layout.split_many(observations)
        if not self._form.is_plain and self._rows != (rows := len(leaves[0])):
            if self._rows:
                raise InputError(
                    f"This policy remembers {self._rows} episodes, one for each row, and now has "
                    f"{rows} rows. Call `policy.batch.reset()` before a batch of other episodes."
                )
            self.reset(np.ones(rows, bool))
        return self.checked(leaves)

    def _actions(self, actions: Tree, rows: int, name: str) -> Action:
        leaves = self._codec.layout.split_many(actions)
        _check_rows(len(leaves[0]), rows, name)
        return self.encoded(leaves, name)

    def _given_masks(self, masks: Any, rows: int) -> Masks:
        if masks is None:
            return None
        flat = np.array([self._codec.flatten_mask(mask) for mask in masks])
        _check_rows(len(flat), rows, "action_masks")
        return flat

    def _masks(self, leaves: list[np.ndarray], given: Masks) -> Masks:
        if given is None:
            return None if self._observed is None else self._observed.read(leaves)
        if self._codec.dead_ends(given).any():
            raise InputError(
                "The action mask forbids every choice of a branch. Allow at least one; "
                "true means allowed."
            )
        return given

    def _inputs(self, leaves: list[np.ndarray]) -> Inputs:
        obs = self._layout.join(leaves)
        return self._greedy.inputs(obs) if self._form.has_history else obs

    def _distribution(self, leaves: list[np.ndarray], action_masks: Any) -> Distribution:
        if self._form.chunk > 1 or self._form.head == "flow":
            raise InputError(
                "A flow, or a policy that chooses chunks, has no probability for a single action. "
                "Train one with --algo bc, and without policy.chunk and policy.head."
            )
        mask = self._masks(leaves, self._given_masks(action_masks, len(leaves[0])))
        actor, inputs = self._trained.networks.actor, self._inputs(leaves)
        return _distribution(self._normalizer, actor, inputs, mask)


def _check_finite(values: Tree, name: str) -> None:
    check_finite(values, name, lambda _: "The policy's input", "Check where it comes from.")


def _check_rows(found: int, rows: int, name: str) -> None:
    if found != rows:
        raise InputError(f"There are {rows} observations and {found} {name}. Give one for each.")


@eqx.filter_jit
def _distribution(normalizer: Normalizer, actor: Actor, obs: Inputs, mask: Any) -> Distribution:
    return actor(normalizer(obs), mask)


@eqx.filter_jit
def _features(normalizer: Normalizer, actor: Actor, obs: Inputs) -> Array:
    return actor.features(normalizer(obs))


@eqx.filter_jit
def _q_values(normalizer: Normalizer, networks: Networks, obs: Inputs, action: Action) -> jax.Array:
    if networks.critics is None:
        return networks.actor.q_values(normalizer(obs), action.discrete)[None]
    return networks.critics(normalizer(obs), action)
