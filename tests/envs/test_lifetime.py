"""When environments are opened, reset and closed."""

from typing import ClassVar

import gymnasium
import numpy as np
import pytest
import toys
from gymnasium.vector import AutoresetMode, SyncVectorEnv

import tutelage
from tutelage import InputError, RunError
from tutelage.envs.controllers import random_controller
from tutelage.envs.episodes import collect_episodes
from tutelage.envs.make import EnvSettings
from tutelage.envs.stepper import Stepper

pytestmark = pytest.mark.usefixtures("here")

ALONE = {"envs": 1, "evaluation.every": 0}


@pytest.fixture
def robot():
    class Robot(toys.Counter):
        """Only so many can be open at once, and only so many can ever start."""

        open: ClassVar = set()
        ports, starts = 1, 99

        def __init__(self):
            if len(Robot.open) >= Robot.ports or not Robot.starts:
                raise OSError("the port is taken")
            super().__init__()
            Robot.open.add(self)
            Robot.starts -= 1

        def step(self, action):
            assert self in Robot.open
            return super().step(action)

        def close(self):
            Robot.open.remove(self)

    yield Robot
    assert not Robot.open


@pytest.mark.parametrize("ports", [1, 3])
@pytest.mark.parametrize("settings", [{}, {"evaluation.every": 0}])
@pytest.mark.parametrize("algo", ["pg", None])
def test_a_refused_copy_names_the_settings_that_help(robot, algo, settings, ports):
    robot.ports = ports
    with pytest.raises(InputError, match=r"port is taken.*envs=1 and evaluation\.every=0") as error:
        tutelage.train(settings, algo=algo, env=robot, steps=16)
    assert "env.kwargs" not in str(error.value)


def test_a_learner_and_its_evaluations_cannot_share_one_copy(robot):
    with pytest.raises(InputError, match=r"evaluation\.every=0"):
        tutelage.train({"envs": 1}, algo="pg", env=robot, steps=16)


def test_with_those_settings_it_is_started_only_once(robot, quick_compiling):
    robot.starts = 1
    run = tutelage.train(ALONE, algo="pg", env=robot, steps=16)
    robot.starts = 1
    assert tutelage.resume(run, steps=32, settings={"env": robot}).env_steps == 32


@pytest.mark.parametrize("ports", [1, 3])
def test_an_evaluation_makes_do_with_one_copy(robot, ports, quick_compiling):
    robot.ports = ports
    tutelage.record(env=robot, policy="random", episodes=2, out="demos")
    run = tutelage.train(algo="bc", data="demos", env=robot, steps=5)
    assert run.evaluation.returns == (3,) * 10
    assert tutelage.evaluate(run, env=robot).returns == (3,) * 20


def unsupported(env):
    env.observation_space = gymnasium.spaces.Text(3)
    return env


def interrupted(env):
    raise KeyboardInterrupt


@pytest.mark.parametrize("wrapper", [lambda env: 1 / 0, lambda env: None, unsupported, interrupted])
def test_whatever_was_opened_is_closed_after_a_failure(robot, wrapper):
    robot.ports = 3
    with pytest.raises((InputError, KeyboardInterrupt)):
        Stepper(EnvSettings(robot, wrappers=[wrapper]), 3)
    assert robot.starts < 99 and not robot.open


class Resetting(toys.Counter):
    """Its third reset goes wrong in the given way."""

    def __init__(self, fault=None):
        super().__init__()
        self.fault, self.seeds = fault, []

    def reset(self, *, seed=None, options=None):
        self.seeds.append(seed)
        obs, info = super().reset(seed=seed)
        if len(self.seeds) == 3 and self.fault == "nan":
            return obs + np.nan, info
        if len(self.seeds) == 3 and self.fault is not None:
            raise self.fault
        return obs, info


@pytest.mark.parametrize("mode", [None, AutoresetMode.NEXT_STEP, AutoresetMode.DISABLED])
@pytest.mark.parametrize("fault", [ValueError, SystemExit, KeyboardInterrupt, "nan"])
def test_an_episode_is_not_lost_to_the_reset_after_it(fault, mode):
    def make():
        env = Resetting(fault)
        return env if mode is None else SyncVectorEnv([lambda: env], autoreset_mode=mode)

    with pytest.raises(KeyboardInterrupt if fault is KeyboardInterrupt else RunError):
        tutelage.record(env=make, policy="random", episodes=5, out="demos")
    assert [len(episode) for episode in tutelage.read("demos")] == [3, 3]


@pytest.mark.parametrize("copies", [1, 3])
def test_each_episode_has_one_reset_and_is_given_before_the_next(copies):
    made = []

    def make():
        made.append(Resetting())
        return made[-1]

    with Stepper(EnvSettings(make), copies) as stepper:
        episodes = collect_episodes(stepper, random_controller(stepper.actions, 0), 4, seed=7)
        resets = [sum(len(env.seeds) for env in made) for _ in episodes]
    assert resets == ([1, 2, 3, 4] if copies == 1 else [3, 3, 3, 4])
    seeds = sorted(seed for env in made for seed in env.seeds)
    assert seeds == [7 + 1_000_003 * number for number in range(4)]


def test_training_keeps_the_step_before_a_reset_that_exits(quick_compiling):
    with pytest.raises(RunError, match=r"sys\.exit.*checkpoint at step 6 is sound"):
        tutelage.train(
            ALONE | {"record": True}, algo="pg", env=lambda: Resetting(SystemExit), out="run"
        )
    kept = tutelage.read("run/experience")
    assert [(len(episode), episode.terminated) for episode in kept] == [(3, True)] * 2
