"""An Explorer inside the policy's step, compiled for acting on a few environments at a time."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int, UInt32

from tutelage.core.batch import Action, Inputs
from tutelage.core.errors import RunError
from tutelage.envs.views import View
from tutelage.explore.sample import Sample
from tutelage.maths.keys import key_from
from tutelage.nets import plain
from tutelage.nets.acting import best_where_due
from tutelage.nets.actor import Actor
from tutelage.nets.normalizer import Normalizer
from tutelage.nets.step import PolicyStep, Previous
from tutelage.parts.explorer import Explorer, ExplorerInput
from tutelage.parts.flat import Flat
from tutelage.parts.table import Table, standardize

ADAPT_EVERY = 50
"""Steps between the explorer's adaptations."""


class Proposal(NamedTuple):
    action: Action
    """Not yet clipped or limited."""
    log_prob: Float[Any, " envs"]
    """NaN where there is none."""
    memory: Float[Any, "envs state"] | None = None
    next_memory: Float[Any, "envs state"] | None = None


class BehaviourPolicy:
    """Acts with an actor like `actor`, whose leaves are the latest `weights`."""

    def __init__(
        self,
        explorer: Explorer[Any],
        actor: Actor,
        step: PolicyStep,
        envs: int,
        weights: Callable[[], list[Array]],
    ) -> None:
        self.explorer, self.actor, self.weights = explorer, actor, weights
        self._structure, self._dimensions = jax.tree.structure(actor), len(step.low)
        self.state, self._step, self.envs = Flat(explorer.init(actor, envs)), step, envs
        self.carry: Any = step.initial(envs) if step.form.is_linked or actor.flow else None
        """It is never stored, since episodes start again when a run is resumed."""
        self._act, self._adapt = jax.jit(self._trace_act), jax.jit(self._trace_adapt)
        simple = type(explorer) is Sample and actor.spread is None and self.carry is None
        self._in_numpy = simple and plain.suits(actor)
        self._copied: tuple[object, object] = None, None

    def act(
        self,
        view: View,
        fresh: Bool[np.ndarray, " envs"],
        previous: Previous | None,
        normalizer: Normalizer,
        steps: int,
        rng: np.random.Generator,
    ) -> Proposal:
        if self._in_numpy:
            proposal = Proposal(*self._plain_actor(normalizer).sample(view.obs, view.mask, rng))
        else:
            control, width = _control(steps, rng, fresh), self._dimensions
            self.state.leaves, self.carry, out, memories = self._act(
                self.state.leaves, self.carry, self.weights(), normalizer, view, previous, control
            )
            packed = np.asarray(out)
            action = Action(packed[:, :width], packed[:, width:-1].astype(np.int32))
            proposal = Proposal(action, packed[:, -1], *map(np.asarray, memories))
        check_actions(proposal.action, steps)
        return proposal

    def adapt(
        self,
        table: Table,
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
        self,
        leaves: Any,
        carry: Any,
        weights: Any,
        normalizer: Normalizer,
        now: ExplorerInput,
        previous: Previous | None,
        deciding: Bool[Any, " envs"] | None = None,
    ) -> tuple[list[Array], Any, Proposal]:
        """`act` inside a compiled function, from and to the explorer's leaves and the carry.
        The observations of `now` are raw."""
        state, actor = self._unpack(leaves, weights)

        def explore(inputs: Inputs, due: Any = None) -> tuple[Action, Any]:
            if actor.flow is None:
                after, action, log_prob = self.explorer.act(state, actor, now._replace(obs=inputs))
            else:  # A flow explores by its own noise.
                form, shape = self._step.form, (len(now.fresh), actor.noise_width)
                noise = form.noise * jax.random.normal(now.key, shape)
                mask = now.mask if form.chunk == 1 else None
                action = best_where_due(actor, inputs, mask, noise, due, deciding, form)
                after, log_prob = state, None
            log_prob = jnp.full(len(now.fresh), jnp.nan) if log_prob is None else log_prob
            return action, (jax.tree.leaves(after), Proposal(action, log_prob))

        if carry is None:
            leaves, proposal = explore(normalizer(now.obs))[1]
            return leaves, None, proposal
        carry = jnp.where(now.fresh[:, None], 0, carry)
        stepped, (leaves, proposal) = self._step(
            actor, normalizer, carry, now.obs, previous, explore
        )
        proposal = proposal._replace(memory=stepped.memory, next_memory=stepped.next_memory)
        if self._step.form.chunk > 1:
            proposal = proposal._replace(action=stepped.action)
        return leaves, stepped.carry, proposal

    def _plain_actor(self, normalizer: Normalizer) -> plain.PlainActor:
        weights = self.weights()
        if self._copied[0] is not weights or self._copied[1] is not normalizer:
            self._plain = plain.PlainActor(jax.tree.unflatten(self._structure, weights), normalizer)
            self._copied = weights, normalizer
        return self._plain

    def _trace_act(
        self,
        leaves: Any,
        carry: Any,
        weights: Any,
        normalizer: Normalizer,
        view: View,
        previous: Previous | None,
        control: Array,
    ) -> Any:
        now = _moment(view.obs, view.mask, control)
        leaves, moved, proposal = self.traced(
            leaves, carry, weights, normalizer, now, previous, view.deciding
        )
        if carry is not None and view.deciding is not None:
            moved = jnp.where(view.deciding[:, None], moved, carry * ~now.fresh[:, None])
        packed = jnp.concatenate([*proposal.action, proposal.log_prob[:, None]], axis=1)
        return leaves, moved, packed, () if proposal.memory is None else proposal[2:]

    def _trace_adapt(
        self,
        leaves: Any,
        weights: Any,
        normalizer: Normalizer,
        table: Table,
        rows: Array,
        control: Array,
    ) -> Any:
        batch = standardize(table.rows(rows), normalizer)
        now = _moment(batch.inputs, batch.mask, control)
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
