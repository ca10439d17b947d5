"""The time limit of an environment that has no TimeLimit.

An episode of an environment without a `TimeLimit` is truncated after `env.default_time_limit`
steps, and the first such cut gives a warning. While that setting is at its default, the environment
or its spec may declare a longer limit of up to a million steps. The attribute for that is any of
`max_episode_steps`, `_max_episode_steps`, `max_episode_length`, `max_steps`, `max_timesteps`,
`episode_length`, `episode_steps`, `episode_time_steps`, `horizon` and `max_cycles`.
"""

from typing import Any

import numpy as np
from gymnasium.wrappers import TimeLimit

from tutelage.envs.layers import layers
from tutelage.envs.notices import Notices

DEFAULT_LIMIT = 10_000

LONGEST = 1_000_000
"""A larger horizon is taken to stand for none."""

HORIZONS = (
    "max_episode_steps",
    "_max_episode_steps",
    "max_episode_length",
    "max_steps",
    "max_timesteps",
    "episode_length",
    "episode_steps",
    "episode_time_steps",
    "horizon",
    "max_cycles",
)
"""The attributes in which environments declare how long an episode may be."""


class DefaultLimit(TimeLimit[Any, Any]):
    """Warns when it truncates an episode that would have gone on."""

    def __init__(self, env: Any, limit: int, name: str, notices: Notices) -> None:
        holders = [*layers(env), env.unwrapped.spec]
        super().__init__(env, default_limit(holders, limit, name, notices))
        self._name, self._notices, self._steps = name, notices, 0

    def reset(self, **keywords: Any) -> Any:
        self._steps = 0
        return super().reset(**keywords)

    def step(self, action: Any) -> Any:
        obs, reward, terminated, truncated, info = self.env.step(action)
        self._steps += 1
        if self._steps >= self._max_episode_steps:
            if not (terminated or truncated):
                self.say_cut()
            truncated = True
        return obs, reward, terminated, truncated, info

    def say_cut(self) -> None:
        self._notices.warn(
            f"An episode of {self._name} had not ended after {self._max_episode_steps:,} steps, "
            "and was cut there, so its return is only that of those steps. To allow longer ones, "
            "raise env.default_time_limit. If the cut is meant, add the wrapper TimeLimit."
        )


def default_limit(holders: list[Any], limit: int, name: str, notices: Notices) -> int:
    """The `limit`, unless it was left at its default and one of the `holders` declares more."""
    if limit == DEFAULT_LIMIT and (declared := _declared(holders)) > limit:
        notices.note(
            f"{name} declares episodes of up to {declared:,} steps, so that is their limit, "
            "in place of env.default_time_limit."
        )
        return declared
    return limit


def _declared(holders: list[Any]) -> int:
    values = [_attribute(holder, name) for holder in holders for name in HORIZONS]
    numbers = [each for each in values if isinstance(each, int | float | np.integer)]
    return int(max((each for each in numbers if each <= LONGEST), default=0))


def _attribute(holder: object, name: str) -> Any:
    try:
        return getattr(holder, name)
    except Exception:  # A property may work only once an episode has begun.
        return None
