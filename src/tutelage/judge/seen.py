"""Whether a run has learned from a log, and from which of its episodes it has not.

`evaluate RUN --data LOG`, which is `tutelage.compare` in Python, measures how closely the policy
follows the logged actions. It gives `loss`, and `accuracy` for discrete actions or `squared_error`
for continuous ones, beside the baselines `commonest_accuracy` and `action_variance`.

If the log is recognised as the run's own data, `trained_on` is true, and `held_out` has the same
measures for any episodes that were held out. Otherwise both are null. That does not show the log to
be new: a part of the data is usually not recognised, nor is the data of a run that this one started
from with `--init`.
"""

import os
from pathlib import Path

import numpy as np
from jaxtyping import Int

from tutelage.buffers.datasets import OWN
from tutelage.buffers.recordings import held_places
from tutelage.config.combining import read_config, stages_in
from tutelage.config.settings import CONFIG, DataSettings
from tutelage.data.checksums import of_episodes, of_observations
from tutelage.data.dataset import Dataset
from tutelage.store.arrays import reading
from tutelage.store.checkpoints import Checkpoint
from tutelage.system import files


def held_out_of(run: Path, dataset: Dataset) -> list[int] | None:
    """The places of the held-out episodes, or None unless this is known to be the run's data."""
    last = Checkpoint.find(run)
    with reading(last.folder):
        noted = last.record["resume"]
        held = noted.get("held_out") or {}
        if sights := held.get("sights"):
            return [i for i, each in enumerate(dataset) if of_observations(each) in sights] or None
        if held.get("of") != len(dataset):
            return None
        if noted["checksums"][OWN][0] != of_episodes(dataset):
            return None
        return held_places(held["of"], held["episodes"], held["seed"])


def has_seen_judging_rows(run: Path, dataset: Dataset, data: DataSettings) -> bool:
    """Whether it has learned from a plant's log with a learner other than `model`, which alone
    keeps rows back. The same file counts whatever options it was read with."""
    if not (run / CONFIG).is_file():  # A loaded policy may outlive its folder.
        return False
    stored = read_config(run / CONFIG)
    if all(stage.get("algo") == "model" for stage in stages_in(stored)):
        return False
    theirs = DataSettings(stored.get("data", {}).get("sources", []))
    return bool(_files(theirs) & _files(data)) or held_out_of(run, dataset) is not None


def _files(data: DataSettings) -> set[Path]:
    named = (each.source for each in data.each() if isinstance(each.source, str | os.PathLike))
    return set(map(files.real, named))


def steps_of(places: list[int], dataset: Dataset) -> Int[np.ndarray, " rows"]:
    """The rows of some episodes, in a table of all the dataset's steps."""
    return np.flatnonzero(np.repeat(np.isin(range(len(dataset)), places), list(map(len, dataset))))
