"""Two things that people do, and that plain cloning cannot copy.

They pass an obstacle on either side, and the mean of the two runs into it: a flow head keeps them
apart. They act on motion that one frame does not show: a window of frames does.
"""

import gymnasium
import numpy as np
from controllers import balance
from gymnasium.spaces import Box

import tutelage


class Obstacle(gymnasium.Env):
    """A cart rolls towards a wall with a gap at each side, and steers. Passing earns 1."""

    observation_space = Box(-2, 2, (2,))
    action_space = Box(-1, 1, (1,))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.place = np.array([self.np_random.uniform(-0.02, 0.02), 0], np.float32)
        return self.place.copy(), {}

    def step(self, action):
        self.place += [0.1 * action[0], 0.1]
        across, along = self.place
        crashed = 0.45 < along < 0.75 and abs(across) < 0.3
        passed = along > 0.95
        return self.place.copy(), float(passed), crashed or passed, False, {}


def either_side(context):
    """A script that picks a side at random, and steers for it a little unsteadily."""
    env, rng = Obstacle(), np.random.default_rng(context.seed)
    for _ in range(100):
        side, seen, done = rng.choice([-1, 1]), [env.reset(seed=int(rng.integers(2**31)))[0]], []
        for _ in range(10):
            done.append(np.clip(side * 0.9 * (seen[-1][1] < 0.45) + rng.normal(0, 0.05, 1), -1, 1))
            seen.append(env.step(done[-1])[0])
        yield tutelage.Episode(np.array(seen), np.array(done), terminated=True)


def without_speeds():
    env = gymnasium.make("CartPole-v1")
    return gymnasium.wrappers.TransformObservation(env, lambda obs: obs[::2], Box(-5, 5, (2,)))


def positions_only(context):
    """A controller that slips at one step in ten. The speeds are left out of its recording."""
    env, rng = gymnasium.make("CartPole-v1"), np.random.default_rng(context.seed)
    for _ in range(20):
        seen, done, ends = [env.reset(seed=int(rng.integers(2**31)))[0]], [], [False]
        while not any(ends):
            done.append(balance(seen[-1]) ^ (rng.random() < 0.1))
            observation, _, *ends, _ = env.step(done[-1])
            seen.append(observation)
        yield tutelage.Episode(np.array(seen)[:, ::2], np.array(done), None, *ends)


def evaluated(data, env, policy, steps=None, seed=0, episodes=100):
    settings = {"policy": policy, "evaluation.every": 0}
    clone = tutelage.train(
        algo="bc", data=data, env=env, steps=steps, seed=seed, settings=settings, quiet=True
    )
    return tutelage.evaluate(clone, env=env, episodes=episodes).return_mean


def run(steps=None, seed=0, episodes=100):
    trials = {
        "Past the obstacle, direct head": (either_side, Obstacle, {}),
        "Past the obstacle, flow head": (either_side, Obstacle, {"head": "flow"}),
        "CartPole without speeds, one frame": (positions_only, without_speeds, {}),
        "CartPole without speeds, four frames": (positions_only, without_speeds, {"window": 4}),
    }
    return {name: evaluated(*trial, steps, seed, episodes) for name, trial in trials.items()}


if __name__ == "__main__":
    for name, score in run().items():
        print(f"{name}: {score:.3g}")
