"""Made-up inputs on which an exported file is compared with Python."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces
from jaxtyping import Bool, Float, Shaped

from tutelage.core import frames, tree
from tutelage.core.actions import ActionCodec
from tutelage.core.batch import Action
from tutelage.core.conform import Layout
from tutelage.core.form import Form, is_vector
from tutelage.core.spaces import Space, choices
from tutelage.core.tree import Tree
from tutelage.exporting.graph import Graph
from tutelage.nets.actor import Actor
from tutelage.nets.trained import Trained
from tutelage.nets.trunk import Sensor

BATCHES = (1, 7, 24)
ROWS = sum(BATCHES)

MAX_STEPS = 36
"""Of the episodes on which a stateful graph is checked."""

DRAWN_NOISE = "noise"
"""The input that replaces, during the check, the noise that a graph draws for itself."""


class Past(NamedTuple):
    """What a stateful graph is given beside the observation."""

    carry: Float[np.ndarray, "rows carry"]
    action: Tree
    """The previous action, as the environment took it."""
    known: Bool[np.ndarray, " rows"]
    """The rows in which the graph is told that action."""

    def take(self, rows: slice) -> "Past":
        action = tree.rebuild(self.action, [leaf[rows] for leaf in tree.leaves(self.action)])
        return Past(self.carry[rows], action, self.known[rows])


class Probe(NamedTuple):
    leaves: list[Shaped[np.ndarray, "rows window *shape"]]
    """Raw, the oldest frame first, in the types that networks take."""
    mask: Bool[np.ndarray, "rows choices"]
    noise: Float[np.ndarray, "rows dims"]
    quiet: Bool[np.ndarray, " rows"]
    """The rows whose noise is zero."""
    past: Past | None = None
    """For a stateful graph, whose `leaves` have one frame."""
    recorded: Mapping[int, np.ndarray] = {}
    """The frames from which some of the leaves were resized."""

    @property
    def given(self) -> list[np.ndarray]:
        return [self.recorded.get(number, leaf) for number, leaf in enumerate(self.leaves)]

    def take(self, rows: slice) -> "Probe":
        leaves = [leaf[rows] for leaf in self.leaves]
        past = None if self.past is None else self.past.take(rows)
        recorded = {number: each[rows] for number, each in self.recorded.items()}
        return Probe(leaves, self.mask[rows], self.noise[rows], self.quiet[rows], past, recorded)


class State(NamedTuple):
    """The state of a stateful graph."""

    size: int
    read: Callable[[dict[str, np.ndarray], Probe], Float[np.ndarray, "rows carry"]]
    """The policy's next carry, from the outputs."""
    takes_previous_action: bool = True


class Draft(NamedTuple):
    """A target's graph, and how to put a probe to it."""

    graph: Graph
    feed: Callable[[Probe], dict[str, np.ndarray]]
    read: Callable[[dict[str, np.ndarray], Probe], Action]
    """The outputs side by side, in the environment's units."""
    metadata: dict[str, Any]
    warnings: list[str]
    state: State | None = None


def draw(trained: Trained) -> Probe:
    """Observations like those of training, with outliers in every fourth row."""
    rng, blueprint, actor = np.random.default_rng(0), trained.blueprint, trained.networks.actor
    layout, window = blueprint.observations, blueprint.form.window
    (shifts,), count = trained.statistics.normalizer(), len(layout.leaves)
    leaves = []
    for number, space in enumerate(layout.leaves):
        sensor = actor.trunk.sensors[number]
        seen = [_values(space, sensor, shift, rng) for shift in shifts[number::count]]
        for frame in reversed(range(window - 1)) if is_vector(space) else ():
            seen[frame] = seen[frame + 1] - seen[frame]  # Statistics are of the changes.
        leaves.append(np.stack(seen, axis=1))
    return _with_own_frames(_probe(layout.typed(leaves), actor, blueprint.form, rng), layout, rng)


def steps(form: Form) -> int:
    """Enough to fill the window and the past actions, and to start on a second chunk."""
    return min(max(form.reach, form.actions_taken, 2) + 2, MAX_STEPS)


def episodes(trained: Trained, with_previous_actions: bool) -> Iterator[Probe]:
    """A probe for each step of some episodes, whose carry is left for the caller to fill in.
    Every third step has no mask, noise or previous action, so that defaults are used."""
    rng, blueprint, actor = np.random.default_rng(0), trained.blueprint, trained.networks.actor
    layout, form = blueprint.observations, blueprint.form
    (shifts,), count = trained.statistics.normalizer(), len(layout.leaves)
    leaves: list[np.ndarray] = []
    for step in range(steps(form)):
        before, leaves = leaves, []
        for number, space in enumerate(layout.leaves):
            sensor, statistics = actor.trunk.sensors[number], shifts[number::count]
            if before and form.window > 1 and is_vector(space):  # It moves as it did in training.
                leaves.append(before[number] + _values(space, sensor, statistics[-2], rng))
            else:
                leaves.append(_values(space, sensor, statistics[-1], rng))
        probe = _probe(layout.typed([leaf[:, None] for leaf in leaves]), actor, form, rng)
        known = (rng.random(ROWS) < 0.5) & with_previous_actions
        if step % 3 == 2:
            probe = Probe(probe.leaves, probe.mask | True, 0 * probe.noise, probe.quiet | True)
            known[:] = False
        action = _actions(blueprint.actions, rng)
        probe = _with_own_frames(probe, layout, rng)
        yield probe._replace(past=Past(np.zeros((ROWS, 0), np.float32), action, known))


def _with_own_frames(probe: Probe, layout: Layout, rng: np.random.Generator) -> Probe:
    """A camera's frames are made of the probe's pixels, taken from uneven places."""
    leaves, recorded = list(probe.leaves), {}
    for number, old in layout.recorded.items():
        large, space = leaves[number], layout.leaves[number]
        for axis, taps in frames.steps_between(old, large.shape[2:]):
            places = np.sort(rng.integers(taps.places.shape[1], size=old[axis]))
            large = large.take(places, axis + 2)
        whole = np.dtype(space.dtype).kind != "f"
        small = frames.resized(large.reshape(-1, *old), space.shape or (), whole)
        recorded[number], leaves[number] = large, small.reshape(leaves[number].shape)
    return probe._replace(leaves=leaves, recorded=recorded)


def _probe(
    leaves: list[Shaped[np.ndarray, "rows window *shape"]],
    actor: Actor,
    form: Form,
    rng: np.random.Generator,
) -> Probe:
    mask = rng.random((ROWS, sum(actor.branches))) < 0.6
    for start, size in zip(np.cumsum((0, *actor.branches)), actor.branches, strict=False):
        mask[np.arange(ROWS), start + rng.integers(size, size=ROWS)] = True
    mask[: sum(BATCHES[:2]) if form.chunk == 1 else ROWS] = True  # These use the default.
    quiet = np.arange(ROWS) % 3 == 2
    noise = rng.standard_normal((ROWS, actor.noise_width), np.float32) * ~quiet[:, None]
    return Probe(leaves, mask, noise, quiet)


def _actions(codec: ActionCodec, rng: np.random.Generator) -> Tree:
    """Random ones, whose floats are float32 like those that a graph is fed."""
    discrete = rng.random((ROWS, len(codec.branches))) * np.array(codec.branches)
    actions = codec.decode(
        Action(rng.uniform(-1, 1, (ROWS, codec.dimensions)), discrete.astype(int))
    )
    leaves = [x.astype(np.float32) if x.dtype.kind == "f" else x for x in tree.leaves(actions)]
    return codec.layout.join(leaves)


def _values(
    space: Space, sensor: Sensor, shift: np.ndarray | None, rng: np.random.Generator
) -> np.ndarray:
    shape = (ROWS, *(space.shape or ()))
    if not isinstance(space, spaces.Box):
        start, count = choices(space)
        return np.reshape(start + rng.integers(count, size=(ROWS, len(count))), shape)
    each_row = (ROWS, *[1] * len(space.shape))
    if sensor.is_image:
        shares = rng.random(shape, np.float32) * rng.random(each_row, np.float32)
        pixels = sensor.black + shares * (sensor.white - sensor.black)
        return pixels if space.dtype.kind == "f" else np.rint(pixels).astype(space.dtype)
    # Only standardised values are clipped, so only they can be far out at no loss of precision.
    outliers = (3, 10) if shift is None else (15, 10_000)
    reach = np.resize([1, 1, 1, outliers[0], 1, 1, 1, outliers[1]], each_row)
    mean, scale = (0, 1) if shift is None else shift
    return np.asarray(mean + scale * reach * rng.standard_normal(shape))
