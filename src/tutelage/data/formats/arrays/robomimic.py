"""robomimic's HDF5 files: a group under `data` for each demonstration, and splits under `mask`.

Each `demo_*` group is one episode. Its observations are the dict `obs` or, in a raw recording, the
simulator's `states`. With `observations=[object,robot0_eef_pos]`, only those keys of `obs` are
loaded. `dones` may mark either success or merely the last step, so an episode is terminated only if
its last two are set. `partial=true` leaves out damaged episodes.

The actions' units depend on who wrote the file. Those of robosuite (`type` 1 in `env_args`, or a
raw recording) are normalised, if all lie in [-1, 1]. Those of Isaac Lab (`type` 2 without
`env_kwargs`) are the environment's. In any other file they are unknown.
"""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from tutelage.core import tree
from tutelage.core.episode import Episode
from tutelage.core.errors import InputError, suggest
from tutelage.core.tree import Tree
from tutelage.core.words import natural_order
from tutelage.data.dataset import ActionUnits, Dataset, Piece
from tutelage.data.formats.arrays import hdf5
from tutelage.data.formats.arrays.keys import members
from tutelage.data.formats.common import episode_wise
from tutelage.data.formats.common.key_map import Mapped
from tutelage.data.formats.common.partial_reads import Salvage, join_readable

ROBOSUITE_TYPE, GYM_TYPE = 1, 2
"""The `type` of an environment in `env_args`. The name of the second kind is a Gym id."""


def recognises(path: Path, head: bytes) -> bool:
    return hdf5.passes(path, head, lambda root: "data/demo_0" in root or bool(_demos(root)))


def read(
    files: Sequence[Path],
    split: str | None = None,
    observations: str | Sequence[str] | None = None,
    partial: bool = False,
) -> Dataset:
    """`split` names a list under `mask`, and `observations` the keys of `obs` to keep."""
    return join_readable(files, lambda f: _File(f, split, observations, partial).read(), partial)


def pieces(files: Sequence[Path], **options: Any) -> list[Piece]:
    return [piece for file in files for piece in _File(file, **options).pieces()]


class _File:
    """The chosen demonstrations of one file, which is open only while some are being read."""

    def __init__(
        self,
        file: Path,
        split: str | None = None,
        observations: str | Sequence[str] | None = None,
        partial: bool = False,
    ) -> None:
        self._file, self._partial = file, partial
        self._keys: list[str] | None = None
        with hdf5.open_file(file, Salvage(partial)) as root:
            self._demos = _demos(root) if split is None else _split(root, str(split))
            if observations is not None and self._demos:
                self._keys = _keys(root["data"][self._demos[0]], observations)
            stated = _env_args(root["data"].attribute("env_args"))
            is_raw = root["data"].attribute("repository_version") is not None
        kind = stated.get("type", stated.get("env_type"))
        self._env_id = (
            str(stated["env_name"]) if kind == GYM_TYPE and "env_name" in stated else None
        )
        self._units: ActionUnits | None = None
        if kind == ROBOSUITE_TYPE or is_raw:
            self._units = "normalized"
        elif kind == GYM_TYPE and "env_kwargs" not in stated:
            # Isaac Lab stores what it sent. robomimic's own tools, which always write env_kwargs,
            # ask for normalised actions but do not see to it.
            self._units = "env"

    def pieces(self) -> list[Piece]:
        # With `partial`, a range of demonstrations might come to nothing.
        if self._partial or not self._demos:
            return [Piece(self._file.stat().st_size, self.read)]
        with hdf5.open_file(self._file) as root:
            data = root["data"]
            normalized = self._units == "normalized" and all(
                _is_normalized(data[demo]["actions"].numbers()) for demo in self._demos
            )
        return episode_wise.ranges(self._demos, lambda demos: self.read(demos, normalized))

    def read(self, demos: Sequence[str] | None = None, normalized: bool = True) -> Dataset:
        """`normalized` is False where other demonstrations of the file show that it is not."""
        file, texts = self._file, set[str]()
        with hdf5.open_file(file, Salvage(self._partial)) as root:
            data = root["data"]
            episodes, warnings = episode_wise.gather(
                demos or self._demos,
                lambda demo: _episode(data[demo], self._keys, texts),
                file,
                self._partial,
            )
        if texts:
            warnings.append(f"{file}: left out {', '.join(sorted(texts))}, which is not numbers.")
        # Files converted to absolute targets keep the layout, but not the range.
        units = self._units
        if units == "normalized":
            normalized &= all(_is_normalized(episode.actions) for episode in episodes)
            units = units if normalized else None
        return Dataset(
            episodes,
            action_units=units,
            env_id=self._env_id,
            name=str(file),
            warnings=warnings,
        )


def _demos(root: hdf5.Node) -> list[str]:
    return [name for name in root["data"].names() if name.startswith("demo")]


def _split(root: hdf5.Node, split: str) -> list[str]:
    splits = root["mask"].names() if "mask" in root else []
    if split not in splits:
        raise InputError(f"{root} has no split '{split}'. {suggest(split, splits)}")
    names = (name.decode(errors="replace") for name in root["mask"][split].byte_strings())
    return sorted(set(names), key=natural_order)


def _keys(demo: hdf5.Node, wanted: str | Sequence[str]) -> list[str]:
    known = demo["obs"].names() if "obs" in demo else []
    if isinstance(wanted, Mapped):
        return wanted.among(known, "obs", demo)
    return members(known, wanted, demo) or members(known, "", demo)  # An empty list is refused.


def _episode(demo: hdf5.Node, keys: Sequence[str] | None, texts: set[str]) -> Episode:
    """Raw recordings have only the simulator's states, which then serve as the observations."""
    actions = demo["actions"].numbers()
    if "obs" in demo:
        seen, final = _observations(demo["obs"], demo.get("next_obs"), keys, texts)
        if all(row is not None for row in tree.leaves(final)):
            seen = tree.concatenate([seen, final])
    else:
        seen = demo["states"].numbers()
    if not any(leaf.size for leaf in tree.leaves(seen)):
        raise InputError(
            f"{demo} has no observations. Extract them with robomimic's dataset_states_to_obs.py."
        )
    rewards = demo["rewards"].numbers() if "rewards" in demo else None
    # `dones` marks every successful step, every last step, or both. Only two in a row show success.
    dones = demo["dones"].numbers().ravel()[-2:] if "dones" in demo else ()
    return episode_wise.make(demo, seen, actions, rewards, np.count_nonzero(dones) == 2)


def _observations(
    node: hdf5.Node, later: hdf5.Node | None, keys: Sequence[str] | None, texts: set[str]
) -> tuple[Tree, Tree]:
    """The rows under `node`, and the last under `later`, or None for each leaf that has none."""
    if not node.is_group:
        rows, final = node.numbers(), None if later is None else later.last_row()
        if final is not None and (rows.ndim == 0 or final.shape[1:] != rows.shape[1:]):
            raise InputError(f"{later} differs in shape from the observations. Save it again.")
        return rows, final
    seen, finals = {}, {}
    for key in node.names() if keys is None else keys:
        if (part := node[key]).is_group or part.holds_numbers():
            following = None if later is None else later.get(key)
            seen[key], finals[key] = _observations(part, following, None, texts)
        else:
            texts.add(key)
    return seen, finals


def _is_normalized(actions: np.ndarray) -> bool:
    return actions.dtype.kind == "f" and bool(np.all(np.abs(actions) <= 1 + 1e-6))


def _env_args(text: Any) -> dict[str, Any]:
    try:
        return dict(json.loads(text))
    except (TypeError, ValueError, RecursionError):
        return {}
