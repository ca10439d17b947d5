"""The plain policy gradient (Williams, 1992): −log π(a|s) times the reward to go."""

from dataclasses import dataclass
from typing import ClassVar, Literal

import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

from tutelage.learning import Adam, Layers, Networks, OnPolicy, Spec, discounted_sums
from tutelage.learning.types import (
    Activation,
    Actor,
    ActorState,
    Batch,
    Count,
    Hidden,
    Metrics,
    Positive,
    Setup,
    Size,
    UpdateContext,
    Weight,
)


def rewards_to_go(
    reward: Float[Array, "time envs"],
    terminated: Bool[Array, "time envs"],
    truncated: Bool[Array, "time envs"],
    discount: float,
) -> Float[Array, "time envs"]:
    """Discounted returns without a critic. Where an episode is cut, the rest counts as average.

    With w the discount left at the cut, G = seen + w · mean(G), which solves for mean(G).
    """
    ended = (terminated | truncated).at[-1].set(True)
    seen = discounted_sums(reward, ended, discount)
    left = discounted_sums(discount * (ended & ~terminated), ended, discount)
    return seen + left * seen.mean() / jnp.maximum(1 - left.mean(), 1e-3)


def standardized(values: Float[Array, "*rows"]) -> Float[Array, "*rows"]:
    """With a floor on the spread, so that rounding errors among equal values stay small."""
    return (values - values.mean()) / (values.std() + 1e-4 * jnp.abs(values).mean() + 1e-8)


@dataclass(frozen=True)
class PG(OnPolicy):
    """Each step of a rollout is used once, in one of many small batches."""

    spec: ClassVar[Spec] = Spec("on-policy")

    rollout_steps: Count = 64
    batch_size: Size = 16
    learning_rate: Positive = 1e-3
    """The learning rate of the optimiser."""
    anneal: bool = True
    """Whether the learning rate falls linearly to 0 over the run."""
    returns: Literal["standardized", "raw"] = "standardized"
    """What weighs each step's log-probability. `standardized` returns have mean 0 and deviation 1
    over a rollout, and count the rest of a cut episode as average. `raw` ones are the discounted
    sums of the rewards seen, in their own units, with 0 for the rest."""
    entropy_weight: Weight = 0.0
    """The weight of the entropy bonus in the policy's loss."""
    hidden: Hidden = (64, 64)
    """The widths of the policy's hidden layers."""
    activation: Activation = "tanh"
    """The activation function of the policy's hidden layers."""
    layer_norm: bool = False
    """Whether the policy's hidden layers use LayerNorm."""

    @property
    def takes_raw_rewards(self) -> bool:
        return self.returns == "raw"

    def init(self, setup: Setup) -> ActorState:
        return setup.actor_state(Layers(self.hidden, self.activation, self.layer_norm))

    def prepare(
        self, state: ActorState, rollout: Batch, envs: int
    ) -> tuple[ActorState, dict[str, Array]]:
        columns = (rollout.reward, rollout.terminated, rollout.truncated)
        reward, terminated, truncated = (column.reshape(-1, envs) for column in columns)
        if self.returns == "raw":
            returns = discounted_sums(reward, terminated | truncated, self.discount)
            return state, {"advantage": returns.ravel()}
        returns = rewards_to_go(reward, terminated, truncated, self.discount)
        return state, {"advantage": standardized(returns.ravel())}

    def update(
        self, state: ActorState, batch: Batch, context: UpdateContext
    ) -> tuple[ActorState, Metrics]:
        def loss(actor: Actor) -> tuple[Array, Metrics]:
            policy = actor(batch.inputs, batch.mask)
            entropy = policy.entropy().mean()
            value = -jnp.mean(policy.log_prob(batch.action) * batch.advantage)
            value -= self.entropy_weight * entropy
            return value, {"policy/loss": value, "policy/entropy": entropy}

        rate = self.learning_rate * (1 - self.anneal * context.progress)
        return context.update_actor(Adam(rate), loss, state, batch)

    def networks(self, state: ActorState) -> Networks:
        return Networks(state.actor)
