"""What a simulator predicts: its step responses, and its forecasts of held-out stretches."""

import dataclasses

import numpy as np
from jaxtyping import Float, Int

from tutelage.data.process.log import Rows
from tutelage.plant.members import Valve
from tutelage.plant.model import Forecasts
from tutelage.plant.simulator import Simulator

STEP = 0.1
"""Of a step response, as a share of the action's range in the log."""

STARTS, SAMPLES = 300, 3

LONGEST = 200


def step_responses(
    simulator: Simulator, action: int, steps: int, quantile: float = 0.5
) -> Float[np.ndarray, "members steps affected"]:
    """To a rise by STEP around a quantile of the logged action, with all else at its mean. They are
    in the signals' units for one unit of the action, and begin at the row of the rise."""
    scales, count = simulator.scales, len(simulator.members.own)
    size = STEP * (scales.high - scales.low)[action] or 1.0
    level = np.median(simulator.rows.actions, axis=0)
    level[action] = np.quantile(simulator.rows.actions[:, action], quantile) - size / 2
    age = np.arange(steps + 1)
    signals, actions = (np.tile(each, (steps + 1, 1)) for each in (scales.mean, level))
    resting = Rows(signals, actions, 0 * age, age, age[::-1])
    simulator = dataclasses.replace(simulator, rows=resting)
    state, found = simulator.start(np.zeros(count, int), np), []
    raised = np.tile(level + size * (np.arange(len(level)) == action), (count, 1))
    free = Valve.ideal(raised.shape)
    for _ in range(steps):
        found.append((state.signals - scales.mean)[:, simulator.layout.affected] / size)
        state = simulator.step(simulator.members._replace(valve=free), state, raised, np)
    return np.stack(found, axis=1)


def response_time(simulator: Simulator) -> int:
    """The steps until the slowest of the actions' main effects has ceased to grow fast, dead time
    included. Unlike a settling time, it exists for a plant that integrates."""
    times, spread = [1], simulator.scales.spread[list(simulator.layout.affected)]
    for action in np.flatnonzero(simulator.layout.known).tolist():
        found = np.median(step_responses(simulator, action, LONGEST), axis=0) / spread
        main = np.abs(found[:, np.abs(found[: LONGEST // 2]).max(axis=0).argmax()])
        pace = np.convolve(np.diff(main), np.ones(3), "same")
        slowed = np.flatnonzero(pace[pace.argmax() :] < pace.max() / 3)
        times.append(int(pace.argmax() + slowed[0]) if len(slowed) else LONGEST // 4)
    return max(times)


def forecasts(
    simulator: Simulator,
    held_out: Int[np.ndarray, " rows"],
    residuals: Float[np.ndarray, "rows affected"],
) -> Forecasts:
    """For a simulator of one member, which has these `residuals` in rows that it never saw. A
    forecast is the log's future with the residuals taken out."""
    rows, affected = simulator.rows, list(simulator.layout.affected)
    runs = np.diff(np.flatnonzero(np.diff(held_out, prepend=-2, append=-2) != 1))
    horizon = int(min(max(3 * response_time(simulator), 30), max(np.median(runs) // 2, 1)))
    places = np.flatnonzero(held_out[horizon:] - held_out[:-horizon] == horizon)
    places = places[np.linspace(0, len(places) - 1, STARTS).astype(int)]
    members, state = simulator.pick(0 * places), simulator.start(held_out[places], np)
    predicted = []
    for ahead in range(horizon):
        state.pending[:, 0] -= residuals[places + ahead]
        state = simulator.step(members, state, rows.actions[state.row], np)
        predicted.append(state.signals[:, affected])
    found, starts = np.stack(predicted, axis=1), held_out[places]
    real = rows.signals[starts[:, None] + np.arange(horizon + 1)][..., affected]
    error, still = (np.sqrt(np.mean((x - real[:, 1:]) ** 2, axis=0)) for x in (found, real[:, :1]))
    # The liveliest of each third of the log, since a quiet stretch shows nothing.
    lively = np.sum(np.ptp(real, axis=1) / simulator.scales.spread[affected], axis=1)
    shown = [part[lively[part].argmax()] for part in np.array_split(np.arange(STARTS), SAMPLES)]
    return Forecasts(error, still, starts[shown], found[shown])
