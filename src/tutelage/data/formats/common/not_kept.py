"""Saying what a Dataset has that other tools' formats have no place for."""

from collections.abc import Collection
from typing import Literal, TypeAlias

from tutelage.data.dataset import Dataset

Extra: TypeAlias = Literal["masks", "log_probs", "normalized"]


def extras(dataset: Dataset, target: str, but: Collection[Extra] = ()) -> list[str]:
    """A sentence each for masks, log-probabilities, names of actions and normalised actions."""
    notes = []
    if "masks" not in but and any(e.action_masks is not None for e in dataset):
        notes.append(f"{target} holds no action masks, so they were left out.")
    if "log_probs" not in but and any(e.log_probs is not None for e in dataset):
        notes.append(f"{target} holds no log-probabilities, so they were left out.")
    if dataset.action_labels is not None:
        names = ", ".join(f"{n} is {label!r}" for n, label in enumerate(dataset.action_labels))
        notes.append(f"{target} holds actions as numbers, without their names: {names}.")
    if "normalized" not in but and dataset.action_units == "normalized":
        notes.append(
            f"The actions are normalised to [-1, 1], but other readers of {target} will take them "
            "for the environment's units."
        )
    return notes


def names(dataset: Dataset, target: str) -> list[str]:
    """A sentence where the Dataset names its columns."""
    lost = f"{target} holds no names of columns, so they will be matched by their order alone."
    return [lost] if dataset.columns else []
