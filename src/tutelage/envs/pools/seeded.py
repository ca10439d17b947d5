"""A pool of EnvPool's that a user's factory has made, as a vector environment like any other.

Your own function may also return a pool, as
`lambda: envpool.make_gymnasium("CartPole-v1", num_envs=8)` does. That pool then serves for
training, evaluating and recording, like any vector environment. Leave its `batch_size` out. EnvPool
fixes the seed when a pool is made, so Tutelage makes it again for each seed that it needs. The
function must therefore return the pool itself, and any wrappers go in `env.wrappers`.
"""

import warnings
from typing import Any

import gymnasium

from tutelage.core.errors import InputError


def is_pool(env: object) -> bool:
    ancestors = (each.__module__ for each in type(env).__mro__)
    vector = isinstance(env, gymnasium.vector.VectorEnv)
    return vector and any(module.startswith("envpool.") for module in ancestors)


class SeededPool(gymnasium.vector.VectorWrapper):
    """A pool's seed is fixed when it is made, so a `reset` with a seed makes it anew."""

    def __init__(self, pool: Any) -> None:
        super().__init__(pool)
        if pool.config["batch_size"] != pool.num_envs:
            raise InputError(
                "A pool of EnvPool's must step all of its copies together. Leave batch_size out."
            )
        self._keep(pool)

    def reset(self, *, seed: Any = None, options: dict[str, Any] | None = None) -> Any:
        if seed is not None:
            old: Any = self.env
            config = old.spec.config._replace(seed=seed % (2**31 - self.num_envs))
            self._keep(type(old)(type(old.spec)(config)))
            old.close()
        return self.env.reset(options=options)

    def _keep(self, pool: Any) -> None:
        with warnings.catch_warnings():  # It makes its spaces when they are first asked for.
            warnings.filterwarnings("ignore", ".*precision lowered")
            self.single_observation_space = pool.single_observation_space
            self.single_action_space = pool.single_action_space
        self.env = pool
