"""Noise on continuous actions, in units of half their range."""

from dataclasses import dataclass, field

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from tutelage.core.batch import Action
from tutelage.core.errors import InputError
from tutelage.core.fields import Fraction, Natural, Positive
from tutelage.maths.distributions import gaussian_log_prob
from tutelage.maths.schedules import fade
from tutelage.nets.actor import Actor
from tutelage.parts.explorer import ExplorerInput
from tutelage.parts.optimize import Metrics

Drift = Float[Array, "envs dims"]


@dataclass(frozen=True)
class OrnsteinUhlenbeck:
    """Noise that wanders, x ← (1 − θ) x + σ ε, from 0 at the start of each episode."""

    sigma: Positive = 0.2
    """The standard deviation of the action noise, in units of half the action's range."""
    theta: Fraction = 0.15
    """The share of the action noise that is forgotten at each step."""
    final_scale: Positive = 0.2
    """The action noise is multiplied by a scale that falls linearly from 1 to this value."""
    fade_steps: Natural = 50_000
    """Over how many steps exploration falls linearly to its final level."""

    def init(self, actor: Actor, envs: int) -> np.ndarray:
        if actor.branches:
            raise InputError("Action noise needs continuous actions. Use explore=epsilon.")
        return np.zeros((envs, len(actor.bounded)), np.float32)

    def act(self, state: Drift, actor: Actor, now: ExplorerInput) -> tuple[Drift, Action, Array]:
        best, scale = actor(now.obs, now.mask).mode(), self._scale(now)
        noise = jax.random.normal(now.key, state.shape, state.dtype)
        drift = jnp.where(now.fresh[:, None], 0, (1 - self.theta) * state) + self.sigma * noise
        log_prob = gaussian_log_prob(noise, jnp.log(scale * self.sigma))
        return drift, best._replace(continuous=best.continuous + scale * drift), log_prob

    def adapt(self, state: Drift, actor: Actor, now: ExplorerInput) -> tuple[Drift, Metrics]:
        return state, {"explore/scale": self._scale(now)}

    def _scale(self, now: ExplorerInput) -> Float[Array, ""]:
        return fade(now.steps, self.fade_steps, self.final_scale)


@dataclass(frozen=True)
class Gaussian(OrnsteinUhlenbeck):
    """The same, but forgetting all of its past at every step."""

    theta: Fraction = field(default=1.0, init=False)
    final_scale: Positive = 1.0
