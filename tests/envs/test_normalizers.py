"""Gymnasium's normalising wrappers, wherever they are put on."""

import gymnasium
import numpy as np
import pytest
from gymnasium import wrappers
from gymnasium.vector import AsyncVectorEnv, SyncVectorEnv

import tutelage
from tutelage.config.text import read_yaml, to_yaml


class Room(gymnasium.Env):
    observation_space = gymnasium.spaces.Box(0, 40, (1,))
    action_space = gymnasium.spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        return np.float32([25]), {}

    def step(self, action):
        return np.float32([30]), 100.0, True, False, {}


def clean_rl():
    env = wrappers.NormalizeObservation(wrappers.RecordEpisodeStatistics(Room()))
    env = wrappers.TransformObservation(env, lambda x: np.clip(x, -10, 10), env.observation_space)
    return wrappers.TransformReward(wrappers.NormalizeReward(env), lambda r: np.clip(r, -10, 10))


def around_a_vector():
    env = wrappers.vector.NormalizeObservation(SyncVectorEnv([Room] * 2))
    return wrappers.vector.ClipReward(wrappers.vector.NormalizeReward(env), -1, 1)


def played(env, **settings):
    seen = []
    found = tutelage.evaluate(
        lambda obs: seen.append(obs.ravel()[-1]) or 0, env=env, episodes=1, settings=settings
    )
    return seen[0], found.return_mean


@pytest.mark.parametrize(
    "env",
    [
        clean_rl,
        around_a_vector,
        lambda: SyncVectorEnv([clean_rl] * 2),
        lambda: wrappers.FlattenObservation(wrappers.FrameStackObservation(clean_rl(), 2)),
    ],
)
def test_they_are_left_out_with_their_clipping(env, capsys):
    assert played(env) == (25, 100)
    said = capsys.readouterr().err
    assert said.count("NormalizeObservation") == said.count("NormalizeReward") == 1


@pytest.mark.parametrize("frozen", [False, True])
def test_statistics_that_were_loaded_stay_as_they_are(frozen):
    def loaded():
        env = wrappers.NormalizeObservation(Room())
        env.obs_rms.update(np.float32([[18], [22]]))
        env.update_running_mean = not frozen
        return env

    assert played(loaded)[0] == pytest.approx(2.5, rel=0.01)


def test_what_depends_on_their_scale_is_refused_with_a_remedy():
    def squashed():
        return wrappers.TransformReward(wrappers.NormalizeReward(Room()), np.tanh)

    with pytest.raises(tutelage.InputError, match=r"TransformReward.*env.keep_normalizers=all"):
        played(squashed)
    assert played(squashed, **{"env.keep_normalizers": "all"}) == (25, 1)


@pytest.mark.filterwarnings("ignore:.*fork")
def test_those_in_other_processes_are_refused():
    with pytest.raises(tutelage.InputError, match="SyncVectorEnv"):
        played(lambda: AsyncVectorEnv([clean_rl]))


def test_a_policy_that_was_trained_behind_one_is_not_fed_raw_observations(tmp_path, capsys):
    run, settings = tmp_path / "run", {"env.wrappers": ["NormalizeObservation"]}
    given = {"env": "CartPole-v1", "settings": settings, "quiet": True}
    tutelage.record(policy="random", episodes=1, out=tmp_path / "demos", **given)
    tutelage.train(algo="bc", data=tmp_path / "demos", steps=2, out=run, **given)
    capsys.readouterr()
    tutelage.evaluate(run, episodes=1)
    assert "is left out" in capsys.readouterr().err

    values = read_yaml(run / "config.yaml")
    del values["env"]["keep_normalizers"]
    (run / "config.yaml").write_text(to_yaml(values))
    tutelage.evaluate(run, episodes=1)
    assert "is kept" in capsys.readouterr().err
    with pytest.raises(tutelage.InputError, match="keep_normalizers=observation"):
        tutelage.train(algo="ppo", init=run, out=tmp_path / "next", **given)
