"""The order in which an environment lists its keys never matters."""

import numpy as np
import pytest
import toys
from gymnasium import spaces

import tutelage
from tutelage import InputError

pytestmark = pytest.mark.usefixtures("here")


class Keyed(toys.Counter):
    """Shows the keys that it is given, in their order."""

    def __init__(self, keys):
        super().__init__()
        self.keys, part = keys, self.observation_space
        self.observation_space = spaces.Dict([("b", part), ("a", part)])

    def reset(self, **options):
        return self.shown(*super().reset(**options))

    def step(self, action):
        return self.shown(*super().step(action))

    def shown(self, count, *rest):
        return {key: count.copy() if key == "a" else 3 - count for key in self.keys}, *rest


@pytest.mark.parametrize("keys", ["ab", "ba"])
def test_an_environments_keys_are_matched_by_name(keys):
    tutelage.record(env=lambda: Keyed(keys), policy=lambda obs: 0, episodes=1, out="log")
    seen = tutelage.read("log")[0].observations
    assert (seen["a"].ravel().tolist(), seen["b"].ravel().tolist()) == ([0, 1, 2, 3], [3, 2, 1, 0])
    run = tutelage.train(toys.brisk("dqn") | {"envs": 1}, env=lambda: Keyed(keys), steps=3)
    rows = {k[-1]: v.ravel().tolist() for k, v in toys.arrays(run).items() if ".rows.obs." in k}
    assert rows == {"a": [0, 1, 2], "b": [3, 2, 1]}


def test_a_key_that_the_environment_or_the_data_lacks_is_named():
    with pytest.raises(tutelage.TutelageError, match="lacks the key 'a'"):
        tutelage.record(env=lambda: Keyed("b"), policy="random", episodes=1, out="log")
    demos = [tutelage.Episode({"b": np.zeros((2, 1))}, [0])]
    with pytest.raises(InputError, match="lacks the key 'a'"):
        tutelage.train(algo="bc", data=demos, env=lambda: Keyed("ab"))
