"""From other tools' ways of giving action masks to Gymnasium's, which is info["action_mask"].

A mask has one entry for each choice, flat or branch by branch, and is true where the choice is
allowed. It may come from any of these places, of which the first takes precedence:

- `info["action_mask"]`, as in Gymnasium.
- The observation's key `action_mask`, as in RLlib and PettingZoo. It may lie at any depth, and a
  wrapper may flatten it.
- The observation's key `mask` beside a key `obs`, as in Tianshou.
- The method `action_masks()` of the environment, of a wrapper or of a vector's copies, as for
  MaskablePPO.

The names `action_masks`, `valid_action_mask`, `legal_action_mask` and `legal_actions_mask` work
too. A mask in the observation is also obeyed by `policy.act` and by the ONNX file, unless they are
given another. A mask behind a wrapper that changes the action space cannot be used, and the run
warns of it.
"""

import contextlib
from collections.abc import Callable
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces
from gymnasium.vector import VectorEnv, VectorWrapper

from tutelage.core.actions import ActionCodec
from tutelage.core.conform import Layout
from tutelage.core.errors import InputError
from tutelage.core.masks import MASK_NAMES, ObservedMask, named_masks
from tutelage.envs.layers import chained, copies_have, copies_in, layers
from tutelage.envs.notices import Notices

KEY = "action_mask"

Ask = Callable[[Any], Any]
"""From the latest observation to the mask."""


def key_in(info: Any) -> str:
    return next((name for name in MASK_NAMES if name in info), KEY)


def with_masks(env: Any, name: str, notices: Notices) -> Any:
    """An environment that gives no masks, or gives them as Gymnasium does, is left as it is."""
    actions = ActionCodec(_space(env, "action"))
    if not actions.branches:
        return env
    observations = Layout(_space(env, "observation"), "observation")
    if observed := ObservedMask.find(observations, actions):
        notices.note(obeyed(name, observed.key))
        return env  # A Viewer reads it.
    stack = layers(env)
    for depth, layer in enumerate(stack):
        if isinstance(layer, Masked | MaskedVector):
            return env
        if (found := _source(layer, actions)) is None:
            continue
        source, ask = found
        if _space(layer, "action") != actions.space:
            notices.warn(
                f"A wrapper changes the actions of {name}, so the mask of its {source} no longer "
                'fits, and is not obeyed. Let the wrapper give info["action_mask"].'
            )
            return env
        notices.note(obeyed(name, source))
        masked = (MaskedVector if isinstance(layer, VectorEnv) else Masked)(layer, ask)
        return chained([*stack[:depth], masked])
    if copies := copies_in(env):
        if _space(stack[-1], "action") == actions.space:
            copies[:] = [with_masks(copy, name, notices) for copy in copies]
    elif named_masks(observations):
        notices.warn(
            f"The mask in the observations of {name} is not obeyed, since it does not have one "
            f"entry for each of the {sum(actions.branches)} choices. Give it that size."
        )
    return env


def obeyed(name: str, source: str) -> str:
    return f"{name} gives action masks by its {source}. Only the choices that they allow are made."


def _space(env: Any, role: str) -> Any:
    prefix = "single_" if isinstance(env, VectorEnv) else ""
    return getattr(env, f"{prefix}{role}_space", None)


def _source(layer: Any, actions: ActionCodec) -> tuple[str, Ask] | None:
    """A mask in the observation counts too, where a wrapper further out flattens or drops it."""
    for method in MASK_NAMES:
        if callable(getattr(layer, method, None)):
            return f"method {method}()", lambda _: getattr(layer, method)()  # noqa: B023
    if len(layers(layer)) == 1 and copies_have(layer, "action_masks"):
        return "method action_masks()", lambda _: layer.call("action_masks")
    if not isinstance(space := _space(layer, "observation"), spaces.Dict):
        return None
    try:
        layout = Layout(space, "observation")
    except InputError:  # It holds something that only a wrapper makes usable, such as text.
        return None
    if (observed := ObservedMask.find(layout, actions)) is None:
        return None
    if isinstance(layer, VectorEnv):
        return observed.key, lambda obs: observed.read(layout.split(obs))
    return observed.key, lambda obs: observed.read(layout.split_one(obs))[0]


class Masked(gymnasium.Wrapper[Any, Any, Any, Any]):
    def __init__(self, env: Any, ask: Ask) -> None:
        super().__init__(env)
        self._ask = ask

    def reset(self, **keywords: Any) -> Any:
        obs, info = self.env.reset(**keywords)
        return obs, self._beside(obs, info)

    def step(self, action: Any) -> Any:
        obs, reward, terminated, truncated, info = self.env.step(action)
        if not (terminated or truncated):
            info = self._beside(obs, info)
        elif not terminated:
            with contextlib.suppress(Exception):  # MaskablePPO never asks after the last step.
                info = self._beside(obs, info)
        return obs, reward, terminated, truncated, info

    def _beside(self, obs: Any, info: dict[str, Any]) -> dict[str, Any]:
        return info if KEY in info else {**info, KEY: self._ask(obs)}


class MaskedVector(VectorWrapper):
    def __init__(self, env: Any, ask: Ask) -> None:
        super().__init__(env)
        self._ask, self._codec = ask, ActionCodec(env.single_action_space)

    def reset(self, **keywords: Any) -> Any:
        obs, info = self.env.reset(**keywords)
        return obs, self._beside(obs, info)

    def step(self, actions: Any) -> Any:
        obs, *outcome, info = self.env.step(actions)
        return obs, *outcome, self._beside(obs, info)

    def _beside(self, obs: Any, info: dict[str, Any]) -> dict[str, Any]:
        if KEY in info:
            return info
        flatten = self._codec.flatten_mask
        return {**info, KEY: np.array([flatten(row) for row in self._ask(obs)])}
