"""Bringing the training state of an earlier release to today's, by the names of its arrays."""

import re
from collections.abc import Mapping

import numpy as np

SECOND_TRUNK = re.compile(r"learner\.(state_)?valuing\.critics\.trunk\.")
LINKS = re.compile(r"(demonstrations\.[^.]+\.)links\.previous")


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
    # A guard did not count successes. It tries its deployed policy again if it meets a flag.
    if "guard.successes" not in stored:
        start_afresh("guard.successes")
    if version == 1 and "reward_meter" in wanted:  # Its rewards stay unscaled.
        arrays["reward_meter"] = np.zeros_like(wanted["reward_meter"])
    return arrays
