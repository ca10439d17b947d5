"""Diffusion Policy's buffers: arrays under `data` with a step a row, and `meta/episode_ends`.

Diffusion Policy's replay buffers, in Zarr 2 or 3, need the extra `zarr`. The arrays under `data`
have one step a row, and `meta/episode_ends` divides them into episodes. A zip may hold the buffer
in a folder.

- Actions and rewards are found under [the usual keys](#d4rl). All other arrays are observations,
  apart from those that are named like times, flags or next observations. There are no final
  observations, and an episode is truncated unless `terminated` is set in its last row.
- A colour camera that is stored as floats with whole values from 0 to 255, as PushT's is, is read
  as bytes.
- A missing chunk is refused, where Zarr itself would give zeros. Only in an array with one number a
  step, other than the action, is it read as the fill value, with a warning.
- Chunks may be compressed with Blosc, Zstandard, LZ4, zlib or gzip. Other codecs are refused, among
  them pickle and the JPEG XL of some robots' buffers. Videos beside a buffer are not read.
- `partial=true` leaves out damaged episodes.
"""

import re
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np
from jaxtyping import Shaped

from tutelage.core import spaces
from tutelage.core.episode import Episode
from tutelage.core.errors import InputError
from tutelage.core.words import some_of
from tutelage.data import limits
from tutelage.data.dataset import Dataset, Piece
from tutelage.data.formats.arrays import keys
from tutelage.data.formats.arrays.keys import Names
from tutelage.data.formats.common import archives, episode_wise, heads
from tutelage.data.formats.common.partial_reads import DamagedFile, join_readable
from tutelage.data.formats.diffusion_policy.store import DESCRIPTIONS, Array, Store, name_of
from tutelage.data.formats.tables.names import CLOCKS, words

ENDS = "meta/episode_ends"

_OF_A_STORE = re.compile(r"\d+(\.\d+)*|zarr\.json")
"""The visible files of one."""


def recognises(path: Path, head: bytes) -> bool:
    return bool(_buffers_of(path, head))


def read(
    files: Sequence[Path],
    *,
    observations: Names = None,
    actions: Names = None,
    reward: Names = None,
    partial: bool = False,
) -> Dataset:
    """The options name arrays under `data`. All that have no other role are observations."""
    named = {"observations": observations, "actions": actions, "reward": reward}
    return join_readable(_buffers(files), lambda at: _Buffer(*at, named, partial).read(), partial)


def pieces(files: Sequence[Path], *, partial: bool = False, **named: Any) -> list[Piece]:
    return [piece for each in _buffers(files) for piece in _Buffer(*each, named, partial).pieces()]


def _buffers(files: Sequence[Path]) -> list[tuple[Path, str]]:
    found: dict[tuple[Path, str], None] = {}
    for file in {f.parent if _OF_A_STORE.fullmatch(f.name) else f: f for f in files}.values():
        found |= dict.fromkeys(_buffers_of(file, heads.of(file)))
    if not found:
        raise InputError(f"{files[0]} is no part of a Zarr folder or zip with {ENDS}. Name one.")
    return list(found)


def _buffers_of(file: Path, head: bytes) -> list[tuple[Path, str]]:
    """Each as a folder, or as a zip and the place in it. A Zarr folder of another kind counts too,
    so that its error can say what it lacks."""
    if _OF_A_STORE.fullmatch(file.name):
        above = [*file.parents, *file.absolute().parents[len(file.parents) :]]
        marks = (".zgroup", *DESCRIPTIONS)
        buffers = (each for each in above if (each / ENDS).is_dir())
        others = (each for each in above[::-1] if any((each / m).is_file() for m in marks))
        if (root := next(buffers, None) or next(others, None)) is not None:
            return [(root, "")]
    if head.startswith(archives.ZIP_MAGIC):
        with suppress(InputError), archives.open_zip(file) as archive:
            found = (re.match(f"(|.*/){ENDS}/", name) for name in archive.namelist())
            places = {each[1] for each in found if each and not each[1].startswith("__MACOSX")}
            return [(file, place) for place in sorted(places)]
    return []


class _Buffer:
    """Its store is open only while episodes are being read."""

    def __init__(self, path: Path, root: str, named: dict[str, Any], partial: bool) -> None:
        self._place, self._name, self._partial = (path, root), name_of(path, root), partial
        with self._opened() as store:
            if "episode_ends" not in store.keys_in("meta"):
                raise InputError(
                    f"{self._name} has no array {ENDS}, by which Diffusion Policy's Zarr format "
                    "marks episodes. Add one, or copy the folder again with its hidden files."
                )
            self._keys, self._warnings = _roles(store, named)
            self._ends = _episode_ends(store.array(ENDS))
            arrays = self._arrays(store)
            for array in arrays.values():
                if array.shape[0] != self._ends[-1]:
                    raise DamagedFile(
                        f"{array.name} has {array.shape[0]:,} rows, but {ENDS} ends at "
                        f"{self._ends[-1]:,}. Leave that array out, or copy the data again."
                    )
            self._of_bytes = {k for k in self._keys["observations"] if _holds_bytes(arrays[k])}
            self._step_bytes = sum(
                each.row_bytes // (each.dtype.itemsize if key in self._of_bytes else 1)
                for key, each in arrays.items()
            )

    def pieces(self) -> list[Piece]:
        # With `partial`, a range of episodes might come to nothing.
        if self._partial:
            return [Piece(self._step_bytes * self._ends[-1], self.read)]
        return episode_wise.ranges(range(len(self._ends) - 1), self.read)

    def read(self, numbers: Sequence[int] | None = None) -> Dataset:
        numbers = range(len(self._ends) - 1) if numbers is None else numbers
        steps = sum(self._ends[n + 1] - self._ends[n] for n in numbers)
        if steps * self._step_bytes > limits.MAX_UNPACKED_BYTES:
            raise InputError(
                f"{self._name} would unpack to more than the limit of "
                f"{limits.MAX_UNPACKED_BYTES:,} bytes. Pick fewer arrays with "
                "--set data.options.observations=[KEY]."
            )
        filled: set[str] = set()
        with self._opened() as store:
            arrays = self._arrays(store)
            episodes, warnings = episode_wise.gather(
                numbers, lambda n: self._episode(n, arrays, filled), self._name, self._partial
            )
        if filled:
            warnings.append(
                f"{self._name} lacks chunks of {some_of(sorted(filled))}. They were read as the "
                "array's fill value, since Zarr may leave such chunks out."
            )
        return Dataset(
            episodes, action_units="env", name=self._name, warnings=[*self._warnings, *warnings]
        )

    def _episode(self, number: int, arrays: dict[str, Array], filled: set[str]) -> Episode:
        span, found = self._ends[number : number + 2], {}
        for key, array in arrays.items():
            if (chunk := array.lost_chunk(*span)) is not None:
                # A reward, a flag or a count of contacts may well be 0 throughout a chunk.
                if array.row_bytes > array.dtype.itemsize or key in self._keys["actions"]:
                    raise InputError(f"{array.name} lacks its chunk {chunk}. Copy the data again.")
                filled.add(key)
            blocks = array.blocks(*span)
            found[key] = np.concatenate(
                [_as_bytes(each, array) if key in self._of_bytes else each for each in blocks]
            )

        def of(role: str) -> Any:
            parts = {key.replace("/", "."): found[key] for key in self._keys[role]}
            return parts if len(parts) > 1 else next(iter(parts.values()), None)

        terminated = any(found[key][-1].any() for key in self._keys["terminated"])
        name = f"{self._name}, episode {number}"
        return episode_wise.make(name, of("observations"), of("actions"), of("reward"), terminated)

    def _arrays(self, store: Store) -> dict[str, Array]:
        return {key: store.array(f"data/{key}") for each in self._keys.values() for key in each}

    @contextmanager
    def _opened(self) -> Iterator[Store]:
        with ExitStack() as stack:
            yield Store(*self._place, stack)


def _roles(store: Store, named: dict[str, Any]) -> tuple[dict[str, list[str]], list[str]]:
    """The keys for each role, and a warning that names those with none."""
    known = store.keys_in("data")
    tops = list(dict.fromkeys(key.split("/")[0] for key in known))
    listing = keys.Store(
        store.name, tops, lambda top: [k for k in known if k.split("/")[0] == top], lambda *_: {}
    )
    found = {
        role: keys.named(listing, named[role], role)
        if named.get(role) is not None
        else [key for key in known if keys.role_of(key) == role][:1]
        for role in ("actions", "reward", "terminated")
    }
    taken = {key for each in found.values() for key in each}
    if named.get("observations") is not None:
        found["observations"], others = (
            keys.named(listing, named["observations"], "observations"),
            [],
        )
    else:
        rest = [key for key in known if key not in taken]
        others = [
            k for k in rest if keys.role_of(k) not in (None, "observations") or words(k) in CLOCKS
        ]
        found["observations"] = [key for key in rest if key not in others]
    if not found["observations"] or not (found["actions"] or named.get("actions") is not None):
        raise InputError(
            f"{store.name} has the arrays {some_of(known, 20) or 'none'} under data, but "
            "observations and actions are needed. Say which they are with --set "
            "data.options.observations=KEY and --set data.options.actions=KEY, or actions=[] for "
            "states alone."
        )
    if found["reward"][1:]:
        raise InputError("The option `reward` names several arrays. Name one.")
    left = (
        f"{store.name}: left out {some_of(others, 8)}. To read them, list them in `observations`."
    )
    return found, [left] if others else []


def _episode_ends(array: Array) -> list[int]:
    """After a 0 for the first one's start."""
    count = array.shape[0]
    if count * array.row_bytes > limits.MAX_LINE_BYTES or array.lost_chunk(0, count) is not None:
        raise DamagedFile(f"{array.name} lacks a chunk, or is too long. Copy the data again.")
    ends = np.concatenate([np.zeros(1, int), *map(np.ravel, array.blocks(0, count))])
    if array.dtype.kind not in "iu" or len(array.shape) > 1 or (np.diff(ends) < 0).any():
        raise DamagedFile(f"{array.name} is no list of rising whole numbers. Save it again.")
    if not ends[-1]:
        raise InputError(f"{array.name} lists no episode. Record at least one.")
    return [int(end) for end in np.unique(ends)]


def _holds_bytes(array: Array) -> bool:
    """Whether it is a camera whose pixels were stored as floats, as PushT's are."""
    shape = array.shape[1:]
    if array.dtype.kind != "f" or not spaces.is_image_shape(shape, array.dtype) or shape[-1] != 3:
        return False
    with suppress(InputError):  # Reading the first episode will report any damage.
        return bool(_as_bytes(next(array.blocks(0, 1)), array).max() > 1)
    return False


def _as_bytes(
    frames: Shaped[np.ndarray, "rows ..."], array: Array
) -> Shaped[np.ndarray, "rows ..."]:
    with np.errstate(invalid="ignore"):
        pixels = frames.astype(np.uint8)
    if not np.array_equal(pixels, frames):
        raise InputError(
            f"{array.name} starts with pixels from 0 to 255, but has other values later. Save the "
            "frames as uint8."
        )
    return pixels
