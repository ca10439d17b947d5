"""Learners that are written with the public names alone, as a user's would be."""

from dataclasses import dataclass

import equinox as eqx
import jax
import jax.numpy as jnp

import tutelage
from tutelage import learning


@dataclass(frozen=True)
class Clone(tutelage.Learner):
    batch_size: int = 8
    learning_rate: float = 0.01

    def init(self, setup):
        return {"actor": setup.actor_state(learning.Layers([16])), "seen": jnp.zeros(2)}

    def update(self, state, batch, context):
        def loss(actor):
            return learning.imitation(actor(batch.inputs, batch.mask), batch.action)["loss"].mean()

        adam = learning.Adam(self.learning_rate)
        actor_state, metrics = context.update_actor(adam, loss, state["actor"], batch)
        return {"actor": actor_state, "seen": state["seen"] + 1}, metrics

    def networks(self, state):
        return learning.Networks(state["actor"].actor)


@dataclass(frozen=True)
class Reinforce(learning.OnPolicy):
    """Its baseline is an Equinox network, which has functions among its leaves."""

    rollout_steps: int = 8
    batch_size: int = 32

    def init(self, setup):
        actor_state = setup.actor_state(learning.Layers((16,), "tanh"))
        baseline = eqx.nn.MLP(actor_state.actor.feature_width, "scalar", 8, 1, key=setup.key())
        return actor_state, baseline, learning.Adam.init(baseline)

    def prepare(self, state, rollout, envs):
        ended = (rollout.terminated | rollout.truncated).reshape(-1, envs)
        returns = learning.discounted_sums(rollout.reward.reshape(-1, envs), ended, self.discount)
        return state, {"return_to_go": returns.ravel()}

    def update(self, state, batch, context):
        (actor_state, *fitted), adam = state, learning.Adam(0.01)
        features = actor_state.actor.features(batch.inputs)

        def errors(baseline):
            return batch.return_to_go - jax.vmap(baseline)(features)

        def fit(fitted):
            *fitted, _ = adam.gradient_step(lambda net: (errors(net) ** 2).mean(), *fitted)
            return fitted, {"value/loss": (errors(fitted[0]) ** 2).mean()}

        def loss(actor):
            policy = actor(batch.inputs, batch.mask)
            return -(policy.log_prob(batch.action) * errors(fitted[0])).mean()

        actor_state, metrics = context.update_actor(adam, loss, actor_state, batch)
        fitted, more = learning.when(context.updates % 2 == 0, fit, fitted)
        return (actor_state, *fitted), metrics | more

    def networks(self, state):
        return learning.Networks(state[0].actor)
