"""EnvPool's twin of a Gymnasium environment, which steps in C++ on all cores.

`env.pool=true` needs an id that both Gymnasium and [EnvPool](https://envpool.readthedocs.io) know,
and takes no wrappers. `env.kwargs` go to both. Action masks are not read from the pool's infos.
"""

import importlib.util
import warnings
from typing import Any

import numpy as np
from jaxtyping import Bool

from tutelage.core import tree
from tutelage.core.errors import InputError, describe, missing_extra
from tutelage.core.tree import Tree
from tutelage.envs.make import Env, EnvSettings, time_limit
from tutelage.envs.success import SuccessReader
from tutelage.envs.views import Outcome, View, Viewer


class Pool:
    """It starts an episode again at once, where EnvPool would spend the next step on that."""

    def __init__(
        self, settings: EnvSettings, twin: Env, count: int, success: SuccessReader
    ) -> None:
        if importlib.util.find_spec("envpool") is None:
            raise missing_extra("env.pool=true", "EnvPool", "envpool")
        if settings.wrappers or not isinstance(settings.id, str):
            raise InputError("EnvPool takes an id, and no wrappers. Set env.pool=false.")
        self._id, self.count, self._success = settings.id, count, success
        self._options = {**settings.kwargs, "max_episode_steps": time_limit(twin)}
        self.viewer = Viewer(twin.observation_space, twin.action_space)
        try:
            self.reset(0, None)
        except Exception as error:
            raise InputError(
                f"EnvPool cannot stand in for {settings.name} ({describe(error)}). Set "
                "env.pool=false."
            ) from None

    def reset(self, seed: int, episodes: int | None) -> View:
        import envpool

        with warnings.catch_warnings():  # Of its own spaces, which are not used.
            warnings.filterwarnings("ignore", ".*precision lowered")
            # A pool's seed is fixed when it is made, and its copies take consecutive ones.
            seed = seed * self.count % (2**31 - self.count)
            self._pool = envpool.make_gymnasium(
                self._id, num_envs=self.count, seed=seed, **self._options
            )
            return self._seen(self._pool.reset()[0])

    def step(self, actions: Tree, active: Bool[np.ndarray, " envs"]) -> Outcome:
        """Those that are not active step too, as in any vector environment."""
        obs, reward, terminated, truncated, info = self._pool.step(actions)
        self._after, self._ended = self._seen(obs), np.flatnonzero(terminated | truncated)
        success = self._success.read_rows(info, active)
        return Outcome(self._after, reward.astype(float), terminated, truncated, active, success)

    def go_on(self) -> View:
        if not self._ended.size:
            return self._after
        view = View(tree.apply(np.copy, self._after.obs), None)
        fresh = self._seen(self._pool.reset(self._ended.astype(np.int32))[0])
        for leaf, new in zip(tree.leaves(view.obs), tree.leaves(fresh.obs), strict=True):
            leaf[self._ended] = new
        return view

    def close(self) -> None:
        self._pool.close()

    def _seen(self, obs: Any) -> View:
        layout = self.viewer.observations
        return View(layout.join(layout.split(obs)), None)
