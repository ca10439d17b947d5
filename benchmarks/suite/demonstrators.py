"""Scripted demonstrators. Each takes an environment, and gives a function of the observation."""

import collections
import functools

import gymnasium
import numpy as np
from gymnasium.envs.box2d.lunar_lander import heuristic


def noisy(demonstrator, amount):
    """A share of random moves, or Gaussian noise in units of half the action's range."""

    def make(env):
        act, space, rng = demonstrator(env), env.action_space, np.random.default_rng(0)

        def slip(obs):
            if isinstance(space, gymnasium.spaces.Discrete):
                return int(rng.integers(space.n)) if rng.random() < amount else act(obs)
            return act(obs) + amount * space.high * rng.standard_normal(space.shape)

        return slip

    return make


def optimal_table(env):
    """Value iteration on a toy-text task's own transition table."""
    moves = env.unwrapped.P
    value = np.zeros(len(moves))
    for _ in range(400):
        q = np.array(
            [
                [sum(p * (r + 0.99 * value[s] * (not end)) for p, s, r, end in to) for to in row]
                for row in (moves[state].values() for state in range(len(moves)))
            ]
        )
        value = q.max(axis=1)
    return q.argmax(axis=1)


def optimal(env):
    return optimal_table(env).item


def lake_with_a_wrong_cell(env):
    table = optimal_table(env)
    table[9] = 0
    return table.item


def taxi_that_tries_the_door(env):
    """With a passenger on board, it often tries to drop them in the middle of the town."""
    table, rng = optimal_table(env), np.random.default_rng(1)

    def act(obs):
        row, column, passenger, _ = env.unwrapped.decode(obs)
        return 5 if (row, column, passenger) == (2, 2, 4) and rng.random() < 0.6 else table[obs]

    return act


def far_from_the_cliff(env):
    """Up to the top row, along it, and down: 17 steps, where 13 would do."""
    return lambda obs: 2 if obs % 12 == 11 else 0 if obs >= 12 else 1


def greedy_gambler(env):
    """It takes cards up to 19, whatever the dealer shows."""
    return lambda obs: int(obs[0] < 19)


def lander(env):
    return functools.partial(heuristic, env)


def through_the_grid(env):
    """The shortest way to the key, the door and the goal of a MiniGrid task, in turn."""
    world = env.unwrapped
    ahead = (1, 0), (0, 1), (-1, 0), (0, -1)

    def act(_):
        kinds = {cell.type: cell for cell in world.grid.grid if cell is not None}
        shut = "door" in kinds and not kinds["door"].is_open
        wanted, use = ("key", 3) if "key" in kinds else ("door", 5) if shut else ("goal", 2)
        start = *map(int, world.agent_pos), world.agent_dir
        queue, seen = collections.deque([(start, None)]), {start}
        while queue:
            (x, y, way), first = queue.popleft()
            front = x + ahead[way][0], y + ahead[way][1]
            cell = world.grid.get(*front)
            if cell is not None and cell.type == wanted:
                return use if first is None else first
            steps = {0: (x, y, (way - 1) % 4), 1: (x, y, (way + 1) % 4)}
            if cell is None or (cell.type == "door" and cell.is_open):
                steps[2] = *front, way
            for action, place in steps.items():
                if place not in seen:
                    seen.add(place)
                    queue.append((place, action if first is None else first))
        return 0

    return act


def gentle_swing(env):
    """It pumps energy with half of the torque, and balances near the top."""

    def act(obs):
        cos, sin, spin = obs
        if cos > 0.93:
            return [-10 * np.arctan2(sin, cos) - 2 * spin]
        lacking = 15 * (1 - cos) - spin**2 / 2
        return [np.clip(lacking * np.sign(spin), -1, 1)]

    return act


def weak_rocker(env):
    """MountainCarContinuous, pushing hard only on the way to the right."""
    return lambda obs: [1.0 if obs[1] > 0 else -0.2]


def regulator(env):
    """LQR for InvertedDoublePendulum, linearised by finite differences."""
    from scipy.linalg import solve_discrete_are

    model = gymnasium.make(env.spec.id).unwrapped

    def after(point):
        model.set_state(point[:3], point[3:6])
        model.do_simulation(point[6:], model.frame_skip)
        return model.state_vector()

    slopes = np.array([(after(d) - after(-d)) / 2e-4 for d in 1e-4 * np.eye(7)]).T
    a, b, cost = slopes[:, :6], slopes[:, 6:], 10 * np.eye(1)
    p = solve_discrete_are(a, b, np.diag([1, 10, 10, 0.1, 0.1, 0.1]), cost)
    gain = np.linalg.solve(cost + b.T @ p @ b, b.T @ p @ a)
    return lambda _: -gain @ env.unwrapped.state_vector()


def wriggler(env):
    """Swimmer: each joint follows the other, a quarter of a stroke apart."""
    return lambda obs: [-np.tanh(3 * obs[2] - 0.3 * obs[6]), np.tanh(3 * obs[1] + 0.3 * obs[7])]


def sluggish_arm(env):
    """Reacher: inverse kinematics, and a soft spring towards that pose."""

    def act(obs):
        angles, (x, y) = np.arctan2(obs[2:4], obs[:2]), obs[4:6]
        elbow = np.arccos(np.clip((x**2 + y**2 - 0.1**2 - 0.11**2) / (2 * 0.1 * 0.11), -1, 1))
        shoulder = np.arctan2(y, x) - np.arctan2(0.11 * np.sin(elbow), 0.1 + 0.11 * np.cos(elbow))
        gap = (np.array([shoulder, elbow]) - angles + np.pi) % (2 * np.pi) - np.pi
        return 0.04 * gap - 0.02 * obs[6:8]

    return act


def sluggish_ball(env):
    """PointMaze without inner walls: straight to the goal, at a fraction of the ball's speed."""
    return lambda obs: obs["desired_goal"] - obs["achieved_goal"] - 2 * obs["observation"][2:]
