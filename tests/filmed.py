"""A task that is seen through a large camera: move towards the side where the bright square is."""

import gymnasium
import numpy as np
from gymnasium import spaces


def picture(place, shape=(150, 250, 3)):
    height, width = shape[:2]
    ramp = np.arange(width).reshape(width, *[1] * (len(shape) - 2)) * 100 // width
    frame = np.broadcast_to(ramp, shape).astype(np.uint8)
    left = int((place + 1) * 0.4 * width)
    frame[height // 3 : 2 * height // 3, left : left + width // 5] = 250
    return frame


class Square(gymnasium.Env):
    action_space = spaces.Box(-1, 1, (1,))

    def __init__(self, shape=(150, 250, 3)):
        self.shape = tuple(shape)
        camera = spaces.Box(0, 255, self.shape, np.uint8)
        self.observation_space = spaces.Dict(camera=camera, clock=spaces.Box(0, 9, (1,)))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.steps = 0
        return self._observe(), {}

    def step(self, action):
        reward, self.steps = -abs(float(action[0]) - self.place), self.steps + 1
        return self._observe(), reward, False, self.steps == 5, {}

    def _observe(self):
        self.place = self.np_random.uniform(-1, 1)
        return {"camera": picture(self.place, self.shape), "clock": np.float32([self.steps])}


def save(path, steps=20, shape=(150, 250, 3)):
    places = np.random.default_rng(0).uniform(-1, 1, (steps, 1))
    clock = np.arange(steps)[:, None] % 5
    seen = {"obs/camera": [picture(each, shape) for each in places[:, 0]], "obs/clock": 1.0 * clock}
    np.savez(path, **seen, actions=places, rewards=-(places[:, 0] ** 2), timeouts=clock == 4)
    return path
