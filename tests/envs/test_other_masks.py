"""Masks as MaskablePPO, RLlib and PettingZoo take them."""

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.vector import AsyncVectorEnv, AutoresetMode, SyncVectorEnv
from gymnasium.wrappers import FlattenObservation, RecordEpisodeStatistics

import tutelage
from tutelage.core.actions import ActionCodec
from tutelage.core.conform import Layout
from tutelage.core.masks import with_observed_masks
from tutelage.exporting.parity import session


class Cards(gymnasium.Env):
    """Each of three moves costs 1 if it is illegal."""

    action_space = spaces.Discrete(4)
    observation_space = spaces.Box(0, 1, (1,))

    def deal(self):
        self.hand = self.np_random.permutation(np.int8([1, 1, 0, 0])) * (self.moves < 3)
        return self.show(), self.info()

    def show(self):
        return np.zeros(1, np.float32)

    def info(self):
        return {}

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.moves = 0
        return self.deal()

    def step(self, action):
        reward, self.moves = float(self.hand[action]) - 1, self.moves + 1
        obs, info = self.deal()
        return obs, reward, self.moves == 3, False, info


class ByMethod(Cards):
    def action_masks(self):
        return self.hand.astype(bool)


class OnlyInPlay(Cards):
    def action_masks(self):
        assert self.moves < 3
        return self.hand.tolist()


class ByInfo(Cards):
    def info(self):
        return {"action_masks": self.hand}


class ByKey(Cards):
    observation_space = spaces.Dict(seen=Cards.observation_space, action_mask=spaces.MultiBinary(4))

    def show(self):
        return {"seen": super().show(), "action_mask": self.hand}


WAYS = {
    "method": OnlyInPlay,
    "wrapped method": lambda: RecordEpisodeStatistics(ByMethod()),
    "info": ByInfo,
    "key": ByKey,
    "flattened key": lambda: FlattenObservation(ByKey()),
    "vector of methods": lambda: SyncVectorEnv([OnlyInPlay] * 2),
    "processes": lambda: AsyncVectorEnv([ByMethod] * 2),
    "vector of keys": lambda: SyncVectorEnv([ByKey] * 2, autoreset_mode=AutoresetMode.SAME_STEP),
    "flattened vector": lambda: gymnasium.wrappers.vector.FlattenObservation(
        SyncVectorEnv([ByKey] * 2)
    ),
}


@pytest.mark.filterwarnings("ignore:.*fork")
@pytest.mark.parametrize("way", WAYS)
def test_no_illegal_move_is_played_and_that_is_said_once(way, capsys):
    assert tutelage.evaluate("random", env=WAYS[way], episodes=12).returns == (0.0,) * 12
    assert capsys.readouterr().err.count("gives action masks") == 1


def test_a_key_of_another_size_is_not_passed_over_in_silence(capsys):
    class Wider(ByKey):
        action_space = spaces.Discrete(3)

    tutelage.evaluate("random", env=Wider, episodes=1)
    assert "is not obeyed" in capsys.readouterr().err


def test_a_loaded_policy_and_its_onnx_file_obey_the_observation(tmp_path):
    tutelage.record(env=ByKey, policy="random", episodes=4, out=tmp_path / "demos", quiet=True)
    run = tmp_path / "run"
    tutelage.train(algo="bc", data=tmp_path / "demos", steps=2, out=run, quiet=True)
    tutelage.export(run, out=tmp_path / "policy.onnx")
    policy, model = tutelage.load(run), session((tmp_path / "policy.onnx").read_bytes())
    hands, seen = np.eye(4, dtype=np.float32), np.zeros((4, 1), np.float32)
    assert [policy.act({"seen": seen[0], "action_mask": hand}) for hand in hands] == [0, 1, 2, 3]
    assert model.run(None, {"seen": seen, "action_mask_": hands})[0].tolist() == [0, 1, 2, 3]


def test_recorded_observations_give_their_masks():
    hands = np.int8([[0, 1, 1, 0], [0, 0, 0, 0]])
    episode = tutelage.Episode({"seen": np.zeros((2, 1)), "action_mask": hands}, [1])
    layout = Layout(ByKey.observation_space, "observation")
    masked = with_observed_masks(episode, layout, ActionCodec(ByKey.action_space))
    assert masked.action_masks.tolist() == [[False, True, True, False], [True] * 4]
