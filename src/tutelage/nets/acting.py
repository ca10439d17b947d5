"""From observations to the best actions, with whatever a policy remembers in between."""

import functools
from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from jaxtyping import Bool, Float, Int

from tutelage.core.batch import Action
from tutelage.core.errors import InputError
from tutelage.core.form import recall
from tutelage.core.tree import Tree
from tutelage.nets import plain
from tutelage.nets.actor import Actor
from tutelage.nets.normalizer import Normalizer
from tutelage.nets.trained import Trained


class Greedy:
    """The best actions, in the environment's units, for a row of each environment.

    With a window, chunks or a flow head, `begin` must be told of each episode's start.
    """

    def __init__(self, trained: Trained) -> None:
        blueprint = trained.blueprint
        self._layout, self._codec = blueprint.observations, blueprint.actions
        self._form, self._plain = blueprint.form, blueprint.form.is_plain
        normalizer, actor = trained.statistics.normalizer(), trained.networks.actor
        self._mode = best_of(actor, normalizer)
        self._ages = np.zeros(0, int)
        """How many steps each environment's episode has made."""

    def begin(self, fresh: Bool[np.ndarray, " envs"], seeds: Int[np.ndarray, " envs"]) -> None:
        """Forget the episodes that have ended. A new one's seed decides its flow head's noise."""
        if len(self._ages) != len(fresh):
            self._ages, self._rngs = np.zeros(len(fresh), int), {}
            self._frames: list[list[np.ndarray]] = []
            self._planned: Action | None = None
        self._ages[fresh] = 0
        for env in np.flatnonzero(fresh).tolist() if self._form.head == "flow" else ():
            self._rngs[env] = np.random.default_rng([int(seeds[env]), 15])

    def __call__(self, obs: Tree, mask: plain.Mask) -> Tree:
        if mask is not None:
            self._codec.check_mask_width(mask.shape[1])
        leaves = self._layout.split(obs)
        self._layout.check_choices(leaves)
        return self.unchecked(self._layout.typed(leaves), mask)

    def unchecked(self, leaves: list[np.ndarray], mask: plain.Mask) -> Tree:
        """For leaves that are known to fit the space, in the types that networks take."""
        if self._plain:
            return self._codec.decode(self._mode(self._layout.join(leaves), mask))
        return self._codec.decode(self._remembering(leaves, mask))

    def _remembering(self, leaves: list[np.ndarray], mask: plain.Mask) -> Action:
        if self._form.chunk > 1 and mask is not None and not mask.all():
            raise InputError(
                "A policy that chooses several actions at once cannot heed a mask that comes "
                "later. Train it with policy.chunk=1."
            )
        seen, place = self._window(leaves), self._ages % self._form.chunk
        if (due := place == 0).any():
            heeded = mask if self._form.chunk == 1 else None
            noise = [self._noise(due)] if self._form.head == "flow" else []
            chosen = self._mode(seen, heeded, *noise)
            kept = zip(chosen, self._planned or chosen, strict=True)
            self._planned = Action(*(np.where(due[:, None], new, old) for new, old in kept))
        assert self._planned is not None
        self._ages += 1
        envs, chunk = len(place), self._form.chunk
        steps = (part.reshape(envs, chunk, part.shape[1] // chunk) for part in self._planned)
        return Action(*(part[np.arange(envs), place] for part in steps))

    def _window(self, leaves: list[np.ndarray]) -> Tree:
        """An episode's first observation stands in for those before it."""
        frames = [*self._frames[1:], leaves] if self._frames else [leaves] * self._form.window
        self._frames = [[leaf.copy() for leaf in frame] for frame in frames]
        fresh = self._ages == 0
        for frame in self._frames if fresh.any() else ():
            for old, new in zip(frame, leaves, strict=True):
                old[fresh] = new[fresh]
        return recall(self._layout, self._frames)

    def _noise(self, due: Bool[np.ndarray, " envs"]) -> Float[np.ndarray, "envs dims"]:
        noise = np.zeros((len(due), self._form.chunk * self._codec.dimensions), np.float32)
        for env in np.flatnonzero(due).tolist():
            noise[env] = self._rngs[env].standard_normal(noise.shape[1])
        return noise


def best_of(actor: Actor, normalizer: Normalizer) -> Callable[..., Action]:
    """The greedy actions for raw observations and masks, and for a flow head's noise."""
    if plain.suits(actor):
        return plain.PlainActor(actor, normalizer).mode
    # Flattening the modules at every call would cost more than running the network.
    weights, structure = jax.tree.flatten(jax.device_put((normalizer, actor)))
    compiled, width = _compile_greedy(structure), len(actor.bounded)

    def mode(obs: Tree, mask: plain.Mask, noise: np.ndarray | None = None) -> Action:
        packed = np.asarray(compiled(weights, obs, mask, noise))
        return Action(packed[:, :width], packed[:, width:].astype(int))

    return mode


@functools.lru_cache(maxsize=16)
def _compile_greedy(structure: Any) -> Callable[..., jax.Array]:
    def greedy(weights: list[jax.Array], obs: Tree, mask: Any, noise: Any) -> jax.Array:
        normalizer, actor = jax.tree.unflatten(structure, weights)
        # As one array, since each that comes back costs microseconds.
        return jax.numpy.concatenate(actor.best(normalizer(obs), mask, noise), axis=1)

    return jax.jit(greedy)
