"""A heating coil under a sluggish PID, and the CSV that a historian would export of it.

The valve acts on the supply air's temperature after five minutes, with a lag of eight. The outside
air is measured, and a drifting load is not. Now and then an operator takes over.
"""

import csv
import datetime
from collections import deque
from pathlib import Path

import numpy as np


class Coil:
    """A step is a minute. It shows the temperature, its setpoint and the outside air."""

    def __init__(self, seed):
        self._rng, self._minute = np.random.default_rng(seed), 0
        self._on_the_way = deque([50.0] * 5)
        self._temperature, self._setpoint, self._load = 20.0, 20.0, 0.0

    def observe(self):
        outside = 5 + 4 * np.sin(2 * np.pi * self._minute / 1440)
        return np.array([self._temperature + self._rng.normal(0, 0.05), self._setpoint, outside])

    def step(self, valve):
        rng, outside = self._rng, self.observe()[2]
        self._on_the_way.append(float(np.clip(valve, 0, 100)))
        heated = 6 + 0.25 * self._on_the_way.popleft() + 0.3 * outside + self._load
        self._temperature += (heated - self._temperature) / 8
        self._load = 0.995 * self._load + rng.normal(0, 0.1)
        if rng.random() < 1 / 60:
            self._setpoint = round(rng.uniform(17, 23), 1)
        self._minute += 1


class PID:
    """Proportional and integral action, in the velocity form."""

    def __init__(self, gain=1.0, reset_time=10.0):
        self._gain, self._reset_time = gain, reset_time
        self.reset()

    def reset(self):
        self.valve, self._error = 50.0, 0.0

    def act(self, observation):
        error = observation[1] - observation[0]
        move = self._gain * (error - self._error + error / self._reset_time)
        self.valve, self._error = float(np.clip(self.valve + move, 0, 100)), error
        return [self.valve]


retuned = PID(gain=4.0)


def export(path, days=14, seed=0):
    """With an outage, and a few cells that the historian could not read."""
    coil, pid, rng = Coil(seed), PID(), np.random.default_rng([seed, 1])
    start, manual, held = datetime.datetime(2026, 1, 5), 0, 50.0
    with Path(path).open("w", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(["Timestamp", "SAT.PV", "SAT.SP", "Outside air", "valve", "MODE"])
        for minute in range(days * 1440):
            seen = coil.observe()
            pid.act(seen)
            if not manual and rng.random() < 1 / 700:
                manual, held = 30, float(np.clip(pid.valve + rng.normal(0, 12), 0, 100))
            pid.valve = held if manual else pid.valve
            cells = np.round([*seen, pid.valve], 2).tolist()
            cells[0] = "Bad Input" if rng.random() < 0.002 else cells[0]
            if not 2000 <= minute < 2090:
                time = start + datetime.timedelta(minutes=minute)
                writer.writerow([time, *cells, "MAN" if manual else "AUTO"])
            coil.step(pid.valve)
            manual = max(manual - 1, 0)


def mean_cost(controller, minutes=3000, seed=100):
    """The truth, which a real plant does not give: the error, and a little for the heat."""
    coil, total = Coil(seed), 0.0
    controller.reset()
    seen = coil.observe()
    for _ in range(minutes):
        (valve,) = controller.act(seen)
        coil.step(valve)
        seen = coil.observe()
        total += abs(seen[0] - seen[1]) + 0.002 * valve
    return total / minutes
