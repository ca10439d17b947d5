"""The cloning loss's settings, against values worked out on paper."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import toys

import tutelage
from tutelage.core.batch import Action, Batch
from tutelage.losses.cloning import Cloning
from tutelage.maths.distributions import Distribution, by_branch
from tutelage.parts.side_losses import LossInput, Owned

ROWS = 200_000


def loss_of(cloning, location=(), std=(), shown=(), odds=(), branches=(), choices=(), mask=None):
    """For a policy and a demonstrated action that are the same in every row."""

    def rows(values, dtype=jnp.float32):
        return jnp.tile(jnp.asarray(values, dtype)[None], (ROWS, 1))

    def actor(obs, mask):
        logits = by_branch(jnp.log(rows(odds)), branches, mask)
        return Distribution(rows(location), jnp.log(rows(std)), logits, (False,) * len(location))

    demos = Batch(None, Action(rows(shown), rows(choices, int)), mask and rows(mask, bool))
    given = LossInput(0.0, demos, actor, None, Owned(None, None), jax.random.key(0), lambda: demos)
    return cloning(given)[0]


@pytest.mark.parametrize(
    ("scale", "expected"),
    [(1, (0.2**2 + 0.5**2 + 0.4**2 + 0.1**2) / 2), (3, (0.6**2 + 1.5**2 + 0.8**2 + 0.3**2) / 2)],
)
def test_a_sampled_action_errs_by_its_bias_and_its_variance(scale, expected):
    """E (k a − d)² = (k μ − d)² + (k σ)², averaged over the dimensions."""
    cloning = Cloning("sampled", sample_scale=scale)
    loss = loss_of(cloning, location=[0.4, -0.2], std=[0.5, 0.1], shown=[0.6, 0.2])
    assert loss == pytest.approx(expected, rel=0.01)


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({}, np.log(4) + np.log(3 / 2)),
        ({"objective": "sampled", "branches": "mean"}, (np.log(4) + np.log(3 / 2)) / 2),
        ({"masks": False}, np.log(4) + np.log(8 / 2)),
    ],
)
def test_branches_are_summed_or_averaged_with_or_without_masks(settings, expected):
    discrete = {"odds": [1, 3, 1, 2, 5], "branches": (2, 3), "choices": [0, 1]}
    loss = loss_of(Cloning(**settings), **discrete, mask=[1, 1, 1, 1, 0])
    assert loss == pytest.approx(expected, rel=1e-4)


def test_averaging_the_branches_leaves_the_continuous_error_whole():
    discrete = {"odds": [1, 3, 1, 1], "branches": (2, 2), "choices": [0, 1]}
    loss = loss_of(Cloning(branches="mean"), [0.5], [1.0], [-0.5], **discrete)
    assert loss == pytest.approx(1 + (np.log(4) + np.log(2)) / 2, rel=1e-4)


@pytest.mark.usefixtures("here")
def test_cloning_a_tripled_sample_learns_a_third_of_the_action_and_shrinks_the_noise():
    demos = tutelage.Dataset.from_arrays(np.array([[-1.0], [1.0]]), np.full((2, 1), 0.6))
    losses = {"cloning": {"objective": "sampled", "sample_scale": 3}}
    env = {"id": "toys:Bandit-v0", "kwargs": {"pays": 0.0}}
    run = tutelage.train(toys.brisk("ppo"), env=env, data=demos, losses=losses, steps=800)
    assert tutelage.load(run).act([1.0]).item() == pytest.approx(0.2, abs=0.03)
    assert run.metrics["cloning/loss"] < 0.3 * (3 * np.exp(-0.5)) ** 2
