"""Adversarial inverse reinforcement learning (Fu, Luo and Levine, 2018).

The logit is f − log π(a|s), with f = g(s) + γ (1 − terminated) Φ(s′) − Φ(s). The potential Φ takes
up whatever only shapes the reward, and leaves g as a reward that can teach another policy.
"""

import dataclasses
from dataclasses import dataclass
from typing import Literal, NamedTuple, Self

import jax.numpy as jnp
from jaxtyping import Array, Float

from tutelage.core.batch import Batch, Need
from tutelage.core.errors import InputError
from tutelage.maths.adversarial import Form, cross_entropy
from tutelage.nets.discriminator import Discriminator, Evidence
from tutelage.nets.normalizer import Normalizer
from tutelage.parts.adversary import Adversarial, DiscriminatorState, both_sides
from tutelage.parts.optimize import Metrics
from tutelage.parts.rewarding import RewardConditions, RewardContext, RewardSetup

LOG_PROB_FLOOR = -20.0
"""Replay holds actions that the present policy would never take, and they must not swamp f."""


class Step(NamedTuple):
    rewarded: Evidence
    now: Evidence
    then: Evidence
    goes_on: Float[Array, " rows"]


class Shaped(NamedTuple):
    reward: Discriminator
    potential: Discriminator

    def read(self, batch: Batch, normalizer: Normalizer) -> Step:
        now, then = (
            self.potential.evidence(batch._replace(obs=obs), normalizer)
            for obs in (batch.obs, batch.next_obs)
        )
        return Step(self.reward.evidence(batch, normalizer), now, then, 1.0 - batch.terminated)

    def f(self, step: Step, discount: float) -> Float[Array, " rows"]:
        shaping = discount * step.goes_on * self.potential(step.then) - self.potential(step.now)
        return self.reward(step.rewarded) + shaping


@dataclass(frozen=True)
class AIRL(Adversarial):
    inputs: Literal["states", "actions"] = "states"
    """What the learned reward sees of a step. From states alone it also holds where the dynamics
    differ."""
    form: Form = "logit"

    @property
    def needs(self) -> frozenset[Need]:
        return frozenset(["terminated", "next_obs"])

    def settled(self, given: RewardConditions) -> Self:
        if not given.has_actions:
            raise InputError("AIRL needs demonstrated actions. From states alone, use --algo gail.")
        if not given.stochastic:
            raise InputError("AIRL needs the policy's probabilities. Use --algo sac, ppo or pg.")
        if given.recurrent:
            raise InputError(
                "AIRL needs the probability of single steps, which a recurrent policy lacks. Use "
                "--algo gail, or policy.window in place of policy.memory."
            )
        return dataclasses.replace(
            self, learning_rate=self.learning_rate or 1e-3, done_flag=self.flag
        )

    def init(self, setup: RewardSetup) -> DiscriminatorState:
        of_states = dataclasses.replace(self, inputs="states", done_flag="none")
        net = Shaped(self.network(setup), of_states.network(setup))
        return DiscriminatorState.init(self, net, setup)

    def update(
        self, state: DiscriminatorState, batch: Batch, context: RewardContext
    ) -> tuple[DiscriminatorState, Metrics]:
        def read(rows: Batch) -> tuple[Step, Array]:
            log_prob = jnp.maximum(context.log_prob(rows), LOG_PROB_FLOOR)
            return state.net.read(rows, state.normalizer), log_prob

        both, log_prob = both_sides(read, batch, context)

        def loss(net: Shaped) -> tuple[Array, Metrics]:
            value, metrics = cross_entropy(net.f(both, context.discount) - log_prob)
            return self.penalized(value, metrics, net.reward, both.rewarded, context.key)

        return state.step(self, loss, batch)

    def score(
        self, state: DiscriminatorState, batch: Batch, context: RewardContext
    ) -> Float[Array, " rows"]:
        """f, without the paper's −log π: an entropy bonus, which learners set themselves."""
        f = state.net.f(state.net.read(batch, state.normalizer), context.discount)
        return state.reward(self, f, batch, context.discount)

    def saved_score(
        self, state: DiscriminatorState, batch: Batch, context: RewardContext
    ) -> Float[Array, " rows"]:
        g = state.net.reward(state.net.reward.evidence(batch, state.normalizer))
        return state.reward(self, g, batch, context.discount)
