"""The collector for an environment written in JAX: acting and stepping are one compiled loop.

For an on-policy learner, the loop covers a whole rollout. An off-policy learner
collects about 64 steps at a time, and then makes their updates. With a guard, an expert, `record`,
`workers` or resized cameras, each step of all copies is a compiled call of its own.
"""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from tutelage.collect.behaviour import BehaviourPolicy, check_actions
from tutelage.collect.local import TRAINING_SEED, CollectorSettings, Step, StepRequest, blank_rows
from tutelage.core import tree
from tutelage.core.batch import Action, Batch
from tutelage.envs.functional import Functional, World
from tutelage.envs.stepper import Stepper
from tutelage.envs.views import View
from tutelage.maths.distributions import by_branch
from tutelage.maths.keys import key_from
from tutelage.nets.normalizer import Normalizer
from tutelage.nets.step import Previous
from tutelage.parts.explorer import ExplorerInput

FRAGMENT = 64
"""About so many steps lie between two bursts of an off-policy learner."""


class CompiledCollector:
    """Each of its Steps holds a whole rollout, or a fragment for replay."""

    def __init__(
        self, stepper: Stepper, behaviour: BehaviourPolicy, settings: CollectorSettings
    ) -> None:
        assert isinstance(stepper.backend, Functional)
        self._stepper, self._env, self.envs = stepper, stepper.backend, stepper.count
        self._behaviour, self._settings = behaviour, settings
        self._steps = jax.jit(self._trace_steps)

    def begin(self, seed: int, steps: int) -> None:
        self._rng = np.random.default_rng([seed, 5, steps])
        self._stepper.reset(TRAINING_SEED + seed + 1009 * steps)
        self._applied = blank_rows(self._settings.blueprint, self.envs).applied

    def step(self, request: StepRequest) -> Step:
        length, behaviour = request.ahead or max(1, FRAGMENT // self.envs), self._behaviour
        keys = self._rng.integers(2**32, size=(length, 2), dtype=np.uint32)
        steps = request.steps + self.envs * np.arange(length, dtype=np.int32)
        state = self._env.world, behaviour.state.leaves, behaviour.carry, self._applied
        state, made = self._steps(state, behaviour.weights(), request.normalizer, keys, steps)
        self._env.world, behaviour.state.leaves, behaviour.carry, self._applied = state
        rows, flags = jax.tree.map(np.asarray, made)
        self._stepper.vouch_for(View(rows.obs, rows.mask), rows.reward, rows.next_obs)
        check_actions(rows.action, request.steps)
        real = np.arange(len(rows.reward)) < self._settings.total - request.steps
        success = self._stepper.success_in(flags, real)
        return Step(rows, rows.reward, real, None, np.zeros(len(real), np.int32), success)

    def take_metrics(self) -> dict[str, float]:
        return {}

    def _trace_steps(
        self,
        state: tuple[World, list[Array], Any, Action | None],
        weights: list[Array],
        normalizer: Normalizer,
        keys: Array,
        steps: Array,
    ) -> Any:
        settings, codec = self._settings, self._settings.blueprint.actions
        like = blank_rows(settings.blueprint, 0).obs

        def typed(view: View) -> Any:
            return tree.apply(lambda leaf, model: leaf.astype(model.dtype), view.obs, like)

        def step(state: Any, now: tuple[Array, Array]) -> Any:
            (world, explorer, carry, applied), key, steps = state, key_from(now[0]), now[1]
            obs, mask, fresh = typed(world.view), world.view.mask, world.clock[:, 1] == 0
            previous = applied and Previous(applied, 1 - fresh[:, None].astype(jnp.float32))
            moment = ExplorerInput(obs, mask, fresh, steps.astype(jnp.float32), key)
            explorer, carry, (action, log_prob, memory, next_memory) = self._behaviour.traced(
                explorer, carry, weights, normalizer, moment, previous
            )
            if settings.random_steps:
                pairs = zip(self._at_random(mask, key), action, strict=True)
                action = Action(*(jnp.where(steps < settings.random_steps, *p) for p in pairs))
            applied = previous and settings.blueprint.step.applied(action, previous)
            continuous, discrete = applied or action
            continuous = codec.centre[None] + codec.scale[None] * continuous
            continuous = jnp.clip(continuous, codec.low[None], codec.high[None])
            given = self._env.actions(Action(continuous, discrete + codec.starts[None]))
            world, outcome, flags = self._env.advance(
                world, given, steps + jnp.arange(self.envs) < min(settings.total, 2**31 - 1)
            )
            after, reward, terminated, truncated, *_ = outcome
            rows = Batch(obs, action, mask, reward, typed(after), after.mask, terminated, truncated)
            rows = rows._replace(
                log_prob=log_prob, applied=applied, memory=memory, next_memory=next_memory
            )
            return (world, explorer, carry, applied), (rows, flags)

        state, made = jax.lax.scan(step, state, (keys, steps))
        return state, jax.tree.map(lambda column: jax.lax.collapse(column, 0, 2), made)

    def _at_random(self, mask: Any, key: Array) -> Action:
        """Only off-policy learners start so, and their continuous actions are all bounded."""
        codec = self._settings.blueprint.actions
        shape = self.envs, codec.dimensions + sum(codec.branches)
        draws = jax.random.uniform(jax.random.fold_in(key, 1), shape, minval=-1)
        scores = by_branch(draws[:, codec.dimensions :], codec.branches, mask)
        return Action(draws[:, : codec.dimensions], scores.argmax(axis=-1))
