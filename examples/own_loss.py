"""A loss of one's own: an autoencoder on the trunk, beside PPO."""

import tempfile

import equinox as eqx
import jax

import tutelage


class Autoencoder:
    """Asks the features to keep enough of the observation to draw it again."""

    def init(self, observation_space, feature_width, key):
        return eqx.nn.Linear(feature_width, observation_space.shape[0], key=key)

    def __call__(self, given):
        errors = jax.vmap(given.params)(given.features) - given.batch.obs
        return (errors**2).mean(), {"worst_error": abs(errors).max()}


with tempfile.TemporaryDirectory() as folder:
    run = tutelage.train(
        algo="ppo",
        env="CartPole-v1",
        losses={"autoencoder": {"name": Autoencoder, "weight": 0.5}},
        steps=20_000,
        out=folder,
    )
    print(f"Reconstruction error: {run.metrics['autoencoder/loss']:.4f}")
    assert run.metrics["autoencoder/loss"] < 0.1
