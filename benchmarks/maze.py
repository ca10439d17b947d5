"""A maze with a reward only at its goal, and a script that often takes the wrong turn.

It needs `pip install gymnasium-robotics`.
"""

import gymnasium
import numpy as np
from gymnasium_robotics.envs.maze.point_maze import PointMazeEnv

import tutelage

WALLS = [
    [1, 1, 1, 1, 1, 1, 1, 1, 1],
    [1, 0, 0, 0, 1, "r", 1, 0, 1],
    [1, 0, 1, 0, 1, 0, 1, 0, 1],
    [1, "g", 1, 0, 0, 0, 0, 0, 1],
    [1, 1, 1, 1, 1, 1, 1, 1, 1],
]
TO_THE_GOAL = [(3, 5), (3, 3), (1, 3), (1, 1), (3, 1)]
TO_THE_DEAD_END = [(3, 5), (3, 7), (1, 7)]


def maze():
    env = PointMazeEnv(maze_map=WALLS, reward_type="sparse", continuing_task=False)
    return gymnasium.wrappers.TimeLimit(env, 600)  # The script needs about 430 steps.


def ten_tries(context):
    """Noisy, and six end in the dead end."""
    env, rng = maze(), np.random.default_rng(context.seed)
    for number in range(10):
        cells = TO_THE_DEAD_END if number % 5 < 3 else TO_THE_GOAL
        marks = [env.unwrapped.maze.cell_rowcol_to_xy(np.array(cell)) for cell in cells]
        seen, done, rewards, ends = [env.reset(seed=int(rng.integers(2**31)))[0]], [], [], [False]
        while not any(ends):
            place, speed = seen[-1]["observation"].reshape(2, 2)
            if len(marks) > 1 and np.linalg.norm(marks[0] - place) < 0.4:
                marks.pop(0)
            push = np.clip(2 * (marks[0] - place) - speed, -1, 1) + rng.normal(0, 0.4, 2)
            done.append(push.clip(-1, 1).astype("f"))
            obs, reward, *ends, _ = env.step(done[-1])
            seen, rewards = [*seen, obs], [*rewards, reward]
        observations = {key: np.array([obs[key] for obs in seen]) for key in seen[0]}
        yield tutelage.Episode(observations, np.array(done), rewards, *ends)
