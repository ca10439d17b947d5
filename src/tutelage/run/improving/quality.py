"""Whether some demonstrations are much better than others."""

import itertools

import numpy as np
from jaxtyping import Float

from tutelage.core import tree
from tutelage.core.episode import Episode
from tutelage.data.dataset import Dataset, facts
from tutelage.maths.statistics import Moments

ENDING = 5
"""The steps whose rewards tell how an episode began or ended."""

NEGLIGIBLE = 0.25
"""A spread of returns, as a share of their mean, that is not worth telling episodes apart for."""

MOST_EPISODES, MOST_COLUMNS = 1000, 256

RIDGES = 0.01, 0.3, 3.0


def unevenness(dataset: Dataset) -> str | None:
    """Why a log is of mixed quality, if it is, and is large enough for critics to learn from."""
    returns = dataset.returns
    if returns is None or len(dataset) < 20 or dataset.steps < 5000 or not _is_uneven(dataset):
        return None
    return (
        f"its returns are uneven ({returns.mean():.4g} on average, and {returns.max():.4g} at best)"
    )


def many_fail(dataset: Dataset) -> bool:
    """Whether over a quarter of the episodes end less than a quarter of the way from the usual
    first rewards to the best last ones."""
    rewards = [episode.rewards for episode in dataset if episode.rewards is not None]
    first = np.median([each[:ENDING].mean() for each in rewards])
    last = np.array([each[-ENDING:].mean() for each in rewards])
    return bool(np.mean(last - first < (last.max() - first) / 4) > 1 / 4)


def better_part(dataset: Dataset) -> Dataset | None:
    """The episodes above the mean, if returns are uneven. Imitating the failures too would hold
    a learner at their level."""
    if (returns := dataset.returns) is None or not _is_uneven(dataset):
        return None
    return Dataset(itertools.compress(dataset, returns > returns.mean()), **facts(dataset))


def _is_uneven(dataset: Dataset) -> bool:
    """Whether luck in the start explains clearly the lesser part of how returns differ. Each is
    predicted from its first observation, by a ridge regression on the other episodes."""
    returns = dataset.returns
    if returns is None or not 2 <= len(dataset) <= dataset.steps / 2:
        return False
    numbers = np.random.default_rng(0).permutation(len(dataset))[:MOST_EPISODES]
    starts = np.array([_start(dataset[number]) for number in numbers.tolist()])
    starts = (starts - starts.mean(axis=0)) / Moments.empty(starts.shape[1:]).add(starts).scale
    left = min(np.mean(_errors(starts, returns[numbers], ridge) ** 2) for ridge in RIDGES)
    variance = returns[numbers].var()
    # A few episodes cannot show what their starts explain, so those get the benefit of the doubt.
    explained = max(0.0, variance - left) + variance / len(numbers) ** 0.5
    return bool(variance - 2 * explained > (NEGLIGIBLE * returns.mean()) ** 2)


def _start(episode: Episode) -> Float[np.ndarray, " numbers"]:
    leaves = tree.leaves(tree.take(episode.observations, slice(1)))
    numbers = np.concatenate([np.ravel(leaf) for leaf in leaves], dtype=float)
    return numbers[:: len(numbers) // MOST_COLUMNS + 1]


def _errors(
    starts: Float[np.ndarray, "episodes numbers"],
    returns: Float[np.ndarray, " episodes"],
    ridge: float,
) -> Float[np.ndarray, " episodes"]:
    """The leave-one-out errors, in closed form. The starts are centred."""
    count, width = starts.shape
    inverse = np.linalg.solve(starts.T @ starts + ridge * count * np.eye(width), starts.T)
    leverage, gaps = (starts * inverse.T).sum(axis=1) + 1 / count, returns - returns.mean()
    errors: np.ndarray = (gaps - starts @ (inverse @ gaps)) / (1 - leverage)
    return errors
