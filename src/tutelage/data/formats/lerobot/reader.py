"""LeRobot datasets, v1 to v3: a folder with a table of frames, a description and perhaps videos.

Name a LeRobot folder, v1 to v3, or some of its data files. Several `observation.*` features give a
dict with keys such as `state` and `images.top`, and the features' `names` become the names of the
columns. There are no final observations, and tasks are not read. An episode is cut where frames are
missing.

- `next.done` may be set in several rows, so only an episode's last frame says whether it is
  terminated. `next.terminated` decides, or else `next.done` without `next.truncated`. If there is
  only `next.success` beside `next.done`, an episode that fails and is as long as the longest has
  met the time limit.
- Cameras are bytes with the channels last. A depth video of more than 8 bits gives one channel of
  `uint16`, with the values as they are stored.
- MP4 video needs the extra `video`. A copy of a dataset that has no videos at all is read without
  them, with a warning. An episode with more steps than its part of a shared video has frames is
  refused.
- `partial=true` leaves out damaged data files, and episodes whose images or video are damaged or
  missing.
"""

import functools
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
from jaxtyping import Int

from tutelage.core import tree
from tutelage.core.episode import Episode
from tutelage.core.errors import InputError
from tutelage.core.tree import Tree
from tutelage.data.dataset import Dataset, Piece
from tutelage.data.formats.common.key_map import Mapped
from tutelage.data.formats.common.partial_reads import DamagedFile, Salvage, join_readable
from tutelage.data.formats.lerobot import cameras as lerobot_cameras
from tutelage.data.formats.lerobot.cameras import Cameras, Take
from tutelage.data.formats.lerobot.layout import Layout, holds_frames, root_of
from tutelage.data.resizing import Resizing

Rows: TypeAlias = Int[np.ndarray, " steps"]


def recognises(path: Path, head: bytes) -> bool:
    return root_of(path) is not None


def read(
    files: Sequence[Path],
    *,
    cameras: str | Sequence[str] | None = None,
    partial: bool = False,
    image_size: Resizing | None = None,
) -> Dataset:
    """Read the frames in the given files, of one dataset or several.

    `cameras` names those to read, by default all. With `partial`, damaged files of frames are left
    out, as are episodes whose pictures or video are damaged.
    """
    return join_readable(
        _tables(files).items(),
        lambda at: _Folder(*at, cameras, partial, image_size).whole(),
        partial,
    )


def pieces(
    files: Sequence[Path],
    *,
    cameras: str | Sequence[str] | None = None,
    partial: bool = False,
    image_size: Resizing | None = None,
) -> list[Piece]:
    """The table is held, and an episode's cameras are decoded when its turn comes."""
    folders = [_Folder(*found, cameras, partial, image_size) for found in _tables(files).items()]
    return [piece for folder in folders for piece in folder.pieces()]


def options_for(keys: Mapped) -> dict[str, Mapped]:
    return {"cameras": keys}


def _tables(files: Sequence[Path]) -> dict[Path, list[Path]]:
    """The files of frames in each dataset's folder."""
    tables: dict[Path, list[Path]] = {}
    roots: dict[Path, Path | None] = {}
    for file in files:
        root = roots[file.parent] = roots.get(file.parent) or root_of(file)
        if root is not None:
            tables.setdefault(root, []).extend([file] if holds_frames(file, root) else [])
    if not tables:
        raise InputError(
            f"{files[0]} is in no folder with meta/info.json, which a LeRobot dataset needs. "
            "Download the whole dataset."
        )
    return tables


class _Folder:
    """One dataset, with its table read and its cameras still to be decoded."""

    def __init__(
        self,
        root: Path,
        files: list[Path],
        wanted: str | Sequence[str] | None,
        partial: bool,
        resizing: Resizing | None,
    ) -> None:
        self._layout, self._salvage = Layout(root), Salvage(partial)
        self._frames, kinds = _gather(self._layout, files, wanted, self._salvage)
        self._cameras = Cameras(self._layout, kinds, Resizing.of(resizing))
        self._parts = [*self._frames.observations, *kinds]
        self._columns = self._frames.finish()
        runs = self._frames.runs(self._columns, self._salvage.warnings)
        lone_is_step = self._frames.actions or self._frames.reward
        self._runs = [rows for rows in runs if lone_is_step or len(rows) > 1]
        self._longest = max(map(len, runs))
        count, listed = len(set(self._columns["episode_index"])), self._layout.info.total_episodes
        if count < listed:
            self._salvage.warnings.append(
                f"{root} lists {listed:,} episodes, but the files that were read hold {count:,}. "
                "Download the others, unless only these are meant."
            )

    def whole(self) -> Dataset:
        return self._read(self._runs)

    def pieces(self) -> list[Piece]:
        # With `partial`, a piece of one episode might come to nothing.
        if self._salvage.partial or not self._runs:
            return [Piece(0, self.whole)]
        self._cameras.measure(self._take(self._runs[0]))
        row = self._cameras.step_bytes + sum(v[0].nbytes for v in tree.leaves(self._columns))
        return [
            Piece(row * len(rows), functools.partial(self._read, [rows]), self._cameras.are_cached)
            for rows in self._runs
        ]

    def _read(self, runs: Sequence[Rows]) -> Dataset:
        steps, episodes = sum(map(len, runs)), []
        for rows in runs:
            pixels = _pixels(self._cameras, self._take(rows), steps, self._salvage)
            episodes += [] if pixels is None else [self._episode(rows, pixels)]
        self._salvage.check_anything_left(len(episodes))
        name, warnings = str(self._layout.root), self._salvage.warnings
        columns = self._names(episodes[0]) if episodes else {}
        # Each camera's name takes the place that its frames have in an observation.
        parts = _named({each: each for each in self._parts}, "observation.")
        old = self._cameras.resized
        shapes = {place: old[each] for place, each in tree.walk(parts) if each in old}
        return Dataset(
            episodes,
            action_units="env",
            columns=columns,
            recorded_shapes=shapes,
            frame_rate=self._layout.info.fps,
            name=name,
            warnings=warnings,
        )

    def _names(self, episode: Episode) -> dict[str, list[str]]:
        """Those of the vectors whose feature names each of its numbers."""
        features, found = self._layout.info.features, {}
        for field, prefix in (("observations", "observation."), ("actions", "action.")):
            own = getattr(self._frames, field)
            for place, leaf in tree.walk(getattr(episode, field)) if own else ():
                spelled = (place[0], f"{prefix}{place[0]}") if place else own
                name = next((each for each in spelled if each in own and each in features), None)
                if name and len(place) < 2 and leaf.shape[1:] == (len(features[name].columns),):
                    found[tree.label(field, place)] = features[name].columns
        return found

    def _is_terminated(self, rows: Rows) -> bool:
        """`next.done` is set at time limits too, which the other flags may tell."""
        done, success, terminated, truncated = (
            bool(self._columns[name][rows[-1]]) if name in self._columns else None
            for name in ("next.done", "next.success", "next.terminated", "next.truncated")
        )
        if terminated is not None:
            return terminated
        if truncated is not None:
            return bool(done) and not truncated
        # An episode that fails sooner than another one ends has met no time limit.
        return bool(done) and not (success is False and len(rows) == self._longest)

    def _take(self, rows: Rows) -> Take:
        columns = self._columns
        if "timestamp" in columns:
            seconds = columns["timestamp"][rows].astype(float)
        else:
            frames = columns["frame_index"][rows] if "frame_index" in columns else rows - rows[0]
            seconds = frames / self._layout.info.fps
        cells = {name: [own[row] for row in rows] for name, own in self._frames.cells.items()}
        return Take(int(columns["episode_index"][rows[0]]), seconds, cells)

    def _episode(self, rows: Rows, pixels: Mapping[str, Any]) -> Episode:
        frames, columns = self._frames, self._columns
        seen, acted = (
            {name: _as_vectors(tree.take(columns[name], rows)) for name in names}
            for names in (frames.observations, frames.actions)
        )
        done = self._is_terminated(rows)
        return Episode(
            _named({**seen, **pixels}, "observation."),
            _named(acted, "action."),
            tree.take(columns.get(frames.reward), rows),
            terminated=done,
            truncated=not done,
        )


def _gather(
    layout: Layout, files: list[Path], wanted: str | Sequence[str] | None, salvage: Salvage
) -> tuple[Any, dict[str, bool]]:
    """The first sound file says which columns and cameras there are."""
    from tutelage.data.formats.arrow import files as arrow_files
    from tutelage.data.formats.lerobot.frames import Frames

    root, frames, kinds = layout.root, None, {}
    for file in files:
        try:
            if frames is None:
                schema = arrow_files.read_schema(file)
                found = lerobot_cameras.find(layout, schema)
                if isinstance(wanted, Mapped):  # Leaving the other cameras out needs no warning.
                    named = wanted.among({*found, *schema.names}, "", root)
                    chosen = lerobot_cameras.pick(found, [n for n in found if n in named], root, [])
                else:
                    chosen = lerobot_cameras.pick(found, wanted, root, salvage.warnings)
                frames, kinds = Frames(schema, found, chosen), {n: found[n] for n in chosen}
            frames.add(file)
        except DamagedFile as damage:
            salvage.leave_out(damage, f"that file, of {len(files)}")
    if not frames:
        salvage.check_anything_left(0)
        raise InputError(
            f"No frames of {root} were found. Name the dataset's whole folder, and check that its "
            "folder `data` was downloaded."
        )
    if frames.texts:
        salvage.warnings.append(f"{root}: left out the text in {', '.join(frames.texts)}.")
    if not frames.observations and not kinds:
        told = " ".join(salvage.warnings) or "Record at least one."
        raise InputError(f"{root} has no observation to read. {told}")
    return frames, kinds


def _pixels(cameras: Cameras, take: Take, steps: int, salvage: Salvage) -> dict[str, Any] | None:
    """None where damage costs the episode. A refusal for size is not for `partial` to pass over."""
    lost = f"episode {take.number} ({len(take.seconds):,} steps)"
    try:
        cameras.measure(take)
    except InputError as damage:
        salvage.leave_out(damage, lost)
        return None
    cameras.check_size(steps)
    try:
        return cameras.decode(take)
    except InputError as damage:
        salvage.leave_out(damage, lost)
        return None


def _as_vectors(values: Tree) -> Tree:
    """A feature of shape [1] is stored as a plain number."""
    return tree.apply(lambda v: v[:, None] if v.ndim == 1 and v.dtype.kind == "f" else v, values)


def _named(parts: Mapping[str, Tree], prefix: str) -> Tree:
    if len(parts) < 2:
        return next(iter(parts.values()), None)
    short = {name.removeprefix(prefix): values for name, values in parts.items()}
    return short if len(short) == len(parts) else dict(parts)
