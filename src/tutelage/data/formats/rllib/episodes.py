"""Rebuilding episodes from RLlib's columns, in which they may be split and interleaved."""

from collections.abc import Hashable, Mapping, Sequence

import numpy as np
from jaxtyping import Bool, Float, Int, Shaped

from tutelage.core import tree
from tutelage.core.episode import Episode, check_finite, count_rows
from tutelage.core.errors import InputError
from tutelage.core.tree import Tree
from tutelage.core.words import Where
from tutelage.data.formats.common.end_flags import end_flags
from tutelage.data.formats.common.json_arrays import uneven
from tutelage.data.rows import cut_episodes, row_shapes


def rebuild_episodes(
    columns: Mapping[str, Tree],
    trajectories: Sequence[Hashable],
    where: Where,
    *,
    has_ids: bool,
) -> tuple[list[Episode], list[str]]:
    """Episodes in the order of their first rows, and warnings.

    `columns` holds equally long arrays under RLlib's names; only `obs` and `actions` are needed.
    Rows with equal `trajectories` follow one another. An episode ends at an end flag, at its
    trajectory's last row, and where `new_obs` is not the following `obs`. If the trajectories
    come from episode ids (`has_ids`), such a break is unexpected and gives a warning.
    """
    rows = len(trajectories)
    _check_observations(columns, where)
    scalars = {
        name: _one_a_row(columns[name], name, where)
        for name in ("rewards", "terminateds", "truncateds", "dones", "t")
        if name in columns
    }
    terminated, truncated = end_flags(
        scalars, rows, where, terminated="terminateds", truncated="truncateds", done="dones"
    )
    log_probs, warnings = _log_probs(columns, where)

    order, last = _group(trajectories)
    if "new_obs" not in columns and "t" in scalars:
        step = scalars["t"][order]
        last[:-1] |= step[1:] <= step[:-1]
    terminated, truncated = terminated[order], truncated[order]
    episodes = cut_episodes(
        tree.take(columns["obs"], order),
        tree.take(columns["actions"], order),
        rewards=tree.take(scalars.get("rewards"), order),
        terminated=terminated,
        truncated=truncated,
        last_rows=last,
        next_observations=tree.take(columns.get("new_obs"), order),
        log_probs=tree.take(log_probs, order),
        where=lambda row: where(int(order[row])),
    )

    lengths = np.array([len(episode) for episode in episodes])
    stops = np.cumsum(lengths)
    breaks = order[stops[~(terminated | truncated | last)[stops - 1]] - 1]
    if has_ids and len(breaks):
        warnings.append(
            f"{where(int(breaks.min()))}: new_obs is not the following obs of the same episode, so "
            f"steps are missing or out of order. Episodes were cut at {len(breaks)} such place(s)."
        )
    if not has_ids and not columns.keys() & {"new_obs", "t", "terminateds", "truncateds", "dones"}:
        warnings.append(
            f"{where(0)}: there is no eps_id, end flag or new_obs, so each file is taken for one "
            "episode. Add one of them if it holds several."
        )
    return [episodes[number] for number in np.argsort(order[stops - lengths])], warnings


def _group(
    trajectories: Sequence[Hashable],
) -> tuple[Int[np.ndarray, " rows"], Bool[np.ndarray, " rows"]]:
    """An order that keeps each trajectory together, and which rows then end one."""
    # Ids stay Python objects: in an array, integers of mixed sign or size would become floats.
    numbers: dict[Hashable, int] = {}
    groups = np.array([numbers.setdefault(key, len(numbers)) for key in trajectories])
    order = np.argsort(groups, kind="stable")
    return order, np.append(np.diff(groups[order]) != 0, True)


def _check_observations(columns: Mapping[str, Tree], where: Where) -> None:
    check_finite(columns["obs"], "obs", where)
    if "new_obs" in columns:
        before, after = row_shapes(columns["obs"]), row_shapes(columns["new_obs"])
        if before != after:
            raise InputError(
                f"{where(0)}: new_obs has the shape {after}, but obs has {before}. Make them "
                "agree, or leave new_obs out."
            )
        check_finite(columns["new_obs"], "new_obs", where)


def stack_steps(steps: list[Tree], name: str, where: Where) -> Tree:
    """Arrays, or dicts and tuples of them, that each hold one step, with time first."""
    shapes = [tree.apply(lambda leaf: list(leaf.shape), step) for step in steps]
    if shapes.count(shapes[0]) < len(shapes):
        row = next(row for row, shape in enumerate(shapes) if shape != shapes[0])
        raise uneven(name, shapes[row], where(row), shapes[0], where(0))
    return tree.stack(steps)


def _one_a_row(values: Tree, name: str, where: Where) -> Shaped[np.ndarray, " rows"]:
    if (shape := row_shapes(values)) not in ([], [1]):
        raise InputError(
            f"{where(0)}: {name} has the shape {shape} for one step. It must be one number. A line "
            'that holds many steps needs "type": "SampleBatch".'
        )
    return np.reshape(values, count_rows(values))


def _log_probs(
    columns: Mapping[str, Tree], where: Where
) -> tuple[Float[np.ndarray, " rows"] | None, list[str]]:
    """Few methods need these, so unusable ones cost a warning and not the whole recording."""
    name = next((name for name in ("action_logp", "action_prob") if name in columns), None)
    if name is None:
        return None, []
    row = 0
    if row_shapes(columns[name]) in ([], [1]):
        with np.errstate(all="ignore"):
            values = (columns[name] if name == "action_logp" else np.log(columns[name])).ravel()
        if np.isfinite(values).all():
            return values, []
        row = int(np.argmin(np.isfinite(values)))
    return None, [f"{where(row)}: {name} gives no finite log-probability, so it was left out."]
