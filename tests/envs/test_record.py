import gymnasium
import numpy as np
import pytest
import toys
from gymnasium import spaces
from gymnasium.vector import AutoresetMode, SyncVectorEnv

import tutelage
from tutelage import InputError, RunError


def vector(make, mode):
    return make if mode is None else lambda: SyncVectorEnv([make] * 2, autoreset_mode=mode)


@pytest.mark.parametrize("mode", [None, *AutoresetMode])
@pytest.mark.parametrize("ends", ["terminated", "truncated"])
def test_a_reset_is_never_a_step(mode, ends, here):
    def make():
        # Gymnasium keeps a final observation by reference, so it must not be written to again.
        env = toys.Counter(ends=ends)
        return env if mode is None else gymnasium.wrappers.TransformObservation(env, np.copy, None)

    env = vector(make, mode)
    tutelage.record(env=env, policy="random", episodes=5, out="demos")
    demos = tutelage.read("demos")
    assert [e.observations.ravel().tolist() for e in demos] == [[0, 1, 2, 3]] * 5
    assert {(e.terminated, e.truncated) for e in demos} == {
        (ends == "terminated", ends == "truncated")
    }
    result = tutelage.evaluate("random", env=env, episodes=5)
    assert result.returns == result.lengths == (3,) * 5


@pytest.mark.parametrize("mode", [None, *AutoresetMode])
def test_masks_are_obeyed_and_recorded(mode, here):
    tutelage.record(env=vector(toys.Masked, mode), policy="random", episodes=6, out="demos")
    for episode in tutelage.read("demos"):
        assert episode.action_masks.sum(axis=1).tolist() == [2] * 11
        assert episode.action_masks[np.arange(10), episode.actions].all()


def test_what_is_recorded_is_what_the_environment_got(here):
    env = toys.Counter(spaces.Box(10, 30, (1,)))
    tutelage.record(env=lambda: env, policy=lambda obs: 25 * obs, episodes=1, out="demos")
    demos = tutelage.read("demos")
    assert demos[0].actions.tolist() == np.array(env.received).tolist() == [[10], [25], [30]]
    assert (demos.action_space, demos.action_units) == (env.action_space, "env")


def test_episodes_depend_on_the_seed_and_not_on_the_number_of_copies():
    def returns(seed, envs):
        still, settings = lambda obs: [0.0], {"evaluation.envs": envs}
        return tutelage.evaluate(
            still, env="Pendulum-v1", episodes=5, seed=seed, settings=settings
        ).returns

    assert returns(0, envs=1) == returns(0, envs=3)
    assert len({*returns(0, envs=3), *returns(1, envs=3)}) == 10


def test_keywords_and_wrappers_configure_the_environment(here):
    settings = {
        "env.kwargs.max_episode_steps": 4,
        "env.wrappers": [
            "TimeAwareObservation",
            {"name": "ClipReward", "min_reward": 0, "max_reward": 0.5},
        ],
    }
    tutelage.record(env="CartPole-v1", policy="random", episodes=1, out="demos", settings=settings)
    (episode,) = tutelage.read("demos")
    assert (episode.observations.shape, episode.rewards.tolist()) == ((5, 5), [0.5] * 4)


def test_a_nan_is_named_and_finished_episodes_are_kept(here):
    with pytest.raises(RunError, match=r"toys:Counter-v0 failed at step 50.*observation.*nan"):
        tutelage.record(
            env="toys:Counter-v0",
            policy="random",
            episodes=99,
            out="demos",
            settings={"env.kwargs.nan_at": 50},
        )
    assert len(tutelage.read("demos")) == 16


def test_a_mask_that_forbids_everything_is_an_error():
    class Stuck(toys.Masked):
        def look(self):
            return np.zeros(1, np.float32), {"action_mask": [0, 0, 0]}

    with pytest.raises(RunError, match="forbids every choice"):
        tutelage.evaluate("random", env=Stuck)


@pytest.mark.parametrize(
    ("env", "policy", "message"),
    [
        ("CartPol-v1", "random", "CartPole"),
        ("CartPole-v1", lambda obs: 2, r"holds 2, which is not in Discrete\(2\)"),
        ("Pendulum-v1", lambda obs: [1, 2], r"shape \(2,\).*needs \(1,\)"),
        ("Pendulum-v1", lambda obs: [np.nan], "is nan"),
        (toys.Counter(), "random", "a function that makes a new one"),
    ],
)
def test_what_cannot_be_played_is_refused(env, policy, message, here):
    with pytest.raises(InputError, match=message):
        tutelage.record(env=env, policy=policy, episodes=1, out="demos")
    assert not any(here.iterdir())


def test_an_environment_without_a_time_limit_gets_one():
    settings = {"env.default_time_limit": 30}
    assert tutelage.evaluate(
        lambda obs: 0, env="CliffWalking-v1", episodes=1, settings=settings
    ).lengths == (30,)
    assert tutelage.evaluate(
        "random", env="Pendulum-v1", episodes=1, settings=settings
    ).lengths == (200,)


@pytest.mark.parametrize("settings", [{}, {"envs": 1, "evaluation.envs": 1}])
def test_one_environment_cannot_stand_for_several(settings, here):
    env = toys.Counter()
    with pytest.raises(InputError, match="same environment twice"):
        tutelage.train(algo="pg", env=lambda: env, settings=settings)
