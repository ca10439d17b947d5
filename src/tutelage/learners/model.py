"""Policy search in an ensemble of fitted models, by the gradient of simulated rewards.

The policy watches the log, takes over at a random row, and runs the plant for `horizon` steps in a
random member. The simulator replays the log's own disturbances, so the return is differentiable in
the policy's weights: stochastic value gradients (Heess et al., 2015, arXiv:1510.09142) without a
critic, which dead time would leave little to learn from.

    loss = −r + caution · |r − r′| + move_penalty · |Δa|

r′ is what the same actions earn in a second member. That keeps the policy where the members agree,
as the penalty of MOPO does (Yu et al., 2020, arXiv:2005.13239).
"""

from dataclasses import dataclass
from functools import partial
from typing import Annotated, ClassVar, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array
from msgspec import Meta

from tutelage.learning import Adam, Layers, Learner, Networks, Spec, averaged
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

COLD = 0.1
"""The share of rollouts in which the policy has watched nothing."""

OVERREACH, OUTSIDE = 0.3, 3.0
"""The weights of asking for more than the limits allow, where no other gradient would arrive, and
of each standard deviation by which a signal or an action leaves the log's range."""

IMITATION = 10.0


class ModelState(NamedTuple):
    actor_state: ActorState
    average: Actor


@dataclass(frozen=True)
class ModelBased(Learner):
    spec: ClassVar[Spec] = Spec("model", ["reward"], "bounded", unrolls=True, updates=1500)

    horizon: Annotated[int, Meta(ge=2, le=2000)] = 128
    """How many steps each simulated rollout has. Left out, it is chosen from 96 to 320, by how
    slowly the plant responds."""
    caution: Weight = 0.3
    """The weight of the penalty for actions on whose reward two models of the ensemble disagree."""
    move_penalty: Weight = 0.5
    """What a move of half an action's range costs, in standard deviations of the logged rewards. It
    keeps a valve from chattering, and counts in training only."""
    batch_size: Size = 48
    """How many rollouts each update learns from."""
    learning_rate: Positive = 4e-3
    """The learning rate of the optimiser."""
    anneal_updates: Count = 500
    """After t updates, learning rates are divided by 1 + t / `anneal_updates`."""
    weight_decay: Weight = 0.3
    """The strength of the optimiser's weight decay."""
    hidden: Hidden = (16, 16)
    """The widths of the policy's hidden layers. Wide ones learn the log's disturbances by heart."""
    activation: Activation = "tanh"
    """The activation function of the policy's hidden layers."""
    layer_norm: bool = False
    """Whether the policy's hidden layers use LayerNorm."""

    def init(self, setup: Setup) -> ModelState:
        layers = Layers(self.hidden, self.activation, self.layer_norm)
        state = setup.actor_state(layers, whitened=True)
        return ModelState(state, state.actor)

    def update(
        self, state: ModelState, batch: Batch, context: UpdateContext
    ) -> tuple[ModelState, Metrics]:
        plant, normalizer, shape = context.plant, context.normalizer, (self.batch_size,)
        assert plant is not None
        simulator = plant.simulator
        rows, scales, known = simulator.rows, simulator.scales, np.array(simulator.layout.known)
        keys = jax.random.split(context.key, 4 + self.horizon)
        starts, count = (
            jax.random.choice(keys[0], plant.takeovers, shape),
            len(simulator.members.own),
        )
        members = jax.random.randint(keys[1], shape, 0, count)
        others = (members + jax.random.randint(keys[2], shape, 1, count)) % count
        warm = jax.random.uniform(keys[3], (*shape, 1)) >= COLD
        ahead = jnp.arange(self.horizon)[:, None]
        going = ahead < rows.left[starts][None]
        logged = rows.actions[starts[None] + going * ahead]
        last = plant.inner(rows.actions[starts - (rows.age[starts] > 0)])
        unit = rows.rewards.std() + 1e-12

        def loss(actor: Actor) -> tuple[Array, Metrics]:
            carry = jax.lax.stop_gradient(plant.watched(actor, normalizer, starts)) * warm
            (reward, action, signals), chosen = plant.roll_out(
                actor, normalizer, carry, starts, members, keys[4:], known
            )
            applied = jnp.where(known[None, None], action, logged)
            doubt = jnp.abs(reward - plant.replay(applied, starts, others))
            taken = plant.inner(action)
            moves = jnp.abs(jnp.diff(taken, axis=0, prepend=last[None]))
            outside = jax.vmap(partial(scales.beyond, xp=jnp))(signals, action)
            # An action whose effect the log does not show can only imitate the incumbent.
            unlike = jnp.abs(taken - plant.inner(logged)) * ~known[None, None]
            cost = (
                (self.caution * doubt - reward) / unit
                + jnp.sum(self.move_penalty * moves + IMITATION * unlike, axis=2)
                + OVERREACH * jnp.sum((chosen - jax.lax.stop_gradient(taken)) ** 2, axis=2)
                + OUTSIDE * outside.sum(axis=2)
            )

            def mean(values: Array) -> Array:
                return jnp.mean(values, where=going)

            return mean(cost), {
                "policy/loss": mean(cost),
                "model/reward_mean": mean(reward),
                "model/disagreement": mean(doubt),
                "model/move_mean": mean(moves.mean(axis=2)),
            }

        rate = self.learning_rate * context.annealed(self.anneal_updates)
        adam = Adam(rate, self.weight_decay, max_gradient_norm=1)
        actor_state, metrics = context.update_actor(adam, loss, state.actor_state, batch)
        average = averaged(state.average, actor_state.actor, context.updates)
        return ModelState(actor_state, average), metrics | {"learning_rate": rate}

    def networks(self, state: ModelState) -> Networks:
        return Networks(state.average)
