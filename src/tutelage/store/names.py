"""The names of stored arrays: a format of their own, so that code can be renamed freely."""

from collections.abc import Sequence
from typing import Any

import jax
from jax.tree_util import GetAttrKey

STORED = {
    "actor_state": "learning",
    "critic_state": "valuing",
    "value_state": "state_valuing",
    "discriminator_state": "contest",
    "loss_params": "owned",
    "opt_state": "moments",
    "separate_opt_states": "separate_moments",
    "temperature_opt_state": "temperature_moments",
    "multiplier_opt_state": "multiplier_moments",
}
"""The fields of our own states that are stored under another name."""

OF_USERS = ("arrays", "explorer")
"""Below these lie users' own pytrees, whose fields keep their names."""


def named(arrays: Any) -> dict[str, Any]:
    """The leaves of a pytree, by the names under which they are stored."""
    return {_name(path): leaf for path, leaf in jax.tree.leaves_with_path(arrays)}


def _name(path: Sequence[Any]) -> str:
    steps, ours = [], True
    for key in path:
        step = jax.tree_util.keystr((key,), simple=True)
        steps.append(STORED.get(step, step) if ours and isinstance(key, GetAttrKey) else step)
        ours = ours and step not in OF_USERS
    return ".".join(steps)
