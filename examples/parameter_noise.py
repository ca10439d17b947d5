"""DDPG on Pendulum, with a trunk of one's own and adaptive parameter noise."""

import tempfile

import equinox as eqx
import jax

import tutelage


class Trunk(eqx.Module):
    linear: eqx.nn.Linear
    norm: eqx.nn.LayerNorm  # Lets one size of noise suit every layer; it is not perturbed itself.

    def __init__(self, observation_space, *, key, width):
        self.linear = eqx.nn.Linear(observation_space.shape[0], width, key=key)
        self.norm = eqx.nn.LayerNorm(width)

    def __call__(self, observation):
        return jax.nn.relu(self.norm(self.linear(observation)))


with tempfile.TemporaryDirectory() as folder:
    run = tutelage.train(
        algo="ddpg",
        env="Pendulum-v1",
        trunk={"name": Trunk, "options": {"width": 32}},
        explore="parameter",
        steps=20_000,
        stop_at_return=-250,
        out=folder,
    )
    print(f"σ {run.metrics['explore/sigma']:.3f}, distance {run.metrics['explore/distance']:.3f}")
    policy, upright = tutelage.load(run, trunk=Trunk), [1.0, 0.0, 0.0]
    print("Q-values when upright:", policy.q_values(upright, policy.act(upright)))
    assert run.stopped == "return"
