"""Random network distillation (Burda et al., 2018, arXiv:1810.12894): a predictor learns to match
a fixed random network, and the policy is rewarded for reaching observations where it still errs."""

from dataclasses import dataclass

import jax.numpy as jnp
from jaxtyping import Array, Float

from tutelage.core.batch import Batch
from tutelage.parts.intrinsic import Encoder, Intrinsic, PredictorState
from tutelage.parts.optimize import Adam, Metrics
from tutelage.parts.rewarding import RewardContext, RewardSetup
from tutelage.parts.table import standardize


@dataclass(frozen=True)
class RND(Intrinsic):
    def init(self, setup: RewardSetup) -> PredictorState:
        predictor = self.encoder(setup)
        return PredictorState(predictor, Adam.init(predictor), target=self.encoder(setup))

    def update(
        self, state: PredictorState, batch: Batch, context: RewardContext
    ) -> tuple[PredictorState, Metrics]:
        def loss(predictor: Encoder) -> tuple[Array, Metrics]:
            error = _error(state._replace(net=predictor), batch, context).mean()
            return error, {"error": error}

        net, opt_state, metrics = Adam(self.learning_rate).gradient_step(
            loss, state.net, state.opt_state
        )
        return PredictorState(net, opt_state, state.target), metrics

    def score(
        self, state: PredictorState, batch: Batch, context: RewardContext
    ) -> Float[Array, " rows"]:
        return self.reward(_error(state, batch, context), state.opt_state)

    saved_score = score


def _error(state: PredictorState, batch: Batch, context: RewardContext) -> Float[Array, " rows"]:
    """‖f̂(s′) − f(s′)‖²."""
    assert state.target is not None
    reached = standardize(batch, context.normalizer).next_obs
    return jnp.sum((state.net(reached) - state.target(reached)) ** 2, axis=1)
