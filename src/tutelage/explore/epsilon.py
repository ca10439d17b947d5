"""ε-greedy: each branch takes a random allowed choice with a fading probability."""

from dataclasses import dataclass

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from tutelage.core.batch import Action
from tutelage.core.errors import InputError
from tutelage.core.fields import Fraction, Natural
from tutelage.maths.distributions import FORBIDDEN, chosen
from tutelage.maths.schedules import fade
from tutelage.nets.actor import Actor
from tutelage.parts.explorer import ExplorerInput
from tutelage.parts.optimize import Metrics


@dataclass(frozen=True)
class EpsilonGreedy:
    epsilon: Fraction = 1.0
    """The chance of a random action at the start of the run."""
    final_epsilon: Fraction = 0.05
    """The chance of a random action once `fade_steps` have passed."""
    fade_steps: Natural = 15_000
    """Over how many steps exploration falls linearly to its final level."""

    def init(self, actor: Actor, envs: int) -> None:
        if actor.bounded:
            raise InputError("explore=epsilon needs discrete actions. Use explore=gaussian or ou.")

    def act(self, state: None, actor: Actor, now: ExplorerInput) -> tuple[None, Action, Array]:
        policy, epsilon = actor(now.obs, now.mask), self._epsilon(now)
        best, allowed = policy.mode(), policy.logits > FORBIDDEN
        greedy = jax.nn.one_hot(best.discrete, allowed.shape[-1], dtype=jnp.float32)
        uniform = allowed / allowed.sum(axis=-1, keepdims=True)
        log_probs = jnp.log((1 - epsilon) * greedy + epsilon * uniform)
        choice = jax.random.categorical(now.key, log_probs)
        return None, best._replace(discrete=choice), chosen(log_probs, choice).sum(axis=-1)

    def adapt(self, state: None, actor: Actor, now: ExplorerInput) -> tuple[None, Metrics]:
        return None, {"explore/epsilon": self._epsilon(now)}

    def _epsilon(self, now: ExplorerInput) -> Float[Array, ""]:
        return fade(now.steps, self.fade_steps, self.final_epsilon, self.epsilon)
