"""From a log to an ensemble of models."""

import fnmatch
from collections.abc import Sequence
from typing import Any

import numpy as np
from jaxtyping import Bool

from tutelage.core.errors import InputError, suggest
from tutelage.core.words import mid_sentence
from tutelage.data.checksums import of_episodes
from tutelage.data.dataset import Dataset
from tutelage.data.formats.tables.names import column_name
from tutelage.data.process import advice, excitation, lags, sensors
from tutelage.data.process.formula import Formula
from tutelage.data.process.log import MIN_LENGTH, MIN_STEPS, Log, why_no_plant
from tutelage.plant import responses
from tutelage.plant.members import UNLIMITED, Member, Network, Valve
from tutelage.plant.model import Findings, Forecasts, ModelSettings, PlantModel
from tutelage.plant.regression import FAMILIES, Family, Regression
from tutelage.plant.reward_terms import with_fitted_formula
from tutelage.plant.simulator import Layout, Scales, Simulator
from tutelage.plant.structure import (
    BLOCKS,
    FOLDS,
    Chooser,
    Design,
    Structure,
    find_valves,
    is_clearly_lower,
)
from tutelage.system import stopping

FEATURES = 100


def fit(
    dataset: Dataset, settings: ModelSettings, baseline_rows: Formula | None, seed: int
) -> PlantModel:
    """The dataset's actions are in the plant's own units."""
    whole = _usable(dataset, baseline_rows)
    log, scales = lags.sample_of(whole), Scales.of(whole.rows)
    setpoints = _marked(settings.setpoints, log, "setpoints")
    setpoints = excitation.find_setpoints(log) if setpoints is None else setpoints
    excited = excitation.measure(log, setpoints)
    affected = _affected(log, settings, setpoints, excited)
    reward_share = None
    if whole.names.formula is None and dataset.returns is not None:
        whole, reward_share = with_fitted_formula(whole, affected)
    layout = Layout(
        whole.names, tuple(np.flatnonzero(affected).tolist()), tuple(excited.enough.tolist())
    )

    fitter = _Fitter(log, scales, layout, setpoints, excited.unlogged)
    rng = np.random.default_rng([seed, 20])
    families, missed, forecasts = fitter.compare_families(rng)
    kinds = list(families)[::-1]
    members = [
        fitter.member(kinds[number % settings.members % len(kinds)], rng)
        for number in range(2 * settings.members)
    ]
    half_range = (scales.high - scales.low) / 2
    findings = Findings(
        of_episodes(dataset),
        dataset.steps,
        tuple(np.flatnonzero(setpoints).tolist()),
        tuple(excited.own_share.tolist()),
        tuple(each.dead_times for each in fitter.structures.values()),
        tuple(fitter.design.reach.knots[each.order] for each in fitter.structures.values()),
        {str(family): error for family, error in families.items()},
        missed,
        tuple((fitter.valve.band * half_range).tolist()),
        tuple(
            None if s == UNLIMITED else s * half
            for s, half in zip(fitter.valve.speed.tolist(), half_range.tolist(), strict=True)
        ),
        reward_share,
        advice.modes_of(dataset),
    )
    if log is not whole:
        forecasts = forecasts._replace(rows=np.flatnonzero(lags.sampled(whole))[forecasts.rows])
    simulator = Simulator(whole.rows, scales, _stacked(members), layout)
    return PlantModel(simulator, whole.baseline, findings, forecasts)


class _Fitter:
    def __init__(
        self,
        log: Log,
        scales: Scales,
        layout: Layout,
        setpoints: Bool[np.ndarray, " signals"],
        unlogged: np.ndarray,
    ) -> None:
        self._log, self._scales, self._layout = log, scales, layout
        signals, count = scales.of_signals(log.rows.signals), len(setpoints)
        self.design = Design(
            log, np.hstack([signals, unlogged]), scales.of_actions(log.rows.actions)
        )
        # A column that only the reward reads may be a mode, or follow from the same row's action.
        moving = (np.ptp(signals, axis=0) > 0) & (np.arange(count) < log.names.observed)
        # From a setpoint and the actions, a regression would learn the controller's inverse.
        self._seen = moving & ~setpoints
        self._inputs = {
            *np.flatnonzero(self._seen).tolist(),
            *range(count, count + unlogged.shape[1]),
        }
        self.structures = self._chosen(self.design.actions)
        self.valve = find_valves(self.design, self.structures)
        self._stems = self.design.stems(self.valve)
        if not self.valve.is_ideal:
            self.structures = self._chosen(self._stems)

    def compare_families(
        self, rng: np.random.Generator
    ) -> tuple[dict[Family, float], float, Forecasts]:
        """Those that no other clearly beats on a held-out fold; what the best one has missed, and
        its forecasts."""
        held = self.design.blocks % FOLDS == FOLDS - 1
        regression = self._regression(self.structures, 1.0 * ~held)
        fits = {family: regression.fit(family, rng) for family in FAMILIES}
        firsts = np.unique(self.design.blocks[held], return_index=True)[1]
        squares = (np.add.reduceat(each.residuals[held] ** 2, firsts) for each in fits.values())
        errors = {
            family: np.exp(np.log(each + 1e-12).mean(axis=1))
            for family, each in zip(fits, squares, strict=True)
        }
        best = min(errors, key=lambda family: errors[family].sum())
        kept = {
            family: float(np.sqrt(each.sum() / errors["linear"].sum()))
            for family, each in errors.items()
            if not is_clearly_lower(errors[best], each)
        }
        member, residuals = fits[best]
        simulator = Simulator(self._log.rows, self._scales, _stacked([member]), self._layout)
        return (
            kept,
            self._missed(residuals, held, rng),
            responses.forecasts(simulator, self.design.rows[held], residuals[held]),
        )

    def member(self, family: Family, rng: np.random.Generator) -> Member:
        """From its own weighting of the blocks (Rubin's Bayesian bootstrap), and its own lags."""
        stopping.check()
        weights, most = rng.exponential(size=BLOCKS), len(self.design.reach.knots) - 1
        structures = {
            signal: each._replace(order=min(each.order + int(rng.integers(3)), most))
            for signal, each in self.structures.items()
        }
        regression = self._regression(structures, (weights / weights.mean())[self.design.blocks])
        return regression.fit(family, rng, drawn=True).member

    def _missed(self, residuals: np.ndarray, held: np.ndarray, rng: np.random.Generator) -> float:
        """By random features of the signals, their changes and the actions that are arriving. The
        simulator replays residuals as disturbances, which is wrong if they follow from those."""
        design, shares = self.design, [0.0]
        signals = design.inputs[:, : len(self._seen)][:, self._seen]
        now, before = signals[design.rows], signals[design.rows - 1]
        for errors, structure in zip(residuals.T, self.structures.values(), strict=True):
            arriving = (
                stem[design.rows - d]
                for stem, d in zip(self._stems.T, structure.dead_times, strict=True)
            )
            inputs = lags.standardized(np.column_stack([now, now - before, *arriving])).clip(-4, 4)
            weights = rng.normal(size=(inputs.shape[1], FEATURES)) / np.sqrt(inputs.shape[1])
            features = np.tanh(inputs @ weights + rng.normal(size=FEATURES))
            kept = features[~held]
            fitted = features[held] @ lags.solved(
                kept.T @ kept, kept.T @ errors[~held], 1e3 * len(kept)
            )
            shares.append(
                1 - np.sum((errors[held] - fitted) ** 2) / (errors[held] @ errors[held] + 1e-9)
            )
        return float(max(shares))

    def _chosen(self, stems: np.ndarray) -> dict[int, Structure]:
        affected = self._layout.affected
        chooser = Chooser(self.design, stems, np.array(affected))
        return {
            signal: chooser.choose(signal, tuple(sorted({signal, *self._inputs})))
            for signal in affected
        }

    def _regression(self, structures: dict[int, Structure], counts: np.ndarray) -> Regression:
        return Regression(self.design, structures, self.valve, self._stems, counts, self._seen)


def _usable(dataset: Dataset, baseline_rows: Formula | None) -> Log:
    name = mid_sentence(dataset.name)
    if (reason := why_no_plant(dataset)) is not None:
        raise InputError(
            f"No model of a plant can be fitted to {name}, since {reason}. Check the columns that "
            "are read with `tutelage inspect`, or learn from the log itself with --algo iql."
        )
    log = Log.of(dataset, baseline_rows)
    for fault in sensors.codes(log):
        raise InputError(fault)
    if spells := sensors.find_frozen(log):
        log = log.without(np.any([each.rows for each in spells], axis=0))
    if len(log.baseline) < MIN_STEPS // 2 or log.typical_length < MIN_LENGTH // 2:
        raise InputError(
            f"Too little of {name} is left without the rows in which a sensor is frozen. Leave "
            "that sensor out of the observations; `tutelage inspect` names it."
        )
    if baseline_rows is not None and (log.baseline & (log.rows.left > 0)).sum() < MIN_LENGTH:
        raise InputError(
            f"{baseline_rows.setting} holds in {log.baseline.sum():,} rows of {name}, too few to "
            f"judge its controller by. Check it: {baseline_rows.text}"
        )
    return log


def _affected(
    log: Log,
    settings: ModelSettings,
    setpoints: Bool[np.ndarray, " signals"],
    excited: excitation.Excitation,
) -> Bool[np.ndarray, " signals"]:
    """Where the log shows no effect at all, any signal may be affected."""
    possible = ~setpoints & (np.ptp(log.rows.signals, axis=0) > 0)
    possible[[number for number, _ in log.names.labels]] = False
    found = possible & (excited.affected | ~excited.enough.any())
    if (named := _marked(settings.exogenous, log, "exogenous")) is not None:
        observed = slice(log.names.observed)
        found[observed] = (possible & ~named)[observed]
    if not found.any():
        raise InputError(
            "No observation is left for the action to affect: all are constant, setpoints or "
            "exogenous. Add the controlled one, or correct model.exogenous and model.setpoints."
        )
    return np.asarray(found)


def _marked(given: list[str] | str | None, log: Log, key: str) -> np.ndarray | None:
    if given is None:
        return None
    names, marks = log.names.signals, np.zeros(len(log.names.signals), bool)
    for pattern in [given] if isinstance(given, str) else given:
        wanted = column_name(pattern, "observations").casefold()
        found = [name.casefold() == wanted for name in names]
        found = found if any(found) else [fnmatch.fnmatchcase(n.casefold(), wanted) for n in names]
        if not any(found):
            raise InputError(
                f"model.{key}: no observation is {pattern!r}. {suggest(pattern, names)}"
            )
        marks |= found
    return marks


def _stacked(members: Sequence[Member]) -> Member:
    """Without the lags that none of them uses."""

    def stack(parts: Sequence[Any]) -> list[np.ndarray]:
        return [np.stack(leaves) for leaves in zip(*parts, strict=True)]

    own, effect = stack([member[2:] for member in members])
    used = 1 + int(np.flatnonzero(own.any(axis=(0, 2, 3)) | effect.any(axis=(0, 2, 3)))[-1])
    return Member(
        Valve(*stack([member.valve for member in members])),
        Network(*stack([member.network for member in members])),
        own[:, :used],
        effect[:, :used],
    )
