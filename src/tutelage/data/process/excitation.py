"""What a log can show of its actions' effects.

Under feedback an action is a function of the signals, and its effect cannot be told from the
disturbances that called for it. Only what the action does apart from that can show the effect: a
change of setpoint, manual operation, a test signal. So each action is regressed on all that its
controller can have reacted to, and the signals' later changes are regressed on the moves that are
left, its own (local projections; Jordà, 2005).

A controller that scans faster than the historian also reacts to readings that the log lacks. Those
moves look like its own, but they foretell a disturbance where a real move causes a response: the
signal then goes the way that the controller was acting against.
"""

import re
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int

from tutelage.data.process import lags
from tutelage.data.process.log import Log

SIGNIFICANT = 4.5
"""Standard errors. Some hundreds of responses are tested."""

NOTICEABLE, ENOUGH = 0.002, 0.03
"""The share of a signal's unforeseen variation that an action's own moves must explain, for the
signal to count as affected, and for the effect to be learned."""

ROUTINE = 6
"""An own move is routine if it is within so many times their median size. For normal noise that is
four standard deviations."""

_SETPOINT = re.compile(r"(?i)(?<![a-z])(w?sp|sv|set[ _-]?(point|pt)|target|ref(erence)?)(?![a-z])")


class Excitation(NamedTuple):
    own_share: Float[np.ndarray, " actions"]
    """Of the variance of each action's moves, the share that feedback does not explain."""
    explained: Float[np.ndarray, "actions signals"]
    """The share of each signal's unforeseen variation that those moves explain. It is 0 where
    chance could account for the response."""
    unlogged: Float[np.ndarray, "rows some"]
    """The routine moves of each action whose controller reacts to readings that the log lacks. A
    model that draws on these does not take them for causes."""

    @property
    def enough(self) -> Bool[np.ndarray, " actions"]:
        return np.asarray(self.explained.max(axis=1) >= ENOUGH)

    @property
    def affected(self) -> Bool[np.ndarray, " signals"]:
        return np.asarray(self.explained.max(axis=0) >= NOTICEABLE)


def find_setpoints(log: Log) -> Bool[np.ndarray, " signals"]:
    """Those that another signal follows, in its level and its spread. They must move in steps, or
    be named like a setpoint, for which a looser likeness will do."""
    signals, going_on = log.rows.signals, log.rows.age[1:] > 0
    stepwise = np.mean(np.diff(signals, axis=0)[going_on] == 0, axis=0) > 0.8
    named = np.array([bool(_SETPOINT.search(name)) for name in log.names.signals])
    mean, spread = signals.mean(axis=0), signals.std(axis=0)
    apart, ours = np.abs(mean - mean[:, None]), spread[:, None]
    closely = (apart < ours / 3) & (3 * spread > ours) & (spread < 3 * ours) & ~stepwise
    loosely = (apart < ours + spread) & ~named
    constant = np.ptp(signals, axis=0) == 0
    found = np.where(named, constant | loosely.any(axis=1), stepwise & closely.any(axis=1))
    return np.asarray(found)


def measure(log: Log, setpoints: Bool[np.ndarray, " signals"]) -> Excitation:
    """`log` is of a size to be fitted to."""
    feedback = _Feedback(log, setpoints)
    own = feedback.unforeseen(feedback.moves)
    explained, unlogged = [], [np.zeros((len(log.baseline), 0))]
    for number, moves in enumerate(own.T):
        others = np.delete(own, number, axis=1)  # Actions that move together show nothing apart.
        moves = moves - others @ np.linalg.lstsq(others, moves)[0]
        routine = moves * (np.abs(moves) <= ROUTINE * np.median(np.abs(moves)))
        against = feedback.reaction(number)[:, None]
        responses = feedback.responses(routine)
        if (against * responses.t[:, :2] > SIGNIFICANT).any():
            unlogged.append(np.zeros((len(log.baseline), 1)))
            unlogged[-1][feedback.rows, 0] = routine / routine.std()
            moves = moves - routine
        t, shares = feedback.responses(moves)
        caused = np.cumsum(np.where(against * t > 0, -3 * shares.clip(0), shares), axis=1)
        share = np.max(caused / feedback.variation, axis=1).clip(0, 1)
        explained.append(share * (np.abs(t).max(axis=1) > SIGNIFICANT))
    own_share = np.sum(own**2, axis=0) / (np.sum(feedback.moves**2, axis=0) + 1e-9)
    return Excitation(own_share.clip(0, 1), np.array(explained), np.hstack(unlogged))


class _Responses(NamedTuple):
    t: Float[np.ndarray, "signals horizons"]
    """In standard errors."""
    variation: Float[np.ndarray, "signals horizons"]
    """What each span of horizons adds to the sum of the signal's squared changes."""


class _Feedback:
    """The regression on what a controller can have reacted to. A setpoint is no part of that."""

    def __init__(self, log: Log, setpoints: Bool[np.ndarray, " signals"]) -> None:
        reach, (signals, actions) = lags.Reach.of(log), map(lags.standardized, log.rows[:2])
        self._horizons, basis = np.array(reach.knots[1:]), reach.basis()[: reach.knots[-1]]
        usable = (log.rows.age > len(basis)) & (log.rows.left >= self._horizons[-1])
        self.rows: Int[np.ndarray, " rows"] = np.flatnonzero(usable)
        rows, self._order = self.rows, basis.shape[1]
        self._seen = (np.arange(len(setpoints)) < log.names.observed) & ~setpoints
        past = [lags.lagged(each, rows, len(basis)) @ basis for each in signals.T[self._seen]]
        past += [lags.lagged(each, rows - 1, len(basis)) @ basis for each in actions.T]
        self._known = np.hstack([*past, np.ones((len(rows), 1))])
        gram = self._known.T @ self._known
        self._inverse = lags.solved(gram, np.eye(len(gram)), 1e-3 * len(rows))
        self.moves: Float[np.ndarray, "rows actions"] = actions[rows] - actions[rows - 1]
        ahead = rows[:, None] + self._horizons
        self._later = [
            self.unforeseen(each[ahead] - each[rows, None]) * (not is_setpoint)
            for each, is_setpoint in zip(signals.T, setpoints, strict=True)
        ]
        self.variation = np.array([np.sum(each**2, axis=0) for each in self._later]) + 1e-12

    def unforeseen(self, values: np.ndarray) -> np.ndarray:
        return np.asarray(values - self._known @ (self._inverse @ (self._known.T @ values)))

    def reaction(self, action: int) -> Float[np.ndarray, " signals"]:
        """The sign of the action's answer to a rise in each signal, or 0 if it has none."""
        moves, newest = self.moves[:, action], self._order * np.arange(self._seen.sum())
        weights = self._inverse @ (self._known.T @ moves)
        errors = self.unforeseen(moves).std() * np.sqrt(np.diag(self._inverse))
        signs = np.zeros(len(self._seen))
        signs[self._seen] = (np.sign(weights) * (np.abs(weights) > SIGNIFICANT * errors))[newest]
        return signs

    def responses(self, moves: Float[np.ndarray, " rows"]) -> _Responses:
        """Less what chance adds to the variation."""
        moves = self.unforeseen(moves)
        products, total = np.array([moves @ later for later in self._later]), moves @ moves + 1e-12
        variances = []
        for later, product in zip(self._later, products, strict=True):
            left = (later - moves[:, None] * product / total) ** 2
            # A few large moves leave too little to go by (HC3), so all rows set a floor.
            robust = (moves / (1 + 1e-6 - moves**2 / total)) ** 2 @ left
            variances.append(np.maximum(robust, total * left.mean(axis=0)))
        errors = np.sqrt(variances) + 1e-12
        widths = np.diff(self._horizons, prepend=0)
        variation = (products**2 - errors**2) * widths / total
        return _Responses(products / errors, variation)
