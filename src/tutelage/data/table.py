"""From Episodes as recorded to rows as networks take them."""

from collections.abc import Sequence

import numpy as np
from jaxtyping import Bool

from tutelage.core import tree
from tutelage.core.actions import ActionCodec
from tutelage.core.batch import Action, Batch
from tutelage.core.conform import Layout
from tutelage.core.episode import Episode
from tutelage.core.errors import InputError


def to_table(
    episodes: Sequence[Episode],
    observations: Layout,
    actions: ActionCodec,
    normalized: bool,
    masked: bool,
) -> Batch:
    """Every step as a row: actions clipped and scaled, images still bytes."""
    seen = tree.concatenate([tree.take(e.observations, slice(len(e))) for e in episodes])
    leaves = observations.split(seen)
    action = actions.encode(tree.concatenate([e.actions for e in episodes]), normalized)
    mask = allow_taken(masks_of(episodes, actions), action, actions) if masked else None
    return Batch(observations.for_network(leaves), action, mask)


def has_masks(episodes: Sequence[Episode]) -> bool:
    return any(episode.action_masks is not None for episode in episodes)


def masks_of(episodes: Sequence[Episode], actions: ActionCodec) -> Bool[np.ndarray, "rows choices"]:
    """The mask at every step, with all allowed in episodes that have none."""
    masks = []
    for number, episode in enumerate(episodes):
        if episode.action_masks is None:
            masks.append(np.ones((len(episode), sum(actions.branches)), bool))
            continue
        actions.check_mask_width(episode.action_masks.shape[1])
        masks.append(episode.action_masks[: len(episode)])
        if (dead := actions.dead_ends(masks[-1])).any():
            raise InputError(
                f"The action mask of episode {number}, step {dead.argmax()} forbids every choice "
                "of a branch. Allow at least one; true means allowed."
            )
    return np.concatenate(masks)


def allow_taken(
    masks: Bool[np.ndarray, "rows choices"], action: Action, actions: ActionCodec
) -> Bool[np.ndarray, "rows choices"]:
    """An action that was taken was possible, and forbidding it would make its loss infinite."""
    allowed = masks.copy()
    np.put_along_axis(allowed, action.discrete + actions.offsets, True, axis=1)
    return allowed
