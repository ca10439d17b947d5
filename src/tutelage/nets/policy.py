"""A trained policy as people use it: NumPy in, NumPy out, in the environment's units."""

from pathlib import Path
from typing import Any

import equinox as eqx
import jax
import numpy as np
from jaxtyping import Bool, Float

from tutelage.core import tree
from tutelage.core.batch import Action
from tutelage.core.episode import check_finite, is_finite
from tutelage.core.errors import InputError
from tutelage.core.form import is_vector
from tutelage.core.masks import ObservedMask
from tutelage.core.spaces import Space
from tutelage.core.tree import Tree
from tutelage.nets.acting import Greedy
from tutelage.nets.critics import action_vector
from tutelage.nets.normalizer import Normalizer
from tutelage.nets.step import Previous
from tutelage.nets.trained import Networks, Trained


class Policy:
    """A trained policy, ready to act. `tutelage.load` gives one."""

    def __init__(self, trained: Trained, run: Path | None = None) -> None:
        self._trained, self._blueprint, self._run = trained, trained.blueprint, run
        self._greedy = Greedy.of(trained, for_critics=trained.networks.critics is not None)
        self._vector = self.observation_space.shape if is_vector(self.observation_space) else None
        self._observed = ObservedMask.find(self._blueprint.observations, self._blueprint.actions)
        self._episodes = 0
        self.reset()

    @property
    def observation_space(self) -> Space:
        return self._blueprint.observations.outer.space

    @property
    def action_space(self) -> Space:
        return self._blueprint.actions.space

    @property
    def action_labels(self) -> tuple[str, ...] | None:
        """Where the recorded actions were text, action i stands for `action_labels[i]`."""
        return self._blueprint.action_labels

    def reset(self) -> None:
        """Call at the start of each episode. A plain policy has nothing to forget."""
        self._greedy.begin(np.ones(1, bool), np.array([self._episodes]))
        self._episodes += 1

    def act(self, observation: Tree, action_mask: Any = None, previous_action: Tree = None) -> Tree:
        """The best action for one observation, among those that the mask leaves true.

        Without a mask, one that the observation holds under `action_mask` is obeyed.
        `previous_action` is what was really applied at the step before, where that may not have
        been this policy's answer. So a policy can watch another controller before it takes over.
        """
        leaves, codec, mask = self._one_row(observation), self._blueprint.actions, None
        if action_mask is not None:
            mask = codec.flatten_mask(action_mask)[None]
            if codec.dead_ends(mask)[0]:
                raise InputError(
                    "The action mask forbids every choice of a branch. Allow at least one; "
                    "true means allowed."
                )
        elif self._observed is not None:
            mask = self._observed.read(leaves)
        previous = None
        if previous_action is not None:
            applied = self._one_action(previous_action, "previous_action")
            previous = Previous(applied, np.ones((1, 1), np.float32))
        obs = self._blueprint.observations.join(leaves)
        if action_mask is None and mask is not None and self._blueprint.form.chunk > 1:
            chosen = self._if_allowed(self._greedy.choose(obs, None, None, previous), mask)
        else:
            chosen = self._greedy.choose(obs, mask, None, previous)
        return tree.take(codec.decode(chosen), 0)

    def _if_allowed(self, planned: Action, mask: Bool[np.ndarray, "1 choices"]) -> Action:
        if not mask[0, self._blueprint.actions.offsets + planned.discrete[0]].all():
            raise InputError(
                "The observation's mask forbids the action that the policy had planned. Train it "
                "with policy.chunk=1."
            )
        return planned

    def q_values(self, observation: Tree, action: Tree) -> Float[np.ndarray, " critics"]:
        """Each critic's estimate of the discounted return after an action.

        A policy that remembers takes the observation for its episode's next, so ask before `act`.
        """
        _, statistics, networks, reward_units = self._trained
        if networks.critics is None and networks.actor.baseline is None:
            raise InputError(
                "This policy has no Q-values. Those of bc, pg, ppo and marwil lack them."
            )
        obs = self._blueprint.observations.join(self._one_row(observation))
        obs = self._greedy.inputs(obs) if self._blueprint.form.has_history else obs
        inner = self._one_action(action, "action")
        values = _q_values(statistics.normalizer(), networks, obs, inner)
        return np.asarray(reward_units.value_of(np.ravel(values)))

    def _one_action(self, action: Tree, name: str) -> Action:
        codec = self._blueprint.actions
        row = codec.layout.join(codec.layout.split_one(action))
        check_finite(row, name, lambda _: "The policy's input", "Check where it comes from.")
        return codec.encode(row)

    def _one_row(self, observation: Tree) -> list[np.ndarray]:
        usual = type(observation) is np.ndarray and observation.shape == self._vector
        if usual and observation.dtype.kind == "f" and is_finite(observation):
            return [observation[None].astype(np.float32)]  # It would pass every check below.
        layout = self._blueprint.observations
        leaves = layout.split_one(observation)
        layout.check_choices(leaves)
        remedy = "Check where it comes from."
        check_finite(layout.join(leaves), "observation", lambda _: "The policy's input", remedy)
        return layout.typed(leaves)


@eqx.filter_jit
def _q_values(normalizer: Normalizer, networks: Networks, obs: Tree, action: Action) -> jax.Array:
    if networks.critics is None:
        return networks.actor.q_values(normalizer(obs), action.discrete)
    return networks.critics(normalizer(obs), action_vector(action, networks.actor.branches))
