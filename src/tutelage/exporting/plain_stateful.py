"""The plain target's stateful form: one observation and a state in, one action and a state out.

The model takes one observation and gives one action. The window, the past actions, the recurrent
state and the rest of a chunk are all in its state.

- The input `state` is float32, of the shape (batch, `state_size`). Feed zeros at an episode's
  start, and then the last value of the output `next_state`. It is required, so that a program which
  forgets it fails at once. Each row is an episode of its own, and zeros restart that row. A NaN in
  an observation can stay in the state until then.
- The optional input `previous_action` is what was really applied at the step before, if another
  controller or a limit overruled the model. It has the type of `action`, and matters only with
  `policy.past_actions` or `policy.max_step`. Without it, `max_step` does not limit an episode's
  first action. It does not cancel the queued actions of a chunk.
- A flow's `noise` is optional in this form, and counts only at the steps that start a chunk. Its
  default is zeros, whereas `policy.act` draws standard normal noise.

The parts of a previous action are `previous_action_KEY` or `previous_action_0`. For a part that is
left out, the model's own last action counts. To leave out only some rows, fill them with NaN, or
for integers with the smallest int64. Before an episode's first step, give all parts or none.

An observation's key keeps its name. If a key is `state`, the model's state is `state_`, and
`next_state`, `noise` and `previous_action` give way likewise.

The network runs at every step, even while queued actions remain. To run it only once for each
chunk, use the stateless form.
"""

import functools
import math
from collections.abc import Sequence
from typing import Any

import jax.numpy as jnp
import numpy as np
from gymnasium import spaces
from jaxtyping import Array, Float

from tutelage.core import tree
from tutelage.core.actions import ActionCodec
from tutelage.core.batch import Action
from tutelage.core.masks import ObservedMask
from tutelage.core.spaces import Space
from tutelage.exporting import ports, stepping, tracing
from tutelage.exporting.graph import Graph, Value, floats
from tutelage.exporting.probes import Draft, Probe, State
from tutelage.nets.step import PolicyStep, Previous
from tutelage.nets.trained import Trained

NO_INTEGER = np.iinfo(np.int64).min
"""What an integer of the previous action is when it was left out. A float is NaN."""


def draft(trained: Trained) -> Draft:
    blueprint, taken = trained.blueprint, {ports.MASK}
    layout, codec, form = blueprint.observations, blueprint.actions, blueprint.form
    outputs = ports.names(codec.layout, "action", taken)
    inputs = ports.names(layout, "obs", taken)
    state_in, state_out, noise_in = (
        ports.claim(name, taken) for name in ("state", "next_state", ports.NOISE)
    )
    previous_in = ports.names(codec.layout, "previous_action", taken)
    g, size = Graph([*taken]), sum(blueprint.step.widths)

    fed = ports.observation(g, layout, inputs, ())
    leaves = ports.resized(g, layout, fed)
    carry = g.input(state_in, (size,), np.float32)
    observed, allowed, noise = ObservedMask.find(layout, codec), None, None
    if codec.branches and form.chunk == 1:
        allowed = ports.allowed(g, codec, observed, leaves)
    noise_shape = ports.noise_shape(trained)
    if form.head == "flow":
        noise = _flat_rows(g, g.input(noise_in, noise_shape, np.float32, default=0))
    applied = [
        g.input(name, space.shape or (), *_type_and_default(space))
        for name, space in zip(previous_in, codec.layout.leaves, strict=True)
    ]
    previous = None
    if form.follows_actions:
        completed = functools.partial(_completed, blueprint.step)
        previous = tracing.call(g, completed, carry, *_encoded(g, codec, applied))
    obs = [g.cast(x, np.float32) for x in leaves]
    stepped = stepping.step(g, trained, carry, obs, previous, allowed, lambda _: noise)
    for name, x in zip(
        outputs, ports.action(g, codec, _decoded(g, codec, stepped), ()), strict=True
    ):
        g.output(name, x)
    g.output(state_out, stepped.carry)

    def feed(probe: Probe) -> dict[str, np.ndarray]:
        """Whatever equals its default is left out, so that the defaults are checked too."""
        assert probe.past is not None
        past, given = probe.past, ports.feed(fed, observed, probe)
        given[state_in] = past.carry
        if not probe.quiet.all():
            given[noise_in] = probe.noise.reshape(len(probe.noise), *noise_shape)
        if past.known.any():
            each = zip(previous_in, codec.layout.leaves, tree.leaves(past.action), strict=True)
            for name, space, leaf in each:
                dtype, default = _type_and_default(space)
                given[name] = leaf.astype(dtype)
                given[name][~past.known] = default
        return given

    def read(found: dict[str, np.ndarray], probe: Probe) -> Action:
        return ports.read(codec, [found[name] for name in outputs], 1)

    metadata = {
        "inputs": layout.join(inputs),
        "outputs": codec.layout.join(outputs),
        "state_input": state_in,
        "state_output": state_out,
        "previous_action_inputs": codec.layout.join(previous_in),
        **({} if noise is None else {"noise_input": noise_in}),
    }
    warnings = [ports.MASK_IGNORED] if observed and form.chunk > 1 else []
    return Draft(g, feed, read, metadata, warnings, State(size, lambda found, _: found[state_out]))


def _type_and_default(space: Space) -> tuple[type, float]:
    """A leaf of the previous action has the type of the output, which can so be fed back."""
    is_float = isinstance(space, spaces.Box) and space.dtype.kind == "f"
    return (np.float32, np.nan) if is_float else (np.int64, NO_INTEGER)


def _flat_rows(g: Graph, x: Value) -> Value:
    """A default is a single row, which must be repeated before anything is computed from it."""
    repeated = g.op("Add", x, g.rows(np.zeros(x.shape, x.dtype)))
    return g.reshape(g.cast(repeated, np.float32), (math.prod(x.shape),))


def _encoded(g: Graph, codec: ActionCodec, leaves: Sequence[Value]) -> tuple[Value, Value]:
    """An action as one vector in the policy's units, with its continuous part first, and a 1 for
    each number of it that was fed. The others are 0."""
    each = zip(leaves, codec.layout.leaves, strict=True)
    ordered = sorted(each, key=lambda pair: not isinstance(pair[1], spaces.Box))
    x = g.concat([_flat_rows(g, leaf) for leaf, _ in ordered if math.prod(leaf.shape)])
    fed = g.op("Greater", x, floats(NO_INTEGER), dtype=np.bool_)  # NaN is not greater.
    origin = np.concatenate([codec.centre, codec.starts])
    scale = np.concatenate([np.where(codec.scale > 0, codec.scale, 1), np.ones(len(codec.starts))])
    # The origin goes in two parts, since float32 would round a centre far from zero.
    x = g.affine(g.op("Sub", x, floats(origin)), 1 / scale, (floats(origin) - origin) / scale)
    return g.op("Where", fed, x, floats(0)), g.cast(fed, np.float32)


def _completed(
    step: PolicyStep,
    carry: Float[Array, "envs carry"],
    applied: Float[Array, "envs action"],
    fed: Float[Array, "envs action"],
) -> Previous:
    """The previous action, with the policy's own last one wherever a part was left out."""
    now, dims = step.unpack(carry), len(step.low)
    last = now.actions[:, -step.action_width :]
    own: list[Any] = [last[:, :dims]]
    for start, count in zip(np.cumsum((dims, *step.branches)), step.branches, strict=False):
        own.append(last[:, start : start + count] @ floats(np.arange(count))[:, None])
    action = applied + (1 - fed) * jnp.concatenate(own, axis=1)
    known = jnp.maximum(now.acted, fed.min(axis=1, keepdims=True))
    return Previous(Action(action[:, :dims], action[:, dims:]), known)


def _decoded(g: Graph, codec: ActionCodec, stepped: stepping.Stepped) -> dict[bool, Value]:
    """The continuous part (True) and the discrete one, in the environment's units."""
    parts = {}
    if codec.dimensions:
        x = g.affine(stepped.continuous, codec.scale, codec.centre)
        parts[True] = g.clip(x, codec.low, codec.high)
    if codec.branches:
        x = g.cast(stepped.discrete, np.int64)
        parts[False] = g.op("Add", x, codec.starts) if codec.starts.any() else x
    return parts
