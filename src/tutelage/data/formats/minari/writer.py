"""Writing a Minari dataset: data/metadata.json and data/main_data.hdf5.

**`minari`** is a folder with images stored raw. It holds no masks, log-probabilities or names of
actions. A truncated episode with no final observation loses its last step instead of getting a
placeholder. The metadata key `tutelage_filled_in` lists the episodes that have placeholders.
"""

import json
import re
from pathlib import Path
from typing import Any

import gymnasium
import numpy as np

from tutelage.core import tree
from tutelage.core.conform import Layout
from tutelage.core.episode import Episode
from tutelage.core.errors import InputError
from tutelage.core.spaces import is_image
from tutelage.core.tree import Tree
from tutelage.core.words import mid_sentence
from tutelage.data.dataset import Dataset, Restored
from tutelage.data.formats.common import not_kept
from tutelage.data.formats.minari.metadata import (
    COLUMNS_KEY,
    FILLED_KEY,
    HDF5_FILE,
    METADATA_FILE,
    UNITS_KEY,
    hdf5_path,
    space_as_json,
)

VERSION, RAW_IMAGES_VERSION = "0.5.0", "0.5.4"
"""Minari opens no dataset of a later version than its own, so we state the earliest possible."""


def write(dataset: Dataset, out: Path, name: str, restored: Restored = iter) -> list[str]:
    """Make the folder `out` for the dataset id `name`, and say what it could not hold."""
    import h5py

    if dataset.action_space is None:
        raise InputError(
            f"{dataset.name} has no actions, which Minari needs. Choose the format tutelage."
        )
    observations = Layout(dataset.observation_space, "observations")
    actions = Layout(dataset.action_space, "actions")
    episodes, repeated, notes = _with_final_observations(dataset)
    notes += not_kept.extras(dataset, "Minari")
    if unrewarded := [number for number, episode in enumerate(episodes) if episode.rewards is None]:
        notes.append(
            f"{len(unrewarded)} episode(s) have no rewards, which Minari needs, so they got zeros."
        )
    has_images = any(map(is_image, observations.leaves + actions.leaves))
    metadata: dict[str, Any] = {
        "minari_version": RAW_IMAGES_VERSION if has_images else VERSION,
        "dataset_id": _dataset_id(name),
        "total_episodes": len(episodes),
        "total_steps": sum(map(len, episodes)),
        "data_format": "hdf5",
        "jpeg_encoding": False,
        "observation_space": json.dumps(space_as_json(observations.space)),
        "action_space": json.dumps(space_as_json(actions.space)),
        UNITS_KEY: dataset.action_units or "unknown",
    }
    if unrewarded or repeated:
        metadata[FILLED_KEY] = {"rewards": unrewarded, "final_observations": repeated}
        notes.append("What was filled in is marked, so that Tutelage reads it as missing again.")
    if dataset.columns:
        metadata[COLUMNS_KEY] = dataset.columns
    if dataset.env_id is not None:
        notes.append(_add_env_spec(metadata, dataset.env_id))
    paths = _paths(observations) + _paths(actions)
    (folder := out / "data").mkdir(parents=True)
    with h5py.File(folder / HDF5_FILE, "x") as file:
        for number, episode in enumerate(restored(episodes)):
            group = file.create_group(f"episode_{number}")
            group.attrs.update(id=number, total_steps=len(episode))
            leaves = observations.split(episode.observations) + actions.split(episode.actions)
            for path, values in (dict(zip(paths, leaves, strict=True)) | _scalars(episode)).items():
                group[path] = values
    metadata["dataset_size"] = round((folder / HDF5_FILE).stat().st_size / 1e6, 1)
    (folder / METADATA_FILE).write_text(json.dumps(metadata), encoding="utf-8")
    return notes


def _with_final_observations(dataset: Dataset) -> tuple[list[Episode], list[int], list[str]]:
    """Minari needs them. None is made up where a learner would take it for what came next. With
    the numbers of the episodes that repeat their last observation, and notes."""
    episodes, repeated, shortened, dropped = list[Episode](), [], 0, 0
    for e in dataset:
        if e.has_final_observation:
            episodes.append(e)
        elif e.terminated:
            repeated.append(len(episodes))
            seen = tree.concatenate([e.observations, tree.take(e.observations, slice(-1, None))])
            episodes.append(Episode(seen, e.actions, e.rewards, True, e.truncated))
        elif len(e) > 1:
            shortened += 1
            actions, rewards = (tree.take(values, slice(-1)) for values in (e.actions, e.rewards))
            episodes.append(Episode(e.observations, actions, rewards, truncated=True))
        else:
            dropped += 1
    if not episodes:
        raise InputError(
            f"No step of {mid_sentence(dataset.name)} has a next observation, which Minari needs. "
            "Choose the format tutelage."
        )
    cases = [
        (len(repeated), "terminated episode(s) had no final observation, so the last is repeated"),
        (shortened, "truncated episode(s) had no final observation, and so lost their last step"),
        (dropped, "truncated episode(s) of one step had no final observation, and were left out"),
    ]
    return episodes, repeated, [f"{count} {what}." for count, what in cases if count]


def _scalars(episode: Episode) -> dict[str, Tree]:
    last = np.arange(len(episode)) == len(episode) - 1
    return {
        "rewards": np.zeros(len(episode)) if episode.rewards is None else episode.rewards,
        "terminations": last & episode.terminated,
        "truncations": last & (episode.truncated or not episode.terminated),
    }


def _paths(layout: Layout) -> list[str]:
    places = [(layout.name, *place) for place, _ in tree.walk(layout.parts)]
    _check_keys(layout.parts, layout.name)
    return list(map(hdf5_path, places))


def _check_keys(parts: Tree, name: str) -> None:
    for key in parts if isinstance(parts, dict) else ():
        if not isinstance(key, str) or key in ("", ".") or re.search("[/\0\ud800-\udfff]", key):
            raise InputError(
                f"The {name} have the key {key!r}, which cannot name a part of Minari's HDF5 "
                "file. Use text without a slash."
            )
    if isinstance(parts, dict | tuple):
        for part in parts.values() if isinstance(parts, dict) else parts:
            _check_keys(part, name)


def _dataset_id(name: str) -> str:
    """Minari takes words and hyphens, ending in a version, perhaps after a namespace."""
    words = (re.sub(r"[^\w-]+", "-", part).strip("-") for part in name.split("/"))
    text = "/".join(filter(None, words)) or "dataset"
    if len(text.rpartition("/")[0]) == 1:  # A namespace needs two letters.
        text = text.replace("/", "-")
    return text if re.search(r"[^/]-v[0-9]+$", text) else f"{text}-v0"


def _add_env_spec(metadata: dict[str, Any], env_id: str) -> str:
    try:
        metadata["env_spec"] = gymnasium.registry[env_id].to_json()
    except (KeyError, TypeError, ValueError):
        return f"The environment {env_id} has no specification to store, so it is not named."
    return (
        f"The environment is stored as {env_id} is registered, without any keywords, wrappers or "
        "other time limit of the recording."
    )
