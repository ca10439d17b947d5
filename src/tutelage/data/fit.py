"""Whether recordings fit a pair of spaces, and what looks wrong even where they do."""

from collections.abc import Sequence

import numpy as np

from tutelage.core import tree
from tutelage.core.actions import ActionCodec
from tutelage.core.conform import Layout
from tutelage.core.episode import Episode
from tutelage.core.errors import InputError
from tutelage.core.spaces import summary
from tutelage.data.dataset import ActionUnits, Dataset
from tutelage.data.table import allow_taken, has_masks, masks_of


def check_fit(dataset: Dataset, observations: Layout, actions: ActionCodec, other: str) -> None:
    """Refuse data that does not fit, showing both sides. `other` names the spaces' owner."""
    try:
        for episode in dataset:
            leaves = observations.split(episode.observations)
            observations.check_choices(leaves)
            observations.for_network(leaves)
            if episode.actions is not None:
                actions.separate(episode.actions)
    except InputError as error:
        raise InputError(
            f"{dataset.name} does not fit {other}: {error}\n"
            f"  The data has observations {summary(dataset.observation_space)} "
            f"and actions {summary(dataset.action_space)}.\n"
            f"  {other[0].upper()}{other[1:]} has observations {summary(observations.space)} "
            f"and actions {summary(actions.space)}.\n"
            "Use the environment, and the wrappers, in which the data was recorded."
        ) from None


def action_warnings(dataset: Dataset, actions: ActionCodec, units: ActionUnits | None) -> list[str]:
    """`units` is None where neither the user nor the file has stated them."""
    if dataset.action_space is None:
        return []
    normalized = units == "normalized"
    logged = tree.concatenate([episode.actions for episode in dataset])
    values, warnings = actions.separate(logged).continuous, []
    low, high = (-1.0, 1.0) if normalized else (actions.low, actions.high)
    outside = (values < low - 1e-5 * actions.scale) | (values > high + 1e-5 * actions.scale)
    unit = np.allclose(actions.low, -1) and np.allclose(actions.high, 1)
    could_be_normalized = actions.bounded.all() and not unit and np.all(np.abs(values) <= 1 + 1e-6)
    if units is None and could_be_normalized and (outside.any() or actions.scale.max() > 1):
        warnings.append(
            f"All actions lie in [-1, 1], but the bounds are {summary(actions.space)}. If the log "
            "holds normalised actions, pass --action-units normalized; if not, --action-units env."
        )
    if outside.any():
        warnings.append(
            f"{outside.mean():.1%} of the action values lie outside "
            f"{'[-1, 1]' if normalized else 'the bounds'} (they span {values.min():.4g} to "
            f"{values.max():.4g}), and are clipped for training. That is right if the environment "
            "clipped them too; if not, check --action-units."
        )
    if broken := _steps_against_their_masks(dataset, actions):
        warnings.append(
            f"In {broken} of {dataset.steps} steps the mask forbids the action that was taken, "
            "which is then treated as allowed. Check that true means allowed."
        )
    return warnings


def _steps_against_their_masks(episodes: Sequence[Episode], actions: ActionCodec) -> int:
    if not has_masks(episodes):
        return 0
    masks = masks_of(episodes, actions)
    taken = actions.encode(tree.concatenate([episode.actions for episode in episodes]))
    return int((allow_taken(masks, taken, actions) != masks).any(axis=1).sum())
