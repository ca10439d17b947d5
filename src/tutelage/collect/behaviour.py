"""An Explorer and its state, compiled for acting on a few environments at a time."""

import math
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int, UInt32

from tutelage.core.batch import Action, Batch
from tutelage.core.errors import RunError
from tutelage.envs.views import View
from tutelage.explore.sample import Sample
from tutelage.maths.keys import key_from
from tutelage.nets import plain
from tutelage.nets.actor import Actor
from tutelage.nets.normalizer import Normalizer
from tutelage.parts.context import draw
from tutelage.parts.flat import Flat
from tutelage.parts.interfaces import Explorer, ExplorerInput

ADAPT_EVERY = 50
"""Steps between the explorer's adaptations."""


class BehaviourPolicy:
    """Acts with an actor like `actor`, whose leaves are the latest `weights`."""

    def __init__(
        self, explorer: Explorer[Any], actor: Actor, envs: int, weights: Callable[[], list[Array]]
    ) -> None:
        self.explorer, self.actor, self.weights = explorer, actor, weights
        self._structure, self._dimensions = jax.tree.structure(actor), len(actor.bounded)
        self.state = Flat(explorer.init(actor, envs))
        self._act, self._adapt = jax.jit(self._trace_act), jax.jit(self._trace_adapt)
        self._in_numpy = type(explorer) is Sample and actor.spread is None and plain.suits(actor)
        self._copied: tuple[object, object] = None, None

    def act(
        self,
        view: View,
        fresh: Bool[np.ndarray, " envs"],
        normalizer: Normalizer,
        steps: int,
        rng: np.random.Generator,
    ) -> tuple[Action, Float[np.ndarray, " envs"]]:
        """Actions, not yet clipped, and their log-probabilities: NaN where there are none."""
        if self._in_numpy:
            action, log_prob = self._plain_actor(normalizer).sample(view.obs, view.mask, rng)
        else:
            control, width = _control(steps, rng, fresh), self._dimensions
            self.state.leaves, out = self._act(
                self.state.leaves, self.weights(), normalizer, view, control
            )
            packed = np.asarray(out)
            action = Action(packed[:, :width], packed[:, width:-1].astype(np.int32))
            log_prob = packed[:, -1]
        check_actions(action, steps)
        return action, log_prob

    def adapt(
        self,
        table: Batch,
        rows: Int[np.ndarray, " rows"],
        normalizer: Normalizer,
        steps: int,
        rng: np.random.Generator,
    ) -> dict[str, Array]:
        control = _control(steps, rng, np.zeros(len(rows), bool))
        self.state.leaves, metrics = self._adapt(
            self.state.leaves, self.weights(), normalizer, table, rows, control
        )
        return dict(metrics)

    def traced(
        self, leaves: Any, weights: Any, now: ExplorerInput
    ) -> tuple[list[Array], Action, Array]:
        """`act` inside a compiled function, from and to the leaves of the explorer's state."""
        state, action, log_prob = self.explorer.act(*self._unpack(leaves, weights), now)
        log_prob = jnp.full(len(now.fresh), jnp.nan) if log_prob is None else log_prob
        return jax.tree.leaves(state), action, log_prob

    def _plain_actor(self, normalizer: Normalizer) -> plain.PlainActor:
        weights = self.weights()
        if self._copied[0] is not weights or self._copied[1] is not normalizer:
            self._plain = plain.PlainActor(jax.tree.unflatten(self._structure, weights), normalizer)
            self._copied = weights, normalizer
        return self._plain

    def _trace_act(
        self, leaves: Any, weights: Any, normalizer: Normalizer, view: View, control: Array
    ) -> Any:
        now = _moment(normalizer(view.obs), view.mask, control)
        leaves, action, log_prob = self.traced(leaves, weights, now)
        return leaves, jnp.concatenate([*action, log_prob[:, None]], axis=1)

    def _trace_adapt(
        self,
        leaves: Any,
        weights: Any,
        normalizer: Normalizer,
        table: Batch,
        rows: Array,
        control: Array,
    ) -> Any:
        batch = draw(table, rows, normalizer)
        now = _moment(batch.obs, batch.mask, control)
        state, metrics = self.explorer.adapt(*self._unpack(leaves, weights), now)
        return jax.tree.leaves(state), metrics

    def _unpack(self, leaves: Any, weights: Any) -> tuple[Any, Any]:
        actor = jax.tree.unflatten(self._structure, weights)
        return self.state.around(leaves), actor


def check_actions(action: Action, steps: int) -> None:
    if not math.isfinite(np.vdot(action.continuous, action.continuous)):
        raise RunError(
            f"At step {steps}, the policy's action became NaN or infinite. Lower "
            "learner.learning_rate, and check any trunk of your own."
        )


def _control(
    steps: int, rng: np.random.Generator, fresh: np.ndarray
) -> UInt32[np.ndarray, " 3+envs"]:
    """A key, the step and the flags in one array, since each array handed over costs time."""
    control = np.empty(3 + len(fresh), np.uint32)
    control[0], control[1] = divmod(int(rng.bit_generator.random_raw()), 2**32)
    control[2], control[3:] = steps, fresh
    return control


def _moment(obs: Any, mask: Any, control: Array) -> ExplorerInput:
    key = key_from(control[:2])
    return ExplorerInput(obs, mask, control[3:] > 0, control[2].astype(jnp.float32), key)
