"""Plants whose truth is known, each with a PID, and the export that a historian would make of it.

A step is a minute. Each loop has a valve from 0 to 100%, a measured temperature or level with
sensor noise, an unmeasured load that drifts, and a setpoint. All loops feel the outside air.
"""

import csv
import datetime
import functools
import itertools
from dataclasses import dataclass

import numpy as np

DAY = 1440


@dataclass(frozen=True)
class Plant:
    dead_time: tuple = ((5,),)
    gain: tuple = ((0.25,),)
    """From each valve (a column) to each loop (a row), in degrees for a percent."""
    lag: float = 8.0
    second_lag: float = 1.0
    integrating: bool = False
    curve: float = 0.0
    """Of an equal-percentage valve: the logarithm of its rangeability."""
    sticking: tuple = (0.0, 0.0)
    """How far the signal must move before the stem does, and how far the stem then jumps."""
    speed: float = np.inf
    """How far the stem travels in a minute."""
    flow: float = 0.0
    """By how much a measured flow changes the valve's gain."""
    feedforward: float = 0.0
    noise: float = 0.05
    load: float = 1.0
    setpoint_every: float | None = 60
    manual_spells: float = 2.0
    """In a day."""
    scans: int = 1
    """With 2 the PID acts twice a minute, on readings that the export lacks."""
    digits: int = 2
    limit: float | None = None
    """A temperature above which the reward has a penalty."""

    @property
    def loops(self):
        return len(self.gain)

    def tags(self, name):
        return [f"TIC{101 + n}.{name}" for n in range(self.loops)]

    @property
    def observations(self):
        return [*self.tags("PV"), *self.tags("SP"), "Outside air", *["Air flow"] * bool(self.flow)]

    @property
    def options(self):
        """With which the export is read."""
        terms = [
            f"- abs(next(`{pv}`) - next(`{sp}`)) - 0.002 * `{op}`"
            + (f" - 3 * (next(`{pv}`) > {self.limit})" if self.limit else "")
            for pv, sp, op in zip(*map(self.tags, ("PV", "SP", "OP")), strict=True)
        ]
        return {
            "observations": self.observations,
            "actions": self.tags("OP"),
            "reward_formula": " ".join(terms),
            "missing": "hold",
        }

    def reward(self, action, after):
        seen, wanted = after[:, : self.loops], after[:, self.loops : 2 * self.loops]
        penalty = 3 * (seen > self.limit) if self.limit else 0
        return -(np.abs(seen - wanted) + 0.002 * action + penalty).sum(axis=1)


TUNING = {
    "coil": Plant(),
    "curved valve": Plant(dead_time=((3,),), gain=((0.3,),), curve=3.0, lag=6),
    "sticking valve": Plant(dead_time=((3,),), lag=10, sticking=(4.0, 2.5)),
    "slow valve": Plant(speed=2.0),
    "seldom disturbed": Plant(setpoint_every=2 * DAY, manual_spells=0),
    "never disturbed": Plant(setpoint_every=None, manual_spells=0, load=2.0),
    "fast PID, never disturbed": Plant(
        dead_time=((2,),), setpoint_every=None, manual_spells=0, load=2.0, scans=2, noise=0.1
    ),
}
REPORTING = {
    "long dead time": Plant(dead_time=((25,),), lag=12, second_lag=4, setpoint_every=240),
    "integrating tank": Plant(
        dead_time=((2,),), gain=((0.012,),), integrating=True, noise=0.1, setpoint_every=120
    ),
    "two coupled loops": Plant(
        dead_time=((2, 6), (8, 4)), gain=((0.3, 0.12), (0.15, 0.28)), lag=10, setpoint_every=120
    ),
    "varying flow and a limit": Plant(
        dead_time=((4,),), flow=0.35, limit=22.8, manual_spells=0, second_lag=3
    ),
    "few manual spells": Plant(
        dead_time=((10,),), lag=15, second_lag=3, setpoint_every=None, manual_spells=0.4
    ),
    "feedforward, never disturbed": Plant(
        dead_time=((8,),), setpoint_every=None, manual_spells=0, feedforward=0.8, digits=1
    ),
}
PLANTS = TUNING | REPORTING


class Running:
    """Copies of a plant side by side. Their chance does not depend on the actions."""

    def __init__(self, plant, copies, seed):
        self.plant, self._rng, self._minute = plant, np.random.default_rng(seed), 0
        shape, rng = (copies, plant.loops), self._rng
        self._stem = np.full(shape, self._opening(0.5))
        self._flows = np.zeros((1 + np.max(plant.dead_time), *shape))
        self._inner, self._value = np.zeros(shape), np.zeros(shape)
        self._load, self._setpoint = rng.normal(size=shape), np.zeros(shape)
        self._weather, self._air = rng.normal(size=(2, copies))
        self._phase = rng.uniform(0, 2 * np.pi, copies)
        self.observation = self._observe()

    def step(self, action):
        """Gives the reward."""
        plant, rng, action = self.plant, self._rng, np.clip(action, 0, 100)
        stick, jump = plant.sticking
        gap = action - self._stem
        travel = (gap - np.sign(gap) * (stick - jump)) * (abs(gap) > stick)
        self._stem = self._stem + travel.clip(-plant.speed, plant.speed)
        share = self._stem / 100
        share = np.expm1(plant.curve * share) / np.expm1(plant.curve) if plant.curve else share
        flow = 100 * (share * (1 - plant.flow * np.tanh(self._air))[:, None] - 0.5)
        self._flows = np.concatenate([flow[None], self._flows[:-1]])
        pairs = itertools.product(range(plant.loops), repeat=2)
        drive = np.zeros_like(self._value)
        for i, j in pairs:
            drive[:, i] += plant.gain[i][j] * self._flows[plant.dead_time[i][j], :, j]
        upset = plant.load * self._load + 0.3 * self._outside[:, None]
        if plant.integrating:
            self._value = self._value + drive + 0.06 * upset - 0.002 * self._value
        else:
            self._inner += (drive + upset - self._inner) / plant.second_lag
            self._value = self._value + (self._inner - self._value) / plant.lag
        self._load, self._weather, self._air = (
            (1 - 1 / time) * now + np.sqrt(2 / time) * rng.normal(size=now.shape)
            for now, time in ((self._load, 200), (self._weather, 1000), (self._air, 150))
        )
        changing = rng.random(self._setpoint.shape) < 1 / (plant.setpoint_every or np.inf)
        drawn = rng.uniform(-3, 3, self._setpoint.shape).round(1)
        self._setpoint, self._minute = np.where(changing, drawn, self._setpoint), self._minute + 1
        self.observation = self._observe()
        return plant.reward(action, self.observation)

    @property
    def _outside(self):
        return 4 * np.sin(2 * np.pi * self._minute / DAY + self._phase) + 2 * self._weather

    def _opening(self, share):
        curve = self.plant.curve
        return 100 * (np.log1p(share * np.expm1(curve)) / curve if curve else share)

    def _observe(self):
        plant, rng = self.plant, self._rng
        scans = 20 + self._value + plant.noise * rng.normal(size=(2, *self._value.shape))
        self.reading = scans[: plant.scans].mean(axis=0)
        outside = 5 + self._outside + 0.05 * rng.normal(size=len(self._outside))
        more = [outside, *[10 + 3 * np.tanh(self._air)] * bool(plant.flow)]
        return np.column_stack([scans[0], 20 + self._setpoint, *more])


class PID:
    """Proportional and integral action in the velocity form, which cannot wind up."""

    def __init__(self, running, gain, reset):
        self._running, self._gain, self._reset = running, gain, reset
        self._error, self._outside = 0.0, running.observation[:, 2 * running.plant.loops, None]

    def __call__(self, observation, last):
        plant = self._running.plant
        error = observation[:, plant.loops : 2 * plant.loops] - self._running.reading
        outside = observation[:, 2 * plant.loops, None]
        move = self._gain * (error - self._error + error / self._reset)
        move -= plant.feedforward * (outside - self._outside)
        self._error, self._outside = error, outside
        return np.clip(last + move, 0, 100)


def mean_reward(plant, make_controller, copies=32, minutes=4 * DAY, seed=99, settling=300):
    """Of each copy. The controller is made for the running plant, and is given its last action."""
    running = Running(plant, copies, seed)
    controller, total = make_controller(running), np.zeros(copies)
    action = np.full((copies, plant.loops), 50.0)
    for minute in range(settling + minutes):
        action = controller(running.observation, action)
        total += running.step(action) * (minute >= settling)
    return total / minutes


@functools.cache
def tunings(plant):
    """The best gain and reset time on a grid, and a sluggish pair: a quarter of that gain."""
    grid = np.array(list(itertools.product(np.geomspace(0.5, 60, 22), np.geomspace(4, 200, 14))))
    gains, resets = np.repeat(grid, 12, axis=0).T[..., None]
    found = mean_reward(plant, lambda r: PID(r, gains, resets), len(gains), 2 * DAY, seed=98)
    gain, reset = grid[found.reshape(len(grid), -1).mean(axis=1).argmax()]
    return {"well-tuned": (gain, reset), "sluggish": (gain / 4, reset)}


def export(plant, tuning, path, days=14, seed=0):
    """With spells of manual operation, two outages, and a few cells that are empty or bad."""
    running, rng = Running(plant, 1, seed), np.random.default_rng([seed, 1])
    pid, action = PID(running, *tunings(plant)[tuning]), np.full((1, plant.loops), 50.0)
    start, manual = datetime.datetime(2026, 1, 5), 0
    outages = rng.integers(days * DAY, size=2)
    with path.open("w", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(["Timestamp", *plant.observations, *plant.tags("OP"), "MODE"])
        for minute in range(-300, days * DAY):
            proposed = pid(running.observation, action)
            if not manual and rng.random() < plant.manual_spells / DAY:
                manual, anchor = int(rng.integers(15, 45)), action
                action = np.clip(anchor + rng.normal(0, 10, action.shape), 0, 100)
            elif manual and rng.random() < 0.1:
                action = np.clip(anchor + rng.normal(0, 10, action.shape), 0, 100)
            action = action if manual else proposed
            cells = np.append(running.observation, action).round(plant.digits).tolist()
            if rng.random() < 0.002:
                cells[rng.integers(len(cells))] = rng.choice(["", "Bad Input"])
            if minute >= 0 and not ((outages <= minute) & (minute < outages + 90)).any():
                time = start + datetime.timedelta(minutes=minute)
                writer.writerow([time, *cells, "MAN" if manual else "AUTO"])
            running.step(action)
            manual = max(0, manual - 1)
    return path
