"""Q-chunking on a frozen flow (Li, Zhou and Levine, 2025, arXiv:2507.07969).

The flow proposes chunks, and critics pick one. So every action is one that the clone might have
taken. Q values the actions of a chunk that are executed. As in IQL, an upper expectile V stands in
for the value of the best next chunk, so that no update has to run the flow.
"""

from dataclasses import dataclass
from typing import Annotated, Any, ClassVar, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array
from msgspec import Meta

from tutelage.learners.actor_critic import expectile_error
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
    Actor,
    Batch,
    Critics,
    Ensemble,
    Fraction,
    Hidden,
    Lookahead,
    Metrics,
    Natural,
    Positive,
    Setup,
    Size,
    UpdateContext,
)

VALUE_GAIN = 10.0
"""The networks' outputs are multiplied by this, so that they soon reach the size of returns."""


class QCState(NamedTuple):
    actor: Actor
    """The frozen flow. Its picker holds the target critics, once the hold is over."""
    critics: Critics
    value: Critics
    opt_state: Any
    target_critics: Critics


@dataclass(frozen=True)
class QChunking(OffPolicy):
    spec: ClassVar[Spec] = Spec(
        "off-policy", plans=True, draws_chunks=True, picks=True, explorer="greedy", envs=8
    )

    batch_size: Size = 256
    warmup_steps: Natural | None = 2000
    updates_per_step: Positive = 1.0
    """How many updates are made for each executed chunk, or for each 8 steps of a longer one."""
    discount: Fraction = 0.99
    n_steps: Lookahead = 1
    """How many chunks of real rewards a target adds up before it bootstraps from V."""
    proposals: Annotated[int, Meta(ge=1, le=256)] = 16
    """How many chunks the flow draws for the critics to pick from."""
    spread: Positive = 0.7
    """The standard deviation of the offsets that are added to the policy's noise, one for each
    proposal."""
    expectile: Fraction = 0.7
    """The expectile of Q that V learns. Near 1 it is the value of the best chunk that was tried,
    and 0.5 gives their mean."""
    learning_rate: Positive = 5e-4
    """The learning rate of the optimiser."""
    target_rate: Fraction = 0.02
    """The Polyak rate: how far a target network moves to the trained one at each update (τ)."""
    actor_hold: Natural = 3500
    """For how many updates at the start the critics only learn, and do not yet pick among the
    flow's chunks."""
    critics: Ensemble = 2
    """How many critics are trained. Their mean picks a chunk, and V learns from their minimum."""
    critic_hidden: Hidden = (256, 256)
    """The widths of a critic's hidden layers."""

    def init(self, setup: Setup) -> QCState:
        layers = Layers(self.critic_hidden, "relu", layer_norm=True)
        actor, value = setup.picking_actor(self.proposals, self.spread, layers, self.critics)
        assert actor.picker is not None
        critics = actor.picker.critics
        return QCState(actor, critics, value, Adam.init((critics, value)), critics)

    def update(
        self, state: QCState, batch: Batch, context: UpdateContext
    ) -> tuple[QCState, Metrics]:
        actor, picker = state.actor, state.actor.picker
        assert picker is not None
        now, then = actor.hidden(batch.inputs), actor.hidden(batch.next_inputs)
        executed = actor.executed(now, batch.action)
        q = VALUE_GAIN * state.target_critics.judge(now, executed).min(axis=0)
        next_value = VALUE_GAIN * state.value.judge(then, None)[0]
        target = td_target(batch.reward, batch.terminated, next_value, self.discount, batch.span)

        def loss(both: tuple[Critics, Critics]) -> tuple[Array, Metrics]:
            values = VALUE_GAIN * both[0].judge(now, executed)
            advantage = q - VALUE_GAIN * both[1].judge(now, None)[0]
            of_q = jax.vmap(squared_error, (0, None))(values, target).mean()
            of_v = expectile_error(advantage, self.expectile).mean()
            metrics = {"critic/loss": of_q, "critic/value_mean": values.mean(), "value/loss": of_v}
            return of_q + of_v, metrics

        (critics, value), opt_state, metrics = Adam(self.learning_rate).gradient_step(
            loss, (state.critics, state.value), state.opt_state
        )
        targets = polyak_update(state.target_critics, critics, self.target_rate)
        free = context.follows(self.actor_hold)
        picking = jax.tree.map(lambda new, old: jnp.where(free, new, old), targets, picker.critics)
        actor = eqx.tree_at(lambda actor: actor.picker.critics, actor, picking)
        return QCState(actor, critics, value, opt_state, targets), metrics

    def networks(self, state: QCState) -> Networks:
        return Networks(state.actor)
