"""EnvPool's twin of a Gymnasium environment, which steps in C++ on all cores.

`env.pool=true` needs an id that both Gymnasium and [EnvPool](https://envpool.readthedocs.io) know,
and takes no wrappers. `env.kwargs` go to both. Action masks and success flags are read from the
pool. It is refused if only Gymnasium's version gives masks.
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
from tutelage.envs.masks import key_in
from tutelage.envs.success import SuccessReader
from tutelage.envs.views import Outcome, View, Viewer


class Pool:
    """It resets a finished copy at once, where EnvPool would spend the next step on that."""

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
            unmasked = self.reset(0, None).mask is None
            info = twin.reset(seed=0)[1] if unmasked and self.viewer.actions.branches else {}
        except Exception as error:
            raise InputError(
                f"EnvPool cannot stand in for {settings.name} ({describe(error)}). Set "
                "env.pool=false."
            ) from None
        if info.get(key_in(info)) is not None:
            self.close()
            raise InputError(
                f"{settings.name} gives action masks and EnvPool's version of it does not, so "
                "training would take forbidden actions. Set env.pool=false."
            )

    def reset(self, seed: int, episodes: int | None) -> View:
        import envpool

        with warnings.catch_warnings():  # Of its own spaces, which are not used.
            warnings.filterwarnings("ignore", ".*precision lowered")
            # A pool's seed is fixed when it is made, and its copies take consecutive ones.
            seed = seed * self.count % (2**31 - self.count)
            self._pool = envpool.make_gymnasium(
                self._id, num_envs=self.count, seed=seed, **self._options
            )
            return self._view(*self._pool.reset())

    def step(self, actions: Tree, active: Bool[np.ndarray, " envs"]) -> Outcome:
        """Those that are not active step too, as in any vector environment."""
        obs, reward, terminated, truncated, info = self._pool.step(actions)
        self._after, self._ended = self._view(obs, info), np.flatnonzero(terminated | truncated)
        success = self._success.read_rows(info, active)
        return Outcome(self._after, reward.astype(float), terminated, truncated, active, success)

    def go_on(self) -> View:
        if not self._ended.size:
            return self._after
        after, fresh = self._after, self._view(*self._pool.reset(self._ended.astype(np.int32)))
        mask = None if after.mask is None else self._restarted(after.mask, fresh.mask)
        return View(tree.apply(self._restarted, after.obs, fresh.obs), mask)

    def close(self) -> None:
        self._pool.close()

    def _restarted(self, rows: np.ndarray, fresh: Any) -> np.ndarray:
        rows = rows.copy()
        rows[self._ended] = fresh
        return rows

    def _view(self, obs: Tree, info: dict[str, Any]) -> View:
        leaves, masks = self.viewer.observations.split(obs), info.get(key_in(info))
        return self.viewer.view(leaves, [None] * len(leaves[0]) if masks is None else masks)
