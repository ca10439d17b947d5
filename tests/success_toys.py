"""Environments that report success, in each of the ways that real ones do."""

import itertools

import gymnasium
import numpy as np
from gymnasium import spaces

STEPS = 4

INFOS = {
    "bool": lambda won, step: {"is_success": won and step == 2},
    "numpy": lambda won, step: {"success": np.bool_(won and step == 2)},
    "float": lambda won, step: {"success": np.float32(won and step == 2)},
    "array": lambda won, step: {"is_success": np.array([won and step == 2])},
    "at the end": lambda won, step: {"is_success": won} if step == STEPS else {},
    "only if true": lambda won, step: {"success": True} if won and step == STEPS else {},
    "both keys": lambda won, step: {"is_success": False, "success": won},
    "other key": lambda won, step: {"solved": won, "success": True, "distance": 0.5},
    "text": lambda won, step: {"success": "nearly"},
    "mapping": lambda won, step: {"success": {"task": won}},
    "several": lambda won, step: {"success": np.ones(3)},
    "none": lambda won, step: {},
}


class Errand(gymnasium.Env):
    """Of its episodes the first succeeds, and then every third, counted from `first`. Step t of
    episode n pays n at t = 2, and otherwise -1. A reset claims a success, which is no step's."""

    metadata = {"render_modes": ["rgb_array"]}  # noqa: RUF012
    observation_space = spaces.Box(0, 1e6, (2,))
    action_space = spaces.Discrete(2)

    def __init__(self, style="bool", first=0, render_mode=None):
        self.info, self.numbers = INFOS[style], itertools.count(first)
        self.render_mode = render_mode

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.number, self.steps = next(self.numbers), 0
        return self.observe(), self.info(True, 2)

    def step(self, action):
        self.steps += 1
        reward = self.number if self.steps == 2 else -1
        info = self.info(self.number % 3 == 0, self.steps)
        return self.observe(), reward, self.steps == STEPS, False, info

    def observe(self):
        return np.array([self.number, self.steps], np.float32)

    def render(self):
        return np.zeros((4, 6, 3), np.uint8)


class Dilemma(gymnasium.Env):
    """One step. The action 1 succeeds and earns nothing; the action 0 fails and earns 1."""

    observation_space = spaces.Box(-1, 1, (1,))
    action_space = spaces.Discrete(2)

    def __init__(self, key="is_success"):
        self.key = key

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self.np_random.uniform(-1, 1, 1).astype(np.float32), {}

    def step(self, action):
        info = {"took": action} | ({self.key: True} if action else {})
        return np.zeros(1, np.float32), 1.0 - action, True, False, info


class Lottery(Dilemma):
    """It succeeds if it starts above 0, whatever is done, and says so only then."""

    def reset(self, **keywords):
        self.start, info = super().reset(**keywords)
        return self.start, info

    def step(self, action):
        return super().step(int(self.start[0] > 0))
