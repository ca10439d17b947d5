"""A policy's best actions for some environments, each of which has a carry of its own."""

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int

from tutelage.core.batch import Action, History, Inputs
from tutelage.core.errors import InputError
from tutelage.core.form import Form
from tutelage.core.tree import Tree
from tutelage.nets import plain
from tutelage.nets.actor import Actor
from tutelage.nets.blueprint import Blueprint
from tutelage.nets.normalizer import Normalizer
from tutelage.nets.step import PolicyStep, Previous
from tutelage.nets.trained import Trained

Deciding = Bool[np.ndarray, " envs"] | None


class Greedy:
    """Unless the policy is plain, `begin` must be told of each episode's start."""

    def __init__(
        self, blueprint: Blueprint, actor: Actor, normalizer: Normalizer, for_critics: bool = False
    ) -> None:
        self._layout, self._codec = blueprint.observations, blueprint.actions
        self._step = blueprint.step.for_critics() if for_critics else blueprint.step
        self._form, self._noise_width = blueprint.form, actor.noise_width
        self._mode = best_of(actor, normalizer) if self._form.is_plain else None
        if self._mode is None:
            # Flattening the modules at every call would cost more than running the network.
            self._weights, structure = jax.tree.flatten(jax.device_put((normalizer, actor)))
            self._compiled = _compile_step(structure, self._step)
        self.carry = self._step.initial(0)
        self._rngs: dict[int, np.random.Generator] = {}

    @classmethod
    def of(cls, trained: Trained, for_critics: bool = False) -> "Greedy":
        normalizer = trained.statistics.normalizer()
        return cls(trained.blueprint, trained.networks.actor, normalizer, for_critics)

    def begin(self, fresh: Bool[np.ndarray, " envs"], seeds: Int[np.ndarray, " envs"]) -> None:
        """Forget the episodes that have ended. A new one's seed decides its flow head's noise."""
        if len(self.carry) != len(fresh):
            self.carry = self._step.initial(len(fresh))
        self.carry = np.where(fresh[:, None], np.float32(0), self.carry)
        for env in np.flatnonzero(fresh).tolist() if self._form.head == "flow" else ():
            self._rngs[env] = np.random.default_rng([int(seeds[env]), 15])

    def __call__(
        self,
        obs: Tree,
        mask: plain.Mask,
        deciding: Deciding = None,
        previous: Previous | None = None,
    ) -> Tree:
        """From observations as an environment gives them, to actions as it takes them."""
        if mask is not None:
            self._codec.check_mask_width(mask.shape[1])
        leaves = self._layout.split(obs)
        self._layout.check_choices(leaves)
        chosen = self.choose(self._layout.for_network(leaves), mask, deciding, previous)
        return self._codec.decode(chosen)

    def choose(
        self,
        obs: Tree,
        mask: plain.Mask,
        deciding: Deciding = None,
        previous: Previous | None = None,
    ) -> Action:
        """The same in the types and units of networks. Only `deciding` carries move on."""
        if self._mode is not None:
            return self._mode(obs, mask)
        if self._form.chunk > 1:
            if mask is not None and not mask.all():
                raise InputError(
                    "A policy that chooses several actions at once cannot heed a mask that comes "
                    "later. Train it with policy.chunk=1."
                )
            mask = None
        noise = self._noise(deciding) if self._form.head == "flow" else None
        packed = np.asarray(
            self._compiled(self._weights, self.carry, obs, mask, previous, noise, deciding)
        )
        dims, width = self._codec.dimensions, self._codec.dimensions + len(self._codec.branches)
        carry = packed[:, width:]
        self.carry = carry if deciding is None else np.where(deciding[:, None], carry, self.carry)
        return Action(packed[:, :dims], packed[:, dims:width].astype(np.int32))

    def inputs(self, obs: Tree) -> Inputs:
        """What networks would be given if these observations came next."""
        return self._step.observe(jnp.asarray(self.carry), obs, None)[1]

    def _noise(self, deciding: Deciding) -> Float[np.ndarray, "envs dims"]:
        due = np.asarray(self._step.unpack(self.carry).due[:, 0] > 0)
        noise = np.zeros((len(due), self._noise_width), np.float32)
        for env in np.flatnonzero(due if deciding is None else due & deciding).tolist():
            noise[env] = self._form.noise * self._rngs[env].standard_normal(noise.shape[1])
        return noise


def best_of(actor: Actor, normalizer: Normalizer) -> Callable[[Tree, plain.Mask], Action]:
    """The step of a plain policy, whose carry is empty."""
    if plain.suits(actor):
        return plain.PlainActor(actor, normalizer).mode
    weights, structure = jax.tree.flatten(jax.device_put((normalizer, actor)))
    compiled, width = _compile_mode(structure), len(actor.bounded)

    def mode(obs: Tree, mask: plain.Mask) -> Action:
        packed = np.asarray(compiled(weights, obs, mask))
        return Action(packed[:, :width], packed[:, width:].astype(int))

    return mode


def best_where_due(
    actor: Actor,
    inputs: Inputs,
    mask: Any,
    noise: Float[Array, "envs dims"] | None,
    due: Float[Array, "envs 1"],
    deciding: Bool[Array, " envs"] | None,
    form: Form,
) -> Action:
    """The greedy chunks. They may be zeros wherever none is due, or nobody is `deciding`."""
    if form.actions_taken == 1:
        return actor.best(inputs, mask, noise)

    due = due if deciding is None else due * deciding[:, None]

    def if_any(rows: Any) -> Action:
        best = functools.partial(actor.best, *rows[1:])
        unused = jax.tree.map(jnp.zeros_like, jax.eval_shape(best))
        chunks: Action = jax.lax.cond(rows[0].any(), best, lambda: unused)
        return chunks

    if actor.picker is None:
        return if_any((due, inputs, mask, noise))
    # One environment's proposals are a batch already, and few environments are due together.
    singly = jax.tree.map(lambda rows: rows[:, None], (due, inputs, mask, noise))
    return Action(*(part[:, 0] for part in jax.lax.map(if_any, singly)))


@functools.lru_cache(maxsize=16)
def _compile_mode(structure: Any) -> Callable[..., Array]:
    def mode(weights: list[Array], obs: Tree, mask: Any) -> Array:
        normalizer, actor = jax.tree.unflatten(structure, weights)
        # As one array, since each that comes back costs microseconds.
        return jnp.concatenate(actor.best(normalizer(obs), mask, None), axis=1)

    return jax.jit(mode)


@functools.lru_cache(maxsize=16)
def _compile_step(structure: Any, step: PolicyStep) -> Callable[..., Array]:
    def greedy(
        weights: list[Array],
        carry: Array,
        obs: Tree,
        mask: Any,
        previous: Any,
        noise: Any,
        deciding: Any,
    ) -> Array:
        normalizer, actor = jax.tree.unflatten(structure, weights)

        def choose(inputs: History, due: Float[Array, "envs 1"]) -> tuple[Action, None]:
            return best_where_due(actor, inputs, mask, noise, due, deciding, step.form), None

        stepped, _ = step(actor, normalizer, carry, obs, previous, choose)
        return jnp.concatenate([*stepped.action, stepped.carry], axis=1)

    return jax.jit(greedy)
