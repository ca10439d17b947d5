"""Playing an environment that is written in JAX: acting and stepping are one compiled loop."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from tutelage.collect.behaviour import BehaviourPolicy, check_actions
from tutelage.collect.local import PLAY_SEED, CollectorSettings, Step, StepRequest, blank_rows
from tutelage.core import tree
from tutelage.core.batch import Action, Batch
from tutelage.envs.functional import Functional, World
from tutelage.envs.stepper import Stepper
from tutelage.envs.views import View
from tutelage.maths.distributions import by_branch
from tutelage.maths.keys import key_from
from tutelage.nets.normalizer import Normalizer
from tutelage.parts.interfaces import ExplorerInput

FRAGMENT = 64
"""About so many steps lie between two bursts of a learner from replay."""


class CompiledCollector:
    """Each of its Steps holds a whole rollout, or a fragment for replay."""

    def __init__(
        self, stepper: Stepper, behaviour: BehaviourPolicy, casting: CollectorSettings
    ) -> None:
        assert isinstance(stepper.backend, Functional)
        self._stepper, self._env, self.envs = stepper, stepper.backend, stepper.count
        self._behaviour, self._casting = behaviour, casting
        self._play = jax.jit(self._trace_play)

    def begin(self, seed: int, steps: int) -> None:
        self._rng = np.random.default_rng([seed, 5, steps])
        self._stepper.reset(PLAY_SEED + seed + 1009 * steps)

    def step(self, cue: StepRequest) -> Step:
        length, explorer = cue.ahead or max(1, FRAGMENT // self.envs), self._behaviour.state
        keys = self._rng.integers(2**32, size=(length, 2), dtype=np.uint32)
        steps = cue.steps + self.envs * np.arange(length, dtype=np.int32)
        (self._env.world, explorer.leaves), played = self._play(
            self._env.world, explorer.leaves, self._behaviour.weights(), cue.normalizer, keys, steps
        )
        rows: Batch = jax.tree.map(np.asarray, played)
        self._stepper.vouch_for(View(rows.obs, rows.mask), rows.reward, rows.next_obs)
        check_actions(rows.action, cue.steps)
        real = np.arange(len(rows.reward)) < self._casting.total - cue.steps
        return Step(rows, rows.reward, real, None, np.zeros(len(real), np.int32))

    def take_metrics(self) -> dict[str, float]:
        return {}

    def _trace_play(
        self,
        world: World,
        explorer: list[Array],
        weights: list[Array],
        normalizer: Normalizer,
        keys: Array,
        steps: Array,
    ) -> Any:
        casting, codec = self._casting, self._casting.blueprint.actions
        like = blank_rows(casting.blueprint, 0).obs

        def typed(view: View) -> Any:
            return tree.apply(lambda leaf, model: leaf.astype(model.dtype), view.obs, like)

        def step(carry: Any, now: tuple[Array, Array]) -> Any:
            (world, explorer), key, steps = carry, key_from(now[0]), now[1]
            obs, mask, fresh = typed(world.view), world.view.mask, world.clock[:, 1] == 0
            moment = ExplorerInput(normalizer(obs), mask, fresh, steps.astype(jnp.float32), key)
            explorer, action, log_prob = self._behaviour.traced(explorer, weights, moment)
            if casting.random_steps:
                pairs = zip(self._at_random(mask, key), action, strict=True)
                action = Action(*(jnp.where(steps < casting.random_steps, *pair) for pair in pairs))
            continuous = codec.centre[None] + codec.scale[None] * action.continuous
            continuous = jnp.clip(continuous, codec.low[None], codec.high[None])
            played = self._env.actions(Action(continuous, action.discrete + codec.starts[None]))
            world, (after, reward, terminated, truncated, _) = self._env.advance(
                world, played, steps + jnp.arange(self.envs) < min(casting.total, 2**31 - 1)
            )
            rows = Batch(obs, action, mask, reward, typed(after), after.mask, terminated, truncated)
            return (world, explorer), rows._replace(log_prob=log_prob)

        carry, rows = jax.lax.scan(step, (world, explorer), (keys, steps))
        return carry, jax.tree.map(lambda column: jax.lax.collapse(column, 0, 2), rows)

    def _at_random(self, mask: Any, key: Array) -> Action:
        """Only learners from replay start so, and their continuous actions are all bounded."""
        codec = self._casting.blueprint.actions
        shape = self.envs, codec.dimensions + sum(codec.branches)
        draws = jax.random.uniform(jax.random.fold_in(key, 1), shape, minval=-1)
        scores = by_branch(draws[:, codec.dimensions :], codec.branches, mask)
        return Action(draws[:, : codec.dimensions], scores.argmax(axis=-1))
