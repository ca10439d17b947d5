"""Implicit Q-learning (Kostrikov, Nair and Levine, 2022), for any action space.

No action outside the log is ever valued. V is an upper expectile of Q over the logged actions,
which stands in for the maximum, and the policy clones the actions in proportion to exp(β (Q − V)).
"""

from dataclasses import dataclass
from typing import NamedTuple

import jax.numpy as jnp
from jaxtyping import Array

from tutelage.core.batch import Batch
from tutelage.core.fields import Fraction, Positive, Weight
from tutelage.maths.losses import Objective, expectile_error, imitation
from tutelage.maths.returns import td_target
from tutelage.nets.actor import Actor
from tutelage.nets.critics import Critics, action_vector
from tutelage.nets.layers import Activation
from tutelage.nets.policy import Networks
from tutelage.parts.actor_critic import Offline, begin
from tutelage.parts.optimize import Metrics, averaged, follow
from tutelage.parts.setup import Setup
from tutelage.parts.tick import Learning, Tick
from tutelage.parts.valuing import Valuing, cautious


class IQLState(NamedTuple):
    learning: Learning
    average: Actor
    valuing: Valuing
    target_critics: Critics
    state_valuing: Valuing


@dataclass(frozen=True)
class IQL(Offline):
    critic_activation: Activation = "tanh"
    expectile: Fraction = 0.8
    beta: Weight = 3.0
    """0 is cloning. It applies to scaled rewards."""
    max_weight: Positive = 100.0
    objective: Objective = "squared_error"

    def init(self, setup: Setup) -> IQLState:
        learning, valuing = begin(self, setup, squashed=False)
        value = setup.critics(learning.actor, self.critic_layers, count=1, of_actions=False)
        return IQLState(learning, learning.actor, valuing, valuing.critics, Valuing.begin(value))

    def update(self, state: IQLState, batch: Batch, tick: Tick) -> tuple[IQLState, Metrics]:
        adam, critic_adam = self.optimizers(tick)
        action = action_vector(batch.action, state.average.branches)
        q = cautious(state.target_critics(batch.obs, action), tick.key)

        def value_loss(value: Critics) -> tuple[Array, Metrics]:
            advantage = q - value(batch.obs)[0]
            loss = expectile_error(advantage, self.expectile).mean()
            return loss, {"value/loss": loss, "advantage": advantage}

        state_valuing, metrics = state.state_valuing.take_trunk(state.learning).step(
            critic_adam, value_loss
        )
        learning = state_valuing.lend_trunk(state.learning)

        next_value = state_valuing.critics(batch.next_obs)[0]
        target = td_target(batch.reward, batch.terminated, next_value, self.discount)
        valuing, more = state.valuing.take_trunk(learning).regress(
            critic_adam, batch.obs, action, target
        )
        weights = jnp.minimum(jnp.exp(self.beta * metrics.pop("advantage")), self.max_weight)
        metrics |= more | {"policy/weight_mean": weights.mean()}

        def actor_loss(actor: Actor) -> tuple[Array, Metrics]:
            rows = imitation(actor(batch.obs, batch.mask), batch.action, self.objective)["loss"]
            loss = jnp.mean(weights * rows)
            return loss, {"policy/loss": loss}

        learning, more = tick.improve(adam, actor_loss, valuing.lend_trunk(learning), batch)
        valuing = valuing.take_trunk(learning)
        average = averaged(state.average, learning.actor, tick.updates)
        targets = follow(state.target_critics, valuing.critics, self.target_rate)
        return IQLState(learning, average, valuing, targets, state_valuing), metrics | more

    def networks(self, state: IQLState) -> Networks:
        return Networks(state.average, state.valuing.critics)
