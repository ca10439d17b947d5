"""Fitted Q evaluation (Le, Voloshin and Yue, 2019): Q ← r + γ Q̄(s′, π(s′)), for a fixed policy.

The batch's `next_action` is the policy's. Each critic has a target of its own, and weighs the
log's episodes by its own column of `weights`, so their spread is a bootstrap (Hao et al., 2021).
"""

from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array

from tutelage.core.batch import Batch
from tutelage.maths.returns import td_target
from tutelage.nets.critics import Critics, action_vector
from tutelage.nets.layers import Layers
from tutelage.nets.trained import Networks
from tutelage.parts.context import ActorState, UpdateContext
from tutelage.parts.critic_state import CriticState
from tutelage.parts.optimize import Adam, Metrics, polyak_update
from tutelage.parts.setup import Setup
from tutelage.parts.spec import Spec

LAYERS = Layers((64, 64), "tanh")
"""Beyond the log, tanh levels off where ReLU would go on rising."""


class FQEState(NamedTuple):
    actor_state: ActorState
    """Never used but for its shape."""
    critic_state: CriticState
    target_critics: Critics


@dataclass(frozen=True)
class FQE:
    spec: ClassVar[Spec] = Spec("offline", frozenset(["reward", "next_obs", "next_action"]))

    discount: float
    bounds: tuple[float, float]
    """What the rewards allow of a value. Holding targets within them rules divergence out."""
    critics: int = 6
    batch_size: int = 128
    learning_rate: float = 3e-3
    target_rate: float = 0.1

    def init(self, setup: Setup) -> FQEState:
        actor_state = setup.actor_state(Layers((), "relu"))
        critic_state = setup.critic_state(actor_state.actor, LAYERS, self.critics, of_actions=True)
        return FQEState(actor_state, critic_state, critic_state.critics)

    def update(
        self, state: FQEState, batch: Batch, context: UpdateContext
    ) -> tuple[FQEState, Metrics]:
        assert batch.next_action is not None
        action, next_action = (
            action_vector(each, state.actor_state.actor.branches)
            for each in (batch.action, batch.next_action)
        )
        unbounded = state.target_critics(batch.next_inputs, next_action)
        targets = jax.vmap(td_target, (None, None, 0, None))(
            batch.reward, batch.terminated, jnp.clip(unbounded, *self.bounds), self.discount
        )

        def loss(critics: Critics) -> tuple[Array, Metrics]:
            value = jnp.mean(batch.weights.T * (critics(batch.inputs, action) - targets) ** 2)
            return value, {"critic/loss": value}

        adam = Adam(self.learning_rate * (1 - context.progress))
        critic_state, actor_state, metrics = state.critic_state.update(
            adam, loss, state.actor_state
        )
        target_critics = polyak_update(state.target_critics, critic_state.critics, self.target_rate)
        return FQEState(actor_state, critic_state, target_critics), metrics

    def networks(self, state: FQEState) -> Networks:
        return Networks(state.actor_state.actor, state.target_critics)
