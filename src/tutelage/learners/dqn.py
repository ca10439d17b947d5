"""Deep Q-learning (Mnih et al., 2015) with double Q targets (van Hasselt et al., 2016).

The Actor is its own critic, with its scores as advantages over a baseline. With several branches,
an action's advantage is the mean of theirs, so the best action is the best of each branch.

Its targets look several steps ahead by default. With one, the greedy policy tends to get worse
again after it has been good.
"""

from dataclasses import dataclass
from typing import ClassVar, NamedTuple

from jaxtyping import Array

from tutelage.learners.actor_critic import double_q_value
from tutelage.learning import (
    Adam,
    Layers,
    Networks,
    OffPolicy,
    Spec,
    polyak_update,
    squared_error,
    td_target,
)
from tutelage.learning.types import (
    Activation,
    Actor,
    ActorState,
    Batch,
    Fraction,
    Hidden,
    Lookahead,
    Metrics,
    Positive,
    Setup,
    UpdateContext,
)


class DQNState(NamedTuple):
    actor_state: ActorState
    target: Actor


@dataclass(frozen=True)
class DQN(OffPolicy):
    spec: ClassVar[Spec] = Spec("off-policy", actions="discrete", explorer="epsilon", envs=8)

    updates_per_step: Positive = 0.25
    discount: Fraction = 0.99
    n_steps: Lookahead = 5
    learning_rate: Positive = 1e-3
    """The learning rate of the optimiser."""
    anneal: bool = True
    """Whether the learning rate falls linearly to 0 over the run."""
    target_rate: Fraction = 0.03
    """The Polyak rate: how far a target network moves to the trained one at each update (τ)."""
    max_gradient_norm: Positive = 10.0
    """The global norm to which gradients are clipped."""
    hidden: Hidden = (64, 64)
    """The widths of the policy's hidden layers."""
    activation: Activation = "relu"
    """The activation function of the policy's hidden layers."""
    layer_norm: bool = False
    """Whether the policy's hidden layers use LayerNorm."""

    def init(self, setup: Setup) -> DQNState:
        actor_state = setup.actor_state(
            Layers(self.hidden, self.activation, self.layer_norm), valued=True
        )
        return DQNState(actor_state, actor_state.actor)

    def update(
        self, state: DQNState, batch: Batch, context: UpdateContext
    ) -> tuple[DQNState, Metrics]:
        next_value = double_q_value(state.actor_state.actor, state.target, batch)
        target = td_target(batch.reward, batch.terminated, next_value, self.discount, batch.span)

        def loss(actor: Actor) -> tuple[Array, Metrics]:
            q = actor.q_values(batch.inputs, batch.action.discrete)
            # Not Huber's loss, which makes light of the rare large errors at an episode's end.
            value = squared_error(q, target).mean()
            return value, {"critic/loss": value, "critic/value_mean": q.mean()}

        rate = self.learning_rate * (1 - self.anneal * context.progress)
        adam = Adam(rate, max_gradient_norm=self.max_gradient_norm)
        actor_state, metrics = context.update_actor(adam, loss, state.actor_state, batch)
        return DQNState(
            actor_state, polyak_update(state.target, actor_state.actor, self.target_rate)
        ), metrics

    def networks(self, state: DQNState) -> Networks:
        return Networks(state.actor_state.actor)
