"""An environment with PettingZoo's parallel interface, held to that interface. It is recognised by
its attributes, so PettingZoo need not be installed.

The environment has PettingZoo's parallel interface: `possible_agents`, `agents`, the methods
`observation_space(agent)` and `action_space(agent)`, and a `reset` and a `step` that return dicts
by agent. All agents must have the same spaces. An agent's [action mask](#action-masks) comes from
its own info or its observation. `env.wrappers` takes wrappers for the parallel interface, and not
Gymnasium's. `env.pool` and recording from the keyboard are refused.
"""

from collections.abc import Hashable, Mapping
from typing import Any, NamedTuple, TypeAlias

import gymnasium

from tutelage.core.errors import InputError
from tutelage.core.masks import MASK_NAMES
from tutelage.core.spaces import Space
from tutelage.core.tree import Tree
from tutelage.envs.contract import as_numbers, brief
from tutelage.envs.horizon import default_limit
from tutelage.envs.notices import Notices

AgentId: TypeAlias = Hashable

_RESULTS = {
    "reset": ("observations", "infos"),
    "step": ("observations", "rewards", "terminations", "truncations", "infos"),
}


class Report(NamedTuple):
    """What one `reset` or `step` said. An agent may be missing from any of its parts."""

    observations: Mapping[AgentId, Tree]
    rewards: Mapping[AgentId, float]
    terminated: set[AgentId]
    truncated: set[AgentId]
    infos: Mapping[AgentId, Any]
    present: set[AgentId]
    """The environment's `agents` afterwards."""


def is_parallel(env: object) -> bool:
    """PettingZoo's other interface, in which agents take turns, is told by its `agent_iter`."""
    return (
        not isinstance(env, type)
        and hasattr(env, "possible_agents")
        and callable(getattr(env, "observation_space", None))
        and not hasattr(env, "agent_iter")
    )


class ParallelEnv:
    """Its spaces are those of any one agent. Otherwise it describes itself as Gymnasium's do."""

    def __init__(self, env: Any, name: str, time_limit: int, notices: Notices) -> None:
        self._env = env
        self.ids = _possible_agents(env, name)
        self._known = set(self.ids)
        self.observation_space = _shared_space(env, "observation_space", self.ids, name)
        self.action_space = _shared_space(env, "action_space", self.ids, name)
        self.unwrapped = getattr(env, "unwrapped", env)
        self.metadata: dict[str, Any] = getattr(env, "metadata", None) or {}
        self.render_mode: str | None = getattr(env, "render_mode", None)
        self.time_limit = default_limit([env, self.unwrapped], time_limit, name, notices)
        """The most decisions in one agent's episode."""
        for method in MASK_NAMES:
            if callable(getattr(env, method, None)):
                notices.warn(
                    f"The method {method}() of {name} is not asked for the masks of its agents. "
                    'Give each mask as info["action_mask"], or in the observation.'
                )

    def reset(self, seed: int) -> Report:
        observations, infos = self._dicts(self._env.reset(seed=seed), "reset")
        if not (present := self._present()):
            raise InputError("its `agents` is empty after `reset`. Let it start with an agent.")
        return Report(observations, {}, set(), set(), infos, present)

    def step(self, actions: dict[AgentId, Tree]) -> Report:
        observations, rewards, terminations, truncations, infos = self._dicts(
            self._env.step(actions), "step"
        )
        return Report(
            observations,
            _numbers(rewards, "reward", "number"),
            {agent for agent, on in _numbers(terminations, "termination", "bool").items() if on},
            {agent for agent, on in _numbers(truncations, "truncation", "bool").items() if on},
            infos,
            self._present(),
        )

    def render(self) -> Any:
        return self._env.render()

    def close(self) -> None:
        if hasattr(self._env, "close"):
            self._env.close()

    def _dicts(self, result: Any, method: str) -> list[Mapping[AgentId, Any]]:
        roles = _RESULTS[method]
        remedy = f"Let it return ({', '.join(roles)}), each a dict with agents as its keys."
        if not isinstance(result, tuple | list):
            raise InputError(f"its `{method}` gave {brief(result)}. {remedy}")
        if len(result) != len(roles):
            raise InputError(f"its `{method}` gave {len(result)} values. {remedy}")
        for role, values in zip(roles, result, strict=True):
            if not isinstance(values, Mapping):
                raise InputError(f"its `{method}` gave {brief(values)} as its {role}. {remedy}")
            if role != "infos":  # They often hold more, which is about no one agent.
                self._check_known(values, f"the {role} of its `{method}`")
        return list(result)

    def _present(self) -> set[AgentId]:
        if (agents := getattr(self._env, "agents", None)) is None:
            raise InputError("it has no `agents`. Let that list the agents that are present now.")
        self._check_known(agents, "its `agents`")
        return set(agents)

    def _check_known(self, agents: Any, where: str) -> None:
        for agent in agents:
            if agent not in self._known:
                raise InputError(
                    f"{agent!r} is in {where}, but not in its `possible_agents`. List every agent "
                    "there from the start, and use no other keys."
                )


def _possible_agents(env: Any, name: str) -> list[AgentId]:
    try:
        ids = list(env.possible_agents)
        usable = 0 < len(ids) == len(set(ids))
    except TypeError:
        usable = False
    if not usable:
        raise InputError(
            f"The environment {name} has {env.possible_agents!r} as its possible_agents. Let that "
            "list the id of every agent that may ever appear, once each."
        )
    return ids


def _shared_space(env: Any, method: str, ids: list[AgentId], name: str) -> Space:
    if not callable(space_of := getattr(env, method, None)):
        raise InputError(
            f"The environment {name} has no method {method}(agent). Write one that returns a "
            "space from gymnasium.spaces."
        )
    spaces = [space_of(agent) for agent in ids]
    for agent, space in zip(ids, spaces, strict=True):
        if not isinstance(space, gymnasium.Space):
            raise InputError(
                f"The environment {name} gives {brief(space)} as the {method} of {agent!r}. Give "
                "a space from gymnasium.spaces, such as Box(-1, 1, (3,)) or Discrete(2)."
            )
        if space != spaces[0]:
            raise InputError(
                f"The agents of {name} share one policy, but their {method} differs: {ids[0]!r} "
                f"has {spaces[0]}, and {agent!r} has {space}. Pad them to one space, or let the "
                "environment itself control the agents of other kinds."
            )
    shared: Space = spaces[0]
    return shared


def _numbers(values: Mapping[AgentId, Any], role: str, kind: str) -> dict[AgentId, float]:
    numbers = {}
    for agent, value in values.items():
        if not isinstance(value, int | float):
            array = None if isinstance(value, list | tuple) else as_numbers(value)
            if array is None or array.size != 1:
                raise InputError(
                    f"its `step` gave {brief(value)} as the {role} of {agent!r}. Let it give one "
                    f"{kind} for each agent."
                )
            value = array.item()
        numbers[agent] = float(value)
    return numbers
