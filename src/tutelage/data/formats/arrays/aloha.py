"""The HDF5 files of ALOHA and ACT: one episode a file, with joints and cameras.

Each file of ALOHA or ACT is one episode, with the array `action` and the group `observations`. The
observations become a dict with keys such as `qpos`, `qvel` and `images.top`, among which the
options `observations` and `cameras` choose. Mobile ALOHA's `base_action` is appended to the action.
There are no rewards or final observations, and every episode is truncated.

Cameras may be raw or JPEG. The recorder compresses with OpenCV, which reverses the colour channels,
so Tutelage reverses them again to give the array that the camera gave.
"""

import math
from collections.abc import Sequence
from functools import partial as bound
from pathlib import Path
from typing import Any

import numpy as np
from jaxtyping import Shaped

from tutelage.core.episode import Episode
from tutelage.core.errors import InputError
from tutelage.core.frames import Shape, resized
from tutelage.core.tree import Place
from tutelage.core.words import some_of
from tutelage.data import frame_cache, limits
from tutelage.data.dataset import Dataset, Piece
from tutelage.data.formats.arrays import hdf5, keys
from tutelage.data.formats.arrays.keys import Names
from tutelage.data.formats.common import episode_wise, pictures
from tutelage.data.formats.common.key_map import Mapped
from tutelage.data.resizing import Resizing

CAMERAS = "images"


def recognises(path: Path, head: bytes) -> bool:
    """A file that has rewards or end flags too is one of plain arrays."""

    def test(root: hdf5.Node) -> bool:
        if not ("action" in root and "observations/qpos" in root):
            return False
        return set(map(keys.role_of, root.names())) <= {"observations", "actions", None}

    return hdf5.passes(path, head, test)


def read(
    files: Sequence[Path],
    observations: Names = None,
    cameras: Names = None,
    partial: bool = False,
    image_size: Resizing | None = None,
) -> Dataset:
    """`observations` picks among qpos, qvel and the like, and `cameras` among the cameras."""
    held, resizer = 0, _Resizer(Resizing.of(image_size))

    def episode(file: Path) -> Episode | None:
        nonlocal held
        if held > limits.MAX_UNPACKED_BYTES:
            return None
        found = _episode(file, observations, cameras, resizer)
        held += sum(values.nbytes for values in found.observations.values())
        return found

    name = some_of(files)
    episodes, warnings = episode_wise.gather(files, episode, name, partial)
    if held > limits.MAX_UNPACKED_BYTES:
        raise InputError(
            f"{name} would unpack to more than the limit of {limits.MAX_UNPACKED_BYTES:,} bytes. "
            "Name only some of the files, pick cameras with --set data.options.cameras=[NAME], or "
            "resize them with --set data.options.image_size=[HEIGHT,WIDTH]."
        )
    return Dataset(
        filter(None, episodes),
        action_units="env",
        recorded_shapes=resizer.recorded,
        name=name,
        warnings=warnings,
    )


def pieces(files: Sequence[Path], **options: Any) -> list[Piece]:
    """The first file shows how much larger its pictures are when decoded."""
    if options.get("partial") or len(files) == 1:
        return [Piece(0, bound(read, files, **options))]
    first = read(files[:1], **options)
    growth = sum(each.nbytes for each in first[0].observations.values()) / files[0].stat().st_size
    cached = bool(first.recorded_shapes)
    return [
        Piece(int(growth * f.stat().st_size), bound(read, [f], **options), cached) for f in files
    ]


class _Resizer:
    """Reads the cameras of bytes that are to be resized through the cache."""

    def __init__(self, resizing: Resizing) -> None:
        self._resizing, self.recorded = resizing, dict[Place, Shape]()

    def frames(self, file: Path, node: hdf5.Node, key: str) -> Shaped[np.ndarray, "steps ..."]:
        shape, dtype = node.shape_and_type() if node.holds_numbers() else ((), None)
        rows = None
        if not shape or (len(shape) == 2 and dtype == np.uint8):  # One JPEG a row.
            rows = node.numbers() if shape else node.byte_strings()
            shape, dtype = (len(rows), *_decoded(rows[:1], node).shape[1:]), np.dtype(np.uint8)

        def whole() -> Shaped[np.ndarray, "steps ..."]:
            return node.numbers() if rows is None else _decoded(rows, node)

        old = shape[1:]
        if dtype != np.uint8 or (new := self._resizing.shape_for(old, dtype)) == old:
            return whole()
        if self.recorded.setdefault((key,), old) != old:
            raise InputError(
                f"{node} has frames of shape {old}, but an earlier file has {self.recorded[key,]}. "
                "Use recordings of one task at a time."
            )
        node.allowance.take(shape[0] * math.prod(new), node)
        pixels = np.empty((shape[0], *new), np.uint8)
        return frame_cache.frames(
            file, key.encode(), pixels, lambda into: np.copyto(into, resized(whole(), new))
        )


def _episode(file: Path, observations: Names, cameras: Names, resizer: _Resizer) -> Episode:
    with hdf5.open_file(file) as root:
        group = root["observations"]
        wanted = _wanted(group, observations, cameras)
        if not wanted:
            raise InputError(f"The options leave {file} no observation. Pick at least one.")
        nodes = {path.replace("/", "."): (group[path], "/" in path) for path in wanted}
        seen = {
            key: resizer.frames(file, node, key) if is_camera else node.numbers()
            for key, (node, is_camera) in nodes.items()
        }
        actions = root["action"].numbers()
        if "base_action" in root:  # Mobile ALOHA's policies give the speeds of the base last.
            base = root["base_action"].numbers()
            if (base.ndim, actions.ndim) != (2, 2) or len(base) != len(actions):
                raise InputError(f"{file}: base_action and action differ in length. Save it again.")
            actions = np.hstack([actions, base])
    return episode_wise.make(file, seen, actions, None, terminated=False)


def _wanted(group: hdf5.Node, observations: Names, cameras: Names) -> list[str]:
    paths, prefix = group.arrays_under(""), f"{CAMERAS}/"
    if isinstance(observations, Mapped):
        return observations.among(paths, "observations", group)
    others = [path for path in paths if not path.startswith(prefix)]
    filmed = [path.removeprefix(prefix) for path in paths if path.startswith(prefix)]
    return keys.members(others, observations, group) + [
        prefix + name for name in keys.members(filmed, cameras, group, "camera")
    ]


def _decoded(rows: Any, node: hdf5.Node) -> Shaped[np.ndarray, "steps ..."]:
    """A compressed camera has one JPEG a row, padded with zeros."""
    pixels = pictures.decode(
        len(rows), lambda step: bytes(rows[step]), node, lambda n: node.allowance.take(n, node)
    )
    # The recorder gave the camera's array to OpenCV, which stored its channels in reverse.
    return np.ascontiguousarray(pixels[..., ::-1])
