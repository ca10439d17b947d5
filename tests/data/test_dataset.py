import numpy as np
import pytest
from gymnasium import spaces
from toys import linear

from tutelage import Dataset, Episode, InputError

OBS = np.array([[0.0], [1], [2], [10], [11]])


def test_rows_are_cut_at_both_flags_and_never_joined():
    data = Dataset.from_arrays(OBS, [0] * 5, terminated=[0, 0, 0, 0, 1], truncated=[0, 0, 1, 0, 0])
    assert [e.observations.ravel().tolist() for e in data] == [[0, 1, 2], [10, 11]]
    assert [(e.terminated, e.truncated) for e in data] == [(False, True), (True, False)]
    assert (data.steps, data.returns) == (5, None)


def test_unconnected_transitions_keep_their_own_next_observations():
    data = Dataset.from_arrays(OBS, [0] * 5, next_observations=OBS + 1)
    assert [e.observations.ravel().tolist() for e in data] == [[0, 1, 2, 3], [10, 11, 12]]


def test_rewards_of_both_shapes_are_one_column():
    for rewards in (np.arange(5), np.arange(5)[:, None]):
        assert Dataset.from_arrays(OBS, [0] * 5, rewards)[0].rewards.tolist() == [0, 1, 2, 3, 4]


@pytest.mark.parametrize("value", [np.nan, np.inf, 1e39])
def test_non_finite_values_are_named_by_row_and_column(value):
    obs = np.zeros((9, 3))
    obs[7, 2] = value
    with pytest.raises(InputError, match=r"Row 7: observations, column 2"):
        Dataset.from_arrays(obs, [0] * 9)
    with pytest.raises(InputError, match=r"episode 0, step 7: observations\['x'\], column 2"):
        Dataset([Episode({"x": obs}, [0] * 9)])


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: Dataset.from_arrays(np.zeros((0, 2)), np.zeros(0)), "holds no steps"),
        (lambda: Dataset.from_arrays(OBS, [0] * 4), "5 observations for 4 actions"),
        (lambda: Dataset.from_arrays(OBS, [0] * 5, terminated=[0, 2, 0, 0, 0]), "Row 1"),
        (lambda: Episode(OBS, [0, 0]), "needs 3 observations"),
        (lambda: Episode([[1], [1, 2]], [0]), "equal shape"),
        (lambda: Episode(OBS, ["left"] * 4), "must be numbers"),
        (lambda: Episode(OBS, [0] * 4, terminated=[0, 1, 0, 0]), "from_arrays"),
        (lambda: Episode(OBS, [0] * 4, rewards=[1, 2]), "each of 4 steps"),
        (lambda: Dataset([Episode(OBS, [0] * 4), linear()[0]]), r"shape \[2\].*has \[1\]"),
        (lambda: Dataset([{"obs": OBS}]), "is a dict"),
        (lambda: Dataset(linear()[0]), "in a list"),
        (lambda: Dataset(linear(), action_units="normalised"), "Did you mean 'normalized'"),
        (lambda: Dataset([Episode(OBS, [0] * 4)], action_labels="left"), "a name for each"),
    ],
)
def test_what_cannot_be_an_episode_is_refused(make, message):
    with pytest.raises(InputError, match=message):
        make()


def test_spaces_are_inferred_from_the_values():
    obs = {"eye": np.zeros((3, 16, 16, 3), np.uint8), "cell": np.array([-1, 0, 0])}
    data = Dataset.from_arrays(obs, [5, 7, 6])
    assert data.action_space == spaces.Discrete(3, start=5)
    assert data.observation_space == spaces.Dict(
        cell=spaces.Discrete(2, start=-1), eye=spaces.Box(0, 255, (16, 16, 3), np.uint8)
    )


def test_a_slice_is_a_dataset():
    assert linear(episodes=5)[1::2].steps == 50
