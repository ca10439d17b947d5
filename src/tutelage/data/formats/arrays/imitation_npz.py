"""The npz files of `imitation` 0.3: all episodes end to end, and the rows at which to split.

These are the npz files of `imitation` 0.3. `terminal` is read as termination, although `imitation`
sets it at time limits too. `infos` are never decoded, and the pickles of earlier versions are
refused.
"""

import itertools
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from tutelage.core.errors import InputError
from tutelage.data.dataset import Dataset, join
from tutelage.data.formats.arrays import npz
from tutelage.data.formats.common import episode_wise, heads

NEEDED = ("obs", "acts", "indices")


def recognises(path: Path, head: bytes) -> bool:
    """The pickles of earlier versions too, so that they get an error that says what to do."""
    return _is_pickle(head) or npz.holds(path, head, *NEEDED)


def read(files: Sequence[Path]) -> Dataset:
    return join([_read_file(file) for file in files])


def _is_pickle(head: bytes) -> bool:
    return head.startswith(b"\x80") and b"imitation." in head[:100]


def _read_file(file: Path) -> Dataset:
    if _is_pickle(heads.of(file)):
        raise InputError(
            f"{file} is a pickle, which is never loaded, since that can run code. If you "
            "trust it, convert it with `python -m imitation.scripts.convert_trajs`."
        )
    arrays = npz.load(file, NEEDED, optional=("rews", "terminal"))
    steps, count = len(np.atleast_1d(arrays["acts"])), arrays["indices"].size + 1
    rows = {"obs": steps + count, "acts": steps, "rews": steps, "terminal": count}
    for key in sorted(rows.keys() & arrays.keys()):
        if arrays[key].shape[:1] != (rows[key],):
            raise InputError(
                f"{file}: {key} has the shape {arrays[key].shape}, but {count} episodes with "
                f"{steps} steps in all need {rows[key]} rows. Save the file again."
            )
    bounds = np.concatenate([[0], arrays["indices"].ravel(), [steps]])
    if not np.all((bounds[1:] > bounds[:-1]) & (np.floor(bounds[1:]) == bounds[1:])):
        raise InputError(f"{file}: indices must be rising rows below {steps}. Save the file again.")
    episodes = (
        episode_wise.make(
            f"{file}, episode {number}",
            arrays["obs"][start + number : end + number + 1],
            arrays["acts"][start:end],
            arrays["rews"][start:end] if "rews" in arrays else None,
            arrays["terminal"][number] if "terminal" in arrays else False,
        )
        for number, (start, end) in enumerate(itertools.pairwise(map(int, bounds)))
    )
    return Dataset(episodes, name=str(file))
