"""NumPy's npz files with D4RL's keys: flat arrays with one step a row."""

import math
import tokenize
import zipfile
from collections.abc import Sequence
from pathlib import Path
from typing import IO

import numpy as np
from jaxtyping import Shaped
from numpy.lib import format as npy

from tutelage.core.errors import InputError, describe
from tutelage.data.dataset import Dataset, join
from tutelage.data.formats import archives
from tutelage.data.formats.end_flags import end_flags
from tutelage.data.rows import cut_episodes

MAIN = ("observations", "actions")
TERMINATED = ("terminals", "terminations", "terminated", "terminateds")
TRUNCATED = ("timeouts", "truncations", "truncated", "truncateds")
SCALARS = ("rewards", "dones", *TERMINATED, *TRUNCATED)
KEYS = (*MAIN, "next_observations", *SCALARS)


def recognises(path: Path, head: bytes) -> bool:
    """Any npz, so that one with other keys gets an error that names them."""
    if first := archives.first_zip_name(head):
        return first.endswith(".npy")
    return head.startswith(archives.ZIP_MAGIC) and path.suffix.lower() == ".npz"


def read(files: Sequence[Path]) -> Dataset:
    """Read each file on its own: no episode goes on from one into the next."""
    return join([_read_file(file) for file in files])


def _read_file(file: Path) -> Dataset:
    def where(row: int) -> str:
        return f"{file}, row {row}"

    arrays, warnings = _load(file)
    rows = _check_shapes(arrays, file)
    scalars = {key: arrays[key].reshape(rows) for key in SCALARS if key in arrays}
    terminated, truncated = end_flags(
        scalars,
        rows,
        where,
        terminated=_spelling(TERMINATED, scalars, file),
        truncated=_spelling(TRUNCATED, scalars, file),
        done="dones",
    )
    if "next_observations" not in arrays and not (terminated | truncated).any():
        warnings.append(
            f"{file} has no end flag set and no next_observations, so its {rows} steps are taken "
            "for one episode. Add terminals and timeouts if it holds several."
        )
    episodes = cut_episodes(
        arrays["observations"],
        arrays.get("actions"),
        rewards=scalars.get("rewards"),
        terminated=terminated,
        truncated=truncated,
        next_observations=arrays.get("next_observations"),
        where=where,
    )
    return Dataset(episodes, name=str(file), warnings=warnings)


def _load(file: Path) -> tuple[dict[str, Shaped[np.ndarray, "..."]], list[str]]:
    """The arrays that we use, and a warning that names the others, which are never opened."""
    with archives.open_zip(file) as archive:
        entries = {entry.filename.removesuffix(".npy"): entry for entry in archive.infolist()}
        # A misspelt key must not pass for a missing one. D4RL keeps its extras under these two.
        others = [k for k in entries if k not in KEYS and not k.startswith(("infos", "metadata"))]
        if "observations" not in entries or ("actions" not in entries and others):
            raise InputError(
                f"{file} has the keys {_listed(list(entries))}, but observations and actions are "
                "needed; rewards, terminals, timeouts and next_observations are optional. Save it "
                "with these keys and one step a row, or use tutelage.Dataset.from_arrays."
            )
        used = {key: entries[key] for key in KEYS if key in entries}
        archives.check_unpacked_size(sum(entry.file_size for entry in used.values()), file)
        arrays = {}
        for key, entry in used.items():
            with archives.open_entry(file, archive, entry) as stream:
                arrays[key] = _read_array(stream, entry, f"{file}: {key}")
    return arrays, [f"{file}: left out the unknown keys {_listed(others)}."] if others else []


def _read_array(stream: IO[bytes], entry: zipfile.ZipInfo, name: str) -> Shaped[np.ndarray, "..."]:
    """NumPy allocates the shape that a header declares, so the header is checked first."""
    old = npy.read_magic(stream) == (1, 0)
    try:
        shape, _, dtype = (npy.read_array_header_1_0 if old else npy.read_array_header_2_0)(stream)
    except (SyntaxError, TypeError, LookupError, RecursionError, tokenize.TokenError) as error:
        raise InputError(
            f"{name} has a damaged header ({describe(error)}). Copy or save the file again."
        ) from None
    if dtype.kind not in "biuf":
        held = "Python objects, which are never unpickled" if dtype.hasobject else f"{dtype} values"
        raise InputError(f"{name} holds {held}. Save it as one array of numbers, a step a row.")
    declared, stored = math.prod(shape) * dtype.itemsize, entry.file_size - stream.tell()
    if declared != stored:
        raise InputError(
            f"{name} is damaged: its shape {shape} needs {declared:,} bytes, but it has "
            f"{stored:,}. Copy or save the file again."
        )
    stream.seek(0)
    array = npy.read_array(stream, allow_pickle=False)
    return array.astype(dtype.newbyteorder("="), copy=False)


def _check_shapes(arrays: dict[str, Shaped[np.ndarray, "..."]], file: Path) -> int:
    """The number of steps, on which all arrays must agree."""
    for key in arrays.keys() & MAIN:
        if arrays[key].ndim == 0 or arrays[key].size == 0:
            raise InputError(
                f"{file} holds no steps: {key} has the shape {arrays[key].shape}. Save at least "
                "one row of numbers."
            )
    rows = len(arrays.get("actions", arrays["observations"]))
    observations = (rows, *arrays["observations"].shape[1:])
    for key, array in arrays.items():
        allowed = [(rows,), (rows, 1)] if key in SCALARS else [observations]
        if key != "actions" and array.shape not in allowed:
            raise InputError(
                f"{file}: {key} has the shape {array.shape}, but {allowed[0]} is needed for {rows} "
                "steps. Save one step a row, with the episodes one after another."
            )
    return rows


def _spelling(
    spellings: Sequence[str], scalars: dict[str, Shaped[np.ndarray, " rows"]], file: Path
) -> str:
    """The key under which a file keeps an end flag."""
    first, *others = [key for key in spellings if key in scalars] or spellings[:1]
    for other in others:
        if not np.array_equal(scalars[first], scalars[other]):
            raise InputError(f"{file}: {first} and {other} name one flag, but differ. Keep one.")
    return first


def _listed(keys: list[str]) -> str:
    return ", ".join(keys[:20]) + (", ..." if keys[20:] else "") or "(none)"
