"""The intrinsic curiosity module (Pathak et al., 2017, arXiv:1705.05363): the policy is rewarded
where a forward model errs about the next observation's code. An inverse model, which tells the
action from two codes, keeps them to what the policy can affect."""

from dataclasses import dataclass

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from tutelage.core.actions import ActionCodec
from tutelage.core.batch import Batch
from tutelage.core.fields import Fraction
from tutelage.maths.distributions import by_branch, chosen
from tutelage.nets.critics import action_vector
from tutelage.nets.layers import MLP, Dense, Layers
from tutelage.parts.intrinsic import Encoder, Intrinsic, PredictorState
from tutelage.parts.optimize import Adam, Metrics
from tutelage.parts.rewarding import RewardContext, RewardSetup
from tutelage.parts.table import standardize

MODEL = Layers((256,), "silu")


class Dynamics(eqx.Module):
    encoder: Encoder
    forward: tuple[MLP, Dense]
    inverse: tuple[MLP, Dense]
    branches: tuple[int, ...] = eqx.field(static=True)

    def __init__(self, encoder: Encoder, actions: ActionCodec, rng: np.random.Generator):
        self.encoder, self.branches = encoder, actions.branches
        code, action = encoder.body.width, actions.dimensions + sum(actions.branches)
        self.forward = MLP(code + action, MODEL, rng), Dense(MODEL.hidden[-1], code, rng)
        self.inverse = MLP(2 * code, MODEL, rng), Dense(MODEL.hidden[-1], action, rng)

    def errors(self, batch: Batch) -> tuple[Float[Array, " rows"], Float[Array, " rows"]]:
        """The forward model's ½‖φ̂(s′) − φ(s′)‖² (Eq. 5), and the inverse model's loss (Eq. 3)."""
        now, then, action = self.encoder(batch.obs), self.encoder(batch.next_obs), batch.action
        body, head = self.forward
        predicted = head(body(jnp.hstack([now, action_vector(action, self.branches)])))
        body, head = self.inverse
        guess, scores = jnp.split(
            head(body(jnp.hstack([now, then]))), [action.continuous.shape[1]], axis=1
        )
        log_probs = jax.nn.log_softmax(by_branch(scores, self.branches))
        inverse = jnp.sum((guess - action.continuous) ** 2, axis=1)
        inverse -= chosen(log_probs, action.discrete).sum(axis=1)
        return 0.5 * jnp.sum((predicted - then) ** 2, axis=1), inverse


@dataclass(frozen=True)
class Curiosity(Intrinsic):
    forward_share: Fraction = 0.2
    """The forward model's share of the loss (β). The inverse model has the rest."""

    def init(self, setup: RewardSetup) -> PredictorState:
        net = Dynamics(self.encoder(setup), setup.blueprint.actions, setup.rng)
        return PredictorState(net, Adam.init(net))

    def update(
        self, state: PredictorState, batch: Batch, context: RewardContext
    ) -> tuple[PredictorState, Metrics]:
        def loss(net: Dynamics) -> tuple[Array, Metrics]:
            forward, inverse = map(jnp.mean, net.errors(standardize(batch, context.normalizer)))
            value = self.forward_share * forward + (1 - self.forward_share) * inverse
            return value, {"error": forward, "inverse_loss": inverse}

        net, opt_state, metrics = Adam(self.learning_rate).gradient_step(
            loss, state.net, state.opt_state
        )
        return PredictorState(net, opt_state), metrics

    def score(
        self, state: PredictorState, batch: Batch, context: RewardContext
    ) -> Float[Array, " rows"]:
        error, _ = state.net.errors(standardize(batch, context.normalizer))
        return self.reward(error, state.opt_state)

    saved_score = score
