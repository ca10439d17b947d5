"""Generative adversarial imitation (Ho and Ermon, 2016): a discriminator learns to tell
demonstrated steps from collected ones, and the policy is rewarded for those that it takes for
demonstrated. The penalty and the absorbing state are those of Kostrikov et al. (2019)."""

from dataclasses import dataclass

from jaxtyping import Array, Float

from tutelage.core.batch import Batch
from tutelage.maths.adversarial import cross_entropy
from tutelage.nets.discriminator import Discriminator
from tutelage.parts.adversary import Adversarial, DiscriminatorState, both_sides
from tutelage.parts.optimize import Metrics
from tutelage.parts.rewarding import RewardContext, RewardSetup


@dataclass(frozen=True)
class GAIL(Adversarial):
    def init(self, setup: RewardSetup) -> DiscriminatorState:
        return DiscriminatorState.init(self, self.network(setup), setup)

    def update(
        self, state: DiscriminatorState, batch: Batch, context: RewardContext
    ) -> tuple[DiscriminatorState, Metrics]:
        both = both_sides(lambda rows: state.net.evidence(rows, state.normalizer), batch, context)

        def loss(net: Discriminator) -> tuple[Array, Metrics]:
            return self.penalized(*cross_entropy(net(both)), net, both, context.key)

        return state.step(self, loss, batch)

    def score(
        self, state: DiscriminatorState, batch: Batch, context: RewardContext
    ) -> Float[Array, " rows"]:
        logit = state.net(state.net.evidence(batch, state.normalizer))
        return state.reward(self, logit, batch, context.discount)

    saved_score = score
