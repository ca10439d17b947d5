"""What lies behind a Stepper: plain environments, or a vector one."""

from typing import Any, Protocol

import numpy as np
from gymnasium.vector import AutoresetMode
from jaxtyping import Bool

from tutelage.core import tree
from tutelage.core.tree import Tree
from tutelage.envs.make import Env, VectorEnv
from tutelage.envs.views import Outcome, View, Viewer

SEED_STRIDE = 1_000_003
"""Between the seeds of one episode and the next, so that seeds 0 and 1 share no episode."""


class Backend(Protocol):
    count: int
    viewer: Viewer

    def reset(self, seed: int) -> View: ...

    def step(self, actions: Tree, active: Bool[np.ndarray, " envs"]) -> tuple[Outcome, View]:
        """The outcome, and the view to act on next."""

    def close(self) -> None: ...


class Copies:
    """Plain environments, stepped in turn. Copy i of n plays the episodes i, i + n and so on,
    and an episode's start depends only on its number and the seed."""

    def __init__(self, envs: list[Env]) -> None:
        self._envs, self.count = envs, len(envs)
        self._none = np.zeros(self.count, bool)
        self.viewer = Viewer(envs[0].observation_space, envs[0].action_space)

    def reset(self, seed: int) -> View:
        self._seed, self._episodes = seed, list(range(self.count))
        self._obs: list[Tree] = [None] * self.count
        self._masks: list[Any] = [None] * self.count
        for i in range(self.count):
            self._restart(i)
        return self.viewer.gather(self._obs, self._masks)

    def step(self, actions: Tree, active: Bool[np.ndarray, " envs"]) -> tuple[Outcome, View]:
        actions = tree.apply(np.copy, actions)
        reward, ended = np.zeros(self.count), []
        terminated = truncated = self._none
        for i in active.nonzero()[0].tolist():
            self._obs[i], paid, done, cut, info = self._envs[i].step(tree.take(actions, i))
            reward[i] = paid.item() if isinstance(paid, np.ndarray) else paid
            self._masks[i] = info.get("action_mask")
            if done or cut:
                terminated, truncated = terminated.copy(), truncated.copy()
                terminated[i], truncated[i] = bool(done), bool(cut)
                ended.append(i)
        view = self.viewer.gather(self._obs, self._masks)
        outcome = Outcome(view, reward, terminated, truncated, active)
        for i in ended:
            self._restart(i)
        return outcome, self.viewer.gather(self._obs, self._masks) if ended else view

    def close(self) -> None:
        for env in self._envs:
            env.close()

    def _restart(self, i: int) -> None:
        seed = (self._seed + SEED_STRIDE * self._episodes[i]) % 2**31
        self._obs[i], info = self._envs[i].reset(seed=seed)
        self._masks[i] = info.get("action_mask")
        self._episodes[i] += self.count


class Vector:
    """A Gymnasium vector environment, in any of its three ways to reset."""

    def __init__(self, env: VectorEnv) -> None:
        self._env, self.count = env, env.num_envs
        self._mode = AutoresetMode(env.metadata.get("autoreset_mode", AutoresetMode.NEXT_STEP))
        self.viewer = Viewer(env.single_observation_space, env.single_action_space)

    def reset(self, seed: int) -> View:
        self._resetting = np.zeros(self.count, bool)
        # It gives its copies consecutive seeds.
        obs, info = self._env.reset(seed=seed * self.count % 2**31)
        return self._view(obs, self._masks(info))

    def step(self, actions: Tree, active: Bool[np.ndarray, " envs"]) -> tuple[Outcome, View]:
        obs, reward, terminated, truncated, info = self._env.step(tree.apply(np.copy, actions))
        masks = self._masks(info)
        final = view = self._view(obs, masks)
        real, ended = active & ~self._resetting, np.logical_or(terminated, truncated)
        if self._mode == AutoresetMode.NEXT_STEP:
            self._resetting = ended
            if view.mask is not None:  # The next action is ignored, so nothing is forbidden.
                view = View(view.obs, view.mask | ended[:, None])
        elif self._mode == AutoresetMode.DISABLED and ended.any():
            obs, info = self._env.reset(options={"reset_mask": ended.copy()})
            view = self._view(obs, _where(ended, self._masks(info), masks))
        elif ended.any():
            rows = [tree.take(view.obs, i) for i in range(self.count)]
            final_masks = _where(ended, self._masks(info.get("final_info", {})), masks)
            final = self.viewer.gather(_where(ended, info["final_obs"], rows), final_masks)
        return Outcome.of(final, reward, terminated, truncated, real), view

    def close(self) -> None:
        self._env.close()

    def _view(self, obs: Tree, masks: list[Any]) -> View:
        layout = self.viewer.observations
        return View(
            layout.join([leaf.copy() for leaf in layout.split(obs)]), self.viewer.masks(masks)
        )

    def _masks(self, info: dict[str, Any]) -> list[Any]:
        masks = info.get("action_mask")
        if isinstance(masks, dict):  # Beside each key, `_key` says which copies gave it.
            masks = {key: mask for key, mask in masks.items() if not key.startswith("_")}
        present = info.get("_action_mask", [True] * self.count)
        return [tree.take(masks, i) if present[i] else None for i in range(self.count)]


def _where(condition: Bool[np.ndarray, " envs"], these: Any, others: Any) -> list[Any]:
    return [these[i] if chosen else others[i] for i, chosen in enumerate(condition)]
