"""Bringing the other usual layouts of arrays to one step a row, with the ends of episodes."""

from collections.abc import Mapping

import numpy as np
from jaxtyping import Bool

from tutelage.core import tree
from tutelage.core.errors import InputError
from tutelage.core.tree import Tree

FLAGS = ("terminals", "timeouts", "dones")


def by_step(arrays: Mapping[str, Tree], name: object, by_episode: bool | None) -> dict[str, Tree]:
    """The key `last` is added where the layout itself shows where episodes end."""
    arrays = dict(arrays)
    seen = tree.leaves(arrays["observations"])[0]
    done = tree.leaves(arrays.get("actions", seen))[0]
    if not (seen.ndim and seen.size and done.ndim and done.size):
        return arrays  # It is refused with its shape later.
    if by_episode is None:
        by_episode = _starts_with_episodes(arrays, seen, done, name)
    if by_episode:
        return _end_to_end(arrays, name)
    rows = len(done)
    for key in arrays.keys() & FLAGS:
        if arrays[key].ndim == 0:  # The one flag of a file that holds one episode.
            arrays[key] = np.append(np.zeros(rows - 1, arrays[key].dtype), arrays[key])
    if (last := _last_rows(arrays, rows, name)) is not None:
        arrays["last"] = last
    ends = [np.ravel(arrays[key])[:-1].any() for key in arrays.keys() & {*FLAGS, "last"}]
    if len(seen) == rows + 1 and not any(ends) and "next_observations" not in arrays:
        arrays["next_observations"] = tree.take(arrays["observations"], slice(1, None))
        arrays["observations"] = tree.take(arrays["observations"], slice(-1))
    return arrays


def with_one_end(arrays: Mapping[str, Tree]) -> dict[str, Tree]:
    """For a group of arrays, whose last row ends an episode. Where there is one observation more
    than actions, that is the only end, although a flag may be set on each step of success."""
    seen = tree.leaves(arrays["observations"])[0].shape[:1]
    rows = tree.leaves(arrays.get("actions", arrays["observations"]))[0].shape[:1]
    flags = {key: arrays[key].ravel() for key in FLAGS if np.size(arrays.get(key, ()))}
    last = {key: f[-1] for key, f in flags.items() if seen != rows or (f[1:] >= f[:-1]).all()}
    return {**arrays, **last, "episode_lengths": np.array(rows)}


def _starts_with_episodes(
    arrays: Mapping[str, Tree], seen: np.ndarray, done: np.ndarray, name: object
) -> bool:
    if min(seen.ndim, done.ndim) < 2 or "actions" not in arrays:
        return False
    count, steps = done.shape[:2]
    if steps < 2 or len(seen) != count or seen.shape[1] - steps not in (0, 1):
        return False
    if scalars := [arrays[key] for key in ("rewards", *FLAGS) if key in arrays]:
        return any(each.shape[:2] == (count, steps) for each in scalars)
    if "episode_lengths" in arrays:
        return bool(arrays["episode_lengths"].size == count)
    if done.ndim > 2 or (seen.ndim == 3 and steps > count):
        raise InputError(
            f"{name} has observations of shape {seen.shape} and actions of shape {done.shape}, "
            f"which may be {count} episodes of {steps} steps, or {count} steps. Say which, with "
            "--set data.options.by_episode=true or false."
        )
    return False


def _end_to_end(arrays: dict[str, Tree], name: object) -> dict[str, Tree]:
    """Without the padding after each episode: past its stated length, or nothing but zeros."""
    lengths = arrays.pop("episode_lengths", None)
    arrays = {k: v for k, v in arrays.items() if not k.startswith(("episode", "step"))}
    shape = tree.leaves(arrays.get("actions", arrays["observations"]))[0].shape[:2]
    seen = arrays["observations"]
    if len(shape) == 2 and all(v.shape[1:2] == (shape[1] + 1,) for v in tree.leaves(seen)):
        arrays["observations"] = tree.apply(lambda v: v[:, :-1], seen)
        arrays.setdefault("next_observations", tree.apply(lambda v: v[:, 1:], seen))
    for key, values in arrays.items():
        if len(shape) < 2 or any(leaf.shape[:2] != shape for leaf in tree.leaves(values)):
            raise InputError(
                f"{name}: {key} has the shape {tree.apply(np.shape, values)}, but every array must "
                "start with the same (episodes, steps). Save it so, or with one step a row."
            )
    if lengths is None:
        parts = tree.leaves(arrays["observations"])
        parts += [arrays["rewards"]] if "rewards" in arrays else []
        parts += tree.leaves(arrays["actions"]) if "actions" in arrays else []
        used = np.any([part.reshape(*shape, -1).any(axis=2) for part in parts], axis=0)
        is_vector = sum(part[0, 0].size for part in tree.leaves(arrays["observations"])) > 1
        lengths = shape[1] - used[:, ::-1].argmax(axis=1) * is_vector
    elif lengths.size != shape[0] or not np.isin(lengths, range(shape[1] + 1)).all():
        raise InputError(
            f"{name}: the lengths of episodes must be {shape[0]} whole numbers up to {shape[1]}. "
            "Save them again."
        )
    step, lengths = np.arange(shape[1]), lengths.reshape(-1, 1)
    arrays["last"] = step == lengths - 1
    return {key: tree.take(values, step < lengths) for key, values in arrays.items()}


def _last_rows(
    arrays: dict[str, Tree], rows: int, name: object
) -> Bool[np.ndarray, " rows"] | None:
    """Takes out the arrays that number or delimit episodes."""
    found = []
    for key in ("episode", "step", "episode_starts", "episode_ends", "episode_lengths"):
        if (values := arrays.pop(key, None)) is None:
            continue
        values = values.ravel()
        if len(values) == rows and key == "episode":
            found.append(values[1:] != values[:-1])
        elif len(values) == rows and key == "step":
            advance = np.diff(values.astype(float))
            if 2 * np.count_nonzero(advance == 1) >= rows - 1:  # Otherwise it counts other things.
                found.append(advance != 1)
        elif len(values) == rows and key != "episode_lengths" and np.isin(values, (0, 1)).all():
            found.append((values[1:] if key == "episode_starts" else values[:-1]) != 0)
        elif key not in ("episode", "step"):
            bounds = np.cumsum(values) if key == "episode_lengths" else values
            edge = bounds[:1] == 0 if key == "episode_starts" else bounds[-1:] == rows
            if not (edge.any() and np.isin(bounds, np.arange(rows + 1)).all()):
                raise InputError(
                    f"{name}: {key} does not divide the {rows} steps into episodes. Save it again, "
                    "or save end flags instead."
                )
            found.append(np.isin(np.arange(1, rows), bounds))
    return np.append(np.any(found, axis=0), True) if found else None
