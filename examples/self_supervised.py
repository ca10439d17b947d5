"""A self-supervised loss beside cloning: the features must predict their own future.

As in SPR (Schwarzer et al., 2021), the future is encoded by a slow copy of a projection, which is
a state that no gradient trains.
"""

import tempfile
from dataclasses import dataclass

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from controllers import balance

import tutelage
from tutelage.learning import polyak_update


def unit(vectors):
    return vectors / jnp.sqrt(jnp.sum(vectors**2, axis=1, keepdims=True) + 1e-8)


def predicted(params, features, choices):
    actions = jax.nn.one_hot(
        choices, params["predictor"].in_size - params["projection"].out_features
    )
    codes = jax.vmap(params["projection"])(features)
    return unit(jax.vmap(params["predictor"])(jnp.hstack([codes, actions])))


@dataclass(frozen=True)
class SelfPrediction:
    width: int = 16
    target_rate: float = 0.01

    def init(self, observation_space, action_space, feature_width, key):
        first, second = jax.random.split(key)
        inputs = self.width + int(action_space.n)
        return {
            "projection": eqx.nn.Linear(feature_width, self.width, key=first),
            "predictor": eqx.nn.MLP(inputs, self.width, 64, depth=1, key=second),
        }

    def init_state(self, params):
        return params["projection"]

    def __call__(self, given):
        guess = predicted(given.params, given.features, given.batch.action.discrete[:, 0])
        future = jax.lax.stop_gradient(unit(jax.vmap(given.state)(given.next_features)))
        slow = polyak_update(given.state, given.params["projection"], self.target_rate)
        # A spread near 0 would show that all states have collapsed into one code.
        metrics = {"spread": future.std(axis=0).mean()}
        return jnp.sum((guess - future) ** 2, axis=1).mean(), metrics, slow


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        demos, out = f"{folder}/demos", f"{folder}/run"
        tutelage.record(env="CartPole-v1", policy=balance, episodes=4, out=demos)
        losses = {"future": {"name": SelfPrediction, "weight": 0.5}}
        run = tutelage.train(algo="bc", data=demos, losses=losses, steps=3000, out=out)

        # The loss's networks are loaded beside the policy, and used on its features.
        params, slow = tutelage.load_loss(run, "future", SelfPrediction)
        episode = tutelage.read(demos)[0]
        features = tutelage.load(run).batch.features(episode.observations)
        future = unit(jax.vmap(slow)(features[1:]))
        error, other = (
            np.sum((predicted(params, features[:-1], actions) - future) ** 2, axis=1).mean()
            for actions in (episode.actions, 1 - episode.actions)
        )
        print(f"Error of the prediction: {error:.4f}. From the other action: {other:.4f}.")
        assert error < other / 2
