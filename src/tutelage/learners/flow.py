"""Cloning chunks of actions by flow matching (Lipman et al., 2023; Black et al., 2024)."""

from dataclasses import dataclass
from typing import Annotated, ClassVar

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray
from msgspec import Meta

from tutelage.learners.bc import BCState
from tutelage.learning import Adam, Learner, Networks, Spec, averaged, imitation
from tutelage.learning.types import (
    Actor,
    Batch,
    Count,
    Fraction,
    Metrics,
    Positive,
    Setup,
    Size,
    UpdateContext,
    Weight,
)

WARMUP_UPDATES = 100


@dataclass(frozen=True)
class FlowMatching(Learner):
    spec: ClassVar[Spec] = Spec("cloning", plans=True, draws_chunks=True)

    width: Size = 256
    """The width of the flow network's layers. Left out, it is 128 below 2,000 steps of data, and
    512 from 200,000 steps."""
    blocks: Annotated[int, Meta(ge=0, le=32)] = 3
    """How many residual blocks of two layers the flow network has."""
    batch_size: Size = 256
    draws: Annotated[int, Meta(ge=1, le=64)] = 1
    """How many samples of noise each step of a batch is paired with. They share its encoding, which
    saves time on cameras. Left out, it is 4 with images."""
    learning_rate: Positive = 2e-3
    """The learning rate of the optimiser."""
    anneal_updates: Count = 3000
    """After t updates, learning rates are divided by 1 + t / `anneal_updates`."""
    weight_decay: Weight = 0.01
    """The strength of the optimiser's weight decay."""
    history_dropout: Fraction = 0.5
    """The share of training steps in which the earlier observations of a window are hidden. It
    keeps the policy from merely going on as it was moving."""

    def init(self, setup: Setup) -> BCState:
        state = setup.flow_state(self.width, self.blocks)
        return BCState(state, state.actor)

    def update(
        self, state: BCState, batch: Batch, context: UpdateContext
    ) -> tuple[BCState, Metrics]:
        hiding_key, key = jax.random.split(context.key)
        shown = _with_past_hidden(batch, self.history_dropout, hiding_key)

        def loss(actor: Actor) -> tuple[Array, Metrics]:
            error = batch.mean(_error(actor, shown, key, self.draws))
            return error, {"policy/loss": error}

        warmup = jnp.minimum(1, (context.updates + 1) / WARMUP_UPDATES)
        rate = self.learning_rate * warmup * context.annealed(self.anneal_updates)
        actor_state, metrics = context.update_actor(
            Adam(rate, self.weight_decay), loss, state.actor_state, batch
        )
        average = averaged(state.average, actor_state.actor, context.updates)
        return BCState(actor_state, average), metrics | {"learning_rate": rate}

    def score(self, actor: Actor, batch: Batch) -> dict[str, Float[Array, " rows"]]:
        """For held-out episodes: the error, and how near the chunk drawn from no noise comes. None
        of these is a `loss` to choose a policy by, since they rise while it still gets better."""
        measures = imitation(actor(batch.inputs, batch.mask), batch.action, "squared_error")
        del measures["loss"]
        return measures | {"flow_error": _error(actor, batch, jax.random.key(0))}

    def networks(self, state: BCState) -> Networks:
        return Networks(state.average)


def _with_past_hidden(batch: Batch, share: float, key: PRNGKeyArray) -> Batch:
    """In a share of the rows, the changes of the observed vectors are replaced by their mean."""
    if batch.history is None or not batch.history.past:
        return batch
    hidden = jax.random.bernoulli(key, share, (len(batch.action.continuous),))

    def blanked(leaf: Array) -> Array:
        if not jnp.issubdtype(leaf.dtype, jnp.floating):
            return leaf
        return jnp.where(hidden.reshape(-1, *[1] * (leaf.ndim - 1)), 0, leaf)

    past = jax.tree.map(blanked, batch.history.past)
    return batch._replace(history=batch.history._replace(past=past))


def _error(actor: Actor, batch: Batch, key: PRNGKeyArray, draws: int = 1) -> Float[Array, " rows"]:
    assert actor.flow is not None
    pair = actor.hidden(batch.inputs), batch.action
    features, chunks = jax.tree.map(lambda rows: rows.repeat(draws, axis=0), pair)
    return actor.flow.error(features, chunks, key).reshape(-1, draws).mean(axis=1)
