"""Fitted Q evaluation (Le, Voloshin and Yue, 2019): Q ← r + γ Q̄(s′, π(s′)), for a fixed policy.

The batch's `next_action` is the policy's. Each critic has a target of its own, and weighs the
log's episodes by its own column of `weights`, so their spread is a bootstrap (Hao et al., 2021).
"""

from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array

from tutelage.learning import Adam, Layers, Networks, Offline, Spec, polyak_update, td_target
from tutelage.learning.types import (
    ActorState,
    Batch,
    Critics,
    CriticState,
    Metrics,
    Setup,
    UpdateContext,
)

LAYERS = Layers((64, 64), "tanh")
"""Beyond the log, tanh levels off where ReLU would go on rising."""


class FQEState(NamedTuple):
    actor_state: ActorState
    """Never used but for its shape."""
    critic_state: CriticState
    target_critics: Critics


@dataclass(frozen=True, kw_only=True)
class FQE(Offline):
    spec: ClassVar[Spec] = Spec("offline", ["reward", "next_obs", "next_action"])

    bounds: tuple[float, float]
    """What the rewards allow of a value. Holding targets within them rules divergence out."""
    critics: int = 6
    batch_size: int = 128
    learning_rate: float = 3e-3
    target_rate: float = 0.1

    def init(self, setup: Setup) -> FQEState:
        actor_state = setup.actor_state(Layers((), "relu"))
        critic_state = setup.critic_state(actor_state.actor, LAYERS, self.critics)
        return FQEState(actor_state, critic_state, critic_state.critics)

    def update(
        self, state: FQEState, batch: Batch, context: UpdateContext
    ) -> tuple[FQEState, Metrics]:
        unbounded = state.target_critics(batch.next_inputs, batch.next_action)
        targets = jax.vmap(td_target, (None, None, 0, None))(
            batch.reward, batch.terminated, jnp.clip(unbounded, *self.bounds), self.discount
        )

        def loss(critics: Critics) -> tuple[Array, Metrics]:
            value = jnp.mean(batch.weights.T * (critics(batch.inputs, batch.action) - targets) ** 2)
            return value, {"critic/loss": value}

        adam = Adam(self.learning_rate * (1 - context.progress))
        critic_state, actor_state, metrics = state.critic_state.update(
            adam, loss, state.actor_state
        )
        target_critics = polyak_update(state.target_critics, critic_state.critics, self.target_rate)
        return FQEState(actor_state, critic_state, target_critics), metrics

    def networks(self, state: FQEState) -> Networks:
        return Networks(state.actor_state.actor, state.target_critics)
