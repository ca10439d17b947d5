"""Whether a run has learned from a log, and from which of its episodes it has not."""

from pathlib import Path

import numpy as np
from jaxtyping import Int

from tutelage.buffers.demonstrations import OWN
from tutelage.buffers.recordings import held_places
from tutelage.data.checksums import of_episodes
from tutelage.data.dataset import Dataset
from tutelage.store.checkpoints import Checkpoint, reading


def held_out_of(run: Path, dataset: Dataset) -> list[int] | None:
    """The places of the held-out episodes, or None unless this is known to be the run's data."""
    last = Checkpoint.find(run)
    with reading(last.folder):
        noted = last.record["resume"]
        if (held := noted.get("held_out")) is None or held["of"] != len(dataset):
            return None
        if noted["checksums"][OWN][0] != of_episodes(dataset):
            return None
        return held_places(held["of"], held["episodes"], held["seed"])


def steps_of(places: list[int], dataset: Dataset) -> Int[np.ndarray, " rows"]:
    """The rows of some episodes, in a table of all the dataset's steps."""
    return np.flatnonzero(np.repeat(np.isin(range(len(dataset)), places), list(map(len, dataset))))
