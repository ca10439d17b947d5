import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tutelage.core.batch import Action
from tutelage.learners.actor_critic import minimum_q
from tutelage.learners.pg import rewards_to_go
from tutelage.learners.ppo import clipped_objective, generalized_advantages
from tutelage.maths.distributions import Distribution, by_branch
from tutelage.maths.returns import td_target
from tutelage.maths.schedules import fade


def column(values):
    return jnp.array(values)[:, None]


def test_only_termination_ends_a_value():
    terminated, ones = jnp.array([False, True]), jnp.ones(2)
    assert td_target(ones, terminated, 20 * ones, 0.9).tolist() == [19, 1]


@pytest.mark.parametrize(("terminated", "truncated", "first"), [(0, 1, 19), (1, 0, 1), (1, 1, 1)])
def test_advantages_stop_at_either_end(terminated, truncated, first):
    flags = column([terminated, 0]) > 0, column([truncated, 0]) > 0
    advantage = generalized_advantages(
        column([1.0, 100]), column([0.0, 0]), column([20.0, 0]), *flags, 0.9, 0.95
    )
    assert advantage.ravel().tolist() == [first, 100]


@settings(max_examples=10)
@given(st.integers(0, 2**16))
def test_advantages_equal_their_definition(seed):
    rng = np.random.default_rng(seed)
    (reward, value, then), (terminated, truncated) = (
        rng.normal(size=(3, 9, 2)),
        rng.random((2, 9, 2)) < 0.2,
    )
    errors, expected = reward + 0.9 * ~terminated * then - value, np.zeros((9, 2))
    for start, env in np.ndindex(9, 2):
        for t in range(start, 9):
            expected[start, env] += (0.9 * 0.8) ** (t - start) * errors[t, env]
            if terminated[t, env] or truncated[t, env]:
                break
    found = generalized_advantages(reward, value, then, terminated, truncated, 0.9, 0.8)
    np.testing.assert_allclose(found, expected, atol=1e-5)


def test_a_cut_episode_goes_on_as_an_average_one():
    ones, never = jnp.ones((3, 1)), jnp.zeros((3, 1), bool)
    assert rewards_to_go(ones, never.at[-1].set(True), never, 0.5).ravel().tolist() == [
        1.75,
        1.5,
        1,
    ]
    # Paid 1 for ever, every step is worth 1 / (1 − γ), wherever the time limit falls.
    assert rewards_to_go(ones, never, never.at[0].set(True), 0.5).ravel().tolist() == pytest.approx(
        [2] * 3
    )


def squashed(location, log_std, rows=1):
    empty = by_branch(jnp.zeros((rows, 0)), ())
    return Distribution(
        jnp.full((rows, 1), location), jnp.full((rows, 1), log_std), empty, (True,), True
    )


def test_the_squashed_density_is_exact_far_past_the_bounds(monkeypatch):
    monkeypatch.setattr(jax.random, "normal", lambda key, shape, dtype: jnp.zeros(shape))
    action, log_prob = squashed(20.0, 0.0).sample(jax.random.key(0))
    assert (action.continuous.item(), log_prob.item()) == pytest.approx((1, 37.695), abs=1e-3)


def test_the_squashed_density_sums_to_one_and_is_finite_at_the_bounds():
    grid, none = jnp.linspace(-1, 1, 4001)[:, None], jnp.zeros((4001, 0), int)

    def log_probs(location):
        return squashed(location, -0.5, 4001).log_prob(Action(grid, none))

    assert jnp.exp(log_probs(0.3)).sum() / 2000 == pytest.approx(1, abs=1e-3)
    value, gradient = jax.value_and_grad(lambda x: log_probs(x)[jnp.array([0, -1])].sum())(0.3)
    assert np.isfinite([value, gradient]).all()


def test_clipping_removes_only_the_gain_of_going_too_far():
    found = clipped_objective(jnp.array([1.5, 1.5, 0.5, 0.5]), jnp.array([1.0, -1, 1, -1]), 0.2)
    assert found.tolist() == pytest.approx([1.2, -1.5, 0.5, -0.8])


def test_a_fade_is_linear_and_never_negative():
    assert [fade(t, 10, 0.0, 1e-3).item() for t in (0, 5, 10, 99)] == pytest.approx(
        [1e-3, 5e-4, 0, 0]
    )
    assert fade(99, 0, 0.0) == 1


def test_a_large_ensemble_gives_the_lower_of_a_random_pair():
    lows = jax.vmap(lambda key: minimum_q(column([1.0, 2, 3, 4]), key))(
        jax.random.split(jax.random.key(0), 600)
    )
    assert np.bincount(lows.ravel().astype(int)) / 600 == pytest.approx(
        [0, 1 / 2, 1 / 3, 1 / 6], abs=0.06
    )
