"""Policies with random weights, which cost no training, and ways to export and run them."""

from pathlib import Path

import equinox as eqx
import jax
import numpy as np

from tutelage.core import tree
from tutelage.core.actions import ActionCodec
from tutelage.core.conform import Layout
from tutelage.core.form import Form
from tutelage.exporting import parity, writing
from tutelage.nets.blueprint import Blueprint
from tutelage.nets.layers import Layers
from tutelage.nets.normalizer import Statistics
from tutelage.nets.trained import Networks, Trained
from tutelage.system import outputs


def policy(observations, actions, layers=((8, 6), "tanh"), form=(), standardized=True, **more):
    rng, layout = np.random.default_rng(0), Layout(observations, "observation")
    blueprint = Blueprint(layout, ActionCodec(actions, 3.0, 2.0), form=Form(**dict(form)), **more)

    def shaken(w):  # A new head is nearly zero, and so are all biases.
        size = np.sqrt(1 / max(len(w), 1) if w.ndim == 2 else 0.1)
        return np.asarray(w) + rng.normal(0, size, w.shape).astype("f") if w.dtype == "f" else w

    actor = blueprint.actor(Layers(*layers), rng)
    actor = jax.tree.map(shaken, actor) if "trunk" not in more else with_head(actor, shaken)
    inputs, statistics = blueprint.inputs, Statistics.empty(blueprint.inputs, off=not standardized)
    seen = inputs.for_network(inputs.split(tree.stack(samples(inputs.space, 20))))
    return Trained(blueprint, statistics.add(seen), Networks(actor))


def with_head(actor, change):
    return eqx.tree_at(lambda a: a.head, actor, jax.tree.map(change, actor.head))


def samples(space, count):
    space.seed(0)
    return [space.sample() for _ in range(count)]


def opened(file="policy.onnx"):
    """A function from named inputs to named outputs."""
    session = parity.session(Path(file).read_bytes())
    names = [port.name for port in session.get_outputs()]
    return lambda **inputs: dict(zip(names, session.run(None, inputs), strict=True))


def export(trained, target="plain", stateful=None):
    with outputs.file_output(Path("policy.onnx"), [".onnx"], True) as output:
        facts = writing.write(trained, output, target, stateful)
    return facts, opened()
