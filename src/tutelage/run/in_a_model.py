"""`--algo model`: fitting a plant's model, and sizing a policy by what the fit has found."""

import dataclasses
from pathlib import Path

import numpy as np

from tutelage.config.settings import Settings
from tutelage.core.errors import InputError
from tutelage.core.words import mid_sentence
from tutelage.data.checksums import of_episodes
from tutelage.data.dataset import Dataset
from tutelage.data.process.log import why_no_plant
from tutelage.data.process.stretch import is_process
from tutelage.plant import fitting, responses, storing, summary
from tutelage.plant.model import PlantModel
from tutelage.system.display import Display

WINDOW = 16

HORIZONS = 96, 320
"""The shortest and the longest rollouts in training."""

LARGEST_MOVE, SMALLEST_LIMIT = 0.999, 0.05
"""`max_step` is this quantile of the log's moves, but at least this share of the action's range."""


def suits(dataset: Dataset) -> bool:
    """Whether the plan takes a log with no environment for a plant's."""
    rewarded = dataset.returns is not None
    return rewarded and is_process(dataset) and why_no_plant(dataset) is None


def for_a_run(
    dataset: Dataset, settings: Settings, display: Display, stored: Path | None
) -> PlantModel:
    """A run that goes on has its model `stored`."""
    if dataset.returns is None:
        raise InputError(
            f"model learns from rewards, and {mid_sentence(dataset.name)} has none. Say what is "
            "good with data.options.reward_formula, or imitate the log as it is: --algo bc."
        )
    if "normalized" in (settings.action_units, dataset.action_units):
        raise InputError(
            "A model of a plant takes actions in the plant's own units. Convert the log first: "
            "tutelage convert SOURCE --env ID --action-units normalized --out DEST."
        )
    if stored is None:
        model = fitting.fit(dataset, settings.model, settings.estimate.rows, settings.seed)
        display.note("\n  ".join(summary.lines(summary.facts(model))))
        for doubt in summary.doubts(model):
            display.warn(doubt)
        return model
    if (model := storing.load(stored)).findings.checksum != of_episodes(dataset):
        raise InputError(
            f"The model of {stored} was fitted to other data. To go on with this data, train a new "
            "run with --init."
        )
    return model


def sized(settings: Settings, model: PlantModel, display: Display) -> Settings:
    """The policy sees the actions that are still on their way, and moves no faster than the log
    has seen the plant take. One that `init` names stays as it is."""
    simulator, scales = model.simulator, model.simulator.scales
    time = responses.response_time(simulator)
    dead_time = max(max(each) for each in model.findings.dead_times) * all(simulator.layout.known)
    learner = {"horizon": int(np.clip(6 * time, *HORIZONS))} | settings.learner
    moves = np.abs(np.diff(simulator.rows.actions, axis=0))[simulator.rows.age[1:] > 0]
    largest = np.maximum(
        np.quantile(moves, LARGEST_MOVE, axis=0), SMALLEST_LIMIT * (scales.high - scales.low)
    )
    speeds = zip(largest, model.findings.speeds, strict=True)
    limits = [float(f"{min(move, speed or move):.2g}") or 1.0 for move, speed in speeds]
    policy = {
        "head": "move",
        "window": WINDOW,
        "past_actions": min(WINDOW + dead_time, 64),
        "max_step": limits if limits[1:] else limits[0],
    }
    policy = settings.policy if settings.init is not None else policy | settings.policy
    if settings.init is None and "max_step" not in settings.policy:
        display.note(
            f"An action changes by at most {policy['max_step']} in a step, going by the moves "
            "in the log. Set policy.max_step to change that."
        )
    return dataclasses.replace(settings, learner=learner, policy=policy)
