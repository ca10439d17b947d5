"""Small tasks that are seen only as pixels: one on a grid, and one through a camera."""

from typing import ClassVar

import gymnasium
import numpy as np
from gymnasium import spaces

CELLS, PIXELS = 6, 3
STEPS = 30

SIDE = 48
FLOOR = np.stack(np.meshgrid(*[np.linspace(-1, 1, SIDE)] * 2, indexing="ij"), axis=2)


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


class Reach(gymnasium.Env):
    """A red disc is steered over a shaded floor, and loses its distance from a green one."""

    metadata: ClassVar = {"render_modes": []}
    observation_space = spaces.Box(0, 255, (SIDE, SIDE, 3), np.uint8)
    action_space = spaces.Box(-1, 1, (2,))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.places = self.np_random.uniform(-0.8, 0.8, (2, 2))
        return self.look(), {}

    def step(self, action):
        self.places[0] = np.clip(self.places[0] + 0.15 * np.clip(action, -1, 1), -0.9, 0.9)
        return self.look(), -float(np.linalg.norm(np.diff(self.places, axis=0))), False, False, {}

    def look(self):
        frame = np.repeat(40 + 15 * FLOOR.sum(axis=2, keepdims=True), 3, axis=2)
        for channel, place in enumerate(self.places):
            frame[..., channel] += 180 * np.clip(
                4 - 20 * np.linalg.norm(FLOOR - place, axis=2), 0, 1
            )
        return frame.astype(np.uint8)


def steer_to_green(image):
    discs = image[..., :2].astype(float) - image[..., 2:]
    red, green = np.einsum("ijc,ijd->cd", discs, FLOOR) / discs.sum(axis=(0, 1))[:, None]
    return np.clip((green - red) / 0.3, -1, 1).astype("f")


gymnasium.register("Reach-v0", Reach, max_episode_steps=STEPS)
gymnasium.register("Chase-v0", Chase, max_episode_steps=STEPS)
