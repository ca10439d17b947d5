"""Writing an npz file with D4RL's keys.

**`d4rl_npz`** has D4RL's keys. It holds no spaces, units, masks, log-probabilities, or names of
actions or columns. Structured observations are flattened, and structured actions are refused.
Rewards are kept only if every episode has them, and so are final observations.
"""

import math
from pathlib import Path
from typing import Any

import numpy as np
from jaxtyping import Shaped

from tutelage.core import tree
from tutelage.core.errors import InputError
from tutelage.core.tree import Tree
from tutelage.data import limits
from tutelage.data.dataset import Dataset
from tutelage.data.formats.common import not_kept

TARGET = "D4RL's npz"


def write(dataset: Dataset, out: Path) -> list[str]:
    """Write one file at `out`, and say what it could not hold."""
    first = dataset[0]
    if isinstance(first.actions, dict | tuple):
        raise InputError(
            f"{dataset.name} has actions of several parts, but {TARGET} holds one array of them. "
            "Choose the format tutelage or minari."
        )
    notes = [*not_kept.extras(dataset, TARGET), f"{TARGET} holds no spaces, bounds or environment."]
    notes += not_kept.names(dataset, TARGET)
    seen = [_flat(episode.observations) for episode in dataset]
    if not isinstance(first.observations, np.ndarray):
        notes.append(f"Observations were flattened into columns: {_columns(first.observations)}.")
    pairs = list(zip(seen, map(len, dataset), strict=True))
    arrays: dict[str, Any] = {"observations": np.concatenate([rows[:n] for rows, n in pairs])}
    lacking = sum(not episode.has_final_observation for episode in dataset)
    if not lacking:
        arrays["next_observations"] = np.concatenate([rows[1:] for rows in seen])
    elif lacking < len(dataset):
        notes.append(
            f"{lacking} of {len(dataset)} episodes have no final observation, so those of the "
            "others were left out with next_observations."
        )
    if first.actions is not None:
        arrays["actions"] = np.concatenate([episode.actions for episode in dataset])
    rewards = [episode.rewards for episode in dataset if episode.rewards is not None]
    if len(rewards) == len(dataset):
        arrays["rewards"] = np.concatenate(rewards)
    elif first.actions is None and lacking:
        raise InputError(
            f"{dataset.name} has no actions, and only some of its episodes have rewards and a "
            "final observation, which one npz cannot hold. Choose the format tutelage."
        )
    else:
        notes.append(
            f"{len(dataset) - len(rewards)} of {len(dataset)} episodes have no rewards, so the "
            "file has none, although D4RL's own loader needs them."
        )
    ends = np.cumsum([len(episode) for episode in dataset]) - 1
    arrays["terminals"], arrays["timeouts"] = np.zeros((2, dataset.steps), bool)
    arrays["terminals"][ends] = [episode.terminated for episode in dataset]
    arrays["timeouts"][ends] = [e.truncated or not e.terminated for e in dataset]
    if sum(array.nbytes for array in arrays.values()) > limits.MAX_UNPACKED_BYTES:
        raise InputError(
            f"{dataset.name} needs more than the {limits.MAX_UNPACKED_BYTES:,} bytes that are read "
            "from one npz. Choose the format tutelage or minari."
        )
    with out.open("xb") as opened:  # Given a name, NumPy would add a suffix to it.
        np.savez(opened, **arrays)
    return notes


def _flat(observations: Tree) -> Shaped[np.ndarray, "rows ..."]:
    if isinstance(observations, np.ndarray):
        return observations
    return np.hstack([leaf.reshape(len(leaf), _width(leaf)) for leaf in tree.leaves(observations)])


def _width(leaf: Shaped[np.ndarray, "rows ..."]) -> int:
    return math.prod(leaf.shape[1:])


def _columns(observations: Tree) -> str:
    parts = tree.walk(observations)
    return ", then ".join(f"{_width(leaf)} for {tree.label('', place)}" for place, leaf in parts)
