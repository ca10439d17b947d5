"""The equations of adversarial imitation, against values worked out on paper."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from tutelage.maths import adversarial

KEY = jax.random.key(0)


@pytest.mark.parametrize(
    ("form", "expected"),
    [
        ("positive", [0, 0.693, 2.127, 100]),
        ("negative", [-100, -0.693, -0.127, 0]),
        ("logit", [-100, 0, 2, 100]),
    ],
)
def test_each_form_of_reward_stays_finite_when_the_discriminator_is_sure(form, expected):
    logits = jnp.array([-100.0, 0, 2, 100])
    assert adversarial.reward_of(logits, form).tolist() == pytest.approx(expected, abs=1e-3)
    assert np.isfinite(jax.grad(lambda h: adversarial.reward_of(h, form).sum())(logits)).all()


def test_the_cross_entropy_and_its_measures():
    loss, measures = adversarial.cross_entropy(jnp.array([2.0, -100, 0, -2]))
    assert loss == pytest.approx((0.127 + 100) / 2 + (0.693 + 0.127) / 2, abs=1e-3)
    found = [measures[name] for name in ("expert_estimate", "policy_estimate", "accuracy")]
    assert found == pytest.approx([0.8808 / 2, (0.5 + 0.1192) / 2, 0.75], abs=1e-4)


def penalty_of(weights, two_sided=False):
    both = {"image": jnp.ones((4, 2, 2)), "vector": jnp.ones((4, 1))}

    def logit(x):
        return weights[0] * x["image"].sum(axis=(1, 2)) + weights[1] * x["vector"][:, 0]

    return adversarial.gradient_penalty(logit, both, two_sided)


def test_the_penalty_takes_one_norm_over_all_inputs():
    assert penalty_of(jnp.array([2.0, 3.0])) == pytest.approx((np.sqrt(4 * 2**2 + 3**2) - 1) ** 2)


def test_the_penalty_is_finite_at_a_zero_gradient():
    value, gradient = jax.value_and_grad(penalty_of)(jnp.zeros(2))
    assert (value, gradient.tolist()) == (0, [0, 0])


def test_the_two_sided_penalty_counts_small_slopes_and_is_finite_at_zero():
    assert penalty_of(jnp.array([0.2, 0.3]), True) == pytest.approx((0.5 - 1) ** 2, abs=1e-6)
    value, gradient = jax.value_and_grad(penalty_of)(jnp.zeros(2), True)
    assert value == pytest.approx((np.sqrt(1e-7) - 1) ** 2, abs=1e-6)
    assert gradient.tolist() == [0, 0]


def test_each_coordinate_of_each_input_can_have_a_uniform_share_of_its_own():
    both = jnp.concatenate([jnp.full((20_000, 2), 5.0), jnp.full((20_000, 2), 3.0)])
    points = np.hstack(adversarial.blends([both, both], KEY, each_coordinate=True))
    assert points.min() >= 3 and points.max() <= 5
    np.testing.assert_allclose(np.cov(points.T), np.eye(4) * 2**2 / 12, atol=0.01)


def test_a_pair_is_blended_once_and_not_coordinate_by_coordinate():
    """Between (1, 1) and (0, 0) both coordinates are equal, where this logit's slope is 1."""
    both = jnp.concatenate([jnp.ones((8, 2)), jnp.zeros((8, 2))])
    penalty = adversarial.gradient_penalty(
        lambda x: x[:, 0] + 9 * (x[:, 0] - x[:, 1]) ** 2, adversarial.blends(both, KEY)
    )
    assert penalty == pytest.approx(0, abs=1e-6)


def test_the_absorbing_state_is_worth_its_reward_for_ever():
    assert adversarial.absorbing_logit(0.02, 0.01) == pytest.approx(np.log(2), abs=1e-5)
    for policy_ends in (0.01, 0.0):  # Falling stays costly after the policy has stopped falling.
        assert adversarial.absorbing_logit(0.0, policy_ends) == -adversarial.ABSORBING_LIMIT
    ended = jnp.array([False, True])
    assert adversarial.absorbed(ended, 2.0, 0.9).tolist() == pytest.approx([0, 18])
    assert np.isfinite(adversarial.absorbed(ended, 2.0, 1.0)).all()


def test_the_bottlenecks_kl_has_its_half():
    mean, log_std = jnp.array([[1.0, 0], [3, 0]]), jnp.log(jnp.array([1.0, 2]))
    expected = 0.5 * ((1 + 9) / 2 + 4 - 1 - np.log(4))
    assert adversarial.bottleneck_kl(mean, log_std) == pytest.approx(expected)
