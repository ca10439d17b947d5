"""The settings and the state that GAIL, VAIL and AIRL share."""

import dataclasses
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, PRNGKeyArray

from tutelage.core.batch import Batch, Need
from tutelage.core.errors import InputError
from tutelage.core.fields import Positive, Size, Weight
from tutelage.maths.adversarial import (
    Form,
    absorbed,
    absorbing_logit,
    blends,
    gradient_penalty,
    reward_of,
)
from tutelage.nets.discriminator import Discriminator, DoneFlag, Evidence, Inputs
from tutelage.nets.layers import Activation, Hidden, Layers
from tutelage.nets.normalizer import Normalizer, Statistics
from tutelage.nets.trunk import CAMERA_WIDTH
from tutelage.parts.optimize import Adam, Metrics
from tutelage.parts.rewarding import RewardConditions, RewardContext, RewardSetup

ENDS_MEMORY = 100
"""About how many batches the policy's rate of termination is taken from."""

PENALTY_SETTINGS = ("penalty_on", "penalty_two_sided", "penalty_blend", "penalty_over")


@dataclass(frozen=True)
class Adversarial:
    inputs: Inputs | None = None
    """What the discriminator sees of a step: the observation (`states`), it and the next (`pairs`),
    or it and the action (`actions`). None takes `actions` if the demonstrations have them, or else
    `pairs` if they have next observations."""
    done_flag: DoneFlag | None = None
    """Which steps a further input of the discriminator marks: those that terminate (`terminated`),
    or every episode's last, also at a time limit or where a recording stops (`ended`). `none` has
    no such input. Left out, it is `terminated` if `inputs` is `actions`, and otherwise `none`."""
    statistics: Literal["fixed", "none"] = "fixed"
    """Whether the discriminator sees vectors standardised by the demonstrations' statistics
    (`fixed`), or as they are (`none`)."""
    form: Form = "positive"
    """How the discriminator's estimate D of "demonstrated" becomes a reward: `positive` is −log(1 −
    D), `negative` is log D, and `logit` is their sum."""
    absorbing: bool = True
    """Whether a terminated episode goes on in an absorbing state, rewarded like any other."""
    learning_rate: Positive | None = None
    """The discriminator's learning rate. None takes 1e-4 with an off-policy learner, and 1e-3 with
    an on-policy one, which makes far fewer updates. For `airl` it takes 1e-3 with both."""
    gradient_penalty: Weight = 10.0
    """The weight of the gradient penalty in the discriminator's loss."""
    penalty_on: Literal["logit", "probability"] = "logit"
    """Which output of the discriminator has its slope penalised."""
    penalty_two_sided: bool = False
    """Whether the gradient penalty also applies to slopes under 1."""
    penalty_blend: Literal["pair", "coordinate"] = "pair"
    """Whether the gradient penalty blends a demonstrated and a collected step with one random share
    for the pair, or with one for each coordinate."""
    penalty_over: Literal["all", "first_observation"] = "all"
    """Whether the penalised slope is taken over all of the discriminator's inputs, or only over the
    observation's first array: a tuple's first, or a dict's first by name."""
    hidden: Hidden = (64,)
    """The widths of the discriminator's hidden layers."""
    activation: Activation = "relu"
    """The activation function of the discriminator's hidden layers."""
    encoding_size: Size | None = None
    """The width of a linear layer between the discriminator's hidden layers and its logit. None has
    no such layer."""
    camera_encoding_size: Size = CAMERA_WIDTH
    """How many features each image is encoded into, before the discriminator's hidden layers."""

    def __post_init__(self) -> None:
        for key in PENALTY_SETTINGS:
            if not self.gradient_penalty and getattr(self, key) != getattr(Adversarial, key):
                raise InputError(
                    f"{key} would do nothing, since gradient_penalty is 0. Raise that, or leave "
                    f"{key} out."
                )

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
        settled = dataclasses.replace(self, inputs=self.inputs or most, learning_rate=rate)
        return dataclasses.replace(settled, done_flag=settled.flag)

    @property
    def flag(self) -> DoneFlag:
        return self.done_flag or ("terminated" if self.inputs == "actions" else "none")

    def network(self, setup: RewardSetup) -> Discriminator:
        net = Discriminator(
            setup.blueprint,
            self.inputs or "states",
            self.flag,
            self.camera_encoding_size,
            Layers(self.hidden, self.activation),
            self.encoding_size,
            setup.rng,
        )
        if self.camera_encoding_size != CAMERA_WIDTH and not any(net.trunk.cameras):
            raise InputError(
                "camera_encoding_size would do nothing, since the observations hold no image. "
                "Leave it out; `hidden` and `encoding_size` set the discriminator's other widths."
            )
        return net

    def penalized(
        self,
        loss: Float[Array, ""],
        metrics: Metrics,
        logit: Callable[[Evidence], Float[Array, " rows"]],
        both: Evidence,
        key: PRNGKeyArray,
    ) -> tuple[Float[Array, ""], Metrics]:
        """A loss and its metrics, with the gradient penalty at blends of the two sides."""
        if not self.gradient_penalty:
            return loss, metrics
        penalty = gradient_penalty(
            logit if self.penalty_on == "logit" else lambda rows: jax.nn.sigmoid(logit(rows)),
            blends(both, key, self.penalty_blend == "coordinate"),
            self.penalty_two_sided,
            lambda slopes: slopes if self.penalty_over == "all" else slopes.views[0][0],
        )
        return loss + self.gradient_penalty * penalty, metrics | {"penalty": penalty}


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
    def init(cls, settings: Adversarial, net: Any, setup: RewardSetup) -> "DiscriminatorState":
        statistics = Statistics.empty(setup.blueprint.observations, settings.statistics == "none")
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
