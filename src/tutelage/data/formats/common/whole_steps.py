"""Filling in episodes for a format in which every step needs a reward and a next observation.

Minari, RLlib and Unity need actions, rewards and final observations. Data without actions is
refused. Missing rewards become zeros, and a missing final observation repeats the last one. These
placeholders are marked, so Tutelage reads them as missing again, but other tools take them for
recorded values.
"""

import dataclasses

import numpy as np

from tutelage.core import tree
from tutelage.core.episode import Episode
from tutelage.core.errors import InputError
from tutelage.data.dataset import Dataset


def filled_in(dataset: Dataset, target: str) -> tuple[list[Episode], list[str]]:
    """Episodes with rewards, a final observation and an end flag, and what was made up for that."""
    if dataset[0].actions is None:
        raise InputError(
            f"{dataset.name} has no actions, which {target} needs. Choose the format tutelage."
        )
    notes = []
    if unrewarded := sum(episode.rewards is None for episode in dataset):
        notes.append(
            f"{unrewarded} of {len(dataset)} episodes have no rewards, which {target} needs, so "
            "zeros were written."
        )
    if short := sum(not episode.has_final_observation for episode in dataset):
        notes.append(
            f"{short} of {len(dataset)} episodes have no final observation, which {target} needs, "
            "so the last one was repeated. That suits cloning, but a value learned for a truncated "
            "episode's last step will be off."
        )
    return [_fill(episode) for episode in dataset], notes


def _fill(episode: Episode) -> Episode:
    rows = slice(None) if episode.has_final_observation else [*range(len(episode)), -1]
    return dataclasses.replace(
        episode,
        observations=tree.take(episode.observations, rows),
        rewards=np.zeros(len(episode)) if episode.rewards is None else episode.rewards,
        truncated=episode.truncated or not episode.terminated,
    )
