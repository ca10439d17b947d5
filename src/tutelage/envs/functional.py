"""An environment written in JAX, through Gymnasium's FuncEnv: many copies as pure functions. This
is the one module here that imports JAX, and only such an environment makes anyone import it.

Give a `FuncEnv` of Gymnasium as the environment, or an id that wraps one. It has no time limit of
its own, so set `env.default_time_limit`. Action masks come from the usual keys of
`state_info` and `transition_info`, or from the observation. If it has wrappers, or functions that
JAX cannot trace, it is stepped like any other environment, which is slow for JAX.
"""

import math
from typing import Any, NamedTuple, TypeAlias

import jax
import jax.numpy as jnp
import numpy as np
from gymnasium import spaces
from jax.dtypes import canonicalize_dtype
from jaxtyping import Array, Bool, Float, UInt32

from tutelage.core import tree
from tutelage.core.batch import Action
from tutelage.core.tree import Tree
from tutelage.envs.backends import SEED_STRIDE
from tutelage.envs.faults import FAULTS
from tutelage.envs.horizon import DefaultLimit
from tutelage.envs.make import Env, time_limit
from tutelage.envs.masks import key_in
from tutelage.envs.success import SuccessReader
from tutelage.envs.views import Outcome, View, Viewer
from tutelage.maths.keys import key_from


class World(NamedTuple):
    """All that changes, with a leading axis of environments."""

    state: Any
    view: View
    clock: UInt32[Array, "envs 2"]
    """The seed of each episode, and its steps so far. They make each step's key."""


Flags: TypeAlias = dict[str, Float[Array, "*envs"]]
"""What the steps' infos hold under the keys for success, which is checked on the host."""


class Functional:
    """As with plain copies, an episode depends only on its number and the seed."""

    def __init__(self, env: Env, count: int, success: SuccessReader) -> None:
        inner: Any = env.unwrapped
        self._success = success
        self._func, self._limit = inner.func_env, min(time_limit(env) or 2**31, 2**31 - 1)
        self.viewer, self.count = Viewer(env.observation_space, env.action_space), count
        self._default = env if isinstance(env, DefaultLimit) else None
        self._begin, self._advance = jax.jit(jax.vmap(self._first)), jax.jit(self.advance)

    def traces(self) -> bool:
        """False if it branches on values in Python, say, so that it can only be stepped as any."""
        codec, everyone = self.viewer.actions, np.ones(self.count, bool)
        zeros = (np.zeros((self.count, n), int) for n in (codec.dimensions, len(codec.branches)))
        try:
            world = self._begin.eval_shape(np.zeros(self.count, np.uint32))
            self._advance.eval_shape(world, codec.decode(Action(*zeros)), everyone)
        except FAULTS:
            return False
        return True

    def reset(self, seed: int, episodes: int | None) -> View:
        seeds = (seed + SEED_STRIDE * np.arange(self.count)) % 2**32
        self.world: World = self._begin(seeds.astype(np.uint32))
        return self._on_host(self.world.view)

    def step(self, actions: Tree, active: Bool[np.ndarray, " envs"]) -> Outcome:
        self.world, outcome, flags = self._advance(self.world, actions, active)
        columns = outcome.reward, outcome.terminated, outcome.truncated
        found = Outcome.of(self._on_host(outcome.view), *columns, active)
        if self._default is not None and (found.truncated > found.terminated).any():
            self._default.say_cut()
        return found._replace(success=self._success.read_rows(flags, active)) if flags else found

    def go_on(self) -> View:
        return self._on_host(self.world.view)

    def advance(self, world: World, actions: Tree, active: Any) -> tuple[World, Outcome, Flags]:
        stepped: tuple[World, Outcome, Flags] = jax.vmap(self._next)(world, actions, active)
        return stepped

    def actions(self, action: Action) -> Tree:
        """What `ActionCodec.assemble` gives, inside a compiled function."""
        codec, leaves = self.viewer.actions, []
        columns = [jnp.clip(action.continuous, codec.low[None], codec.high[None]), action.discrete]
        for space in codec.layout.leaves:
            kind, shape = not isinstance(space, spaces.Box), space.shape or ()
            values, columns[kind] = jnp.split(columns[kind], [math.prod(shape)], axis=1)
            whole = np.dtype(space.dtype).kind != "f"
            values = (jnp.round(values) if whole else values).reshape(self.count, *shape)
            leaves.append(values.astype(canonicalize_dtype(space.dtype)))
        return codec.layout.join(leaves)

    def _first(self, seed: UInt32[Array, ""]) -> World:
        clock = jnp.stack([seed, jnp.zeros_like(seed)])
        state = self._func.initial(key := key_from(clock))
        return World(state, self._view(state, key, self._func.state_info(state)), clock)

    def _next(self, world: World, action: Tree, active: Any) -> tuple[World, Outcome, Flags]:
        func, before, clock = self._func, world.state, world.clock + np.array([0, 1], np.uint32)
        state = func.transition(before, action, key := key_from(clock))
        view = self._view(state, key, info := func.transition_info(before, action, state))
        reward = jnp.asarray(func.reward(before, action, state, key), jnp.float32).reshape(())
        terminated = jnp.asarray(func.terminal(state, key), bool).reshape(())
        ends: tuple[Any, Any] = active & terminated, active & (clock[1] >= self._limit)
        fresh = self._first(clock[0] + np.uint32(SEED_STRIDE * self.count % 2**32))
        after = _either(ends[0] | ends[1], fresh, World(state, view, clock))
        outcome = Outcome(view, active * reward, *ends, active)
        return _either(active, after, world), outcome, self._flags(info)

    def _flags(self, info: dict[str, Any]) -> Flags:
        """If this refuses a value, the environment is stepped as plain copies, which say so."""
        self._success.look_at(info)
        flags = {}
        for key in (key for key in self._success.keys if info.get(key) is not None):
            value = info[key]
            if isinstance(value, int | float | np.bool_ | np.number | np.ndarray | Array) and (
                np.size(value) == 1
            ):
                flags[key] = jnp.asarray(value, jnp.float32).reshape(())
            else:
                self._success.refuse(key, value)
        return flags

    def _view(self, state: Any, key: Array, info: dict[str, Any]) -> View:
        """Choices always come with a mask, so that every view has the same form."""
        layout, width = self.viewer.observations, sum(self.viewer.actions.branches)
        obs = tree.apply(
            lambda space, leaf: jnp.reshape(leaf, space.shape).astype(
                canonicalize_dtype(space.dtype)
            ),
            layout.parts,
            self._func.observation(state, key),
        )
        given = info.get(key_in(info))
        if given is None and (observed := self.viewer.observed) is not None:
            given = tuple(tree.leaves(obs)[number] for number in observed.leaves)
        self.masked = bool(width) and given is not None
        if not self.masked:
            return View(obs, np.ones(width, bool) if width else None)
        pieces = list(map(jnp.ravel, tree.leaves(given)))
        mask: Any = jnp.concatenate(pieces).reshape(width).astype(bool)
        return View(obs, mask)

    def _on_host(self, view: View) -> View:
        return View(
            tree.apply(np.asarray, view.obs), np.asarray(view.mask) if self.masked else None
        )


def _either(condition: Any, this: World, that: World) -> World:
    chosen: World = jax.tree.map(
        lambda a, b: jax.lax.select(condition, jnp.asarray(a, jnp.result_type(b)), b), this, that
    )
    return chosen
