"""Fifteen tasks that a user might bring, in two halves.

Defaults are chosen on `TUNING` alone, with seeds below 10. `REPORTING` is only ever measured:
a task that has swayed a default moves to `TUNING`, and a new one is committed before it is run.
It needs `pip install box2d minigrid gymnasium-robotics`.
"""

import functools
from collections.abc import Callable
from typing import NamedTuple

import demonstrators as scripts
import gymnasium
import numpy as np
from demonstrators import noisy

import tutelage


class Task(NamedTuple):
    env: Callable
    demonstrator: Callable
    episodes: int
    steps: int
    """Of training, for the plan and for the plain learner alike."""
    judged_on: int
    """How many episodes measure a policy."""
    thin: int = 1

    def demonstrations(self):
        env = self.env()
        act = self.demonstrator(env)
        return tutelage.Dataset(
            [_episode(env, act, seed) for seed in range(self.episodes)],
            observation_space=env.observation_space,
            action_space=env.action_space,
        )


def _episode(env, act, seed):
    space, seen, done, rewards, ends = env.action_space, [env.reset(seed=seed)[0]], [], [], [False]
    while not any(ends):
        action = act(seen[-1])
        if isinstance(space, gymnasium.spaces.Box):
            action = np.clip(action, space.low, space.high).astype(space.dtype)
        obs, reward, *ends, _ = env.step(action)
        seen, done, rewards = [*seen, obs], [*done, action], [*rewards, reward]
    return tutelage.Episode(_stacked(seen), np.array(done), rewards, *ends)


def _stacked(seen):
    if isinstance(seen[0], dict):
        return {key: np.array([obs[key] for obs in seen]) for key in seen[0]}
    if isinstance(seen[0], tuple):
        return tuple(map(np.array, zip(*seen, strict=True)))
    return np.array(seen)


def made(name, **options):
    return functools.partial(gymnasium.make, name, **options)


def grid(name):
    """The agent's view as a vector, without the mission's text."""
    return gymnasium.wrappers.TransformObservation(
        gymnasium.make(f"minigrid:MiniGrid-{name}-v0"),
        lambda obs: obs["image"].ravel().astype(np.float32),
        gymnasium.spaces.Box(0, 10, (147,)),
    )


LAVA, DOOR_KEY = functools.partial(grid, "LavaGapS6"), functools.partial(grid, "DoorKey-5x5")
CLIFF = made("CliffWalking-v1", max_episode_steps=100)
SLIPPERY = made("CliffWalkingSlippery-v1", max_episode_steps=200)

TUNING = {
    "frozen-lake": Task(
        made("FrozenLake-v1"), noisy(scripts.lake_with_a_wrong_cell, 0.1), 30, 60_000, 2000
    ),
    "blackjack": Task(made("Blackjack-v1"), scripts.greedy_gambler, 300, 40_000, 10_000),
    "cliff": Task(CLIFF, scripts.far_from_the_cliff, 5, 40_000, 2),
    "lander": Task(made("LunarLander-v3"), noisy(scripts.lander, 0.3), 10, 100_000, 50),
    "lava-gap": Task(LAVA, noisy(scripts.through_the_grid, 0.3), 20, 40_000, 100),
    "pendulum": Task(made("Pendulum-v1"), scripts.gentle_swing, 10, 20_000, 100),
    "double-pendulum": Task(
        made("InvertedDoublePendulum-v5"), scripts.regulator, 2, 40_000, 10, thin=20
    ),
    "open-maze": Task(
        made("gymnasium_robotics:PointMaze_Open-v3"), scripts.sluggish_ball, 10, 30_000, 30
    ),
}

REPORTING = {
    "slippery-cliff": Task(SLIPPERY, noisy(scripts.optimal, 0.2), 20, 60_000, 500),
    "taxi": Task(made("Taxi-v4"), scripts.taxi_that_tries_the_door, 100, 100_000, 200),
    "door-key": Task(DOOR_KEY, scripts.through_the_grid, 5, 40_000, 100),
    "lander-continuous": Task(
        made("LunarLanderContinuous-v3"), noisy(scripts.lander, 0.6), 10, 50_000, 50
    ),
    "swimmer": Task(made("Swimmer-v5"), scripts.wriggler, 2, 50_000, 5, thin=20),
    "reacher": Task(made("Reacher-v5"), scripts.sluggish_arm, 20, 30_000, 100),
    "mountain-car": Task(made("MountainCarContinuous-v0"), scripts.weak_rocker, 5, 30_000, 20),
}
