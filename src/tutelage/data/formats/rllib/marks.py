"""What a batch says about its steps outside RLlib's usual columns."""

from typing import Any

import numpy as np

from tutelage.core import tree
from tutelage.core.tree import Tree

TIME_LIMIT = "TimeLimit.truncated"
"""The key of `infos` by which old Gym told a time limit from the task's own end."""

NO_REWARDS, NO_NEW_OBS = "tutelage_no_rewards", "tutelage_no_new_obs"
FILLED_IN = {NO_REWARDS: "rewards", NO_NEW_OBS: "new_obs"}
"""Our own columns, true in an episode for which the other column holds only placeholders."""


def time_limits(infos: Any) -> list[int]:
    """The rows of a batch, or the row of one step, at which a time limit ended the episode."""
    rows = enumerate(infos if isinstance(infos, list) else [infos])
    return [row for row, info in rows if isinstance(info, dict) and info.get(TIME_LIMIT) == 1]


def drop_placeholders(batch: dict[str, Any]) -> list[str]:
    """Take the columns that our writer only filled in out of a batch, and name them."""
    marked = {column: batch.get(mark) for mark, column in FILLED_IN.items()}
    lacking = [name for name, flags in marked.items() if isinstance(flags, list) and any(flags)]
    for name in lacking:
        batch.pop(name, None)
    return lacking


def without_sample_axis(values: Tree) -> Tree:
    """RLlib's recorder saves a Dict value as `to_jsonable([value])`, a list of one in each part."""
    if isinstance(values, np.ndarray):
        return values
    leaves = tree.leaves(values)
    wrapped = all(v.shape[1:2] == (1,) and (v.ndim > 2 or v.dtype.kind != "f") for v in leaves)
    if wrapped and any(leaf.ndim > 2 for leaf in leaves):
        return tree.apply(lambda leaf: leaf[:, 0], values)
    return values
