"""NumPy's npz files with D4RL's keys: flat arrays with one step a row."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from tutelage.data.dataset import Dataset, join
from tutelage.data.formats.arrays import flat_steps, npz


def recognises(path: Path, head: bytes) -> bool:
    """Any npz, so that one with other keys gets an error that names them."""
    return npz.is_npz(path, head)


def is_stray(file: Path, **options: Any) -> bool:
    return flat_steps.holds_no_steps(npz.keys(file))


def read(files: Sequence[Path], step_limit: int | None = None) -> Dataset:
    """Read each file on its own: no episode goes on from one into the next."""
    return join([_read_file(file, step_limit) for file in files])


def _read_file(file: Path, step_limit: int | None) -> Dataset:
    warnings = flat_steps.check_keys(npz.keys(file), file)
    return flat_steps.to_dataset(npz.load(file, (), flat_steps.KEYS), file, warnings, step_limit)
