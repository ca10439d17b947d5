"""The settings and the state that GAIL, VAIL and AIRL share."""

import dataclasses
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from tutelage.core.batch import Batch, Need
from tutelage.core.errors import InputError
from tutelage.core.fields import Positive, Size, Weight
from tutelage.maths.adversarial import Form, absorbed, absorbing_logit, reward_of
from tutelage.nets.discriminator import Discriminator, Inputs
from tutelage.nets.layers import Activation, Hidden, Layers
from tutelage.nets.normalizer import Normalizer, Statistics
from tutelage.parts.optimize import Adam, Metrics
from tutelage.parts.rewarding import RewardConditions, RewardContext, RewardSetup

ENDS_MEMORY = 100
"""About how many batches the policy's rate of termination is taken from."""


@dataclass(frozen=True)
class Adversarial:
    inputs: Inputs | None = None
    """What the discriminator sees of a step. None takes the most that the demonstrations hold."""
    form: Form = "positive"
    """How the discriminator's estimate D of "demonstrated" becomes a reward: `positive` is −log(1 −
    D), `negative` is log D, and `logit` is their sum."""
    absorbing: bool = True
    """Whether a terminated episode goes on in an absorbing state, rewarded like any other."""
    learning_rate: Positive | None = None
    """The discriminator's learning rate. None takes 1e-4 with an off-policy learner, and 1e-3 with
    an on-policy one, which makes far fewer updates."""
    gradient_penalty: Weight = 10.0
    """The weight of the gradient penalty in the discriminator's loss."""
    hidden: Hidden = (64,)
    """The widths of the discriminator's hidden layers."""
    activation: Activation = "relu"
    """The activation function of the discriminator's hidden layers."""
    encoding_size: Size | None = None
    """The width of a linear code between the discriminator's hidden layers and its logit."""

    @property
    def needs(self) -> frozenset[Need]:
        return frozenset(["terminated", "next_obs"] if self.inputs == "pairs" else ["terminated"])

    def settled(self, given: RewardConditions) -> Self:
        most: Inputs = (
            "actions" if given.has_actions else "pairs" if given.has_next_obs else "states"
        )
        if self.inputs == "actions" and not given.has_actions:
            raise InputError("inputs=actions needs demonstrated actions. Use states or pairs.")
        rate = self.learning_rate or (1e-3 if given.from_rollouts else 1e-4)
        return dataclasses.replace(self, inputs=self.inputs or most, learning_rate=rate)

    def network(self, setup: RewardSetup, inputs: Inputs | None = None) -> Discriminator:
        layers, inputs = Layers(self.hidden, self.activation), inputs or self.inputs or "states"
        return Discriminator(setup.blueprint, inputs, layers, self.encoding_size, setup.rng)


class DiscriminatorState(NamedTuple):
    """A discriminator in training."""

    net: Any
    opt_state: Any
    normalizer: Normalizer
    """The demonstrations', for both sides. It never changes, so a saved reward needs no other."""
    expert_ends: Any
    policy_ends: Any
    """The share of each side's steps that terminate."""

    @classmethod
    def init(cls, net: Any, setup: RewardSetup) -> "DiscriminatorState":
        statistics = Statistics.empty(setup.blueprint.observations)
        statistics = statistics if setup.demos is None else statistics.add(setup.demos.obs)
        ends = np.array(setup.ending_rate, np.float32)
        return cls(net, Adam.init(net), statistics.normalizer(), ends, ends)

    def step(
        self, settings: Adversarial, loss: Callable[[Any], tuple[Array, Metrics]], collected: Batch
    ) -> tuple["DiscriminatorState", Metrics]:
        assert settings.learning_rate is not None
        net, opt_state, metrics = Adam(settings.learning_rate).gradient_step(
            loss, self.net, self.opt_state
        )
        ends = self.policy_ends + (collected.terminated.mean() - self.policy_ends) / ENDS_MEMORY
        return self._replace(net=net, opt_state=opt_state, policy_ends=ends), metrics

    def reward(
        self, settings: Adversarial, logit: Float[Array, " rows"], batch: Batch, discount: float
    ) -> Float[Array, " rows"]:
        """Without the absorbing state an end is worth 0, so the reward's sign alone would decide
        whether to seek it."""
        reward = reward_of(logit, settings.form)
        if not settings.absorbing:
            return reward
        afterwards = reward_of(absorbing_logit(self.expert_ends, self.policy_ends), settings.form)
        return reward + absorbed(batch.terminated, afterwards, discount)


def both_sides(read: Callable[[Batch], Any], collected: Batch, context: RewardContext) -> Any:
    """What is read of as many demonstrated rows, above what is read of the collected ones."""
    expert = context.demos(len(collected.terminated))
    return jax.tree.map(lambda *sides: jnp.concatenate(sides), read(expert), read(collected))
