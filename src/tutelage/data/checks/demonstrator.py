"""How a demonstrator acts, measured by quick regressions on steps that they were not fitted to.

A program maps each observation to an action, perhaps with noise that is drawn afresh at each
step. A person follows an intention that the observation does not show, so whatever predicts their
actions from one observation errs in the same direction for many steps on end.
"""

import math
from collections.abc import Callable, Sequence
from functools import cached_property

import numpy as np
from jaxtyping import Bool, Float

from tutelage.core import tree
from tutelage.core.actions import ActionCodec
from tutelage.core.conform import Layout
from tutelage.core.episode import Episode
from tutelage.core.tree import Tree
from tutelage.data.checks.pauses import idle_start

Columns = Float[np.ndarray, "rows columns"]

MOST_ROWS, MOST_EPISODES, MOST_COLUMNS, LONGEST_PIECE = 12_000, 1000, 256, 600
"""Limits on the sample that is measured."""

FEATURES, RIDGES = 384, (1e-3, 1e-1)

ONE_IN, STRETCH = 4, 50
"""One episode in so many is held out or, if there are few, one stretch of so many steps."""

LAGS = (1, 2, 3, 4)

PERSISTENT = 0.2
"""The share of an error that must last over those lags for it to count as an intention."""

UNEXPLAINED = 1 / 3
"""A nonlinear fit to a program's actions leaves less than this share of a linear one's error."""


class Demonstrator:
    """Errors are shares of the actions' variance, with each discrete choice one-hot."""

    def __init__(self, episodes: Sequence[Episode], layout: Layout, codec: ActionCodec) -> None:
        self._layout, self._codec, self._pieces = layout, codec, _sample(episodes)
        lengths = [steps.stop - steps.start for _, steps in self._pieces]
        self._owner = np.repeat(np.arange(len(lengths)), lengths)
        self._rows = np.arange(len(self._owner))
        self._first = (np.cumsum(lengths) - lengths)[self._owner]
        group = self._owner if len(lengths) >= 2 * ONE_IN else self._rows // STRETCH
        self._held: Bool[np.ndarray, " rows"] = group % ONE_IN == ONE_IN - 1

        taken = tree.concatenate([tree.take(e.actions, steps) for e, steps in self._pieces])
        self._choices = [np.unique(c)[:MOST_COLUMNS] for c in codec.separate(taken).discrete.T]
        numbers = self._numbers(taken)
        variance = numbers.var(axis=0)
        start = codec.dimensions
        for choices in self._choices:  # A branch weighs as much as a continuous action.
            variance[start : start + len(choices)] = variance[start : start + len(choices)].sum()
            start += len(choices)
        self._scale = np.sqrt(np.where(variance > 0, variance, np.inf))
        self._actions = (numbers - numbers.mean(axis=0)) / self._scale

    @property
    def is_measurable(self) -> bool:
        followed = self._held & (self._rows >= self._first + max(LAGS))
        return bool(followed.sum() >= STRETCH and self._actions.any())

    @property
    def is_unexplained(self) -> bool:
        """Whether the actions are far from any function of the observation."""
        return self._is_large(self._errors[self._held])

    def has_intentions(self) -> bool:
        """Whether the errors are large, and persist beyond what the episode's quality explains. In
        a log of several programs, good and bad episodes act differently in the same situation."""
        if not self.is_unexplained:
            return False
        share = _persistence(self._errors[self._held], self._first[self._held])
        return share >= PERSISTENT and share - max(self._gain_from_returns(), 0) >= PERSISTENT

    def persistence_of(
        self, episodes: Sequence[Episode], predict: Callable[[Episode], Tree]
    ) -> float | None:
        """How much of some other predictor's errors persists, if they are large and do. It
        gives an episode's actions in the units in which they were recorded."""
        errors, owners = [], []
        for number, (episode, steps) in enumerate(_sample(episodes)):
            taken, found = (tree.take(a, steps) for a in (episode.actions, predict(episode)))
            errors.append((self._numbers(taken) - self._numbers(found)) / self._scale)
            owners += [number] * len(errors[-1])
        share = _persistence(np.vstack(errors), np.array(owners))
        return share if share >= PERSISTENT and self._is_large(np.vstack(errors)) else None

    def gain_from_motion(self, ahead: int) -> float:
        """The share of the error in so many coming actions that goes once the observation's last
        change is known."""
        last = np.searchsorted(self._owner, self._owner, side="right") - 1
        coming = np.hstack([self._actions[np.minimum(self._rows + n, last)] for n in range(ahead)])
        change = self._seen - self._seen[np.maximum(self._rows - 1, self._first)]
        informed = np.hstack([self._seen, _standardized(change)])
        return _gain(*(self._fit(x, wanted=coming)[self._held] for x in (self._seen, informed)))

    def correlation_of_actions(self, lag: int) -> float:
        """The correlation between actions that are `lag` steps apart."""
        return _correlation(self._actions, self._owner, lag)

    @cached_property
    def _seen(self) -> Columns:
        def flat(episode: Episode, steps: slice) -> Columns:
            leaves = self._layout.split(tree.take(episode.observations, steps))
            columns = np.hstack([leaf.reshape(len(leaf), leaf[0].size) for leaf in leaves])
            return columns[:, :: max(1, math.ceil(columns.shape[1] / MOST_COLUMNS))].astype(float)

        return _standardized(np.vstack([flat(*piece) for piece in self._pieces]))

    @cached_property
    def _errors(self) -> Columns:
        return self._fit(self._seen)

    @cached_property
    def _linear_error(self) -> float:
        return _size(self._fit(self._seen, features=0)[self._held])

    def _is_large(self, errors: Columns) -> bool:
        """A linear program leaves nothing but rounding and the bias of the ridge."""
        return _size(errors) > max(UNEXPLAINED * self._linear_error, 1e-4 * _size(self._actions))

    def _gain_from_returns(self) -> float:
        rewards = [episode.rewards for episode, _ in self._pieces if episode.rewards is not None]
        if len(rewards) < len(self._pieces):
            return 0.0
        returns = _standardized(np.array([[each.sum(), each.mean()] for each in rewards], float))
        informed = self._fit(np.hstack([self._seen, returns[self._owner]]))
        return _gain(self._errors[self._held], informed[self._held])

    def _fit(
        self, inputs: Columns, features: int = FEATURES, wanted: Columns | None = None
    ) -> Columns:
        """The errors of a ridge regression on the inputs and on random rectified features. It
        predicts the actions, unless something else is `wanted`."""
        y = self._actions if wanted is None else wanted
        rng, width = np.random.default_rng(1), inputs.shape[1]
        weights = rng.normal(size=(width, features)) / math.sqrt(max(width, 1))
        rectified = np.maximum(inputs @ weights + rng.normal(size=features), 0)
        x = np.hstack([inputs, rectified, np.ones((len(inputs), 1))])
        fitted = x[~self._held]
        gram, moment = fitted.T @ fitted, fitted.T @ y[~self._held]
        penalties = (ridge * len(fitted) * np.eye(len(gram)) for ridge in RIDGES)
        errors = (y - x @ np.linalg.solve(gram + each, moment) for each in penalties)
        best: Columns = min(errors, key=lambda each: _size(each[self._held]))
        return best

    def _numbers(self, actions: Tree) -> Columns:
        continuous, discrete = self._codec.separate(actions)
        pairs = zip(discrete.T, self._choices, strict=True)
        return np.hstack([continuous, *(column[:, None] == each[None] for column, each in pairs)])


def _sample(episodes: Sequence[Episode]) -> list[tuple[Episode, slice]]:
    """Some episodes, each with the steps of it that are measured."""
    rng, pieces, rows = np.random.default_rng(0), [], 0
    longest = max(LONGEST_PIECE, MOST_ROWS // len(episodes))
    for number in rng.permutation(len(episodes))[:MOST_EPISODES].tolist():
        start, end = idle_start(episodes[number]), len(episodes[number])
        start += int(rng.integers(max(1, end - start - longest + 1)))
        steps = slice(start, min(end, start + longest))
        pieces.append((episodes[number], steps))
        if (rows := rows + steps.stop - start) >= MOST_ROWS:
            break
    return pieces


def _persistence(errors: Columns, owners: np.ndarray) -> float:
    return float(np.mean([_correlation(errors, owners, lag) for lag in LAGS]))


def _correlation(values: Columns, owners: np.ndarray, lag: int) -> float:
    """About zero, over all columns, and of rows that lie so far apart in one episode."""
    rows = np.flatnonzero(owners[:-lag] == owners[lag:])
    these, those = values[rows], values[rows + lag]
    size = math.sqrt(np.square(these).sum() * np.square(those).sum())
    return float((these * those).sum() / size) if size else 0.0


def _gain(before: Columns, after: Columns) -> float:
    return 1 - _size(after) / _size(before) if before.any() else 0.0


def _size(errors: Columns) -> float:
    return float(np.square(errors).sum(axis=1).mean())


def _standardized(values: Columns) -> Columns:
    deviation = values.std(axis=0)
    return np.asarray((values - values.mean(axis=0)) / np.where(deviation > 0, deviation, 1))
