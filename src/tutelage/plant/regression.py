"""Fitting one member's weights to the errors of its predictions one step ahead.

For a given network the dynamics are a linear regression. The network is fitted around that by
Levenberg–Marquardt (variable projection; Golub and Pereyra, 1973).
"""

from typing import Literal, NamedTuple, TypeAlias

import numpy as np
import scipy  # It imports a subpackage on first use. `signal` would add a third to every start.
from jaxtyping import Bool, Float

from tutelage.data.process import lags
from tutelage.plant.members import UNITS, Member, Network, Valve
from tutelage.plant.structure import Design, Structure

Family: TypeAlias = Literal["linear", "curve", "network"]
FAMILIES: tuple[Family, ...] = ("linear", "curve", "network")
"""The network is absent, sees the stem alone, or sees the signals too."""

ITERATIONS = 12

PRIOR = 10.0
"""The precision with which a network's weights are held to their first ones."""


class Fitted(NamedTuple):
    member: Member
    residuals: Float[np.ndarray, "rows affected"]


class _Linear(NamedTuple):
    columns: Float[np.ndarray, "rows columns"]
    inverse: Float[np.ndarray, "columns columns"]
    weights: Float[np.ndarray, " columns"]
    residuals: Float[np.ndarray, " rows"]
    variance: float


class Regression:
    """`counts` weighs each row, and `seen` marks the signals that a network may see."""

    def __init__(
        self,
        design: Design,
        structures: dict[int, Structure],
        valve: Valve,
        stems: Float[np.ndarray, "all actions"],
        counts: Float[np.ndarray, " rows"],
        seen: Bool[np.ndarray, " signals"],
    ) -> None:
        self._design, self._structures, self._valve = design, structures, valve
        self._stems, self._counts, self._seen = stems, counts, seen
        self._signals = design.inputs[:, : len(seen)]
        self._fixed = {signal: design.of_inputs(each) for signal, each in structures.items()}

    def fit(self, family: Family, rng: np.random.Generator, drawn: bool = False) -> Fitted:
        """If `drawn`, the dynamics are a draw from their posterior. Resampling the log alone would
        not show that some of them are unknown."""
        network = self._first_network(family, rng)
        if family != "linear":
            network = self._trained(network, self._seen & (family == "network"))
        fits = self._linear(network)
        for signal, fit in fits.items() if drawn else ():
            noise = np.linalg.cholesky(fit.variance * fit.inverse) @ rng.normal(
                size=len(fit.weights)
            )
            fits[signal] = fit._replace(weights=fit.weights + noise)
        own, effect = zip(*(self._kernels(s, fit.weights) for s, fit in fits.items()), strict=True)
        member = Member(self._valve, network, np.stack(own, axis=1), np.stack(effect, axis=1))
        return Fitted(member, np.column_stack([fit.residuals for fit in fits.values()]))

    def _first_network(self, family: Family, rng: np.random.Generator) -> Network:
        shape, seen = (self._stems.shape[1], UNITS), self._seen & (family == "network")
        of_signals = seen * rng.normal(0, 0.5 / np.sqrt(max(seen.sum(), 1)), (*shape, len(seen)))
        of_stem = rng.uniform(0.7, 2.5, shape)
        bias = of_stem * (np.linspace(-0.9, 0.9, UNITS) + rng.normal(0, 0.15, shape))
        return Network(of_stem, of_signals, bias, np.zeros(shape))

    def _linear(self, network: Network) -> dict[int, _Linear]:
        design, counts, fits = self._design, self._counts, {}
        flows = network(self._stems, self._signals, np)
        for signal, structure in self._structures.items():
            columns = np.hstack([self._fixed[signal], *design.of_actions(structure, flows)])
            weighed, change = columns * counts[:, None], design.change(signal)
            inverse = lags.solved(weighed.T @ columns, np.eye(columns.shape[1]), counts.sum())
            weights = inverse @ (weighed.T @ change)
            residuals = change - columns @ weights
            variance = float(counts @ residuals**2 / counts.sum()) + 1e-12
            fits[signal] = _Linear(columns, (inverse + inverse.T) / 2, weights, residuals, variance)
        return fits

    def _kernels(self, signal: int, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """A row of the member's `own` and of its `effect`."""
        reach, (order, dead_times, inputs) = self._design.reach, self._structures[signal]
        parts = weights[1:].reshape(-1, order)
        own = np.zeros((reach.lags, len(self._structures)))
        for place, other in enumerate(self._structures):
            if other in inputs:
                own[:, place] = reach.basis(order) @ parts[inputs.index(other)]
            own[0, place] += other == signal
        effects = zip(dead_times, parts[len(inputs) :], strict=True)
        return own, np.column_stack([reach.basis(order, delay) @ part for delay, part in effects])

    def _trained(self, network: Network, seen: Bool[np.ndarray, " signals"]) -> Network:
        def packed(network: Network) -> np.ndarray:
            of_stem, of_signals, bias, out = network
            return np.dstack([of_stem, of_signals[..., seen], bias, out])

        def unpacked(weights: np.ndarray) -> Network:
            of_signals = np.zeros_like(network.of_signals)
            of_signals[..., seen] = weights[..., 1:-2]
            return Network(weights[..., 0], of_signals, weights[..., -2], weights[..., -1])

        def cost(weights: np.ndarray, fits: dict[int, _Linear]) -> float:
            surprise = self._counts.sum() * sum(np.log(fit.variance) for fit in fits.values())
            return float(surprise + PRIOR * np.sum((weights - first) ** 2))

        weights = first = packed(network)
        fits, damping = self._linear(network), 10.0
        for _ in range(ITERATIONS):
            curvature, slope = self._normal_equations(unpacked(weights), seen, fits)
            slope = slope - PRIOR * (weights - first).ravel()
            before = cost(weights, fits)
            while damping < 1e7:
                damped = curvature + (PRIOR + damping) * np.eye(len(slope))
                tried = weights + np.linalg.solve(damped, slope).reshape(weights.shape)
                if cost(tried, found := self._linear(unpacked(tried))) < before:
                    weights, fits, damping = tried, found, damping / 4
                    break
                damping *= 8
            if before - cost(weights, fits) < 2:  # No more than chance would gain.
                break
        return unpacked(weights)

    def _normal_equations(
        self, network: Network, seen: Bool[np.ndarray, " signals"], fits: dict[int, _Linear]
    ) -> tuple[np.ndarray, np.ndarray]:
        """For the network's weights, with the dynamics projected out."""
        hidden, rows = network.hidden(self._stems, self._signals, np), self._design.rows
        steepness, slopes = network.out * (1 - hidden**2), []
        for action, stem in enumerate(self._stems.T):
            inputs = np.column_stack([stem, self._signals[:, seen], np.ones(len(stem))])
            of_inputs = steepness[:, action, :, None] * inputs[:, None]
            slopes.append(np.dstack([of_inputs, hidden[:, action]]).reshape(len(stem), -1))
        curvature, slope = np.zeros(()), np.zeros(())
        for signal, fit in fits.items():
            effects = zip(slopes, self._kernels(signal, fit.weights)[1].T, strict=True)
            jacobian = np.hstack(
                [scipy.signal.oaconvolve(each, k[:, None], axes=0)[rows] for each, k in effects]
            )
            weighed = jacobian * self._counts[:, None]
            shared = fit.columns.T @ weighed
            curvature = (
                curvature + (weighed.T @ jacobian - shared.T @ fit.inverse @ shared) / fit.variance
            )
            slope = slope + weighed.T @ fit.residuals / fit.variance
        return curvature, slope
