"""Choosing a model's lags, dead times and valves by their error on held-out stretches."""

import functools
from typing import NamedTuple

import numpy as np
import scipy
from jaxtyping import Bool, Float, Int

from tutelage.data.process import lags
from tutelage.data.process.log import Log
from tutelage.maths.statistics import standard_error
from tutelage.plant.members import UNLIMITED, Valve

BLOCKS, FOLDS = 40, 4
"""The log is cut into blocks, and each fold holds every fourth of them out."""

BANDS, SPEEDS = np.geomspace(0.008, 0.4, 14), np.geomspace(0.02, 0.8, 12)
"""Those of a Valve that are tried first, where an action's whole range is 2."""


class Structure(NamedTuple):
    """Of the regression for one affected signal."""

    order: int
    """How many of the knots its lags reach."""
    dead_times: tuple[int, ...]
    inputs: tuple[int, ...]


class Design:
    """A log as the regressions take it. `inputs` has the signals, and then any `unlogged` moves."""

    def __init__(
        self, log: Log, inputs: Float[np.ndarray, "all inputs"], actions: np.ndarray
    ) -> None:
        self.inputs, self.actions, self.reach = inputs, actions, lags.Reach.of(log)
        self.starts: Bool[np.ndarray, " all"] = log.rows.age == 0
        self.rows = np.flatnonzero((log.rows.age >= self.reach.lags) & (log.rows.left > 0))
        self.blocks = np.arange(len(self.rows)) * BLOCKS // len(self.rows)
        basis = self.reach.basis()
        self.pasts = [self.lagged(each) @ basis for each in inputs.T]

    def lagged(self, values: Float[np.ndarray, " all"]) -> Float[np.ndarray, "rows lags"]:
        return lags.lagged(values, self.rows, self.reach.lags)

    def change(self, signal: int) -> Float[np.ndarray, " rows"]:
        return np.asarray(self.inputs[self.rows + 1, signal] - self.inputs[self.rows, signal])

    def of_inputs(self, structure: Structure) -> Float[np.ndarray, "rows columns"]:
        columns = [self.pasts[number][:, : structure.order] for number in structure.inputs]
        return np.hstack([np.ones((len(self.rows), 1)), *columns])

    def of_actions(
        self, structure: Structure, actions: Float[np.ndarray, "all actions"]
    ) -> list[Float[np.ndarray, "rows order"]]:
        bases = (self.reach.basis(structure.order, delay) for delay in structure.dead_times)
        used = ((basis, np.flatnonzero(basis.any(axis=1))) for basis in bases)
        return [
            lags.lagged(each, self.rows - at[0], len(at)) @ basis[at]
            for each, (basis, at) in zip(actions.T, used, strict=True)
        ]

    def stems(self, valve: Valve, actions: np.ndarray | None = None) -> np.ndarray:
        """Where the stems stood in each row. `valve` may hold several to try side by side."""
        actions = self.actions if actions is None else actions
        if valve.is_ideal:
            return actions
        found = np.empty((len(actions), len(valve.band)))
        for row, (action, start) in enumerate(zip(actions, self.starts, strict=True)):
            found[row] = action if start else valve(found[row - 1], action, np)
        return found


def is_clearly_lower(errors: np.ndarray, others: np.ndarray) -> bool:
    """Of two models' squared errors in each held-out block. A gain counts beyond chance, but always
    above 2% and never below 0.3%."""
    gains = np.log(others / errors)
    return bool(gains.mean() > np.clip(2.5 * standard_error(gains), 0.003, 0.02))


class Chooser:
    """Every candidate's regression comes from the same products of columns, one set for a fold."""

    def __init__(
        self, design: Design, stems: np.ndarray, signals: Int[np.ndarray, " some"]
    ) -> None:
        self._design, self._signals, grams = design, signals.tolist(), []
        for fold in range(FOLDS):
            held = design.blocks % FOLDS == fold
            columns = [np.ones((held.sum(), 1)), *(past[held] for past in design.pasts)]
            columns += [lags.lagged(each, design.rows[held], design.reach.lags) for each in stems.T]
            columns += [design.change(signal)[held, None] for signal in signals]
            grams.append((joined := np.hstack(columns)).T @ joined)
        self._grams = np.array(grams)
        self._error = functools.cache(self._held_out_error)

    def choose(self, signal: int, inputs: tuple[int, ...]) -> Structure:
        """One choice at a time, twice over."""
        reach, error = self._design.reach, functools.partial(self._error, signal)
        orders = range(min(2, len(reach.knots) - 1), len(reach.knots))
        best = Structure(orders[len(orders) // 2], (0,) * self._design.actions.shape[1], inputs)
        for _ in range(2):
            for action in range(len(best.dead_times)):
                before, after = best.dead_times[:action], best.dead_times[action + 1 :]
                times = ((*before, time, *after) for time in range(reach.dead_time + 1))
                best = min((best._replace(dead_times=each) for each in times), key=error)
            best = min((best._replace(order=order) for order in orders), key=error)
        return best

    def _held_out_error(self, signal: int, structure: Structure) -> float:
        design, (order, dead_times, inputs) = self._design, structure
        width = design.pasts[0].shape[1]
        picked = [0, *(1 + number * width + n for number in inputs for n in range(order))]
        blocks = [
            np.eye(1 + len(design.pasts) * width)[:, picked],
            *(design.reach.basis(order, delay) for delay in dead_times),
            np.eye(len(self._signals))[:, [self._signals.index(signal)]],
        ]
        taken = scipy.sparse.block_diag(list(map(scipy.sparse.coo_array, blocks))).T.tocsr()
        taken.eliminate_zeros()
        grams, total = np.array([taken @ (taken @ gram).T for gram in self._grams]), 0.0
        for held in grams:
            kept = grams.sum(axis=0) - held
            weights = np.append(lags.solved(kept[:-1, :-1], kept[:-1, -1], kept[0, 0]), -1)
            total += weights @ held @ weights
        return float(total)


def find_valves(design: Design, structures: dict[int, Structure]) -> Valve:
    """For each action, on a coarse grid and then on a fine one."""
    found = Valve.ideal((design.actions.shape[1],))
    for action, values in enumerate(design.actions.T):
        errors = _StemErrors(design, structures, action)
        ideal, grid = errors(values), _coarse_grid()
        for _ in range(2):
            tried = list(map(errors, design.stems(grid, values[:, None]).T))
            best = int(np.argmin(np.log(tried).sum(axis=1)))
            if not is_clearly_lower(tried[best], ideal):
                break
            for ours, theirs in zip(found, grid, strict=True):
                ours[action] = theirs[best]
            grid = _grid_around(*(each[best] for each in grid))
    return found


def _coarse_grid() -> Valve:
    """A valve is taken to stick or to be slow, and not both."""
    band, share = (each.ravel() for each in np.meshgrid(BANDS, np.linspace(0, 1, 4)))
    sticking = Valve(band, band * share, np.full(len(band), UNLIMITED))
    slow = Valve(0 * SPEEDS, 0 * SPEEDS, SPEEDS)
    return Valve(*map(np.concatenate, zip(sticking, slow, strict=True)))


def _grid_around(band: float, short: float, speed: float) -> Valve:
    nearby = np.geomspace(0.8, 1.25, 13)
    if not band:
        return Valve(0 * nearby, 0 * nearby, speed * nearby)
    shares = np.unique(np.clip(short / band + np.linspace(-0.22, 0.22, 5), 0, 1))
    bands, shares = (each.ravel() for each in np.meshgrid(band * nearby, shares))
    return Valve(bands, bands * shares, np.full(len(bands), speed))


class _StemErrors:
    """The squared error in each block with other positions of one stem. Its two numbers are too
    few to need held-out blocks."""

    def __init__(self, design: Design, structures: dict[int, Structure], action: int) -> None:
        self._design, self._parts = design, []
        for signal, structure in structures.items():
            others = design.of_actions(structure, design.actions)
            others[action] = design.of_inputs(structure)
            basis, change = scipy.linalg.orth(np.hstack(others)), design.change(signal)
            alone = structure._replace(dead_times=(structure.dead_times[action],))
            self._parts.append((alone, basis, change - basis @ (basis.T @ change)))

    def __call__(self, stem: Float[np.ndarray, " all"]) -> Float[np.ndarray, " blocks"]:
        logs = []
        for structure, basis, change in self._parts:
            (columns,) = self._design.of_actions(structure, stem[:, None])
            columns = columns - basis @ (basis.T @ columns)
            left = change - columns @ lags.solved(
                columns.T @ columns, columns.T @ change, len(change)
            )
            logs.append(np.log(np.bincount(self._design.blocks, left**2) + 1e-12))
        return np.asarray(np.exp(np.mean(logs, axis=0)))
