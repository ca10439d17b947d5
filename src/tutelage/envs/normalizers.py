"""Leaving out Gymnasium's normalising wrappers, whose statistics drift and are saved nowhere.

The statistics of `NormalizeObservation` and `NormalizeReward` drift, differ between copies and are
not saved. A run standardises observations by itself, so both wrappers are left out with a warning,
whether they come from `env.wrappers`, a function or a registered id. Returns are then in the
environment's own units.

- A wrapper further out that clips their values, as in CleanRL, is left out too.
- An observation or reward wrapper further out that depends on their scale in any other way is
  refused. A wrapper with a `step` of its own is not examined, and gets the raw values.
- They are refused inside an `AsyncVectorEnv`, so use a `SyncVectorEnv`.
- A wrapper whose `update_running_mean` is false stays. So does a `NormalizeObservation` that comes
  with statistics, which are then frozen.
- `env.keep_normalizers` keeps them, for a policy that expects such inputs.
- A run whose `config.yaml` has no `env.keep_normalizers` was trained with them, so
  `NormalizeObservation` stays when its policy acts.
"""

from collections.abc import Callable
from typing import Any, Literal, NamedTuple, TypeAlias

import gymnasium
import numpy as np
from gymnasium import vector, wrappers
from gymnasium.wrappers import vector as vector_wrappers

from tutelage.core import tree
from tutelage.core.errors import InputError
from tutelage.envs.layers import chained, copies_have, copies_in, layers
from tutelage.envs.notices import Notices

Kept: TypeAlias = Literal["none", "observation", "all"]

SIZES = -4096.0, -16.0, -0.25, 0.0, 0.25, 16.0, 4096.0
"""The values with which a wrapper further out is tried."""


class Kind(NamedTuple):
    name: str
    classes: tuple[type, ...]
    statistics: str
    changes: str
    """The method by which a wrapper changes such values. A vector's has an s at its end."""
    changers: tuple[type, ...]
    kept_by: tuple[Kept, ...]
    without: str
    within: str


OBSERVATION = Kind(
    "NormalizeObservation",
    (wrappers.NormalizeObservation, vector_wrappers.NormalizeObservation),
    "obs_rms",
    "observation",
    (gymnasium.ObservationWrapper, vector.VectorObservationWrapper),
    ("observation", "all"),
    "Policies and recordings get raw observations, which a run standardises by itself",
    "Its statistics start afresh in each copy and are not saved, so a policy gets other inputs "
    "than it was trained on, and returns may be too low",
)
REWARD = Kind(
    "NormalizeReward",
    (wrappers.NormalizeReward, vector_wrappers.NormalizeReward),
    "return_rms",
    "reward",
    (gymnasium.RewardWrapper, vector.VectorRewardWrapper),
    ("all",),
    "Rewards and returns are in the environment's own units",
    "Its scale drifts, so returns cannot be compared with one another",
)


def kept_for(stored: dict[str, Any]) -> Kept:
    """What a policy needs whose run has these `env` settings. Without the setting, it was trained
    when every wrapper was kept."""
    return "none" if stored.get("keep_normalizers") == "none" else "observation"


def left_out(kind: Kind, name: str) -> str:
    return (
        f"The wrapper {kind.name} of {name} is left out, with any clipping after it, since its "
        f"statistics drift and are not saved. {kind.without}. Take it out, or set "
        f"env.keep_normalizers={kind.kept_by[0]} to keep it."
    )


def without_normalizers(env: Any, name: str, kept: Kept, notices: Notices) -> Any:
    """One whose statistics are frozen is a fixed change of units, and stays."""
    for kind in (OBSERVATION, REWARD):
        env = _without(kind, [], env, name, kept, notices)
    return env


def _without(
    kind: Kind, around: list[Any], env: Any, name: str, kept: Kept, notices: Notices
) -> Any:
    """`around` are the wrappers of the vector that `env` is a copy in."""
    if copies := copies_in(env):
        copies[:] = [_without(kind, layers(env), copy, name, kept, notices) for copy in copies]
    stack = layers(env)
    found: list[Any] = [each for each in stack if isinstance(each, kind.classes)]
    drifting = [each for each in found if each.update_running_mean]
    remote = copies_have(env, kind.statistics) and any(stack[-1].get_attr("update_running_mean"))
    if not (drifting or remote):
        return env
    if kept in kind.kept_by:
        notices.warn(
            f"The wrapper {kind.name} of {name} is kept. {kind.within}. Train a new run with "
            "env.keep_normalizers=none."
        )
        return env
    if remote:
        raise InputError(
            f"The copies of {name} have the wrapper {kind.name}, which cannot be left out in an "
            f"AsyncVectorEnv. {kind.within}. Take it out, or use a SyncVectorEnv."
        )
    innermost = drifting[-1]
    if kind is OBSERVATION and innermost.obs_rms.count > 1:
        for each in drifting:
            each.update_running_mean = False
        notices.note(f"The wrapper {kind.name} of {name} came with statistics. They are frozen.")
        return env
    dropped = list(drifting)
    for outer in [*around, *stack[: stack.index(innermost)]]:
        if not isinstance(outer, kind.changers) or isinstance(outer, kind.classes):
            continue
        effect = _effect(kind, outer)
        if effect == "clips" and outer in stack:
            dropped.append(outer)
        elif effect != "none":
            raise InputError(
                f"The wrapper {kind.name} of {name} cannot be left out, since "
                f"{type(outer).__name__} outside it depends on its scale. {kind.within}. Take it "
                f"out, or set env.keep_normalizers={kind.kept_by[0]} to keep it all the same."
            )
    notices.warn(left_out(kind, name))
    return chained([each for each in stack if each not in dropped])


def _effect(kind: Kind, wrapper: Any) -> Literal["none", "clips", "other"]:
    """What the scale of its input does to a wrapper: none if it is linear, as flattening is."""
    many = isinstance(wrapper, vector.VectorEnv)
    change: Callable[[Any], Any] = getattr(wrapper, kind.changes + "s" * many)
    try:
        found = np.array([_flat(change(_filled(kind, wrapper.env, size))) for size in SIZES])
    except Exception:  # It needs an episode to be under way, so nothing can be known of it.
        return "other"
    sizes, zero = np.array(SIZES)[:, None], found[SIZES.index(0.0)]
    slope = (found[-1] - zero) / SIZES[-1]
    # An offset changes no policy if it is added to observations, but it does if added to rewards.
    if np.allclose(found, zero + slope * sizes, 1e-3, 1e-6) and not (kind is REWARD and zero.any()):
        return "none"
    clips = np.allclose(found, np.clip(sizes, found[0], found[-1])) and (found[-1] > 0).all()
    return "clips" if clips and (found[0] < 0).all() else "other"


def _filled(kind: Kind, env: Any, size: float) -> Any:
    if kind is REWARD:
        return np.full(env.num_envs, size) if isinstance(env, vector.VectorEnv) else size
    blank = vector.utils.create_empty_array(env.observation_space, 1)
    return tree.apply(lambda leaf: np.full(leaf.shape[1:], size, np.float32), blank)


def _flat(values: Any) -> np.ndarray:
    return np.concatenate([np.ravel(leaf) for leaf in tree.leaves(values)]).astype(float)
