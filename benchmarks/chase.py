"""A small task that is seen only as pixels, with an action of two branches."""

from typing import ClassVar

import gymnasium
import numpy as np
from gymnasium import spaces

CELLS, PIXELS = 6, 3
STEPS = 30


class Chase(gymnasium.Env):
    """The red square earns 1 for reaching the green one, which then moves somewhere else."""

    metadata: ClassVar = {"render_modes": []}
    observation_space = spaces.Box(0, 255, (CELLS * PIXELS, CELLS * PIXELS, 3), np.uint8)
    action_space = spaces.MultiDiscrete([3, 3], start=[-1, -1])

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.red = self.green = self.np_random.integers(CELLS, size=2)
        return self.look(), {}

    def step(self, action):
        self.red = np.clip(self.red + action, 0, CELLS - 1)
        reached = float(np.array_equal(self.red, self.green))
        return self.look(), reached, False, False, {}

    def look(self):
        while np.array_equal(self.red, self.green):
            self.green = self.np_random.integers(CELLS, size=2)
        cells = np.zeros((CELLS, CELLS, 3), np.uint8)
        cells[(*self.red, 0)] = cells[(*self.green, 1)] = 255
        return cells.repeat(PIXELS, axis=0).repeat(PIXELS, axis=1)


def head_for_green(image):
    red, green = (np.argwhere(image[..., channel])[0] for channel in (0, 1))
    return np.sign(green - red)


gymnasium.register("Chase-v0", Chase, max_episode_steps=STEPS)
