"""A task whose cue is long gone when it is needed, cloned with a GRU and without."""

import tempfile

import gymnasium
import numpy as np
from gymnasium import spaces

import tutelage


class Cue(gymnasium.Env):
    """A light shows left or right at the first step. Twenty steps later a bell rings, and the
    action earns 1 if it is that side. In between there is only noise."""

    observation_space, action_space = spaces.Box(-1, 1, (3,)), spaces.Discrete(2)

    def __init__(self, delay=20):
        self.delay = delay

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.side, self.time = int(self.np_random.integers(2)), 0
        return self.observe(light=2 * self.side - 1), {}

    def step(self, action):
        ended, self.time = self.time == self.delay, self.time + 1
        return self.observe(light=0), float(ended and action == self.side), ended, False, {}

    def observe(self, light):
        return np.float32([light, self.time == self.delay, self.np_random.uniform(-1, 1)])


def cue_demonstrations(episodes=100):
    """Scripted: it takes action 0 until the bell, and then the side that it saw."""
    env, shown = Cue(), []
    for seed in range(episodes):
        seen, actions = [env.reset(seed=seed)[0]], [0] * env.delay + [env.side]
        seen += [env.step(action)[0] for action in actions]
        shown.append(tutelage.Episode(np.array(seen), np.array(actions), terminated=True))
    return shown


if __name__ == "__main__":
    for memory in ("gru", "none"):
        with tempfile.TemporaryDirectory() as folder:
            settings = {"policy.memory": memory, "out": f"{folder}/run", "steps": 500}
            run = tutelage.train(
                settings, algo="bc", data=cue_demonstrations(), env=Cue, quiet=True
            )
            print(f"policy.memory={memory}: {tutelage.evaluate(run, env=Cue, episodes=200)}")
