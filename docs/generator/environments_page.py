"""The rules for environments."""

from collections.abc import Iterator

from .from_docstrings import sections

OLD_GYM = """\
An environment whose `step` gives four values needs a class around it:

```python
import gymnasium
import numpy as np
import tutelage


class Old:
    def reset(self):
        return np.zeros(3)

    def step(self, action):
        return np.zeros(3), 1.0, True, {}


class Adapted(gymnasium.Env):
    observation_space = gymnasium.spaces.Box(-1, 1, (3,))
    action_space = gymnasium.spaces.Discrete(2)

    def __init__(self):
        self.old = Old()

    def reset(self, *, seed=None, options=None):
        return self.old.reset(), {}  # Call self.old.seed(seed) first, if it has that.

    def step(self, action):
        observation, reward, done, info = self.old.step(action)
        truncated = info.get("TimeLimit.truncated", False)
        return observation, reward, done and not truncated, truncated, info


tutelage.evaluate("random", env=Adapted)
```"""

TWO_AGENTS = """\
In this example one agent decides at every step, and the other at every third:

```python
class Couriers:
    possible_agents = ["fast", "slow"]
    periods = {"fast": 1, "slow": 3}

    def observation_space(self, agent):
        return gymnasium.spaces.Box(0, 1, (1,))

    def action_space(self, agent):
        return gymnasium.spaces.Discrete(2)

    def reset(self, seed=None, options=None):
        self.agents, self.time = list(self.possible_agents), 0
        self.rng = np.random.default_rng(seed)
        return {agent: self.rng.random(1) for agent in self.agents}, {}

    def step(self, actions):  # It holds only the agents that were just given an observation.
        self.time += 1
        due = [agent for agent in self.agents if self.time % self.periods[agent] == 0]
        observations = {agent: self.rng.random(1) for agent in due}
        rewards = dict.fromkeys(self.agents, 1.0)
        truncations = dict.fromkeys(self.agents, self.time == 6)
        if self.time == 6:
            self.agents = []
        return observations, rewards, {}, truncations, {}


result = tutelage.evaluate("random", env=Couriers, episodes=2)
assert result.lengths == (6, 2) and result.returns == (6, 6)
```"""


def page() -> Iterator[str]:
    yield "# Rules for environments"
    yield "[Environments](../environments.md) is the introduction to these rules."
    yield from sections(
        {
            "## The interface": ["envs/contract.py", "envs/stepper.py"],
            "## When an environment fails": ["envs/faults.py"],
            "## Action masks": ["envs/masks.py"],
            "## Normalising wrappers": ["envs/normalizers.py"],
            "## Scenarios that come in turn": ["judge/repeats.py", "envs/backends.py"],
            "## Long episodes": ["envs/horizon.py"],
            "## Success": ["envs/success.py", "collect/success_bonus.py"],
        }
    )
    yield "## The old Gym"
    yield OLD_GYM
    agents = ["envs/agents/parallel.py", "envs/agents/backend.py"]
    yield from sections({"## Many agents": [*agents, "envs/episodes.py", "envs/controllers.py"]})
    yield TWO_AGENTS
    yield from sections(
        {
            "## EnvPool": ["envs/pools/twin.py", "envs/pools/seeded.py"],
            "## Environments in JAX": [
                "envs/functional.py",
                "collect/compiled.py",
                "plant/environment.py",
            ],
        }
    )
    yield "## Unity games"
    yield (
        "Start with [the guide](../guides/games.md). The port, the time scale and the timeout are\n"
        "[settings](settings.md#envgame)."
    )
    yield from sections(
        {
            "### Builds": ["envs/unity/build.py"],
            "### Sensors and agents": ["envs/unity/behaviors.py", "envs/unity/backend.py"],
            "### Parameters and curricula": ["envs/unity/parameters.py"],
            "### Several behaviours": ["run/games/players.py"],
            "### When a game fails": ["envs/unity/connection.py"],
        }
    )
