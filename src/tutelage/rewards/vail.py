"""GAIL with a variational bottleneck (Peng et al., 2019).

The discriminator judges a noisy code z ~ N(m(x), σ²), which may carry only so much information
about the step: KL(z ‖ N(0, I)) ≤ I_c on average. That keeps it from winning outright.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from tutelage.core.batch import Batch
from tutelage.core.fields import Positive, Size, Weight
from tutelage.maths.adversarial import bottleneck_kl, cross_entropy
from tutelage.nets.discriminator import Discriminator, Evidence
from tutelage.nets.layers import parameter
from tutelage.parts.adversary import Adversarial, DiscriminatorState, both_sides
from tutelage.parts.optimize import Metrics
from tutelage.parts.rewarding import RewardContext, RewardSetup


class Bottleneck(NamedTuple):
    discriminator: Discriminator
    log_std: Float[Array, " code"]


class VAILState(NamedTuple):
    discriminator_state: DiscriminatorState
    beta: Any
    """The constraint's Lagrange multiplier."""


@dataclass(frozen=True)
class VAIL(Adversarial):
    encoding_size: Size = 128
    kl_target: Positive = 0.5
    """How much information the discriminator's code may carry, in nats."""
    beta_step: Positive = 5e-4
    """How fast the weight of the KL penalty adapts to the KL's excess over `kl_target`."""
    initial_beta: Weight = 0.0
    """The weight of the KL penalty at the first update."""

    def init(self, setup: RewardSetup) -> VAILState:
        net = Bottleneck(self.network(setup), parameter(np.zeros(self.encoding_size)))
        beta = np.array(self.initial_beta, np.float32)
        return VAILState(DiscriminatorState.init(self, net, setup), beta)

    def update(
        self, state: VAILState, batch: Batch, context: RewardContext
    ) -> tuple[VAILState, Metrics]:
        discriminator, (noise_key, blend_key) = (
            state.discriminator_state,
            jax.random.split(context.key),
        )
        reader = discriminator.net.discriminator
        both = both_sides(
            lambda rows: reader.evidence(rows, discriminator.normalizer), batch, context
        )

        def loss(net: Bottleneck) -> tuple[Array, Metrics]:
            mean, head = net.discriminator.code(both), net.discriminator.head
            # The head is linear, so the code's noise reaches the logit as one Gaussian number.
            spread = jnp.sqrt(jnp.sum(head.weight[:, 0] ** 2 * jnp.exp(2 * net.log_std)) + 1e-12)
            noise = spread * jax.random.normal(noise_key, (len(mean),))
            value, metrics = cross_entropy(head(mean)[:, 0] + noise)
            metrics["kl"] = bottleneck_kl(mean, net.log_std)
            value += state.beta * (metrics["kl"] - self.kl_target)

            def noisy_logit(blends: Evidence) -> Float[Array, " rows"]:
                """The noise leaves the logit's slope alone, but not the probability's."""
                draws = jax.random.normal(jax.random.fold_in(noise_key, 1), (len(blends.rest),))
                return net.discriminator(blends) + spread * draws

            return self.penalized(value, metrics, noisy_logit, both, blend_key)

        discriminator, metrics = discriminator.step(self, loss, batch)
        beta = jnp.maximum(0, state.beta + self.beta_step * (metrics["kl"] - self.kl_target))
        return VAILState(discriminator, beta), metrics | {"beta": beta}

    def score(
        self, state: VAILState, batch: Batch, context: RewardContext
    ) -> Float[Array, " rows"]:
        """From the code's mean, with no noise."""
        discriminator, net = state.discriminator_state, state.discriminator_state.net.discriminator
        logit = net(net.evidence(batch, discriminator.normalizer))
        return discriminator.reward(self, logit, batch, context.discount)

    saved_score = score
