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
times its usual change from step to step while waiting."""

MOST_COLUMNS = 1024


def idle_start(episode: Episode) -> int:
    """How many steps pass before the action first changes, if the observation stays as it is too.

    Waiting for something to happen is not idle, nor is an episode in which nothing is ever done.
    """
    if episode.actions is None or len(episode) <= SHORTEST + 1:
        return 0
    done = _columns(episode.actions, len(episode))
    begins = int(_strays(done, done[0], done[:SHORTEST]).argmax())
    if begins <= SHORTEST:
        return 0
    seen = _columns(episode.observations, len(episode))
    changed = np.flatnonzero(_strays(seen, seen[begins], seen[:begins])[:begins])
    # A scene may take the first few steps to come to rest.
    settled = not len(changed) or changed[-1] < begins // 4
    return begins if settled else 0


def _strays(
    values: Float[np.ndarray, "steps columns"],
    origin: Float[np.ndarray, " columns"],
    waiting: Float[np.ndarray, "some columns"],
) -> np.ndarray:
    """The steps at which some number has left its origin. Whatever moves steadily while waiting,
    as a falling ball or a clock does, has no jitter."""
    jitter = np.median(np.abs(np.diff(waiting, 2, axis=0)), axis=0)
    room = np.maximum(STILL * np.ptp(values, axis=0), JITTER * jitter)
    return np.asarray((np.abs(values - origin) > room).any(axis=1))


def _columns(values: Tree, steps: int) -> Float[np.ndarray, "steps columns"]:
    flat = [leaf[:steps].reshape(steps, -1) for leaf in tree.leaves(values)]
    strides = [max(1, math.ceil(leaf.shape[1] / MOST_COLUMNS)) for leaf in flat]
    return np.hstack([leaf[:, ::n].astype(float) for leaf, n in zip(flat, strides, strict=True)])
