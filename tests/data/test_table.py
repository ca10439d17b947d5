"""Which rows and columns a table holds."""

import numpy as np
import pytest
import toys
from gymnasium import spaces

import tutelage
from tutelage import Episode
from tutelage.data.formats.own import parquet_writer
from tutelage.data.table import Selection, to_table

BLUEPRINT = toys.blueprint(spaces.Box(0, 99, ()), spaces.Discrete(99))
EPISODES = [
    Episode([0.0, 1, 2], [0, 1], [1, 3], truncated=True),
    Episode([10.0, 11, 12], [10, 11, 12], [2, 2, 2], truncated=True),  # No final observation.
    Episode([20.0, 21], [20, 21], [4, 8], terminated=True),  # Nor here, but none is needed.
]


def table(*needs, **more):
    selection = Selection(frozenset(needs), **more)
    return to_table(EPISODES, BLUEPRINT.observations, BLUEPRINT.actions, False, False, selection)


def test_a_step_without_a_successor_is_cloned_but_not_bootstrapped_from():
    assert table().obs.tolist() == [0, 1, 10, 11, 12, 20, 21]
    rows = table("next_obs", "next_action")
    assert rows.obs.tolist() == [0, 1, 10, 11, 20, 21]
    assert rows.next_obs.tolist() == [1, 2, 11, 12, 21, 21]
    assert rows.next_action.discrete.ravel().tolist() == [1, 1, 11, 12, 21, 21]
    assert rows.terminated.nonzero()[0].tolist() == [5]


def test_returns_to_go_look_past_a_cut_but_not_past_the_end():
    """With γ = ½, a mean reward of 2 that goes on is worth 4."""
    assert table("return_to_go", discount=0.5).return_to_go.tolist() == [3.5, 5, 4, 4, 4, 8, 8]


def test_thinning_keeps_the_step_that_terminates():
    assert table(thin=2).obs.tolist() == [0, 10, 12, 20, 21]


def test_states_alone_are_read_written_and_inspected(here):
    np.savez("states.npz", observations=np.arange(6.0)[:, None], terminals=[0, 0, 1, 1, 0, 1])
    states = tutelage.read("states.npz")
    assert [(len(e), e.actions, e.terminated) for e in states] == [(2, None, True), (1, None, True)]
    parquet_writer.write(
        states, here / "ours", observation_space=states.observation_space, action_space=None
    )
    again = tutelage.read("ours")
    assert [e.observations.ravel().tolist() for e in again] == [[0, 1, 2], [4, 5]]
    assert tutelage.inspect("ours")["action_space"] == "not recorded"
    with pytest.raises(tutelage.InputError, match="Only one of"):
        tutelage.Dataset([states[0], Episode([[0.0]], [1])])


def test_an_end_with_both_flags_is_a_termination():
    both = [Episode([0.0, 1], [0], [1], terminated=True, truncated=True)]
    needs = Selection(frozenset(["next_obs"]))
    rows = to_table(both, BLUEPRINT.observations, BLUEPRINT.actions, False, False, needs)
    assert (rows.terminated.tolist(), rows.truncated.tolist()) == ([True], [False])
