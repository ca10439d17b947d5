import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from tutelage.core.batch import Action
from tutelage.maths.distributions import Distribution, by_branch
from tutelage.maths.losses import imitation, squared_error
from tutelage.maths.statistics import Moments, mean_interval

NONE = jnp.zeros((1, 0))


def categorical(logits, branches, mask=None, rows=1):
    empty = jnp.zeros((rows, 0))
    mask = None if mask is None else jnp.array([mask])
    return Distribution(
        empty, empty, by_branch(jnp.array([logits] * rows, float), branches, mask), ()
    )


def test_branches_are_independent():
    uniform = categorical([0] * 5, (2, 3))
    assert uniform.log_prob(Action(NONE, jnp.array([[1, 2]]))) == pytest.approx(-1.792, abs=1e-3)
    assert uniform.entropy() == pytest.approx(1.792, abs=1e-3)


def test_a_forbidden_choice_has_no_probability():
    masked = categorical([50, 0, 0], (3,), [False, True, True], rows=1000)
    assert masked.entropy()[0] == pytest.approx(0.693, abs=1e-3)
    assert set(masked.sample(jax.random.key(0))[0].discrete.ravel().tolist()) == {1, 2}
    assert masked.mode().discrete[0, 0] == 1


def test_the_gaussian_lies_around_the_squashed_location():
    location, std = jnp.array([[0.5, 3.0]]), np.array([0.2, 2.0])
    normal = Distribution(location, jnp.log(std)[None], by_branch(NONE, ()), (True, False))
    reference = stats.norm([np.tanh(0.5), 3.0], std)
    action = Action(jnp.array([[0.1, -1.0]]), NONE.astype(int))
    assert normal.log_prob(action) == pytest.approx(reference.logpdf([0.1, -1.0]).sum(), rel=1e-5)
    assert normal.entropy() == pytest.approx(reference.entropy().sum(), rel=1e-5)


def test_imitation_adds_squared_error_and_each_cross_entropy():
    zeros = jnp.zeros((1, 2))
    mixed = Distribution(zeros, zeros, by_branch(jnp.zeros((1, 5)), (2, 3)), (True, True))
    action = Action(jnp.array([[1.0, 0.0]]), jnp.array([[0, 2]]))
    measures = imitation(mixed, action, "squared_error")
    assert measures["loss"] == pytest.approx(0.5 + np.log(6))
    assert measures["accuracy"] == 0.5
    likelihood = imitation(mixed, action, "likelihood")["loss"]
    assert likelihood == pytest.approx(0.5 + np.log(2 * np.pi) + np.log(6))


def test_a_column_and_a_row_do_not_broadcast():
    assert squared_error(jnp.array([1.0, 2, 3]), jnp.array([[1.0], [2], [3]])).tolist() == [0, 0, 0]


def test_large_values_keep_their_spread():
    moments = Moments.empty(()).add(np.array([50000, 50002, 50004], np.float32))
    assert moments.scale == pytest.approx(1.633, abs=1e-3)


def test_a_count_grows_past_32_bits():
    moments = Moments(np.array(2.0**31 - 1), np.zeros(()), np.ones(()))
    assert moments.add(np.zeros(1)).seen == 2**31


@given(st.lists(st.lists(st.floats(-1e3, 1e3), min_size=1), min_size=1))
def test_moments_do_not_depend_on_the_grouping(groups):
    moments = Moments.empty(())
    for group in groups:
        moments = moments.add(np.array(group))
    assert moments.mean == pytest.approx(np.concatenate(groups).mean(), abs=1e-9)
    assert moments.variance == pytest.approx(np.concatenate(groups).var(), abs=1e-6)


def test_the_interval_is_students():
    # t(2 degrees of freedom) = 4.303, and the standard error is 1 / √3.
    assert mean_interval(np.array([1.0, 2, 3])) == pytest.approx((-0.484, 4.484), abs=1e-3)
    assert mean_interval(np.array([1.0])) is None
