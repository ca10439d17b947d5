"""Whether recordings fit a pair of spaces, and their actions the bounds and the masks."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from jaxtyping import Bool, Float

from tutelage.core import tree
from tutelage.core.actions import ActionCodec
from tutelage.core.conform import Layout
from tutelage.core.episode import Episode
from tutelage.core.errors import InputError
from tutelage.core.spaces import summary
from tutelage.core.terminal import set_flag
from tutelage.data.checks.survey import blocks
from tutelage.data.dataset import ActionUnits, Dataset
from tutelage.data.table import allow_taken, has_masks, masks_of

STRAY = 3.0
"""How far from 0 nine in ten samples of a normalised Gaussian policy stay."""


def check_fit(dataset: Dataset, observations: Layout, actions: ActionCodec, other: str) -> None:
    """Refuse data that does not fit, showing both sides. `other` names the spaces' owner."""
    try:
        for rows in blocks(episode.observations for episode in dataset):
            leaves = observations.split(rows)
            observations.check_choices(leaves)
            observations.for_network(leaves)
        for rows in blocks(e.actions for e in dataset if e.actions is not None):
            actions.separate(rows)
    except InputError as error:
        raise InputError(
            f"{dataset.name} does not fit {other}: {error}\n"
            f"  The data has observations {summary(dataset.observation_space)} "
            f"and actions {summary(dataset.action_space)}.\n"
            f"  {re.sub('^the ', 'The ', other)} has observations "
            f"{summary(observations.outer.space)} and actions {summary(actions.space)}.\n"
            f"  {_remedy(dataset, observations)}"
        ) from None


def _remedy(dataset: Dataset, observations: Layout) -> str:
    remedy = "Use the environment, and the wrappers, in which the data was recorded."
    parts, seen = observations.parts, dataset[0].observations
    if isinstance(parts, dict) and not (isinstance(seen, dict) and parts.keys() <= seen.keys()):
        return (
            f"{remedy} If only the names differ, map them to the file's, as in --set "
            "\"data.options.observations={pixels: img, agent_pos: 'state[0:2]'}\"."
        )
    if dataset.recorded_shapes:
        return (
            "The data's cameras were resized as they were read. Set data.options.image_size to the "
            "[HEIGHT,WIDTH] that is needed, or to null for their own size."
        )
    return remedy


def labels_are_guessed(dataset: Dataset, options: Mapping[str, Any]) -> bool:
    """A table that names its actions has them numbered by the alphabet, unless it is told."""
    labels = list(dataset.action_labels or ())
    from_table = "table" in dataset.format.split("+") and "labels" not in options
    return from_table and len(labels) > 1 and labels == sorted(labels)


def ask_for_labels(labels: Sequence[str], env: str) -> str:
    return (
        f"The data names its actions, but {env} numbers them, and nothing says which is which. "
        f"List the names in the order of their numbers, correcting this guess: "
        f"{set_flag('data.options.labels', list(labels))}."
    )


def check_units(units: ActionUnits | None, dataset: Dataset, actions: ActionCodec) -> None:
    """Refuse to take actions for normalised where they cannot be."""
    if units != "normalized" or dataset.action_space is None:
        return
    if not (actions.dimensions and actions.bounded.all()):
        raise InputError(
            f"--action-units normalized maps [-1, 1] to the bounds of continuous actions, but "
            f"{summary(actions.space)} has none. Leave it out, or set action_bounds."
        )
    check_unscaled(dataset)


def check_unscaled(dataset: Dataset) -> None:
    if dataset.action_units != "env" or dataset.action_space is None:
        return
    stated = ActionCodec(dataset.action_space)
    if not np.allclose(np.abs([stated.low, stated.high]), 1):
        raise InputError(
            f"{dataset.name} says that its actions are in the environment's units, so "
            "--action-units normalized would scale them twice. Leave it out."
        )


def look_normalised(
    values: Float[np.ndarray, "steps dimensions"], actions: ActionCodec, format: str = ""
) -> bool:
    """Whether values stay in [-1, 1], although the bounds are wider than that or lie elsewhere.
    RLlib logs the samples of a Gaussian before it clips them, so its values may stray further."""
    unit = np.allclose(actions.low, -1) and np.allclose(actions.high, 1)
    if unit or not actions.bounded.all():
        return False
    if "rllib" in format and np.quantile(np.abs(values), 0.9) < STRAY:
        return True
    if np.abs(values).max() > 1 + 1e-6:
        return False
    return bool(actions.scale.max() > 1 or outside(values, actions, None).any())


def check_within_guess(episodes: Sequence[Episode], actions: ActionCodec, name: str) -> None:
    """For bounds that were taken from the beginning of a Source. The tails of the same
    distribution pass them now and then, and clipping those does no harm."""
    if episodes[0].actions is None:
        return
    values = actions.separate(tree.concatenate([e.actions for e in episodes])).continuous
    beyond = np.maximum(actions.low - values, values - actions.high) > 0.25 * actions.scale
    if values.size and beyond.mean(axis=0).max() > 0.02:
        raise InputError(
            f"The bounds of the actions, {summary(actions.space)}, were taken from the beginning "
            f"of {name}, but its later actions span {values.min():.4g} to {values.max():.4g}. "
            "Train again with the real ones: --set action_bounds=[LOW,HIGH]."
        )


def outside(
    values: Float[np.ndarray, "steps dimensions"], actions: ActionCodec, units: ActionUnits | None
) -> Bool[np.ndarray, "steps dimensions"]:
    low, high = (-1.0, 1.0) if units == "normalized" else (actions.low, actions.high)
    margin = 1e-5 * (1.0 if units == "normalized" else actions.scale)
    return np.asarray((values < low - margin) | (values > high + margin))


def steps_against_their_masks(episodes: Sequence[Episode], actions: ActionCodec) -> int:
    if not has_masks(episodes):
        return 0
    masks = masks_of(episodes, actions)
    taken = actions.encode(tree.concatenate([episode.actions for episode in episodes]))
    return int((allow_taken(masks, taken, actions) != masks).any(axis=1).sum())
