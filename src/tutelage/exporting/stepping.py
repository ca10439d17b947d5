"""One step of a stateful policy as ONNX operators.

The two halves of `PolicyStep` are traced, with the network between them, so that the model's state
is the policy's own carry. All values are float32 and in the policy's units, choices included.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from tutelage.core.batch import Action
from tutelage.exporting import tracing
from tutelage.exporting.graph import Graph, Operand, Value, floats
from tutelage.exporting.network import Network
from tutelage.nets.step import Previous
from tutelage.nets.trained import Trained


class Stepped(NamedTuple):
    continuous: Value
    discrete: Value
    """Counted from 0. Like `continuous`, it may be used only if the action has such a part."""
    carry: Value


def step(
    g: Graph,
    trained: Trained,
    carry: Value,
    leaves: Sequence[Value],
    previous: Previous | None,
    allowed: Value | None,
    noise: Callable[[Network], Operand | None],
) -> Stepped:
    """The network runs at every step, and its chunk is dropped while queued actions remain."""
    policy, codec, obs = trained.blueprint.step, trained.blueprint.actions, tuple(leaves)
    now, history = tracing.call(g, policy.observe, carry, obs, previous)
    past = [leaf for frame in history.past for leaf in frame]
    network = Network(g, trained, [*past, *obs], actions=history.actions, memory=history.memory)
    continuous: Any = floats([])
    discrete: Any = floats([])
    drawn = noise(network)
    if codec.dimensions:
        continuous = network.continuous(drawn)
    if codec.branches:
        scores = network.scores(allowed, drawn)
        discrete = g.concat([g.argmax_as_float(branch) for branch in scores])
    chunk = Action(continuous, discrete)
    carry, action = tracing.call(g, policy.commit, now, obs, chunk, network.memory)
    return Stepped(action.continuous, action.discrete, carry)
