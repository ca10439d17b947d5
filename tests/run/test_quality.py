import numpy as np
import pytest

import tutelage
from tutelage.run.improving import quality


def log(starts, returns, steps=100):
    return tutelage.Dataset(
        tutelage.Episode(
            np.full((steps + 1, 2), [start, 1], np.float32),
            np.zeros((steps, 1), np.float32),
            np.full(steps, earned / steps),
            truncated=True,
        )
        for start, earned in zip(starts, returns, strict=True)
    )


@pytest.mark.parametrize("units", [1e-3, 1, 1e4])
def test_the_same_returns_are_uneven_only_if_their_starts_do_not_explain_them(units):
    rng = np.random.default_rng(0)
    distances = rng.exponential(size=60)
    returns = -units * (distances + rng.normal(0, 0.1, 60))
    lucky, mixed = log(distances, returns), log(rng.permutation(distances), returns)

    assert quality.unevenness(lucky) is None and quality.better_part(lucky) is None
    assert "uneven" in quality.unevenness(mixed)
    assert len(quality.better_part(mixed)) == (returns > returns.mean()).sum()


@pytest.mark.parametrize("returns", [[5000, 10_000] * 30, [20] * 59 + [500]])
def test_a_medium_policy_beside_an_expert_is_of_mixed_quality_though_the_expert_be_rare(returns):
    starts = np.random.default_rng(0).normal(size=60)
    assert quality.unevenness(log(starts, returns)) is not None


@pytest.mark.parametrize("returns", [[0] * 30, [7] * 30, [0, 1, 0], [100, 90] * 15])
def test_equal_returns_and_a_few_episodes_are_imitated_whole(returns):
    assert quality.better_part(log(np.zeros(len(returns)), returns)) is None
