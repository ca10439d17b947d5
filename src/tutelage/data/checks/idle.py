"""Columns of the observation that show nothing but a sensor's jitter.

Each number of a vector is standardised, with two exceptions. One that varies by less than 1e-10, or
only by float32's rounding, counts as constant. And one that shows only a sensor's jitter stays
small, since a policy would otherwise react to where the sensor happens to rest. A number is taken
for jitter if all of these hold:

- It varies by less than a thousandth of its level, of its bounds or of its neighbours' variation.
- It does not move smoothly from step to step.
- It explains nothing of the actions or the rewards.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from gymnasium import spaces
from jaxtyping import Bool, Float

from tutelage.core import tree
from tutelage.core.actions import NO_BOUND, ActionCodec
from tutelage.core.conform import Layout
from tutelage.core.episode import Episode
from tutelage.core.form import is_vector

TINY = 1e-3
"""A column is suspect if it varies by less than this share of its level, of its declared range or
of its neighbours' variation. Units can do that too, so it must also prove to explain nothing."""

FEWEST_ROWS, MOST_ROWS, MOST_COLUMNS, MOST_SUSPECTS, FEATURES = 200, 4000, 1024, 32, 192


class Idle(NamedTuple):
    leaf: int
    column: int
    name: str
    deviation: float
    scale: float
    """The one to standardise by, at which its jitter is as small as it should be."""


def find(episodes: Sequence[Episode], layout: Layout, actions: ActionCodec) -> list[Idle]:
    vectors = [n for n, space in enumerate(layout.leaves) if is_vector(space)]
    sizes = [int(np.prod(layout.leaves[n].shape or ())) for n in vectors]
    if not 1 < sum(sizes) <= MOST_COLUMNS or episodes[0].actions is None:
        return []
    seen, after, results = _sample(episodes, layout, vectors, actions)
    if len(seen) < FEWEST_ROWS:
        return []
    deviation, ends = seen.std(axis=0), np.cumsum(sizes)
    pieces = zip(vectors, np.split(seen, ends[:-1], axis=1), strict=True)
    yardstick = np.concatenate([_yardstick(rows, layout.leaves[n]) for n, rows in pieces])
    varies = deviation > 1e-10 + 2e-7 * np.abs(seen.mean(axis=0))
    suspect = varies & (deviation < TINY * yardstick) & _does_not_travel(seen, after)
    if not suspect.any() or not (varies & ~suspect).any():
        return []
    standard = (seen - seen.mean(axis=0)) / np.where(varies, deviation, np.inf)
    found = []
    for column in _useless(standard, results, np.flatnonzero(suspect)[:MOST_SUSPECTS].tolist()):
        place = int(np.searchsorted(ends, column, side="right"))
        leaf, within = vectors[place], column - int(ends[place]) + sizes[place]
        name = f"{layout.labels[leaf]}[{within}]"
        found.append(Idle(leaf, within, name, float(deviation[column]), float(yardstick[column])))
    return found


def _sample(
    episodes: Sequence[Episode], layout: Layout, vectors: Sequence[int], actions: ActionCodec
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Evenly spread steps: the vectors, those of the next step, and what they might explain."""
    lengths = np.array([len(episode) for episode in episodes])
    steps = np.unique(np.linspace(0, lengths.sum() - 1, MOST_ROWS).astype(int))
    owners = np.searchsorted(lengths.cumsum(), steps, side="right")
    seen, after, done, rewards = [], [], [], []
    for number in np.unique(owners).tolist():
        episode = episodes[number]
        own = steps[owners == number] - lengths[:number].sum()
        leaves = layout.split(episode.observations)
        following = np.minimum(own + 1, len(leaves[0]) - 1)
        seen.append(np.hstack([leaves[n][own].reshape(len(own), -1) for n in vectors]))
        after.append(np.hstack([leaves[n][following].reshape(len(own), -1) for n in vectors]))
        done.append(tree.take(episode.actions, own))
        rewards.append(np.zeros(len(own)) if episode.rewards is None else episode.rewards[own])
    continuous, discrete = actions.separate(tree.concatenate(done))
    choices = [(column[:, None] == np.unique(column)[:64]) for column in discrete.T]
    results = np.column_stack([continuous, *choices, np.concatenate(rewards)]).astype(float)
    spread = results.std(axis=0)
    results = (results - results.mean(axis=0)) / np.where(spread > 0, spread, np.inf)
    return np.vstack(seen).astype(float), np.vstack(after).astype(float), results


def _yardstick(rows: Float[np.ndarray, "rows columns"], space: object) -> np.ndarray:
    assert isinstance(space, spaces.Box)
    reach = (space.high.astype(float) - space.low).ravel() / 2
    neighbours = np.median(rows.std(axis=0)) if rows.size else 0
    declared = np.where(reach < NO_BOUND, reach, 0)
    return np.asarray(np.maximum(np.abs(rows.mean(axis=0)), declared).clip(neighbours))


def _does_not_travel(
    seen: Float[np.ndarray, "rows columns"], after: Float[np.ndarray, "rows columns"]
) -> Bool[np.ndarray, " columns"]:
    """A column that moves does so step by step. One that does not stays where it has settled, or
    is drawn anew at each step."""
    change = np.square(after - seen).mean(axis=0)
    return np.asarray((change == 0) | (change > 0.5 * seen.var(axis=0)))


def _useless(
    inputs: Float[np.ndarray, "rows columns"],
    results: Float[np.ndarray, "rows results"],
    suspects: Sequence[int],
) -> list[int]:
    """Those that can be shuffled, one after another, at no cost to a regression on random
    features. Of two that tell the same, one therefore stays."""
    rng = np.random.default_rng(0)
    weights = rng.normal(size=(inputs.shape[1] + 1, FEATURES)) / np.sqrt(inputs.shape[1] + 1)

    def errors(x: np.ndarray) -> Float[np.ndarray, "rows results"]:
        x = np.column_stack([x, np.ones(len(x))])
        features = np.hstack([x, np.maximum(x @ weights, 0)])
        fitted, tested = features[::2], features[1::2]
        gram = fitted.T @ fitted + np.eye(features.shape[1])
        predicted = tested @ np.linalg.solve(gram, fitted.T @ results[::2])
        return np.asarray(np.square(predicted - results[1::2]))

    useless, before = [], errors(inputs)
    for column in suspects:
        shuffled = inputs.copy()
        shuffled[:, column] = rng.permutation(inputs[:, column])
        harm = (after := errors(shuffled)) - before
        if (harm.mean(axis=0) <= 3 * harm.std(axis=0) / np.sqrt(len(harm))).all():
            useless.append(column)
            inputs, before = shuffled, after
    return useless
