"""A fitted model as an environment in JAX, which any learner can use.

The folder of [a plant's model](../guides/plants.md#2-check-the-model) is such an environment. Each
episode takes a random member of the ensemble, and replays the disturbances from a random row of the
log. It lasts up to 400 steps, unless `env.kwargs.max_episode_steps` says otherwise, and its actions
span those of the log. A plant with dead time needs a policy with `policy.window` and
`policy.past_actions`.
"""

import os
from dataclasses import replace
from typing import Any, NamedTuple

import gymnasium
import jax
import numpy as np
from gymnasium.envs.functional_jax_env import FunctionalJaxEnv
from gymnasium.experimental.functional import FuncEnv
from gymnasium.wrappers import TimeLimit
from jaxtyping import Array, Int

from tutelage.core import fields
from tutelage.core.errors import InputError
from tutelage.plant import storing
from tutelage.plant.simulator import Simulator, State

EPISODE = 400


class _Running(NamedTuple):
    member: Int[Array, " 1"]
    plant: State


class PlantEnv(FuncEnv):  # type: ignore[type-arg]
    """An episode replays the disturbances from a random row of the log on, in a random member."""

    def __init__(self, simulator: Simulator, steps: int) -> None:
        scales, observed = simulator.scales, simulator.layout.names.observed
        self.observation_space = gymnasium.spaces.Box(-np.inf, np.inf, (observed,), np.float32)
        self.action_space = scales.action_space
        self._starts = jax.device_put(np.flatnonzero(simulator.rows.left >= steps))
        rows, scales, members = jax.device_put((simulator.rows, scales, simulator.members))
        self._simulator = replace(simulator, rows=rows, scales=scales, members=members)
        super().__init__()

    def initial(self, rng: Array, params: Any = None) -> _Running:
        of_row, of_member = jax.random.split(rng)
        member = jax.random.randint(of_member, (1,), 0, len(self._simulator.members.own))
        row = jax.random.choice(of_row, self._starts, (1,))
        return _Running(member, self._simulator.start(row, jax.numpy))

    def transition(self, state: _Running, action: Any, rng: Array, params: Any = None) -> _Running:
        simulator = self._simulator
        action = jax.numpy.asarray(action, np.float32).reshape(1, -1)
        after = simulator.step(simulator.pick(state.member), state.plant, action, jax.numpy)
        return state._replace(plant=after)

    def observation(self, state: _Running, rng: Array, params: Any = None) -> Any:
        return self._simulator.observe(state.plant)[0]

    def reward(
        self, state: _Running, action: Any, next_state: _Running, rng: Array, params: Any = None
    ) -> Any:
        if self._simulator.layout.formula is None:
            return 0.0
        return self._simulator.reward(state.plant, next_state.plant, jax.numpy)[0]

    def terminal(self, state: _Running, rng: Array, params: Any = None) -> bool:
        return False


def make(folder: str | os.PathLike[str], max_episode_steps: int | None = None) -> Any:
    """In the members that are to train in. Its actions span those of the log."""
    simulator = storing.load(folder).training
    left = simulator.rows.left
    steps = fields.convert(max_episode_steps, fields.Count | None, "env.kwargs.max_episode_steps")
    if (steps := steps or min(EPISODE, simulator.usual_room)) > left.max():
        raise InputError(
            f"The longest stretch of the log of {folder} has {left.max():,} steps, and an episode "
            "must fit in one. Lower env.kwargs.max_episode_steps."
        )
    plant = PlantEnv(simulator, steps)
    plant.transform(jax.jit)
    return TimeLimit(FunctionalJaxEnv(plant), steps)
