"""The stretch at an episode's start in which the demonstrator has not yet begun.

A policy cannot see how long it has waited. If most steps at the start say to stay, it stays.
"""

import math

import numpy as np
from jaxtyping import Float

from tutelage.core import tree
from tutelage.core.episode import Episode
from tutelage.core.tree import Tree

SHORTEST = 8
"""A wait of fewer steps does no harm."""

STILL, JITTER = 0.02, 6
"""A number counts as unchanged within this share of its range over the episode, or within so many
times its jitter while waiting."""

MOST_COLUMNS = 1024


def idle_start(episode: Episode) -> int:
    """How many steps pass before the action first changes, if the observation stays as it is too.

    Waiting for something to happen is not idle, nor is an episode in which nothing is ever done.
    """
    if episode.actions is None or len(episode) <= SHORTEST + 1:
        return 0
    done = _columns(episode.actions, len(episode))
    if (np.ptp(done[:SHORTEST], axis=0) > np.ptp(done, axis=0) / 2).all():
        return 0  # As in most episodes, and at a fraction of the cost.
    away, jitter = np.abs(done - np.median(done[:SHORTEST], axis=0)), _jitter(done[:SHORTEST])
    moving = int((away > _room(done, jitter)).any(axis=1).argmax())
    # A movement begins gently, some steps before it is beyond doubt.
    resting = np.flatnonzero((away[:moving] <= JITTER / 2 * jitter).all(axis=1))
    if not len(resting) or (begins := int(resting[-1]) + 1) <= SHORTEST:
        return 0
    seen = _columns(episode.observations, len(episode))
    strays = (np.abs(seen - seen[begins]) > _room(seen, _jitter(seen[:begins]))).any(axis=1)
    # A scene may take the first few steps to come to rest. And if nothing ever stands out from the
    # jitter, that is all there is to see, and so it is what the demonstrator was watching.
    return begins if strays[begins:].any() and not strays[begins // 4 : begins].any() else 0


def _jitter(waiting: Float[np.ndarray, "steps columns"]) -> Float[np.ndarray, " columns"]:
    """Whatever moves steadily, as a rolling ball or a clock does, has none."""
    return np.asarray(np.median(np.abs(np.diff(waiting, 2, axis=0)), axis=0))


def _room(
    values: Float[np.ndarray, "steps columns"], jitter: Float[np.ndarray, " columns"]
) -> Float[np.ndarray, " columns"]:
    return np.asarray(np.maximum(STILL * np.ptp(values, axis=0), JITTER * jitter))


def _columns(values: Tree, steps: int) -> Float[np.ndarray, "steps columns"]:
    flat = [leaf[:steps].reshape(steps, -1) for leaf in tree.leaves(values)]
    strides = [max(1, math.ceil(leaf.shape[1] / MOST_COLUMNS)) for leaf in flat]
    return np.hstack([leaf[:, ::n].astype(float) for leaf, n in zip(flat, strides, strict=True)])
