"""Bringing the training state of an earlier release to today's, by the names of its arrays."""

import re
from collections.abc import Mapping

import numpy as np

SECOND_TRUNK = re.compile(r"learner\.(state_)?valuing\.critics\.trunk\.")
LINKS = re.compile(r"(demonstrations\.[^.]+\.)links\.previous")
FRAMES = "replay.frames"


def migrated(
    stored: Mapping[str, np.ndarray], wanted: Mapping[str, np.ndarray], version: int
) -> dict[str, np.ndarray]:
    """`wanted` is the state of the same run, newly built."""
    arrays = dict(stored)

    def start_afresh(*prefixes: str) -> None:
        for key in [key for key in arrays if key.startswith(prefixes)]:
            del arrays[key]
        arrays.update({key: leaf for key, leaf in wanted.items() if key.startswith(prefixes)})

    # Early stopping begins afresh where a checkpoint holds nothing of it.
    start_afresh("stopping.")
    arrays |= {k: stored[k] for k in stored.keys() & wanted.keys() if k.startswith("stopping.")}
    # Critics held a copy of a shared trunk, which now belongs to the actor alone.
    for key in filter(SECOND_TRUNK.match, stored.keys() - wanted.keys()):
        del arrays[key]
    # A shuffle buffer held whole windows and chunks. It fills again from where its streams stood.
    for links in filter(None, map(LINKS.fullmatch, wanted.keys() - stored.keys())):
        start_afresh(*(links[1] + part for part in ("buffer.", "links.", "cursor")))
    # Each row of replay held both of its images itself.
    for frames in (key for key in wanted.keys() - stored.keys() if key.startswith(FRAMES)):
        pair = [f"replay.rows.{side}{frames.removeprefix(FRAMES)}" for side in ("obs", "next_obs")]
        if stored.keys() >= set(pair):
            arrays[frames] = np.concatenate([stored[key] for key in pair])
            arrays |= zip(pair, np.arange(len(arrays[frames])).reshape(2, -1), strict=True)
    if "guard.record" in stored:
        arrays["guard.standing"] = _standing(
            arrays.pop("guard.record"), arrays.pop("guard.successes", None)
        )
        start_afresh("guard.reach")
    if "tether" in stored and "tether" in wanted:  # It had heard of no trials.
        arrays["tether"] = np.append(stored["tether"], wanted["tether"][len(stored["tether"]) :])
    if "reward_check" not in stored:
        start_afresh("reward_check")
    if version == 1 and "reward_meter" in wanted:  # Its rewards stay unscaled.
        arrays["reward_meter"] = np.zeros_like(wanted["reward_meter"])
    return arrays


def _standing(scores: np.ndarray, successes: np.ndarray | None) -> np.ndarray:
    """A guard kept the scores of one trial, all NaN before the first. If it did not count
    successes, it tries its deployed policy again when it meets a flag."""
    if np.isnan(scores).any():
        return np.array([0, 0, 0, 0, -np.inf])
    count = np.nan if successes is None else float(successes)
    return np.array([len(scores), scores.mean(), len(scores) * scores.var(), count, scores.max()])
