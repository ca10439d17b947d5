"""ReBRAC (Tarasov et al., 2023): TD3 that pays for leaving the logged action, both in the actor's
loss and in the critics' target. TD3+BC (Fujimoto and Gu, 2021) is the same with only the first."""

from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array

from tutelage.core.batch import Batch, Need
from tutelage.core.fields import Size, Weight
from tutelage.maths.losses import squared_error
from tutelage.maths.returns import td_target
from tutelage.nets.actor import Actor
from tutelage.nets.critics import Critics
from tutelage.nets.trained import Networks
from tutelage.parts.actor_critic import Offline, begin, smoothed
from tutelage.parts.optimize import Metrics, averaged, follow, when
from tutelage.parts.setup import Setup
from tutelage.parts.tick import Learning, Tick
from tutelage.parts.valuing import Valuing, cautious


class ReBRACState(NamedTuple):
    learning: Learning
    average: Actor
    valuing: Valuing
    target_actor: Actor
    target_critics: Critics


@dataclass(frozen=True)
class ReBRAC(Offline):
    needs: ClassVar[frozenset[Need]] = frozenset(["reward", "next_obs", "next_action"])

    actor_penalty: Weight = 0.4
    """Weighs the mean squared distance from the logged action, in the actor's loss."""
    critic_penalty: Weight = 0.2
    """Weighs that distance in the critics' target."""
    target_noise: Weight = 0.2
    """The deviation of the noise on the target's action."""
    target_noise_clip: Weight = 0.5
    """The most that this noise may be."""
    policy_delay: Size = 2
    """The critics' updates for each one of the actor and the targets."""
    critic_layer_norm: bool = True

    def init(self, setup: Setup) -> ReBRACState:
        setup.require_bounded_continuous(type(self).__name__, otherwise="iql")
        learning, valuing = begin(self, setup, squashed=False)
        return ReBRACState(learning, learning.actor, valuing, learning.actor, valuing.critics)

    def update(self, state: ReBRACState, batch: Batch, tick: Tick) -> tuple[ReBRACState, Metrics]:
        assert batch.next_action is not None
        noise_key, pair_key = jax.random.split(tick.key)
        next_action = state.target_actor(batch.next_obs).centre
        next_action = smoothed(next_action, self.target_noise, self.target_noise_clip, noise_key)
        next_value = cautious(state.target_critics(batch.next_obs, next_action), pair_key)
        strayed = squared_error(next_action, batch.next_action.continuous).mean(axis=1)
        next_value -= self.critic_penalty * strayed
        target = td_target(batch.reward, batch.terminated, next_value, self.discount)
        _, adam = self.optimizers(tick)
        valuing, metrics = state.valuing.regress(adam, batch.obs, batch.action.continuous, target)
        state = state._replace(learning=valuing.lend_trunk(state.learning), valuing=valuing)
        due = (tick.updates + 1) % self.policy_delay == 0
        state, more = when(due, lambda state: self._update_actor(state, batch, tick), state)
        return state, metrics | more

    def _update_actor(
        self, state: ReBRACState, batch: Batch, tick: Tick
    ) -> tuple[ReBRACState, Metrics]:
        def loss(actor: Actor) -> tuple[Array, Metrics]:
            action = actor(batch.obs).centre
            q = state.valuing.critics(batch.obs, action, first=2).min(axis=0)
            error = squared_error(action, batch.action.continuous).mean()
            size = jax.lax.stop_gradient(jnp.abs(q).mean()) + 1e-6
            value = self.actor_penalty * error - q.mean() / size
            return value, {"policy/loss": value, "policy/squared_error": error}

        adam, _ = self.optimizers(tick)
        learning, metrics = tick.improve(adam, loss, state.learning, batch)
        valuing = state.valuing.take_trunk(learning)
        return ReBRACState(
            learning,
            averaged(state.average, learning.actor, tick.updates // self.policy_delay),
            valuing,
            follow(state.target_actor, learning.actor, self.target_rate),
            follow(state.target_critics, valuing.critics, self.target_rate),
        ), metrics

    def networks(self, state: ReBRACState) -> Networks:
        return Networks(state.average, state.valuing.critics)


@dataclass(frozen=True)
class TD3BC(ReBRAC):
    critic_penalty: Weight = 0.0
    critic_layer_norm: bool = False
