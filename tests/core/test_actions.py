import json

import numpy as np
import pytest
from gymnasium import spaces
from toys import SPACES

from tutelage import InputError
from tutelage.core import tree
from tutelage.core.actions import ActionCodec
from tutelage.core.batch import Action
from tutelage.core.spaces import from_json, to_json

ALL_SPACES = [space for pair in SPACES.values() for space in pair]


def test_inner_actions_reach_the_environment_in_its_units():
    codec = ActionCodec(spaces.Box(10, 30, (1,)))
    inner = Action(np.array([[-1.0], [0.0], [1.0], [1.7]]), np.zeros((4, 0), int))
    assert codec.decode(inner).tolist() == [[10], [20], [30], [30]]


def test_logged_actions_are_clipped_then_scaled():
    codec = ActionCodec(spaces.Box(10, 30, (1,)))
    assert codec.encode([[25.0], [-999.0]]).continuous.tolist() == [[0.5], [-1.0]]
    assert codec.encode([[0.5], [3.0]], normalized=True).continuous.tolist() == [[0.5], [1.0]]


def test_discrete_actions_count_from_their_start():
    codec = ActionCodec(spaces.Discrete(3, start=5))
    assert codec.encode([5, 7]).discrete.tolist() == [[0], [2]]
    assert codec.decode(codec.encode([5.0, 6.0])).tolist() == [5, 6]
    for wrong in (4, 8, 5.5):
        with pytest.raises(InputError, match=f"holds {wrong}"):
            codec.encode([wrong])


def test_a_dimension_with_one_bound_keeps_that_bound():
    codec = ActionCodec(spaces.Box(0, np.inf, (1,)), centre=100, scale=10)
    inner = Action(np.array([[2.0], [-50.0]]), np.zeros((2, 0), int))
    assert codec.decode(inner).tolist() == [[120], [0]]


def test_masks_may_be_flat_or_by_branch():
    codec = ActionCodec(spaces.MultiDiscrete([2, 3]))
    expected = [True, False, False, True, True]
    assert codec.flatten_mask(([1, 0], np.array([0, 1, 1], np.int8))).tolist() == expected
    assert codec.flatten_mask(expected).tolist() == expected
    assert codec.dead_ends(np.array([expected, [1, 1, 0, 0, 0]], bool)).tolist() == [False, True]
    with pytest.raises(InputError, match=r"4 entries.*5 choices"):
        codec.flatten_mask([1, 1, 1, 1])


@pytest.mark.parametrize("space", [actions for _, actions in SPACES.values()], ids=SPACES)
def test_every_action_survives_encoding(space):
    space.seed(0)
    actions, codec = tree.stack([space.sample() for _ in range(20)]), ActionCodec(space)
    back = codec.decode(codec.encode(actions))
    for before, after in zip(tree.leaves(actions), tree.leaves(back), strict=True):
        assert after.dtype == before.dtype
        np.testing.assert_allclose(after, before, atol=1e-5)


@pytest.mark.parametrize("space", [*ALL_SPACES, spaces.Box(-np.inf, np.inf, (2,))], ids=str)
def test_spaces_survive_strict_json(space):
    assert from_json(json.loads(json.dumps(to_json(space), allow_nan=False))) == space


def test_unsupported_and_oversized_spaces_are_refused():
    with pytest.raises(InputError, match="not supported"):
        ActionCodec(spaces.Text(5))
    huge = {"type": "Box", "shape": [10**6, 10**6], "dtype": "float32", "low": [0], "high": [1]}
    with pytest.raises(InputError, match="more than"):
        from_json(huge)
