"""Whether a log holds actions like a policy's, in states like those where it would take them."""

import numpy as np
from jaxtyping import Float

from tutelage.core.batch import Action

PROBES = 500
NEIGHBOURS = 20
MAX_NUMBERS = 2**24
"""Of the features that are searched for neighbours."""

NEAR = 0.3
"""The root mean square distance within which continuous actions are alike; bounds are ±1."""


def sample_rows(rows: int, width: int, seed: int) -> np.ndarray:
    """The rows to search, in random order."""
    count = min(rows, 50_000, max(PROBES, MAX_NUMBERS // max(width, 1)))
    return np.random.default_rng([seed, 9]).choice(rows, count, replace=False)


def coverage(features: Float[np.ndarray, "rows width"], logged: Action, chosen: Action) -> float:
    """The share of states in which one of the nearest logged steps acts much as the policy does."""
    probes, count = features[:PROBES], min(NEIGHBOURS, len(features))
    distances = np.vecdot(features, features)[None] - 2 * probes @ features.T
    np.fill_diagonal(distances, -np.inf)
    nearest = np.argpartition(distances, count - 1, axis=1)[:, :count]
    gaps = logged.continuous[nearest] - chosen.continuous[:PROBES, None]
    close = np.vecdot(gaps, gaps) <= NEAR**2 * gaps.shape[-1]
    same = (logged.discrete[nearest] == chosen.discrete[:PROBES, None]).all(axis=-1)
    return float((close & same).any(axis=1).mean())
