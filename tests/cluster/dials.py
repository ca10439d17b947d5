"""An environment whose return is set by a dial, for sweeps. It is copied beside them."""

import os
import sys
import time
from pathlib import Path

import gymnasium
import numpy as np


class Dial(gymnasium.Env):
    """An episode is one step, and earns `pay`. The file slow-PAY slows it down, a pay of 13 raises,
    and one of 66 ends the process of a trial, but not that of a worker."""

    observation_space = gymnasium.spaces.Box(0, 1, (1,))
    action_space = gymnasium.spaces.Discrete(2)

    def __init__(self, pay=0):
        self.pay, self.steps = pay, 0

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return np.zeros(1, np.float32), {}

    def step(self, action):
        if not self.steps:
            Path(f"process-{os.getpid()}").write_text(os.environ.get("PJRT_NPROC", ""))
        self.steps += 1
        if self.pay == 13:
            raise ValueError("unlucky")
        if self.pay == 66 and "tutelage.sweeps.trial" in sys.modules:
            os._exit(1)
        if Path(f"slow-{self.pay}").exists():
            time.sleep(0.2)
        return np.zeros(1, np.float32), float(self.pay), True, False, {}
