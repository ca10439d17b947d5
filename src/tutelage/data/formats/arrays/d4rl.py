"""D4RL's HDF5 files: flat arrays with one step a row."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from tutelage.data.dataset import Dataset, join
from tutelage.data.formats.arrays import flat_steps, hdf5


def recognises(path: Path, head: bytes) -> bool:
    """Any HDF5 file, so that one with other keys gets an error that names them."""
    return hdf5.is_hdf5(head)


def is_stray(file: Path, **options: Any) -> bool:
    with hdf5.open_file(file) as root:
        return flat_steps.holds_no_steps(root.names())


def read(files: Sequence[Path], step_limit: int | None = None) -> Dataset:
    """`step_limit` is the environment's, for early files that have no timeouts."""
    return join([_read_file(file, step_limit) for file in files])


def _read_file(file: Path, step_limit: int | None) -> Dataset:
    with hdf5.open_file(file) as root:
        keys = root.names()
        warnings = flat_steps.check_keys(keys, file)
        arrays = {key: root[key].numbers() for key in keys if key in flat_steps.KEYS}
    shows_cuts = arrays.keys() & {"next_observations", "dones", *flat_steps.TRUNCATED}
    if not shows_cuts and step_limit is None:
        warnings.append(
            f"{file} has no timeouts, so an episode that met a time limit is joined to the next. "
            "If its environment has one, give it with --set data.options.step_limit=STEPS."
        )
    return flat_steps.to_dataset(arrays, file, warnings, step_limit)
