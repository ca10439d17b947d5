"""The actor in NumPy gives what the one in JAX does."""

import jax
import numpy as np
import pytest
import toys
from gymnasium import spaces

from tutelage.core import tree
from tutelage.nets import plain
from tutelage.nets.layers import Layers
from tutelage.nets.normalizer import Statistics

HALF_BOUNDED = spaces.Box(-1, np.array([1, np.inf], "f"))
CASES = [
    (*toys.SPACES["vectors"], "tanh", False),
    (*toys.SPACES["branches"], "relu", True),
    (*toys.SPACES["binary"], "elu", False),
    (*toys.SPACES["mixed"], "silu", True),
    (toys.SPACES["matrices"][0], HALF_BOUNDED, "relu", False),
]


def networks(observations, actions, activation, layer_norm):
    rng, blueprint = np.random.default_rng(0), toys.blueprint(observations, actions)
    actor = blueprint.actor(Layers((8, 6), activation, layer_norm), rng)
    actor = jax.tree.map(lambda w: w + rng.normal(0, 0.3, w.shape).astype("f"), actor)
    observations.seed(0)
    layout = blueprint.observations
    obs = layout.for_network(layout.split(tree.stack([observations.sample() for _ in range(50)])))
    return actor, Statistics.empty(layout).add(obs).normalizer(), obs


@pytest.mark.parametrize("case", CASES, ids=lambda case: str(case[1]))
def test_modes_and_log_probabilities_agree(case):
    actor, normalizer, obs = networks(*case)
    rng, choices = np.random.default_rng(1), sum(actor.branches)
    mask = np.arange(choices) != rng.integers(choices, size=(50, 1)) if choices else None
    expected, ours = (
        jax.jit(lambda: actor(normalizer(obs), mask))(),
        plain.PlainActor(actor, normalizer),
    )
    mode = ours.mode(obs, mask)
    np.testing.assert_allclose(mode.continuous, expected.centre, atol=1e-5)
    assert mode.discrete.tolist() == expected.mode().discrete.tolist()
    action, log_prob = ours.sample(obs, mask, rng)
    np.testing.assert_allclose(log_prob, expected.log_prob(action), atol=1e-4)
    assert log_prob.min() > -30  # So nothing forbidden was chosen.


def test_choices_are_drawn_as_often_as_their_probabilities_say():
    actor, normalizer, obs = networks(*toys.SPACES["discrete"], "tanh", False)
    same = np.repeat(obs[:1], 20_000)
    action, _ = plain.PlainActor(actor, normalizer).sample(same, None, np.random.default_rng(0))
    expected = np.exp(actor(obs[:1]).log_probs).ravel()
    assert np.bincount(action.discrete.ravel()) / 20_000 == pytest.approx(expected, abs=0.015)


def test_cameras_are_left_to_jax():
    assert not plain.suits(networks(*toys.SPACES["images"], "tanh", False)[0])
    assert plain.suits(networks(*CASES[0])[0])
