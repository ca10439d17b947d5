"""Environments that ignore their seed, and episodes that outlast the default time limit."""

import gymnasium
import numpy as np
import pytest

import tutelage
from tutelage.envs.controllers import random_controller
from tutelage.envs.make import EnvSettings
from tutelage.envs.stepper import Stepper
from tutelage.judge.rollouts import EpisodeRunner


class Days(gymnasium.Env):
    """It pays the number of the day. That may be hidden, and shown beside a random number."""

    observation_space = gymnasium.spaces.Box(0, 365, (2,))
    action_space = gymnasium.spaces.Discrete(2)

    def __init__(self, days=365, shown=True, noisy=False):
        self.days, self.shown, self.noisy, self.resets = days, shown, noisy, 0

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.day, self.resets = self.resets % self.days, self.resets + 1
        return np.float32([self.day * self.shown, self.np_random.random() * self.noisy]), {}

    def step(self, action):
        return np.zeros(2, np.float32), float(self.day), True, False, {}


def evaluate(copies, episodes=20, env=Days, **kwargs):
    settings = {"evaluation.envs": copies, "env.kwargs": kwargs}
    return tutelage.evaluate("random", env=env, episodes=episodes, settings=settings)


@pytest.mark.parametrize("copies", [1, 3, 20])
@pytest.mark.parametrize("kwargs", [{}, {"shown": False}, {"noisy": True}])
def test_scenarios_are_played_in_turn_whatever_the_copies(copies, kwargs):
    assert evaluate(copies, **kwargs).returns == tuple(range(20))


def test_so_they_are_in_a_vector_environment():
    found = evaluate(1, env=lambda: gymnasium.vector.SyncVectorEnv([Days] * 4))
    assert found.returns == tuple(range(20))


def test_an_environment_that_follows_its_seed_keeps_its_copies():
    class Sprite(Days):
        observation_space = gymnasium.spaces.Box(0, 1, (100,))

        def reset(self, *, seed=None, options=None):
            super().reset(seed=seed)
            return np.eye(100)[self.np_random.integers(100)], {}

        def step(self, action):
            return np.zeros(100), 0.0, True, False, {}

    with Stepper(EnvSettings(Sprite), 4) as stepper:
        EpisodeRunner(stepper).evaluate(random_controller(stepper.actions, 0), 8, 0)
        assert stepper.count == 4


def test_repeats_count_once():
    found, once = evaluate(10, days=7), evaluate(1, episodes=7, days=7)
    assert (found.return_mean, found.return_interval) == (3, once.return_interval)
    same = evaluate(10, days=1)
    assert same.return_interval is None
    assert str(same) == "0 (one episode, repeated 20 times alike)"


def test_a_single_copy_is_reset_once_for_each_episode():
    robot = Days()
    with Stepper(EnvSettings(lambda: robot)) as stepper:
        runner = EpisodeRunner(stepper)
        for _ in range(2):
            runner.evaluate(random_controller(stepper.actions, 0), 4, 0)
    assert robot.resets == 8


@pytest.mark.parametrize("evaluation", [{}, {"envs": 1}, {"workers": 2, "envs": 1}])
def test_every_evaluation_of_a_run_has_the_same_scenarios(evaluation, tmp_path):
    lines = []
    run = tutelage.train(
        algo="pg",
        env=f"{__name__}:Days",
        steps=1024,
        out=tmp_path / "run",
        settings={"evaluation": evaluation | {"every": 512}},
        callback=lambda line: lines.append(line) and None,
        quiet=True,
    )
    assert run.evaluation.returns == tuple(range(10))
    means = [line["eval/return_mean"] for line in lines if "eval/return_mean" in line]
    assert len(means) > 1
    assert set(means) == {4.5}


def test_a_learners_copies_are_set_apart():
    with Stepper(EnvSettings(Days), 4) as stepper:
        stepper.reset(0)
        days = [stepper.step(np.zeros(4, int)).reward.tolist() for _ in range(3)]
    assert days == [[0, 0, 0, 0], [1, 2, 3, 4], [2, 3, 4, 5]]


class Year(Days):
    def reset(self, *, seed=None, options=None):
        self.steps = 0
        return super().reset(seed=seed)

    def step(self, action):
        self.steps += 1
        return np.zeros(2, np.float32), 1.0, self.steps == self.days, False, {}


@pytest.mark.parametrize(("days", "warnings"), [(5, 0), (6, 1)])
def test_a_cut_by_the_default_time_limit_is_said_once(days, warnings, capsys):
    settings = {"env.default_time_limit": 5, "env.kwargs": {"days": days}}
    assert tutelage.evaluate("random", env=Year, episodes=2, settings=settings).lengths == (5, 5)
    assert capsys.readouterr().err.count("env.default_time_limit") == warnings


def test_a_declared_horizon_is_played_out():
    class Declared(Year):
        max_steps = 10_005

    assert evaluate(1, episodes=1, env=Declared, days=10_005).lengths == (10_005,)
