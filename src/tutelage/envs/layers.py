"""An environment as the wrappers around it, and what lies inside them."""

import itertools
from typing import Any

import gymnasium
from gymnasium.vector import AsyncVectorEnv, SyncVectorEnv, VectorWrapper


def layers(env: Any) -> list[Any]:
    """From the outermost wrapper to the environment itself. A vector's copies are not entered."""
    wraps = isinstance(env, gymnasium.Wrapper | VectorWrapper)
    return [env, *layers(env.env)] if wraps else [env]


def copies_in(env: Any) -> list[Any]:
    """A vector environment's own list of its copies, if they are in this process."""
    inner = layers(env)[-1]
    return inner.envs if isinstance(inner, SyncVectorEnv) else []


def copies_have(env: Any, attribute: str) -> bool:
    """Whether it is a vector whose copies are in other processes, and have that attribute."""
    inner = layers(env)[-1]
    return isinstance(inner, AsyncVectorEnv) and all(inner.call("has_wrapper_attr", attribute))


def chained(kept: list[Any]) -> Any:
    """Layers, outermost first, each made to wrap the next."""
    for outer, inner in itertools.pairwise(kept):
        outer.env = inner
    return kept[0]


def follows_seed(env: Any) -> bool:
    """Whether an episode is known to depend on its seed alone, as those of Gymnasium's own do."""
    if isinstance(layers(env)[-1], AsyncVectorEnv):
        return False
    homes = {type(layer).reset.__module__.partition(".")[0] for layer in layers(env)}
    return homes <= {"gymnasium", "tutelage"} and all(map(follows_seed, copies_in(env)))
