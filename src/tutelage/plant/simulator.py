"""The simulator: a log, and models of how the plant would have differed under other actions.

It follows the log, and adds each signal's departure from it. So the log's own setpoints, weather
and unmeasured disturbances are replayed, and the logged actions give the log back exactly.

It takes NumPy's arrays or JAX's, so that the report, the environment, training and judging all
share one recursion.
"""

import functools
from collections.abc import Callable
from dataclasses import dataclass
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces
from jaxtyping import Float, Int

from tutelage.data.process.formula import Formula, Words
from tutelage.data.process.log import Names, Rows
from tutelage.plant.members import Member


class Scales(NamedTuple):
    mean: Float[Any, " signals"]
    spread: Float[Any, " signals"]
    lowest: Float[Any, " signals"]
    highest: Float[Any, " signals"]
    low: Float[Any, " actions"]
    high: Float[Any, " actions"]
    worst: Float[Any, ""]
    """The lowest reward."""

    @classmethod
    def of(cls, rows: Rows) -> "Scales":
        signals, actions = rows[:2]
        spread = np.where(np.ptp(signals, axis=0) > 0, signals.std(axis=0), 1)
        ranges = (f(each, axis=0) for each in (signals, actions) for f in (np.min, np.max))
        return cls(signals.mean(axis=0), spread, *ranges, np.array(rows.rewards.min()))  # type: ignore[call-arg]

    def of_signals(self, signals: Float[Any, "copies signals"]) -> Float[Any, "copies signals"]:
        return (signals - self.mean[None]) / self.spread[None]

    def of_actions(self, actions: Float[Any, "copies actions"]) -> Float[Any, "copies actions"]:
        span = self.high - self.low
        return (2 * actions - (self.low + self.high)[None]) / (span + (span == 0))[None]

    def beyond(
        self,
        signals: Float[Any, "copies signals"],
        actions: Float[Any, "copies actions"],
        xp: ModuleType,
    ) -> Float[Any, "copies signals+actions"]:
        """By how many standard deviations each lies outside the log's range. For an action, a
        quarter of its range counts as one."""
        span = self.highest - self.lowest
        of_signals = xp.abs(2 * signals - (self.lowest + self.highest)[None]) - span[None]
        of_actions = xp.abs(self.of_actions(actions)) - 1
        return xp.maximum(
            xp.concatenate([of_signals / 2 / self.spread[None], 2 * of_actions], 1), 0
        )

    @property
    def action_space(self) -> spaces.Box:
        return spaces.Box(self.low.astype(np.float32), self.high.astype(np.float32))


class Trajectory(NamedTuple):
    reward: Float[Any, "steps copies"]
    action: Float[Any, "steps copies actions"]
    signals: Float[Any, "steps copies signals"]
    """After each step."""


class State(NamedTuple):
    row: Int[Any, " copies"]
    signals: Float[Any, "copies signals"]
    before: Float[Any, "copies signals+actions"]
    """The row before, with its action."""
    stem: Float[Any, "copies actions"]
    logged_stem: Float[Any, "copies actions"]
    pending: Float[Any, "copies lags affected"]
    """What the past adds to the departures of the coming steps."""


@dataclass(frozen=True)
class Layout:
    """What a simulator has beside its arrays."""

    names: Names
    affected: tuple[int, ...]
    known: tuple[bool, ...]
    """For each action, whether the log shows its effect."""

    @functools.cached_property
    def formula(self) -> Formula | None:
        return None if self.names.formula is None else Formula(self.names.formula, "The reward")


@dataclass(frozen=True)
class Simulator:
    """Its arrays are NumPy's or JAX's. Each copy that it steps has a member of its own."""

    rows: Rows
    scales: Scales
    members: Member
    layout: Layout

    @property
    def usual_room(self) -> int:
        """The steps that are left to take from a typical row."""
        return int(np.median(self.rows.left[self.rows.left > 0]))

    def pick(self, numbers: Int[Any, " copies"]) -> Member:
        valve, network, own, effect = self.members
        parts = (type(part)(*(leaf[numbers] for leaf in part)) for part in (valve, network))
        return Member(*parts, own[numbers], effect[numbers])  # type: ignore[arg-type, call-arg]

    def start(self, rows: Int[Any, " copies"], xp: ModuleType) -> State:
        """As the log has the plant in these rows."""
        signals, before = self._logged(rows, xp)
        stem = self.scales.of_actions(before[:, signals.shape[1] :])
        pending = xp.zeros((len(rows), *self.members.own.shape[1:3]), stem.dtype)
        return State(rows, signals, before, stem, stem, pending)

    def step(
        self,
        members: Member,
        state: State,
        action: Float[Any, "copies actions"],
        xp: ModuleType,
        fixed: Callable[[Any], Any] = lambda value: value,
    ) -> State:
        """A copy at its stretch's end stays in that row. `fixed` goes to the Valve."""
        rows, scales, affected = self.rows, self.scales, np.array(self.layout.affected, int)
        asked, logged = map(scales.of_actions, (action, rows.actions[state.row]))
        stem = members.valve(state.stem, asked, xp, fixed)
        logged_stem = members.valve(state.logged_stem, logged, xp)
        now, then = map(scales.of_signals, (state.signals, rows.signals[state.row]))
        flow = members.network(stem, now, xp) - members.network(logged_stem, then, xp)
        pending = state.pending + xp.sum(members.effect * flow[:, None, None], axis=3)
        pending += xp.sum(members.own * (now - then)[:, None, None, affected], axis=3)

        row = state.row + (rows.left[state.row] > 0)
        spread = np.eye(len(self.layout.names.signals), dtype=np.float32)[affected]
        signals = rows.signals[row] + pending[:, 0] @ spread * scales.spread[None]
        span = scales.highest - scales.lowest  # Far outside the log, a model means nothing.
        signals = xp.clip(
            signals, (scales.lowest - 2 * span)[None], (scales.highest + 2 * span)[None]
        )
        pending = xp.concatenate([pending[:, 1:], 0 * pending[:, :1]], axis=1)
        before = xp.concatenate([state.signals, action], axis=1)
        return State(row, signals, before, stem, logged_stem, pending)

    def observe(self, state: State) -> Float[Any, "copies observed"]:
        return state.signals[:, : self.layout.names.observed]

    def reward(
        self, state: State, after: State, xp: ModuleType, **more: Any
    ) -> Float[Any, " copies"]:
        """Of the step between two states. A formula that reads the next action counts a step
        late, when that is known, and one that has no value gives the log's worst reward. `more`
        goes to the formula."""
        names, formula = self.layout.names, self.layout.formula
        assert formula is not None
        places, labels = dict(names.places), dict(names.labels)
        late = any(places[name] >= len(names.signals) for name in formula.following)
        pair = (state.before, after.before) if late else (after.before, after.signals)

        def columns(values: Any, wanted: Any) -> dict[str, Any]:
            found = {name: values[:, places[name]] for name in wanted}
            return found | {
                name: Words(found[name], labels[places[name]])
                for name in wanted
                if places[name] in labels
            }

        now, following = columns(pair[0], places), columns(pair[1], formula.following)
        reward = formula(now, following, xp, **more) + 0 * after.signals[:, 0]
        return xp.where(xp.isfinite(reward), reward, self.scales.worst)

    def logged_rewards(self) -> Float[np.ndarray, " rows"]:
        """By the simulator's own formula, so that any fault of that is the same for both sides."""
        rows = np.arange(len(self.rows.age))
        state, after = (
            State(r, *self._logged(r, np), *[None] * 3) for r in (rows, rows + (self.rows.left > 0))
        )
        return np.asarray(self.reward(state, after, np))

    def _logged(self, rows: Int[Any, " copies"], xp: ModuleType) -> tuple[Any, Any]:
        """A State's `signals` and `before`."""
        (signals, actions, *_), earlier = self.rows, rows - (self.rows.age[rows] > 0)
        return signals[rows], xp.concatenate([signals[earlier], actions[earlier]], axis=1)
