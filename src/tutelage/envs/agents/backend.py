"""The Backend for environments with agents, which gives each possible agent a slot.

- An agent decides if it is in the observations and in `agents`, and has not just ended. The next
  `step` gets the actions of those agents, which may be an empty dict.
- An agent that is missing from the observations waits. Its rewards are added, undiscounted, to that
  of its last decision. Rewards before its first decision or after its end are dropped.
- An agent's episode ends when it is terminated or truncated. An observation in a later step starts
  a new episode.
- A terminated agent needs no final observation. A truncated one does, since its value is
  bootstrapped from that.
- It is an error if an agent leaves `agents` without being terminated or truncated, or if an agent
  or the whole environment goes 100,000 steps without a decision.
- The environment is reset with a new seed when `agents` is empty after a step.
- After `env.default_time_limit` decisions, an agent's episode is truncated with a warning, and the
  agent goes on in a new one. If that happens to all present agents in one step, the environment is
  reset.

Every online learner trains on such an environment, also on workers. The discount applies to each
decision, however long it took. `envs` counts copies of the environment, and by default there are
just enough to give the learner its usual number of agents. A rollout is full at
`learner.rollout_steps` steps for each possible agent, whoever made them, so an agent that waits or
has left holds nobody up.
"""

from collections.abc import Mapping

import numpy as np
from gymnasium import spaces
from jaxtyping import Bool

from tutelage.core import tree
from tutelage.core.errors import InputError
from tutelage.core.spaces import Space, choices
from tutelage.core.tree import Tree
from tutelage.envs.agents.parallel import AgentId, ParallelEnv, Report
from tutelage.envs.agents.slots import Observed, Result, Slot
from tutelage.envs.backends import SEED_STRIDE
from tutelage.envs.masks import KEY, key_in, obeyed
from tutelage.envs.notices import Notices
from tutelage.envs.success import NO_FLAG, SuccessReader
from tutelage.envs.views import MISFIT, Outcome, View, Viewer

LONGEST_WAIT = 100_000
"""The most steps that may pass without a decision in a copy, or without a decision's outcome."""


class Agents:
    """Copies of a parallel environment. Agent j of copy i has the slot i * agents + j.

    Each step is one step of every copy, even if no agent decides in it.
    """

    def __init__(
        self, envs: list[ParallelEnv], name: str, notices: Notices, success: SuccessReader
    ) -> None:
        self.ids = envs[0].ids
        if any(env.ids != self.ids for env in envs):
            raise InputError(
                f"The copies of {name} differ in their possible_agents. Let each list the same "
                "agents in the same order."
            )
        self.count = len(envs) * len(self.ids)
        self.viewer = Viewer(envs[0].observation_space, envs[0].action_space)
        self._copies = [_Copy(env, self.viewer, name, notices, success) for env in envs]
        self._slots = [slot for copy in self._copies for slot in copy.slots]

    def place(self, slot: int) -> str:
        """For a message about that slot."""
        copy, index = divmod(slot, len(self.ids))
        return f"for the agent {self.ids[index]!r} in copy {copy}"

    def reset(self, seed: int, episodes: int | None) -> View:
        for number, copy in enumerate(self._copies):
            copy.reset(seed + SEED_STRIDE * number)
        return self._view([slot.shown for slot in self._slots])

    def step(self, actions: Tree, active: Bool[np.ndarray, " envs"]) -> Outcome:
        """Every slot is stepped, `active` or not, since the agents of a copy affect each other."""
        actions, agents = tree.apply(np.copy, actions), len(self.ids)
        results: list[Result | None] = []
        for number, copy in enumerate(self._copies):
            results += copy.step(tree.take(actions, slice(number * agents, (number + 1) * agents)))
        filled = [
            result or Result(slot.shown, 0.0, False, False)
            for slot, result in zip(self._slots, results, strict=True)
        ]
        observed, reward, terminated, truncated = zip(*filled, strict=True)
        real = np.array([result is not None for result in results])
        outcome = Outcome.of(self._view(list(observed)), reward, terminated, truncated, real)
        flags = [slot.success for slot in self._slots]
        if max(flags) == NO_FLAG:
            return outcome
        return outcome._replace(success=np.where(real, flags, NO_FLAG).astype(np.int8))

    def go_on(self) -> View:
        for copy in self._copies:
            if copy.is_over:
                copy.reset(copy.seed + SEED_STRIDE * len(self._copies))
        return self._view([slot.shown for slot in self._slots])

    def _view(self, rows: list[Observed]) -> View:
        leaves = list(tree.concatenate([row.leaves for row in rows]))
        view = self.viewer.view(leaves, [row.mask for row in rows])
        return view._replace(deciding=np.array([slot.deciding for slot in self._slots]))


class _Copy:
    """One environment, and what each of its agents is doing."""

    def __init__(
        self, env: ParallelEnv, viewer: Viewer, name: str, notices: Notices, success: SuccessReader
    ) -> None:
        self._env, self._viewer, self._name, self._notices = env, viewer, name, notices
        self._success = success
        self._blank = Observed(tuple(map(_blank, viewer.observations.leaves)), None)
        self.slots = [Slot(agent, self._blank) for agent in env.ids]
        self.seed, self.is_over = 0, False
        self._idle = 0
        """The steps since any agent decided. Resets do not clear it, or they could hide a hang."""

    def reset(self, seed: int) -> None:
        self.seed, self.is_over = seed % 2**31, False
        report = self._env.reset(self.seed)
        for slot in self.slots:
            slot.vacate()
            self._admit(slot, report)

    def step(self, actions: Tree) -> list[Result | None]:
        """For each slot, the outcome of its decision, if that came in this step."""
        chosen = {}
        for index, slot in enumerate(self.slots):
            if slot.deciding:
                chosen[slot.agent] = tree.take(actions, index)
                slot.decide()
        self._idle = 0 if chosen else self._idle + 1
        if self._idle > LONGEST_WAIT:
            raise InputError(
                f"no agent has decided for {LONGEST_WAIT:,} steps. Return an agent's observation "
                "when it is to decide, and empty `agents` when the environment is to be reset."
            )
        report = self._env.step(chosen)
        results: list[Result | None] = []
        for slot in self.slots:
            if slot.waiting:
                results.append(self._result(slot, report))
            else:
                results.append(None)
                self._admit(slot, report)
        # It is also over once the time limit has cut the episodes of all who are left.
        cut = {s.agent for s, r in zip(self.slots, results, strict=True) if r and r.truncated}
        self.is_over = report.present <= cut - report.truncated
        return results

    def _admit(self, slot: Slot, report: Report) -> None:
        """Start an episode in a vacant slot, if its agent is there and has an observation."""
        agent = slot.agent
        ended = agent in report.terminated or agent in report.truncated
        if agent in report.observations and agent in report.present and not ended:
            slot.ask(self._observe(agent, report))

    def _result(self, slot: Slot, report: Report) -> Result | None:
        agent = slot.agent
        slot.reward += report.rewards.get(agent, 0.0)
        if isinstance(info := report.infos.get(agent, {}), Mapping):
            slot.success = max(slot.success, self._success.read(info))
        terminated, truncated = agent in report.terminated, agent in report.truncated
        observed = self._observe(agent, report) if agent in report.observations else None
        if terminated or truncated:
            if observed is None and not terminated:
                raise InputError(
                    f"it truncated the agent {agent!r} without an observation, from which the "
                    "rest of its return is estimated. Return its final observation in that step."
                )
            slot.vacate()
            return Result(observed or slot.shown, slot.reward, terminated, truncated)
        if agent not in report.present:
            raise InputError(
                f"the agent {agent!r} left its `agents` without being terminated or truncated. "
                "Set one of the two in the step in which it leaves."
            )
        if observed is None:
            slot.waited += 1
            if slot.waited > LONGEST_WAIT:
                raise InputError(
                    f"the agent {agent!r} has had no observation for {LONGEST_WAIT:,} steps. "
                    "Return one when it is to decide again, or end its episode."
                )
            return None
        if cut := slot.decisions >= self._env.time_limit:
            self._notices.warn(
                f"The episode of an agent in {self._name} had not ended after "
                f"{self._env.time_limit:,} decisions, and was cut there, so its return is only "
                "that of those steps. For longer ones, raise env.default_time_limit. If the cut "
                "is meant, let the environment truncate the agent."
            )
            slot.vacate()
        slot.ask(observed)
        return Result(observed, slot.reward, False, cut)

    def _observe(self, agent: AgentId, report: Report) -> Observed:
        try:
            leaves = self._viewer.observations.split_one(report.observations[agent])
        except InputError as error:
            raise InputError(f"for the agent {agent!r}, {error} {MISFIT}") from None
        return Observed(tuple(leaves), self._mask(report.infos.get(agent)))

    def _mask(self, info: object) -> Bool[np.ndarray, " choices"] | None:
        if not self._viewer.actions.branches or not isinstance(info, Mapping):
            return None
        if (mask := info.get(key := key_in(info))) is None:
            return None
        if key != KEY:
            self._notices.note(obeyed(self._name, f"info[{key!r}]"))
        return self._viewer.actions.flatten_mask(mask)


def _blank(space: Space) -> np.ndarray:
    """One row that lies in the space, for a slot that no agent has had yet."""
    values = (
        np.clip(0, space.low, space.high) if isinstance(space, spaces.Box) else choices(space)[0]
    )
    return np.asarray(values, space.dtype).reshape(1, *space.shape or ())
