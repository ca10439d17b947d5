"""A fitted model of a plant, with what was found out in fitting it."""

import os
from dataclasses import dataclass, replace
from typing import Annotated, Any, NamedTuple

import numpy as np
from jaxtyping import Bool, Float
from msgspec import Meta

from tutelage.data.process.log import ages
from tutelage.plant.simulator import Simulator

BLOCKS = 150, 1000
"""The shortest and the longest block of consecutive rows that is kept for judging."""

FILE, REPORT = "plant-model.safetensors", "plant-model.html"


def is_model(folder: object) -> bool:
    """Whether it names a folder that holds a model, as a run of `--algo model` does too."""
    named = isinstance(folder, str | os.PathLike)
    return named and os.path.isfile(os.path.join(str(folder), FILE))  # noqa: PTH113, PTH118


@dataclass(frozen=True)
class ModelSettings:
    exogenous: list[str] | str | None = None
    """The observations that the action does not affect, by name or pattern. They are replayed from
    the log. None finds them from the log."""
    setpoints: list[str] | str | None = None
    """The observations that act on the plant only through its controller. None takes those that
    another signal follows, if they move in steps or are named like a setpoint."""
    members: Annotated[int, Meta(ge=3, le=64)] = 8
    """How many models are in the ensemble that a policy is trained in. A second ensemble of the
    same size judges it."""


@dataclass(frozen=True)
class Findings:
    checksum: int
    """Of the episodes that it was fitted to."""
    steps: int
    setpoints: tuple[int, ...]
    own_shares: tuple[float, ...]
    """For each action, the share of its moves that feedback does not explain."""
    dead_times: tuple[tuple[int, ...], ...]
    """From each action (a column) to each affected signal (a row), in steps."""
    lags: tuple[int, ...]
    families: dict[str, float]
    """For each family in the ensemble, its held-out one-step error over the linear family's."""
    missed: float
    """The share of the held-out errors' variance that another nonlinear regression explains."""
    stiction: tuple[float, ...]
    speeds: tuple[float | None, ...]
    """For each action and in its units: how far it must move before its valve does, and how far
    that travels in a step, if it is slow."""
    reward_share: float | None
    """What a fitted formula explains of the rewards' variance. None for the user's own."""
    modes: dict[str, tuple[str, ...]]
    """The log's columns that hold a few words, the commonest first."""


class Forecasts(NamedTuple):
    """Of the affected signals on held-out stretches, given the actions and the other signals."""

    error: Float[np.ndarray, "horizons affected"]
    still_error: Float[np.ndarray, "horizons affected"]
    """The root mean square error of the model, and that of expecting no change."""
    rows: Float[np.ndarray, " samples"]
    predicted: Float[np.ndarray, "samples horizons affected"]
    """Some of the forecasts, and the rows that they start from."""


@dataclass(frozen=True)
class PlantModel:
    """Half of its members and two thirds of its log are to train in, and the rest to judge in.

    A policy can learn the disturbances of the rows that it trains on by heart, and would then seem
    to foresee them.
    """

    simulator: Simulator
    baseline: Bool[np.ndarray, " rows"]
    findings: Findings
    forecasts: Forecasts

    @property
    def training(self) -> Simulator:
        return self._part(judging=False)

    @property
    def judging(self) -> Simulator:
        return self._part(judging=True)

    def _part(self, judging: bool) -> Simulator:
        """No step is left to take in the other rows."""
        simulator, rows = self.simulator, self.simulator.rows
        block = int(np.clip(len(rows.age) // 24, *BLOCKS))
        ours = (np.arange(len(rows.age)) // block % 3 == 1) == judging
        left = ours * ages((rows.age > 0) & ours & np.roll(ours, 1))[1]
        numbers: Any = np.array_split(np.arange(len(simulator.members.own)), 2)[judging]
        return replace(simulator, rows=rows._replace(left=left), members=simulator.pick(numbers))
