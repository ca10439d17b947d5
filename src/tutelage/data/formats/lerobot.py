"""LeRobot datasets, v1 to v3: a folder with a table of frames, a description and perhaps videos.

No final observation is kept. `next.done` may be set on several rows, so it never cuts an episode.
"""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from tutelage.core import tree
from tutelage.core.episode import Episode
from tutelage.core.errors import InputError
from tutelage.core.tree import Tree
from tutelage.data.dataset import Dataset, join
from tutelage.data.formats import lerobot_cameras
from tutelage.data.formats.lerobot_cameras import Cameras, Take
from tutelage.data.formats.lerobot_layout import Layout, holds_frames, root_of
from tutelage.data.formats.partial_reads import Salvage


def recognises(path: Path, head: bytes) -> bool:
    return root_of(path) is not None


def read(
    files: Sequence[Path], *, cameras: str | Sequence[str] | None = None, partial: bool = False
) -> Dataset:
    """Read the frames in the given files, of one dataset or several.

    `cameras` names those to read, by default all. With `partial`, damaged files of frames are left
    out, as are episodes whose pictures or video are damaged.
    """
    tables: dict[Path, list[Path]] = {}
    for file in files:
        if (root := root_of(file)) is not None:
            tables.setdefault(root, []).extend([file] if holds_frames(file, root) else [])
    if not tables:
        raise InputError(
            f"{files[0]} is in no folder with meta/info.json, which a LeRobot dataset needs. "
            "Download the whole dataset."
        )
    return join([_dataset(Layout(r), own, cameras, Salvage(partial)) for r, own in tables.items()])


def _dataset(
    layout: Layout, files: list[Path], wanted: str | Sequence[str] | None, salvage: Salvage
) -> Dataset:
    from tutelage.data.formats.lerobot_frames import DONE

    root, warnings = layout.root, salvage.warnings
    frames, cameras = _gather(layout, files, wanted, salvage)
    columns = frames.finish()
    runs = frames.runs(columns, warnings)
    seconds = columns.get("timestamp")
    if seconds is None:
        seconds = columns.get("frame_index", np.zeros(len(frames))) / layout.info.fps
    episodes = []
    for rows in runs:
        cells = {name: [column[row] for row in rows] for name, column in frames.cells.items()}
        take = Take(int(columns["episode_index"][rows[0]]), seconds[rows].astype(float), cells)
        if (pixels := _pixels(cameras, take, len(frames), salvage)) is None:
            continue
        seen, acted = (
            {name: _as_vectors(tree.take(columns[name], rows)) for name in names}
            for names in (frames.observations, frames.actions)
        )
        done = DONE in columns and bool(columns[DONE][rows[-1]])
        rewards = tree.take(columns.get(frames.reward), rows)
        if acted or rewards is not None or len(rows) > 1:  # A lone state is no step.
            observations, actions = _named(seen | pixels, "observation."), _named(acted, "action.")
            episodes.append(Episode(observations, actions, rewards, done, not done))
    salvage.check_anything_left(len(episodes))
    if (count := len(np.unique(columns["episode_index"]))) < layout.info.total_episodes:
        warnings.append(
            f"{root} lists {layout.info.total_episodes:,} episodes, but the files that were read "
            f"hold {count:,}. Download the others, unless only these are meant."
        )
    return Dataset(episodes, action_units="env", name=str(root), warnings=warnings)


def _gather(
    layout: Layout, files: list[Path], wanted: str | Sequence[str] | None, salvage: Salvage
) -> tuple[Any, Cameras]:
    """The first sound file says which columns and cameras there are."""
    from tutelage.data.formats import arrow_files
    from tutelage.data.formats.lerobot_frames import Frames

    root, frames, kinds = layout.root, None, {}
    for file in files:
        try:
            if frames is None:
                schema = arrow_files.read_schema(file)
                found = lerobot_cameras.find(layout, schema)
                chosen = lerobot_cameras.pick(found, wanted, root, salvage.warnings)
                frames, kinds = Frames(schema, found, chosen), {n: found[n] for n in chosen}
            frames.add(file)
        except arrow_files.DamagedFile as damage:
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
    return frames, Cameras(layout, kinds)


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
