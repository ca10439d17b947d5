import json

import numpy as np
import pytest
from gymnasium import spaces

import tutelage
from tutelage import Dataset, Episode, InputError
from tutelage.buffers.recordings import Recordings
from tutelage.config.settings import DataSettings
from tutelage.core import tree
from tutelage.data.unflatten import unflattened

BOX = spaces.Box(-1, 1, (2,))
PAIR = spaces.Tuple([spaces.Discrete(2), spaces.Discrete(3)])


def logged(observations, actions, format="rllib_json"):
    return Dataset([Episode(np.array(observations), np.array(actions))], format=format)


@pytest.mark.parametrize(
    "space",
    [
        spaces.Discrete(5, start=2),
        spaces.MultiDiscrete([2, 3]),
        spaces.Box(0, 1, (2, 3)),
        spaces.Dict({"arm": BOX, "gear": PAIR, "lamps": spaces.MultiBinary(2)}),
    ],
    ids=lambda space: type(space).__name__,
)
def test_gymnasiums_flattening_is_undone(space):
    space.seed(0)
    values = [space.sample() for _ in range(6)]
    flat = logged([spaces.flatten(space, value) for value in values], np.zeros((6, 2)))
    dataset = unflattened(flat, space, BOX)
    found, wanted = (tree.leaves(v) for v in (dataset[0].observations, tree.stack(values)))
    assert [leaf.tolist() for leaf in found] == [leaf.tolist() for leaf in wanted]
    assert "holds flattened observations" in dataset.warnings[0]
    assert unflattened(dataset, space, BOX) is dataset


def test_choices_among_actions_are_plain_numbers():
    (episode,) = unflattened(logged(np.zeros((2, 2)), [[0, 2], [1, 1]]), BOX, PAIR)
    assert [part.tolist() for part in episode.actions] == [[0, 1], [2, 1]]


def test_a_vector_that_is_merely_as_wide_is_not_taken_for_a_choice():
    with pytest.raises(InputError, match="not one-hot"):
        unflattened(logged([[0.3, 0.7]], [[0.0, 0.0]]), spaces.Discrete(2), BOX)
    table = logged([[0, 1]], [[0.0, 0.0]], format="table")
    assert unflattened(table, spaces.Discrete(2), BOX) is table


def test_a_flat_log_fits_its_environment_whole_and_streamed(here):
    for number in range(4):
        line = {"type": "SampleBatch", "obs": np.eye(16)[[0, 4]].tolist(), "actions": [1, 1]}
        (here / f"{number}.json").write_text(json.dumps(line | {"dones": [0, 1]}))
    tutelage.convert("0.json", env="FrozenLake-v1", out="copy")
    assert tutelage.read("copy")[0].observations.tolist() == [0, 4]
    recordings = Recordings(DataSettings(sources=("*.json",), stream=True, shuffle_buffer=2), 0)
    recordings.unflatten(spaces.Discrete(16), spaces.Discrete(4))
    assert recordings.more(2)[0].observations.tolist() == [0, 4]
