"""The plain policy gradient (Williams, 1992): −log π(a|s) times the standardised reward to go."""

from dataclasses import dataclass

import jax.numpy as jnp
from jaxtyping import Array

from tutelage.core.batch import Batch
from tutelage.core.fields import Count, Positive, Size, Weight
from tutelage.maths.returns import rewards_to_go, standardized
from tutelage.nets.actor import Actor
from tutelage.nets.layers import Activation, Hidden, Layers
from tutelage.nets.trained import Networks
from tutelage.parts.interfaces import FromRollouts
from tutelage.parts.optimize import Adam, Metrics
from tutelage.parts.setup import Setup
from tutelage.parts.tick import Learning, Tick


@dataclass(frozen=True)
class PG(FromRollouts):
    """Each step of a rollout is used once, in one of many small batches."""

    rollout_steps: Count = 64
    batch_size: Size = 16
    learning_rate: Positive = 1e-3
    anneal: bool = True
    """Whether the rate falls linearly to 0 over the run."""
    entropy_weight: Weight = 0.0
    hidden: Hidden = (64, 64)
    activation: Activation = "tanh"
    layer_norm: bool = False

    def init(self, setup: Setup) -> Learning:
        return setup.learning(Layers(self.hidden, self.activation, self.layer_norm))

    def prepare(self, state: Learning, rollout: Batch, envs: int) -> tuple[Learning, Array, None]:
        columns = (rollout.reward, rollout.terminated, rollout.truncated)
        reward, terminated, truncated = (column.reshape(-1, envs) for column in columns)
        returns = rewards_to_go(reward, terminated, truncated, self.discount)
        return state, standardized(returns.ravel()), None

    def update(self, state: Learning, batch: Batch, tick: Tick) -> tuple[Learning, Metrics]:
        def loss(actor: Actor) -> tuple[Array, Metrics]:
            policy = actor(batch.obs, batch.mask)
            entropy = policy.entropy().mean()
            value = -jnp.mean(policy.log_prob(batch.action) * batch.advantage)
            value -= self.entropy_weight * entropy
            return value, {"policy/loss": value, "policy/entropy": entropy}

        rate = self.learning_rate * (1 - self.anneal * tick.progress)
        return tick.improve(Adam(rate), loss, state, batch)

    def networks(self, state: Learning) -> Networks:
        return Networks(state.actor)
