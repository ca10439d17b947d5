"""Reading chosen arrays of an npz file. The others, which may be pickles, are never opened."""

import math
import tokenize
import zipfile
from collections.abc import Collection
from pathlib import Path
from typing import IO

import numpy as np
from jaxtyping import Shaped
from numpy.lib import format as npy

from tutelage.core.errors import InputError, describe
from tutelage.core.words import some_of
from tutelage.data.formats.common import archives


def is_npz(path: Path, head: bytes) -> bool:
    if first := archives.first_zip_name(head):
        return first.endswith(".npy")
    return head.startswith(archives.ZIP_MAGIC) and path.suffix.lower() == ".npz"


def holds(path: Path, head: bytes, *wanted: str) -> bool:
    """Whether this is a whole npz with all of these keys."""
    try:
        return is_npz(path, head) and set(wanted) <= set(keys(path))
    except InputError:
        return False


def keys(file: Path) -> list[str]:
    with archives.open_zip(file) as archive:
        return [name.removesuffix(".npy") for name in archive.namelist()]


def load(
    file: Path, needed: Collection[str], optional: Collection[str] = (), texts: Collection[str] = ()
) -> dict[str, Shaped[np.ndarray, "..."]]:
    """Arrays of numbers. Those named in `texts` may hold text instead."""
    with archives.open_zip(file) as archive:
        entries = {entry.filename.removesuffix(".npy"): entry for entry in archive.infolist()}
        if missing := [key for key in needed if key not in entries]:
            raise InputError(
                f"{file} has the keys {listed(entries)}, but not {listed(missing)}. Save it again."
            )
        used = {key: entries[key] for key in (*needed, *optional) if key in entries}
        archives.check_unpacked_size(sum(entry.file_size for entry in used.values()), file)
        arrays = {}
        for key, entry in used.items():
            with archives.open_entry(file, archive, entry) as stream:
                kinds = "biufSU" if key in texts else "biuf"
                arrays[key] = _read_array(stream, entry, kinds, f"{file}: {key}")
    return arrays


def listed(names: Collection[str]) -> str:
    return some_of(names, 20) or "(none)"


def _read_array(
    stream: IO[bytes], entry: zipfile.ZipInfo, kinds: str, name: str
) -> Shaped[np.ndarray, "..."]:
    """NumPy allocates the shape that a header declares, so the header is checked first."""
    old = npy.read_magic(stream) == (1, 0)
    try:
        shape, _, dtype = (npy.read_array_header_1_0 if old else npy.read_array_header_2_0)(stream)
    except (SyntaxError, TypeError, LookupError, RecursionError, tokenize.TokenError) as error:
        raise InputError(
            f"{name} has a damaged header ({describe(error)}). Copy or save the file again."
        ) from None
    if dtype.kind not in kinds or dtype.itemsize == 0:
        held = "Python objects, which are never unpickled" if dtype.hasobject else f"{dtype} values"
        raise InputError(
            f"{name} holds {held}. Save it as one array of numbers, with a row per step."
        )
    declared, stored = math.prod(shape) * dtype.itemsize, entry.file_size - stream.tell()
    if declared != stored:
        raise InputError(
            f"{name} is damaged: its shape {shape} needs {declared:,} bytes, but it has "
            f"{stored:,}. Copy or save the file again."
        )
    stream.seek(0)
    array = npy.read_array(stream, allow_pickle=False)
    return array.astype(dtype.newbyteorder("="), copy=False)
