"""Telling a recording that is damaged past recognition from a file that never was one.

A damaged file is refused with its name and the place of the damage, even if it is one of many in a
folder. These count as damage too:

- a file with a recording's suffix that is empty, starts with zeros, is a Git LFS pointer, or is cut
  off before its format can be recognised;
- a file with no steps whose name differs only in its numbers from that of a recording beside it;
- a broken or circular link, and a folder that you may not enter.

With `partial=true`, the undamaged part is read, and a warning counts what was lost. Each format's
section says what is left out. Where it says nothing, the damaged file is left out whole.
"""

import errno
import os
import re
from collections.abc import Collection, Iterable
from pathlib import Path

import msgspec

from tutelage.core.errors import InputError
from tutelage.data.formats.common import heads
from tutelage.data.formats.common.json_records import CutOff, as_text, records

_BINARY = (".npz", ".h5", ".hdf5", ".hdf", ".parquet", ".pq", ".arrow", ".demo", ".xlsx")
"""A sound file with such a suffix is always recognised."""
_JSON = (".json", ".jsonl", ".ndjson")
_RECORDINGS = (*_BINARY, *_JSON, ".csv", ".tsv", ".gz", ".zip")
_BYSTANDER = re.compile(
    r"(readme|licen[cs]e|~\$).*|.*\.(md|rst|html?|pdf|py|ipynb|ya?ml|png|jpe?g|gif|svg|webp|mp4)",
    re.IGNORECASE,
)


def families(files: Iterable[Path]) -> set[str]:
    """Their names without the numbers, by which day3.txt is known to belong with day1.txt."""
    return {re.sub(r"\d+", "0", file.name) for file in files}


def is_bystander(file: Path) -> bool:
    """Whether its name shows a file to be prose, code or a picture."""
    return _BYSTANDER.fullmatch(file.name) is not None


def of_unopened(path: Path, error: OSError) -> InputError:
    if os.path.isdir(path) and os.access(path, os.R_OK | os.X_OK):  # noqa: PTH112
        return InputError(f"{path} is a link to a folder that it lies in. Remove the link.")
    if error.errno in (errno.ENOENT, errno.ELOOP) and path.is_symlink():
        fault = "does not exist" if error.errno == errno.ENOENT else "leads round in a circle"
        return InputError(
            f"{path} is a link to {path.readlink()}, which {fault}. Fix or remove the link."
        )
    return InputError(
        f"Cannot read {path} ({error.strerror or error}). Check the file and its permissions."
    )


def of_blank(file: Path) -> InputError | None:
    """The damage that the first bytes show, whatever the format was."""
    head = heads.of(file)
    if not head.strip():
        return InputError(f"{file} is empty. Record it again, or check that it was copied whole.")
    if head.startswith(heads.LFS_POINTER):
        return InputError(heads.lfs_advice(file))
    if not any(head[:4]):
        return InputError(f"{file} is damaged: it starts with zeros. Copy or download it again.")
    return None


def of_unknown(file: Path, recordings: Collection[str]) -> InputError | None:
    """Of a file in no known format, given the `families` of the recordings beside it."""
    suffix, is_kin = file.suffix.lower(), families([file]).pop() in recordings
    if is_bystander(file) or not (is_kin or suffix in _RECORDINGS):
        return None
    if (blank := of_blank(file)) is not None:
        return blank
    if is_kin or suffix in _BINARY or (suffix in _JSON and _is_cut_json(file)):
        return InputError(
            f"{file} is named like a recording, but is damaged or cut off. Copy it again, or move "
            "it out of the folder."
        )
    return None


def of_stray(file: Path, recordings: Collection[str]) -> InputError | None:
    """Of a file in a known format that shows no steps, as one cut off in its header would."""
    if families([file]).pop() not in recordings:
        return of_blank(file)
    return of_blank(file) or InputError(
        f"{file} is named like the recordings beside it, but has no observations or actions. Copy "
        "it again, or move it out of the folder."
    )


def _is_cut_json(file: Path) -> bool:
    with file.open("rb") as stream, as_text(stream) as text:
        try:
            next(records(text, "", msgspec.json.decode), None)
        except InputError as error:
            return isinstance(error, CutOff)
    return False
