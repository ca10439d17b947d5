"""A process's log as one table of signals, with the marks of where its stretches begin and end."""

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces
from jaxtyping import Bool, Float, Int

from tutelage.core.words import mid_sentence
from tutelage.data.dataset import Dataset
from tutelage.data.process.formula import Formula, Words
from tutelage.data.process.stretch import Stretch, holds, numbers_of, origin_of

MIN_STEPS, MIN_LENGTH = 1000, 40
"""The fewest steps of a log that can be modelled, and of the stretch around its typical step."""

MAX_SIGNALS, MAX_ACTIONS = 24, 6


class Rows(NamedTuple):
    """A stretch's last row has no reward, and repeats the action before it."""

    signals: Float[Any, "rows signals"]
    actions: Float[Any, "rows actions"]
    rewards: Float[Any, " rows"]
    age: Int[Any, " rows"]
    left: Int[Any, " rows"]
    """How many rows of its stretch lie before each row, and how many after it."""


@dataclass(frozen=True)
class Names:
    signals: tuple[str, ...]
    """The observations, and then any other columns that the reward's formula reads."""
    observed: int
    actions: tuple[str, ...]
    period: float | None = None
    formula: str | None = None
    places: tuple[tuple[str, int], ...] = ()
    """Where each of the formula's columns stands among the signals, followed by the actions."""
    labels: tuple[tuple[int, tuple[str, ...]], ...] = ()
    """The signals that hold text, each with its words."""


@dataclass(frozen=True)
class Log:
    rows: Rows
    names: Names
    baseline: Bool[np.ndarray, " rows"]
    """The rows on which the incumbent is judged."""

    @classmethod
    def of(cls, dataset: Dataset, baseline_rows: Formula | None = None) -> "Log":
        """The Dataset must be one that `why_no_plant` has nothing against."""
        signals, actions, rewards = [], [], []
        for episode in dataset:
            rows = len(episode.observations)
            signals.append(episode.observations)
            actions.append(episode.actions[np.arange(rows).clip(max=len(episode) - 1)])
            earned = np.zeros(0) if episode.rewards is None else episode.rewards[: rows - 1]
            rewards.append(np.pad(earned, (0, rows - len(earned))))
        continued = np.concatenate([np.arange(len(each)) > 0 for each in signals])
        joined = (np.concatenate(each, dtype=float) for each in (signals, actions, rewards))
        table = Rows(*joined, *ages(continued))  # type: ignore[call-arg]
        origin = origin_of(dataset[0])
        names = Names(
            _names(dataset, "observations", table.signals.shape[1]),
            table.signals.shape[1],
            _names(dataset, "actions", table.actions.shape[1]),
            None if origin is None else origin.period,
        )
        log = cls(table, names, np.ones(len(continued), bool))
        if baseline_rows is not None:
            wanted = holds(baseline_rows, log._columns(dataset, baseline_rows), len(continued))
            log = dataclasses.replace(log, baseline=wanted)
        formulas = {each and each.reward and each.reward.text for each in map(origin_of, dataset)}
        if origin is None or origin.reward is None or len(formulas) > 1:
            return log
        return log._with_formula(origin.reward, log._columns(dataset, origin.reward))

    def without(self, unwanted: Bool[np.ndarray, " rows"]) -> "Log":
        """Cut at these rows."""
        continued = (self.rows.age > 0) & ~np.append(False, unwanted[:-1])
        kept = Rows(*(column[~unwanted] for column in self.rows))
        age, left = ages(continued[~unwanted])
        return Log(kept._replace(age=age, left=left), self.names, self.baseline[~unwanted])

    @property
    def typical_length(self) -> int:
        """Of the stretch that a row lies in."""
        return int(np.median(self.rows.age + self.rows.left)) if len(self.baseline) else 0

    def _columns(self, dataset: Dataset, formula: Formula) -> dict[str, Any]:
        """From the tables that the log was read from, or else among its own columns."""
        if all(isinstance(episode, Stretch) and episode.origin for episode in dataset):
            tables = {id(o): o.tags.of(formula) for o in map(origin_of, dataset) if o}
            parts = [(tables[id(e.origin)], e.rows) for e in dataset if isinstance(e, Stretch)]
            return {
                name: _joined([(table[name], rows) for table, rows in parts])
                for name in formula.columns
            }
        known = (*self.names.signals, *self.names.actions)
        for name in set(formula.columns).difference(known):
            raise formula.unknown(name, known, mid_sentence(dataset.name))
        values = np.hstack(self.rows[:2])
        return {name: values[:, known.index(name)] for name in formula.columns}

    def _with_formula(self, formula: Formula, columns: dict[str, Any]) -> "Log":
        """A column is known by its values, whatever the observations call it."""
        rows, names = self.rows, self.names
        steps = rows.left > 0

        def place(values: np.ndarray, among: np.ndarray) -> int | None:
            same = np.all(among[steps] == values[steps, None], axis=0)
            return int(same.argmax()) if same.any() else None

        for name, column in columns.items():
            values = numbers_of(column)
            if place(values, np.hstack(rows[:2])) is None:
                if isinstance(column, Words):
                    labels = (*names.labels, (len(names.signals), column.labels))
                    names = dataclasses.replace(names, labels=labels)
                values = np.where(np.isnan(values), np.roll(values, 1), values)
                rows = rows._replace(signals=np.column_stack([rows.signals, np.nan_to_num(values)]))
                names = dataclasses.replace(names, signals=(*names.signals, name))
        every = np.hstack(rows[:2])
        places = {name: place(numbers_of(column), every) for name, column in columns.items()}
        found = tuple((name, at) for name, at in places.items() if at is not None)
        if len(found) < len(places):
            return self
        names = dataclasses.replace(names, formula=formula.text, places=found)
        return Log(rows, names, self.baseline)


def ages(continued: Bool[np.ndarray, " rows"]) -> tuple[Int[np.ndarray, " rows"], np.ndarray]:
    """As Rows has them, from which rows continue the one before."""
    starts = np.flatnonzero(~continued | (np.arange(len(continued)) == 0))
    lengths = np.diff(starts, append=len(continued))
    age = np.arange(len(continued)) - np.repeat(starts, lengths)
    return age.astype(np.int32), (np.repeat(lengths, lengths) - 1 - age).astype(np.int32)


def why_no_plant(dataset: Dataset) -> str | None:
    """Why no model of a plant can be fitted to it, if none can."""
    seen, done = dataset.observation_space, dataset.action_space
    if done is None:
        return "it has no actions"
    if not (isinstance(seen, spaces.Box) and len(seen.shape) == 1):
        return "its observations are not one vector of numbers"
    if not (isinstance(done, spaces.Box) and len(done.shape) == 1):
        return "its actions are not one vector of continuous numbers"
    if seen.shape[0] > MAX_SIGNALS or done.shape[0] > MAX_ACTIONS:
        return f"it has more than {MAX_SIGNALS} observations or {MAX_ACTIONS} actions"
    if any(episode.terminated for episode in dataset):
        return "some of its episodes terminate, whereas a process goes on"
    if dataset.steps < MIN_STEPS:
        return f"it has fewer than {MIN_STEPS:,} steps"
    lengths = [len(episode) for episode in dataset]
    if np.median(np.repeat(lengths, lengths)) < MIN_LENGTH:
        return (
            f"most of its steps lie in stretches of fewer than {MIN_LENGTH}, which "
            "data.options.missing=hold may fix"
        )
    return None


def _names(dataset: Dataset, field: str, width: int) -> tuple[str, ...]:
    unnamed = [f"{'obs' if field == 'observations' else 'action'}_{n}" for n in range(width)]
    return tuple(dataset.columns.get(field, unnamed))


def _joined(parts: Sequence[tuple[Any, slice]]) -> Any:
    """Rows of one column from several tables, each of which numbers its words in its own way."""
    if not all(isinstance(column, Words) for column, _ in parts):
        return np.concatenate([numbers_of(column)[rows] for column, rows in parts])
    labels = tuple(dict.fromkeys(label for column, _ in parts for label in column.labels))
    places = {label: number for number, label in enumerate(labels)}

    def renumbered(column: Words, rows: slice) -> np.ndarray:
        numbers = np.array([*(places[label] for label in column.labels), np.nan])
        return np.asarray(numbers[np.nan_to_num(column.codes[rows], nan=-1).astype(int)])

    return Words(np.concatenate([renumbered(*part) for part in parts]), labels)
