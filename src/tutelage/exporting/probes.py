"""Made-up inputs on which an exported file is compared with Python."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces
from jaxtyping import Bool, Float, Shaped

from tutelage.core.batch import Action
from tutelage.core.form import is_vector
from tutelage.core.spaces import Space, choices
from tutelage.exporting.graph import Graph
from tutelage.nets.trained import Trained
from tutelage.nets.trunk import Sensor

BATCHES = (1, 7, 24)
ROWS = sum(BATCHES)


class Probe(NamedTuple):
    leaves: list[Shaped[np.ndarray, "rows window *shape"]]
    """Raw, the oldest frame first, in the types that networks take."""
    mask: Bool[np.ndarray, "rows choices"]
    noise: Float[np.ndarray, "rows dims"]
    quiet: Bool[np.ndarray, " rows"]
    """The rows whose noise is zero."""

    def take(self, rows: slice) -> "Probe":
        leaves = [leaf[rows] for leaf in self.leaves]
        return Probe(leaves, self.mask[rows], self.noise[rows], self.quiet[rows])


class Draft(NamedTuple):
    """A target's graph, and how to put a probe to it."""

    graph: Graph
    feed: Callable[[Probe], dict[str, np.ndarray]]
    read: Callable[[dict[str, np.ndarray], Probe], Action]
    """The outputs side by side, in the environment's units."""
    metadata: dict[str, Any]
    warnings: list[str]


def draw(trained: Trained) -> Probe:
    """Observations like those of training, with outliers in every fourth row."""
    rng, blueprint, actor = np.random.default_rng(0), trained.blueprint, trained.networks.actor
    layout, window = blueprint.observations, blueprint.form.window
    (shifts,), count = trained.statistics.normalizer(), len(layout.leaves)
    leaves = []
    for number, space in enumerate(layout.leaves):
        sensor = actor.trunk.sensors[number]
        frames = [_values(space, sensor, shift, rng) for shift in shifts[number::count]]
        for frame in reversed(range(window - 1)) if is_vector(space) else ():
            frames[frame] = frames[frame + 1] - frames[frame]  # Statistics are of the changes.
        leaves.append(np.stack(frames, axis=1))
    mask = rng.random((ROWS, sum(actor.branches))) < 0.6
    for start, size in zip(np.cumsum((0, *actor.branches)), actor.branches, strict=False):
        mask[np.arange(ROWS), start + rng.integers(size, size=ROWS)] = True
    mask[: BATCHES[0] if blueprint.form.chunk == 1 else ROWS] = True
    quiet = np.arange(ROWS) % 3 == 2
    noise = rng.standard_normal((ROWS, len(actor.bounded)), np.float32) * ~quiet[:, None]
    return Probe(layout.typed(leaves), mask, noise, quiet)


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
