"""Adaptive parameter noise (Plappert et al., 2018).

Each environment runs a whole episode with its own perturbed copy of the actor. LayerNorm makes
one σ suit every layer, and σ adapts to keep the copies' actions at a set distance from the actor's.
"""

from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax.flatten_util import ravel_pytree
from jaxtyping import Array, Float, PRNGKeyArray

from tutelage.core.batch import Action
from tutelage.core.fields import Natural, Positive
from tutelage.maths.schedules import fade
from tutelage.nets.actor import Actor
from tutelage.nets.layers import LayerNorm
from tutelage.parts.explorer import ExplorerInput
from tutelage.parts.optimize import Metrics

FACTOR = 1.01


class NoiseState(NamedTuple):
    sigma: Float[Array, ""]
    copies: Actor
    """With a leading axis of environments."""


def perturbed(actor: Actor, sigma: Float[Array, ""], key: PRNGKeyArray) -> Actor:
    """A copy with N(0, σ²) added to every weight but LayerNorm's own."""

    def is_norm(node: Any) -> bool:
        return isinstance(node, LayerNorm | eqx.nn.LayerNorm)

    weights, rest = eqx.partition(actor, eqx.is_inexact_array, is_leaf=is_norm)
    flat, unravel = ravel_pytree(weights)
    noisy = unravel(flat + sigma * jax.random.normal(key, flat.shape, flat.dtype))
    copy: Actor = eqx.combine(noisy, rest, is_leaf=is_norm)
    return copy


def distance(one: Action, other: Action) -> Float[Array, ""]:
    """The root mean square difference, where a choice that differs counts as 1."""
    gaps = [one.continuous - other.continuous, one.discrete != other.discrete]
    return jnp.sqrt(jnp.mean(jnp.concatenate(gaps, axis=1) ** 2))


@dataclass(frozen=True)
class ParameterNoise:
    wants_layer_norm: ClassVar[bool] = True

    sigma: Positive = 0.05
    """The standard deviation that the noise on the weights starts with."""
    target: Positive | None = None
    """The distance between perturbed and plain actions that the noise is adapted to hold. None
    takes `action_sigma` times a fading scale."""
    action_sigma: Positive = 0.2
    """The distance between perturbed and plain actions that the noise is adapted to at first,
    unless `target` is set."""
    final_scale: Positive = 0.2
    """`action_sigma` is multiplied by a scale that falls linearly from 1 to this value."""
    fade_steps: Natural = 50_000
    """Over how many steps exploration falls linearly to its final level."""

    def init(self, actor: Actor, envs: int) -> NoiseState:
        copies = jax.tree.map(lambda leaf: np.stack([leaf] * envs), actor)
        sigma: Any = np.array(self.sigma, np.float32)
        return NoiseState(sigma, copies)

    def act(
        self, state: NoiseState, actor: Actor, now: ExplorerInput
    ) -> tuple[NoiseState, Action, None]:
        def redraw(copies: Actor) -> Any:
            keys = jax.random.split(now.key, len(now.fresh))
            drawn = jax.vmap(lambda key: perturbed(actor, state.sigma, key))(keys)
            keep = jax.vmap(jnp.where)
            return jax.tree.map(lambda new, old: keep(now.fresh, new, old), drawn, copies)

        def perturbed_action(copy: Actor, view: Any) -> Any:
            action = copy(*jax.tree.map(lambda leaf: leaf[None], view)).mode()
            return jax.tree.map(lambda leaf: leaf[0], action)

        copies = jax.lax.cond(now.fresh.any(), redraw, lambda same: same, state.copies)
        return (
            NoiseState(state.sigma, copies),
            jax.vmap(perturbed_action)(copies, (now.obs, now.mask)),
            None,
        )

    def adapt(
        self, state: NoiseState, actor: Actor, now: ExplorerInput
    ) -> tuple[NoiseState, Metrics]:
        trial = perturbed(actor, state.sigma, now.key)
        gap = distance(actor(now.obs, now.mask).mode(), trial(now.obs, now.mask).mode())
        scale = fade(now.steps, self.fade_steps, self.final_scale)
        target = self.target or self.action_sigma * scale
        sigma = jnp.where(gap < target, state.sigma * FACTOR, state.sigma / FACTOR)
        metrics = {"explore/sigma": sigma, "explore/distance": gap, "explore/target": target}
        return NoiseState(sigma, state.copies), metrics
