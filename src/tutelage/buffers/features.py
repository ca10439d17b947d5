"""A frozen encoder's features in place of a table's frames, so that each is encoded only once."""

import hashlib

import equinox as eqx
import numpy as np
from jaxtyping import Float, Shaped

from tutelage.core import tree
from tutelage.core.batch import Batch
from tutelage.core.tree import Tree
from tutelage.nets.encoders.encoder import Encoder
from tutelage.nets.trunk import Sensor, channels_last
from tutelage.system import stopping

ROWS = 8
"""So many frames are encoded at a time."""

MAX_BYTES = 2**30
"""The size of the cache of features. Streamed frames that do not fit are encoded again."""


class Features:
    """`sensors` maps the number of each leaf that the encoder takes to its Sensor."""

    def __init__(self, encoder: Encoder, sensors: dict[int, Sensor]) -> None:
        self._encoder, self.sensors = encoder, sensors
        self._known: dict[tuple[int, bytes], np.ndarray] = {}

    def __call__(self, steps: Batch) -> Batch:
        following = None if steps.next_obs is None else self._of(steps.next_obs)
        return steps._replace(obs=self._of(steps.obs), next_obs=following)

    def _of(self, obs: Tree) -> Tree:
        leaves = enumerate(tree.leaves(obs))
        return tree.rebuild(obs, [self._leaf(n, x) if n in self.sensors else x for n, x in leaves])

    def _leaf(
        self, number: int, frames: Shaped[np.ndarray, "rows ..."]
    ) -> Float[np.ndarray, "rows width"]:
        keys = [
            (number, hashlib.sha256(np.ascontiguousarray(each).data).digest()) for each in frames
        ]
        new = list({key: row for row, key in enumerate(keys) if key not in self._known}.values())
        width, found = self._encoder.architecture.width, dict[tuple[int, bytes], np.ndarray]()
        for start in range(0, len(new), ROWS):
            stopping.check()
            rows = np.resize(new[start : start + ROWS], ROWS)
            features = np.array(_encoded(self._encoder, self.sensors[number], frames[rows]))
            found |= {keys[row]: each for row, each in zip(rows, features, strict=True)}
        table = [found[key] if key in found else self._known[key] for key in keys]
        if 4 * width * (len(self._known) + len(found)) <= MAX_BYTES:
            self._known |= found
        return np.array(table, np.float32).reshape(len(frames), width)


@eqx.filter_jit
def _encoded(
    encoder: Encoder, sensor: Sensor, frames: Shaped[np.ndarray, "rows ..."]
) -> Float[np.ndarray, "rows width"]:
    return encoder(channels_last(sensor(frames)))  # type: ignore[arg-type, return-value]
