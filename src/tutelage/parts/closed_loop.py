"""A policy in charge of a plant's simulator, as one compiled loop that gradients can pass."""

from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from tutelage.core.batch import Action, History
from tutelage.nets.actor import Actor
from tutelage.nets.blueprint import Blueprint
from tutelage.nets.normalizer import Normalizer
from tutelage.nets.step import PolicyStep
from tutelage.plant.simulator import Simulator, State, Trajectory

SOFTNESS = 0.1
"""The width over which a comparison in the reward has a gradient, in standard deviations."""

STEEPEST = 0.1
"""The largest gradient of a mean cost that passes back through one action. That of an unstable
loop would overflow."""


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Plant:
    """A simulator on the device, with the units in which a policy acts on it."""

    simulator: Simulator
    centre: Float[Any, "1 actions"]
    scale: Float[Any, "1 actions"]
    takeovers: Int[Any, " some"]
    """The rows at which training may begin."""
    step: PolicyStep = field(metadata={"static": True})

    @classmethod
    def of(cls, simulator: Simulator, blueprint: Blueprint) -> "Plant":
        codec, left = blueprint.actions, simulator.rows.left
        centre, scale = (each[None].astype(np.float32) for each in (codec.centre, codec.scale))
        takeovers = np.flatnonzero(left >= min(simulator.usual_room, 64))
        plant: Plant = jax.device_put(cls(simulator, centre, scale, takeovers, blueprint.step))
        return plant

    def inner(self, actions: Float[Any, "*each actions"]) -> Float[Any, "*each actions"]:
        """In the policy's units."""
        flat = actions.reshape(-1, actions.shape[-1])
        return ((flat - self.centre) / (self.scale + (self.scale == 0))).reshape(actions.shape)

    def watched(
        self, actor: Actor, normalizer: Normalizer, starts: Int[Array, " copies"]
    ) -> Float[Array, "copies carry"]:
        """The carry of a policy that has watched the log up to these rows."""
        rows, step = self.simulator.rows, replace(self.step, max_step=())
        observed, form = self.simulator.layout.names.observed, step.form
        steps = max(form.reach, 1, form.sequence_length * form.is_recurrent)

        def watch(carry: Array, back: Array) -> tuple[Array, None]:
            row = starts - back
            logged = jnp.tile(self.inner(rows.actions[row]), (1, form.chunk))
            answer = _continuous(logged), None
            obs = rows.signals[row, :observed]
            stepped, _ = step(actor, normalizer, carry, obs, None, lambda *_: answer)
            return jnp.where((back <= rows.age[starts])[:, None], stepped.carry, carry), None

        blank = jnp.asarray(step.initial(len(starts)))
        return jax.lax.scan(watch, blank, jnp.arange(steps, 0, -1))[0]

    def roll_out(
        self,
        actor: Actor,
        normalizer: Normalizer,
        carry: Float[Array, "copies carry"],
        starts: Int[Array, " copies"],
        members: Int[Array, " copies"],
        keys: PRNGKeyArray,
        heeded: Bool[np.ndarray, " actions"] | None = None,
    ) -> tuple[Trajectory, Float[Array, "steps copies actions"]]:
        """For as many steps as there are `keys`. Also gives the policy's choices before any limit.
        Actions that are not `heeded` stay as they were logged."""
        simulator, form, picked = self.simulator, self.step.form, self.simulator.pick(members)

        def advance(both: tuple[State, Array], key: PRNGKeyArray) -> Any:
            def choose(inputs: History, _: Array) -> tuple[Action, Array]:
                shape = len(starts), actor.noise_width
                noise = form.noise * jax.random.normal(key, shape) if actor.noise_width else None
                chunk = actor.best(inputs, None, noise)
                return chunk, chunk.continuous[:, : self.centre.shape[1]]

            state, carry = both
            obs = simulator.observe(state)
            stepped, chosen = self.step(actor, normalizer, carry, obs, None, choose)
            action = self.centre + self.scale * _tamed(stepped.action.continuous)
            logged = simulator.rows.actions[state.row]
            applied = action if heeded is None else jnp.where(heeded[None], action, logged)
            after, reward = _step(simulator, picked, state, applied)
            return (after, stepped.carry), (Trajectory(reward, action, after.signals), chosen)

        first = simulator.start(starts, jnp), carry
        _, (trajectory, choices) = jax.lax.scan(advance, first, keys)
        return trajectory, choices

    def replay(
        self,
        actions: Float[Array, "steps copies actions"],
        starts: Int[Array, " copies"],
        members: Int[Array, " copies"],
    ) -> Float[Array, "steps copies"]:
        """The rewards that these actions would earn in other members."""
        advance = partial(_step, self.simulator, self.simulator.pick(members))
        return jax.lax.scan(advance, self.simulator.start(starts, jnp), actions)[1]


jax.tree_util.register_dataclass(Simulator, ["rows", "scales", "members"], ["layout"])


def _step(simulator: Simulator, members: Any, state: State, action: Array) -> tuple[State, Array]:
    after = simulator.step(members, state, action, jnp, jax.lax.stop_gradient)
    tamed = after._replace(signals=_finite(after.signals), before=_finite(after.before))
    earlier = state._replace(before=_finite(state.before))
    return after, simulator.reward(earlier, tamed, jnp, soften=_softened)


def _softened(holds: Array, margin: Array) -> Array:
    """A comparison keeps its value, and takes the gradient of a sigmoid."""
    width = jax.lax.stop_gradient(SOFTNESS * jnp.std(margin)) + 1e-12
    soft = jax.nn.sigmoid(margin / width)
    return holds + (soft - jax.lax.stop_gradient(soft))


def _continuous(values: Array) -> Action:
    return Action(values, jnp.zeros((len(values), 0), jnp.int32))


def _with_gradient(changed: Any) -> Any:
    same = jax.custom_vjp(lambda x: x)
    same.defvjp(lambda x: (x, None), lambda _, gradient: (changed(gradient),))
    return same


_tamed = _with_gradient(lambda gradient: gradient.clip(-STEEPEST, STEEPEST))
_finite = _with_gradient(lambda gradient: jnp.where(jnp.isfinite(gradient), gradient, 0))
"""A formula's root or logarithm may have no gradient where the simulator takes it."""
