"""TD3 (Fujimoto et al., 2018), and DDPG (Lillicrap et al., 2016) as the same without its three
additions: a second critic, noise on the target's action, and a delayed actor."""

from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import jax
from jaxtyping import Array

from tutelage.core.batch import Batch
from tutelage.core.fields import Size, Weight
from tutelage.maths.returns import td_target
from tutelage.nets.actor import Actor
from tutelage.nets.critics import Critics, Ensemble
from tutelage.nets.trained import Networks
from tutelage.parts.actor_critic import Playing, begin, smoothed
from tutelage.parts.optimize import Metrics, follow, when
from tutelage.parts.setup import Setup
from tutelage.parts.tick import Learning, Tick
from tutelage.parts.valuing import Valuing, cautious


class TD3State(NamedTuple):
    learning: Learning
    valuing: Valuing
    target_actor: Actor
    target_critics: Critics


@dataclass(frozen=True)
class TD3(Playing):
    explorer: ClassVar[str] = "gaussian"

    target_noise: Weight = 0.2
    """The deviation of the noise on the target's action."""
    target_noise_clip: Weight = 0.5
    """The most that this noise may be."""
    policy_delay: Size = 2
    """The critics' updates for each one of the actor and the targets."""

    def init(self, setup: Setup) -> TD3State:
        setup.require_bounded_continuous(type(self).__name__)
        learning, valuing = begin(self, setup, squashed=False)
        return TD3State(learning, valuing, learning.actor, valuing.critics)

    def update(self, state: TD3State, batch: Batch, tick: Tick) -> tuple[TD3State, Metrics]:
        noise_key, pair_key = jax.random.split(tick.key)
        next_action = state.target_actor(batch.next_obs).centre
        next_action = smoothed(next_action, self.target_noise, self.target_noise_clip, noise_key)
        next_value = cautious(state.target_critics(batch.next_obs, next_action), pair_key)
        target = td_target(batch.reward, batch.terminated, next_value, self.discount, batch.span)
        _, adam = self.optimizers(tick)
        valuing, metrics = state.valuing.regress(adam, batch.obs, batch.action.continuous, target)
        state = state._replace(learning=valuing.lend_trunk(state.learning), valuing=valuing)

        if self.policy_delay == 1:
            state, more = self._update_actor(state, batch, tick)
        else:
            due = (tick.updates + 1) % self.policy_delay == 0
            state, more = when(due, lambda state: self._update_actor(state, batch, tick), state)
        return state, metrics | more

    def _update_actor(self, state: TD3State, batch: Batch, tick: Tick) -> tuple[TD3State, Metrics]:
        def loss(actor: Actor) -> tuple[Array, Metrics]:
            value = -state.valuing.critics(batch.obs, actor(batch.obs).centre, first=1).mean()
            return value, {"policy/loss": value}

        adam, _ = self.optimizers(tick)
        learning, metrics = tick.improve(adam, loss, state.learning, batch)
        valuing = state.valuing.take_trunk(learning)
        target_actor = follow(state.target_actor, learning.actor, self.target_rate)
        target_critics = follow(state.target_critics, valuing.critics, self.target_rate)
        return TD3State(learning, valuing, target_actor, target_critics), metrics

    def networks(self, state: TD3State) -> Networks:
        return Networks(state.learning.actor, state.valuing.critics)


@dataclass(frozen=True)
class DDPG(TD3):
    explorer: ClassVar[str] = "ou"

    critics: Ensemble = 1
    target_noise: Weight = 0.0
    policy_delay: Size = 1
