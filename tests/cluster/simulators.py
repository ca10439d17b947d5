"""A user's own module, which the tests copy into a working folder."""

import os
import signal
import subprocess
import time
from pathlib import Path

import gymnasium
import numpy as np
from gymnasium.spaces import Box

import tutelage

LENGTH = 7


class Odometer(gymnasium.Env):
    """It shows its episode's own number and its step, so no two transitions are alike.

    At its step `at`, the first copy to claim one of the `faults` commits it.
    """

    observation_space = Box(0, 2**24, (2,))
    action_space = Box(-1, 1, (1,))

    def __init__(self, faults=(), at=20, folder=".", helper=False, pause=0):
        self.faults, self.at, self.folder, self.steps = faults, at, Path(folder), 0
        self.wants_helper, self.pause = helper, pause

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.state = np.array([self.np_random.integers(2**24), 0], np.float32)
        (self.folder / f"network-{os.stat('/proc/self/ns/net').st_ino}").touch()  # noqa: PTH116
        if self.wants_helper:
            self.helper, self.wants_helper = subprocess.Popen(["sleep", "600"]), False
        return self.state.copy(), {}

    def step(self, action):
        self.steps += 1
        if self.steps == self.at:
            self.misbehave()
        time.sleep(self.pause)
        self.state[1] += 1
        return self.state.copy(), -abs(action[0]), False, self.state[1] == LENGTH, {}

    def misbehave(self):
        for fault in self.faults:
            if fault == "always":
                raise OverflowError("the gearbox jammed")
            try:
                (self.folder / fault).touch(exist_ok=False)
            except FileExistsError:
                continue
            if fault == "raise":
                raise OverflowError("a passing fault")
            time.sleep(600) if fault == "hang" else os.kill(os.getpid(), signal.SIGKILL)


def numbered(context):
    for number in range(context.worker_index, 9, context.worker_count):
        shown = np.tile([number, context.seed, os.getpid()], (900, 1))
        yield tutelage.Episode(shown.astype("f"), np.zeros((900, 1)))


def unshared(context):
    yield tutelage.Episode(np.full((5, 1), os.getpid(), "f"), np.zeros((5, 1)))
