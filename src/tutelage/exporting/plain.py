"""The plain target's stateless form: a window of observations in and a chunk of actions out.

With `policy.window=W`, each observation has the shape (batch, W, ...), with the oldest first.
Repeat an episode's first observation to fill the window. With `policy.chunk=H`, each action has the
shape (batch, H, ...). Take all H actions, or the first `policy.execute`, and then run the model
again. A flow's `noise` is required in this form.
"""

import numpy as np

from tutelage.core.batch import Action
from tutelage.core.masks import ObservedMask
from tutelage.exporting import ports
from tutelage.exporting.graph import Graph, Value
from tutelage.exporting.network import Network, recall
from tutelage.exporting.ports import MASK, NOISE
from tutelage.exporting.probes import Draft, Probe
from tutelage.nets.trained import Trained


def draft(trained: Trained) -> Draft:
    blueprint, taken = trained.blueprint, {MASK, NOISE}
    layout, codec, form = blueprint.observations, blueprint.actions, blueprint.form
    outputs = ports.names(codec.layout, "action", taken)
    inputs = ports.names(layout, "obs", taken)
    window, chunk = ((size,) if size > 1 else () for size in (form.window, form.chunk))
    g = Graph([*taken])
    fed = ports.observation(g, layout, inputs, window)
    leaves = ports.resized(g, layout, fed)
    frames = [[g.take(x, n) if window else x for x in leaves] for n in range(form.window)]
    network, whole = Network(g, trained, recall(g, trained, frames)), form.outputs(codec)
    parts: dict[bool, Value] = {}
    observed = ObservedMask.find(layout, codec)
    noise, noise_shape = None, ports.noise_shape(trained)
    if form.head == "flow":
        noise = g.reshape(g.input(NOISE, noise_shape, np.float32), (network.noise_width,))
    if codec.dimensions:
        x = g.affine(network.continuous(noise), whole.scale, whole.centre)
        parts[True] = g.reshape(g.clip(x, whole.low, whole.high), (*chunk, codec.dimensions))
    if codec.branches:
        allowed = None if chunk else ports.allowed(g, codec, observed, frames[-1])
        x = network.discrete(allowed, noise)
        x = g.op("Add", x, whole.starts) if whole.starts.any() else x
        parts[False] = g.reshape(x, (*chunk, len(codec.branches)))
    for name, x in zip(outputs, ports.action(g, codec, parts, chunk), strict=True):
        g.output(name, x)

    def feed(probe: Probe) -> dict[str, np.ndarray]:
        noise = probe.noise.reshape(len(probe.noise), *noise_shape)
        return ports.feed(fed, observed, probe) | {NOISE: noise}

    def read(found: dict[str, np.ndarray], probe: Probe) -> Action:
        return ports.read(codec, [found[name] for name in outputs], form.chunk)

    names = {"inputs": layout.join(inputs), "outputs": codec.layout.join(outputs)}
    return Draft(g, feed, read, names, [ports.MASK_IGNORED] if observed and chunk else [])
