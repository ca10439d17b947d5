"""What lies behind a Stepper: plain environments, or a vector one.

In training, if the copies start alike and then move on, copy i skips i scenarios, so that they do
not all run the same one at once. Drawing the scenario from `self.np_random` spreads them better,
and lets evaluations run side by side.
"""

from typing import Any, Protocol

import numpy as np
from gymnasium.vector import AutoresetMode
from jaxtyping import Bool, Int8

from tutelage.core import tree
from tutelage.core.errors import InputError
from tutelage.core.tree import Tree
from tutelage.envs import contract
from tutelage.envs.make import Env, VectorEnv
from tutelage.envs.masks import KEY, key_in, obeyed
from tutelage.envs.notices import Notices
from tutelage.envs.success import NO_FLAG, SuccessReader, highest, no_flags
from tutelage.envs.views import Outcome, View, Viewer

SEED_STRIDE = 1_000_003
"""Between the seeds of one episode and the next, so that seeds 0 and 1 share no episode."""


class Backend(Protocol):
    count: int
    viewer: Viewer

    def reset(self, seed: int, episodes: int | None) -> View:
        """Of the episodes, only so many are wanted, if there is a number."""

    def step(self, actions: Tree, active: Bool[np.ndarray, " envs"]) -> Outcome: ...

    def go_on(self) -> View:
        """The view to act on next, once after each step. Episodes that ended start again here."""


class Copies:
    """Plain environments, stepped in turn. Copy i of n runs the episodes i, i + n and so on,
    and an episode's start depends only on its number and the seed."""

    def __init__(
        self, envs: list[Env], name: str, notices: Notices, success: SuccessReader
    ) -> None:
        self._envs, self.count, self._success = envs, len(envs), success
        self._name, self._notices, self._key = name, notices, KEY
        self._in_step: set[int] | None = None
        """The copies that started alike for a learner, and have not been set apart."""
        self._none = np.zeros(self.count, bool)
        self.viewer = Viewer(envs[0].observation_space, envs[0].action_space)

    def reset(self, seed: int, episodes: int | None) -> View:
        self._seed, self._wanted, self._episodes = seed, episodes, list(range(self.count))
        self._obs: list[Tree] = [None] * self.count
        self._masks: list[Any] = [None] * self.count
        for i in range(self.count):
            if episodes is None or i < episodes:
                self._restart(i)
            else:
                self._obs[i], self._masks[i] = self._obs[0], self._masks[0]
        self._shown = self.viewer.gather(self._obs, self._masks)
        if episodes is None and self._in_step is None:
            self._start, *others = map(self._shown.checksum, range(self.count))
            self._in_step = set(range(1, self.count)) if set(others) == {self._start} else set()
        return self._shown

    def step(self, actions: Tree, active: Bool[np.ndarray, " envs"]) -> Outcome:
        actions = tree.apply(np.copy, actions)
        reward, ended, success = np.zeros(self.count), [], None
        terminated = truncated = self._none
        for i in active.nonzero()[0].tolist():
            result = self._envs[i].step(tree.take(actions, i))
            try:
                self._obs[i], earned, done, cut, info = result
                reward[i] = float(earned.item() if isinstance(earned, np.ndarray) else earned)
                self._masks[i] = info.get(self._key)
                if done or cut:
                    terminated, truncated = terminated.copy(), truncated.copy()
                    terminated[i], truncated[i] = bool(done), bool(cut)
                    ended.append(i)
            except Exception:
                contract.check_step(result)
                raise
            if (flag := self._success.read(info)) != NO_FLAG:
                success = no_flags(self.count) if success is None else success
                success[i] = flag
        self._ended, self._after = ended, self.viewer.gather(self._obs, self._masks)
        return Outcome(self._after, reward, terminated, truncated, active, success)

    def go_on(self) -> View:
        for i in self._ended:
            if self._wanted is None or self._episodes[i] < self._wanted:
                self._restart(i)
            else:  # It has run its share. A controller is still asked, and needs a sound view.
                self._obs[i], self._masks[i], _ = self._shown.row(i)
        self._shown = self.viewer.gather(self._obs, self._masks) if self._ended else self._after
        if self._in_step and self._ended:
            self._set_apart(self._in_step)
        return self._shown

    def _set_apart(self, in_step: set[int]) -> None:
        """Copies that started alike and now start otherwise go through scenarios in turn. Copy i
        skips i of them, by resets with one seed, which change nothing where the seed decides."""
        for i in in_step.intersection(self._ended):
            if self._shown.checksum(i) != self._start:
                in_step.remove(i)
                for _ in range(i):
                    self._episodes[i] -= self.count
                    self._restart(i)
                self._shown = self.viewer.gather(self._obs, self._masks)

    def _restart(self, i: int) -> None:
        seed = (self._seed + SEED_STRIDE * self._episodes[i]) % 2**31
        self._obs[i], info = contract.opening(self._envs[i].reset(seed=seed))
        if self._key not in info and self.viewer.actions.branches and (key := key_in(info)) in info:
            self._key = key
            if key != KEY:
                self._notices.note(obeyed(self._name, f"info[{key!r}]"))
        self._masks[i] = info.get(self._key)
        self._episodes[i] += self.count


class Vector:
    """A Gymnasium vector environment, in any of its three ways to reset."""

    def __init__(self, env: VectorEnv, success: SuccessReader) -> None:
        self._env, self.count, self._success = env, int(env.num_envs), success
        mode = env.metadata.get("autoreset_mode", AutoresetMode.NEXT_STEP)
        try:
            self._mode = AutoresetMode(mode)
        except ValueError:
            raise InputError(
                f"The vector environment has {mode!r} as its metadata['autoreset_mode']. Give a "
                "member of gymnasium.vector.AutoresetMode."
            ) from None
        self.viewer = Viewer(env.single_observation_space, env.single_action_space)

    def reset(self, seed: int, episodes: int | None) -> View:
        self._ended = np.zeros(self.count, bool)
        # It gives its copies consecutive seeds.
        obs, info = contract.opening(self._env.reset(seed=seed * self.count % 2**31))
        return self._view(obs, self._masks(info))

    def step(self, actions: Tree, active: Bool[np.ndarray, " envs"]) -> Outcome:
        result = self._env.step(tree.apply(np.copy, actions))
        real = active & ~self._ended if self._mode == AutoresetMode.NEXT_STEP else active
        try:
            obs, reward, terminated, truncated, info = result
            self._given = self._masks(info)
            self._after = self._view(obs, self._given)
            outcome = Outcome.of(self._after, reward, terminated, truncated, real)
        except Exception:
            contract.check_step(result, self.count)
            raise
        self._ended = outcome.terminated | outcome.truncated
        if self._mode == AutoresetMode.SAME_STEP and self._ended.any():
            return outcome._replace(view=self._final(info), success=self._final_flags(info, real))
        success = self._success.read_rows(info, real)
        return outcome if success is None else outcome._replace(success=success)

    def go_on(self) -> View:
        view, ended = self._after, self._ended
        if self._mode == AutoresetMode.NEXT_STEP and view.mask is not None:
            # The next action is ignored, so nothing is forbidden.
            return View(view.obs, view.mask | ended[:, None])
        if self._mode == AutoresetMode.DISABLED and ended.any():
            obs, info = contract.opening(self._env.reset(options={"reset_mask": ended.copy()}))
            return self._view(obs, _where(ended, self._masks(info), self._given))
        return view

    def _final(self, info: dict[str, Any]) -> View:
        if "final_obs" not in info:
            raise InputError(
                "it resets within the step that ends an episode, but gave no info['final_obs']. "
                "Let that hold the last observation of each copy that has ended."
            )
        rows = [tree.take(self._after.obs, i) for i in range(self.count)]
        masks = _where(self._ended, self._masks(info.get("final_info", {})), self._given)
        return self.viewer.gather(_where(self._ended, info["final_obs"], rows), masks)

    def _final_flags(
        self, info: dict[str, Any], real: Bool[np.ndarray, " envs"]
    ) -> Int8[np.ndarray, " envs"] | None:
        """For a copy that has ended, `info` is already that of its reset."""
        last = self._success.read_rows(info.get("final_info", info), real & self._ended)
        return highest(last, self._success.read_rows(info, real & ~self._ended))

    def _view(self, obs: Tree, masks: list[Any]) -> View:
        leaves = [leaf.copy() for leaf in self.viewer.split(obs)]
        for leaf in leaves:
            if leaf.shape[:1] != (self.count,):
                raise InputError(
                    f"its observations have the shape {leaf.shape}. Let them have one row for "
                    f"each of its {self.count} copies."
                )
        return self.viewer.view(leaves, masks)

    def _masks(self, info: dict[str, Any]) -> list[Any]:
        masks = info.get(name := key_in(info))
        if isinstance(masks, dict):  # Beside each key, `_key` says which copies gave it.
            masks = {key: mask for key, mask in masks.items() if not key.startswith("_")}
        present = info.get(f"_{name}", [True] * self.count)
        return [tree.take(masks, i) if present[i] else None for i in range(self.count)]


def _where(condition: Bool[np.ndarray, " envs"], these: Any, others: Any) -> list[Any]:
    return [these[i] if chosen else others[i] for i, chosen in enumerate(condition)]
