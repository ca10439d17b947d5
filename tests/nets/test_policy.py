"""The short way through `Policy.act` refuses and gives what the long one does."""

import numpy as np
import pytest
import toys
import untrained

from tutelage import InputError, Policy


@pytest.fixture(scope="module")
def policy():
    return Policy(untrained.policy(*toys.SPACES["vectors"]))


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64, np.int64])
def test_an_array_acts_as_a_list_does(policy, dtype):
    observation = np.array([1, 0, -50], dtype)
    assert policy.act(observation).tolist() == policy.act([1, 0, -50]).tolist()
    assert observation.tolist() == [1, 0, -50]


@pytest.mark.parametrize(
    ("observation", "message"),
    [
        ([0, np.nan, 0], "column 1 is nan"),
        ([0, 0, 1e39], "not a finite float32"),
        ([0.0, 0.0], r"has the shape \(2,\)"),
        (["a", "b", "c"], "array of numbers"),
    ],
)
def test_bad_arrays_are_refused(policy, observation, message):
    with pytest.raises(InputError, match=message):
        policy.act(np.array(observation))
