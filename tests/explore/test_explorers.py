import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import pytest
import toys
from gymnasium import spaces
from scipy import stats

import tutelage
from tutelage.core.actions import ActionCodec
from tutelage.explore.action_noise import Gaussian, OrnsteinUhlenbeck
from tutelage.explore.epsilon import EpsilonGreedy
from tutelage.explore.parameter_noise import ParameterNoise, perturbed
from tutelage.learners.td3 import smoothed
from tutelage.parts.explorer import ExplorerInput

BOX = spaces.Box(10, 30, (2,))


def moment(envs, seed=0, steps=0, fresh=False, mask=None, obs=0.0):
    fresh = jnp.broadcast_to(jnp.array(fresh), envs)
    return ExplorerInput(
        jnp.full((envs, 2), obs), mask, fresh, jnp.float32(steps), jax.random.key(seed)
    )


def assert_standard(offsets):
    assert offsets.mean(axis=0) == pytest.approx([0, 0], abs=0.05)
    assert offsets.std(axis=0) == pytest.approx([1, 1], abs=0.05)
    assert np.corrcoef(offsets.T)[0, 1] == pytest.approx(0, abs=0.05)


def test_gaussian_noise_is_centred_scaled_and_independent():
    explorer, actor = Gaussian(sigma=0.1), toys.actor(BOX)
    _, action, log_prob = explorer.act(explorer.init(actor, 10_000) + 5, actor, moment(10_000))
    assert_standard(ActionCodec(BOX).decode(action) - 20)
    np.testing.assert_allclose(
        log_prob, stats.norm(0, 0.1).logpdf(action.continuous).sum(axis=1), atol=1e-4
    )


def test_target_noise_is_too():
    assert_standard(10 * np.asarray(smoothed(jnp.zeros((10_000, 2)), 0.1, 9.0, jax.random.key(0))))
    assert jnp.abs(smoothed(jnp.zeros((999, 2)), 1.0, 0.5, jax.random.key(0))).max() == 0.5


def test_ornstein_uhlenbeck_noise_remembers_fades_and_restarts():
    explorer, actor = (
        OrnsteinUhlenbeck(sigma=1e-6, theta=0.25, final_scale=0.2, fade_steps=100),
        toys.actor(BOX),
    )
    drift, action, _ = explorer.act(
        jnp.ones((2, 2)), actor, moment(2, steps=50, fresh=[False, True])
    )
    np.testing.assert_allclose(drift, [[0.75, 0.75], [0, 0]], atol=1e-4)
    np.testing.assert_allclose(action.continuous, 0.6 * drift, atol=1e-4)


def test_epsilon_greedy_takes_only_allowed_choices_and_knows_their_odds():
    explorer, actor = (
        EpsilonGreedy(final_epsilon=0.4, fade_steps=10),
        toys.actor(spaces.Discrete(3)),
    )
    actor = eqx.tree_at(lambda a: a.head.bias, actor, jnp.array([50.0, 1, 0]))
    mask = jnp.array([[False, True, True]] * 5000)
    _, action, log_prob = explorer.act(None, actor, moment(5000, steps=99, mask=mask))
    assert np.bincount(action.discrete.ravel()) / 5000 == pytest.approx([0, 0.8, 0.2], abs=0.02)
    np.testing.assert_allclose(
        np.exp(log_prob), np.where(action.discrete[:, 0] == 1, 0.8, 0.2), atol=1e-5
    )


def test_parameter_noise_spares_layer_norm():
    actor = toys.actor(BOX, layer_norm=True)
    copy = perturbed(actor, jnp.float32(0.1), jax.random.key(0))
    assert eqx.tree_equal(copy.body.norms, actor.body.norms)
    assert np.std(copy.head.weight - actor.head.weight) == pytest.approx(0.1, rel=0.4)


def test_each_environment_keeps_its_copy_for_an_episode():
    explorer, actor = ParameterNoise(), toys.actor(BOX, layer_norm=True)
    state, first, _ = explorer.act(explorer.init(actor, 2), actor, moment(2, fresh=True, obs=1.0))
    _, second, _ = explorer.act(state, actor, moment(2, seed=1, fresh=[False, True], obs=1.0))
    assert (first.continuous[0] != first.continuous[1]).all()
    assert (first.continuous == second.continuous).tolist() == [[True, True], [False, False]]


@pytest.mark.parametrize(("target", "factor"), [(9.0, 1.01), (1e-9, 1 / 1.01)])
def test_sigma_moves_towards_the_target_distance(target, factor):
    explorer, actor = ParameterNoise(sigma=0.1, target=target), toys.actor(BOX, layer_norm=True)
    state, _ = explorer.adapt(explorer.init(actor, 1), actor, moment(4))
    assert state.sigma == pytest.approx(0.1 * factor)


def test_a_run_holds_the_distance_at_the_faded_action_noise(here):
    explore = {"name": "parameter", "action_sigma": 0.2, "final_scale": 0.5, "fade_steps": 1000}
    config = toys.brisk("ddpg", updates_per_step=0.02) | {"log_every": 4000, "envs": 50}
    run = tutelage.train(config, env="Pendulum-v1", explore=explore, steps=12_000)
    assert run.metrics["explore/target"] == pytest.approx(0.1)
    assert run.metrics["explore/distance"] == pytest.approx(0.1, abs=0.04)
    assert "actor.body.norms.0.gain" in toys.arrays(run, "policy")
