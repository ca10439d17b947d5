"""What Gymnasium asks of an environment, and the errors for one that does otherwise. A step is
examined only after it has failed, so this costs a sound environment nothing.

An environment is a `gymnasium.Env`, a Gymnasium vector environment in any autoreset mode, or one
with [many agents](#many-agents). Its spaces come from `gymnasium.spaces`. A vector environment
brings its own number of copies, so `envs` does not apply to it.

In place of a `VecEnv` of Stable-Baselines3, give the function that makes one of its environments,
and set `envs`. In place of a PettingZoo environment whose agents take turns (AEC), give its
`parallel_env`, or wrap it in a `gymnasium.Env` that shows one agent and controls the others.
"""

from typing import Any

import gymnasium
import numpy as np

from tutelage.core.errors import InputError

STEP = "Let it return (observation, reward, terminated, truncated, info)."
OLD_STEP = f"its `step` gave 4 values, as in the old Gym. {STEP}"
RESET = "Let it return (observation, info), where info may be {}."
NO_INFO = f"its `reset` did not give an observation and a dict, as none did in the old Gym. {RESET}"
NO_SEED = (
    "its `reset` does not take the keywords `seed` and `options`. Declare it as "
    "reset(self, *, seed=None, options=None), and let it return (observation, info)."
)
SUBCLASS = (
    "Derive it from gymnasium.Env, or wrap it in a class that is, with spaces from "
    "gymnasium.spaces, a `reset` that returns (observation, info), and a `step` that returns "
    "(observation, reward, terminated, truncated, info)."
)
PARALLEL = (
    "Give a function that makes a parallel one, such as its module's `parallel_env`. That has "
    "`possible_agents`, `agents`, `observation_space(agent)` and `action_space(agent)`, and its "
    "`step` takes a dict of actions."
)


def check_kind(env: object, name: str) -> None:
    """Refuse what is no environment of Gymnasium's, and say what it is instead."""
    if isinstance(env, gymnasium.Env | gymnasium.vector.VectorEnv):
        return
    kind = type(env).__name__
    packages = {each.__module__.partition(".")[0] for each in type(env).__mro__}
    if "pettingzoo" in packages or hasattr(env, "possible_agents"):
        what = "an environment for several agents, but lacks PettingZoo's parallel interface"
        remedy = PARALLEL
    elif hasattr(env, "step_async") or hasattr(env, "num_envs"):
        what = "a vector environment of another library, such as a VecEnv of Stable-Baselines3"
        remedy = "Give the id or function that makes a single one, and set `envs` for copies."
    elif "gym" in packages:
        what, remedy = "an environment of the old Gym", SUBCLASS
    elif hasattr(env, "step") and not isinstance(env, type):
        what, remedy = "not a gymnasium.Env", SUBCLASS
    else:
        kind = f"the class {env.__name__}" if isinstance(env, type) else kind
        what = "not a gymnasium.Env"
        remedy = "Give an id, or a function that returns a new environment."
    raise InputError(f"The environment {name} is {what}: its type is {kind}. {remedy}")


def check_spaces(env: object, name: str) -> None:
    vector = isinstance(env, gymnasium.vector.VectorEnv)
    for role in ("observation", "action"):
        attribute = f"single_{role}_space" if vector else f"{role}_space"
        space = getattr(env, attribute, None)
        if isinstance(space, gymnasium.Space):
            continue
        if space is None:
            fault = f"has no {attribute}"
        elif type(space).__module__.partition(".")[0] == "gym":
            fault = f"has a space of the old Gym as its {attribute}"
        else:
            fault = f"has {brief(space)} as its {attribute}"
        raise InputError(
            f"The environment {name} {fault}. Set it in the constructor to a space from "
            "gymnasium.spaces, such as Box(-1, 1, (3,)) or Discrete(2)."
        )
    if vector and not isinstance(getattr(env, "num_envs", None), int | np.integer):
        raise InputError(
            f"The vector environment {name} has no num_envs. Set it to the number of its copies."
        )


def opening(result: Any) -> tuple[Any, Any]:
    """The observation and the info that a `reset` gave."""
    if result is None:
        raise InputError(f"its `reset` gave None. {RESET}")
    if not isinstance(result, tuple | list) or len(result) != 2:
        raise InputError(NO_INFO)
    obs, info = result
    if info is None:
        raise InputError(f"its `reset` gave None as its info. {RESET}")
    if not hasattr(info, "get"):
        raise InputError(NO_INFO)
    return obs, info


def check_step(result: Any, copies: int | None = None) -> None:
    """Name what is wrong with what a `step` gave. Only a vector environment has `copies`."""
    if not isinstance(result, tuple | list):
        raise InputError(f"its `step` gave {brief(result)}. {STEP}")
    if len(result) != 5:
        wrong = f"its `step` gave {len(result)} values. {STEP}"
        raise InputError(OLD_STEP if len(result) == 4 else wrong)
    _, *columns, info = result
    if not hasattr(info, "get"):
        raise InputError(
            f"its `step` gave {brief(info)} as its info. Let the last of its five values be a "
            "dict, which may be {}."
        )
    each = "" if copies is None else f" for each of its {copies} copies"
    wanted = {"reward": "number", "`terminated`": "bool", "`truncated`": "bool"}
    for (role, kind), value in zip(wanted.items(), columns, strict=True):
        numbers = None if copies is None and isinstance(value, list) else as_numbers(value)
        if numbers is None or numbers.size != (copies or 1):
            raise InputError(
                f"its `step` gave {brief(value)} as its {role}. Let it give one {kind}{each}."
            )


def as_numbers(value: Any) -> np.ndarray | None:
    try:
        array = np.asarray(value)
    except Exception:  # An environment may give anything.
        return None
    return array if array.dtype.kind in "biuf" else None


def brief(value: Any) -> str:
    if value is None:
        return "None"
    if isinstance(value, np.ndarray):
        return f"an array of the shape {value.shape}"
    return f"a value of the type {type(value).__name__}"
