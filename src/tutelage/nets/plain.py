"""A small Actor in NumPy. For a few rows, a compiled call costs several times what it computes."""

import math
from collections.abc import Callable

import jax
import numpy as np
from jaxtyping import Bool, Float, Int

from tutelage.core import tree
from tutelage.core.batch import Action
from tutelage.core.tree import Tree
from tutelage.maths.distributions import FORBIDDEN
from tutelage.nets.actor import LOG_STD_RANGE, Actor
from tutelage.nets.layers import NORM_FLOOR
from tutelage.nets.normalizer import CLIP, Normalizer
from tutelage.nets.trunk import Sensor, StandardTrunk

MAX_WEIGHTS = 2**18

Mask = Bool[np.ndarray, "rows choices"] | None

_LOW, _HIGH = np.array(-CLIP, np.float32), np.array(CLIP, np.float32)
"""As arrays, to which NumPy would otherwise convert them at every call."""

_ACTIVATIONS: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "relu": lambda x: np.maximum(x, 0),
    "tanh": np.tanh,
    "elu": lambda x: np.maximum(x, 0) + np.expm1(np.minimum(x, 0)),
    "silu": lambda x: 0.5 * x * (1 + np.tanh(0.5 * x)),
}


def suits(actor: Actor) -> bool:
    sees = any(sensor.is_image for sensor in actor.trunk.sensors)
    if not isinstance(actor.trunk, StandardTrunk) or sees or actor.flow:
        return False
    return sum(leaf.size for leaf in jax.tree.leaves(actor)) <= MAX_WEIGHTS


class PlainActor:
    """It takes raw observations, and gives what the Actor's distribution would."""

    def __init__(self, actor: Actor, normalizer: Normalizer) -> None:
        actor, (shifts,) = jax.tree.map(np.asarray, (actor, normalizer))
        # Biases and statistics are kept as one row, since NumPy is slower when it must broadcast.
        self._inputs = [
            (sensor, None if shift is None else tuple(shift[:, None]))
            for sensor, shift in zip(actor.trunk.sensors, shifts, strict=True)
        ]
        self._layers = [(dense.weight, dense.bias[None]) for dense in actor.body.linear]
        self._norms = [(norm.gain, norm.bias) for norm in actor.body.norms]
        self._head = actor.head.weight, actor.head.bias[None]
        self._activation = _ACTIVATIONS[actor.body.layers.activation]
        self._dimensions, self._bounded = len(actor.bounded), np.array(actor.bounded, bool)
        self._all_bounded = all(actor.bounded)
        edges = np.cumsum((0, *actor.branches)).tolist()
        self._branches = list(map(slice, edges, edges[1:]))
        log_std = np.clip(actor.log_std, *LOG_STD_RANGE)
        self._std = np.exp(log_std)
        self._log_peak = -float(log_std.sum()) - self._dimensions * 0.5 * math.log(2 * math.pi)

    def mode(self, obs: Tree, mask: Mask) -> Action:
        centre, scores = self._outputs(obs, mask)
        return Action(centre, self._best(scores))

    def sample(
        self, obs: Tree, mask: Mask, rng: np.random.Generator
    ) -> tuple[Action, Float[np.ndarray, " rows"]]:
        """For an Actor whose noise is not squashed."""
        continuous, scores = self._outputs(obs, mask)
        if self._dimensions:
            noise = rng.standard_normal(continuous.shape, np.float32)
            continuous = continuous + self._std * noise
            log_prob = self._log_peak - 0.5 * np.vecdot(noise, noise)
        else:
            log_prob = np.zeros(len(scores), np.float32)
        if not self._branches:
            return Action(continuous, self._best(scores)), log_prob
        choices, rows = self._best(scores + rng.gumbel(size=scores.shape)), np.arange(len(scores))
        for choice, branch in zip(choices.T, self._branches, strict=True):
            logits = scores[:, branch]
            log_prob += logits[rows, choice] - np.logaddexp.reduce(logits, axis=1)
        return Action(continuous, choices), log_prob

    def _outputs(
        self, obs: Tree, mask: Mask
    ) -> tuple[Float[np.ndarray, "rows dims"], Float[np.ndarray, "rows choices"]]:
        if isinstance(obs, np.ndarray):
            x = _features(obs, *self._inputs[0])
        else:
            pairs = zip(tree.leaves(obs), self._inputs, strict=True)
            x = np.concatenate([_features(leaf, *how) for leaf, how in pairs], axis=1)
        for number, (weight, bias) in enumerate(self._layers):
            x = x.dot(weight) + bias
            if self._norms:
                x = x - x.mean(axis=1, keepdims=True)
                x = x / np.sqrt(np.vecdot(x, x)[:, None] / x.shape[1] + NORM_FLOOR)
                x = x * self._norms[number][0] + self._norms[number][1]
            x = self._activation(x)
        out = x.dot(self._head[0]) + self._head[1]
        location, scores = out[:, : self._dimensions], out[:, self._dimensions :]
        centre = np.tanh(location)
        if not self._all_bounded:
            centre = np.where(self._bounded, centre, location)
        return centre, scores if mask is None else np.where(mask, scores, FORBIDDEN)

    def _best(self, scores: Float[np.ndarray, "rows choices"]) -> Int[np.ndarray, "rows branches"]:
        best = np.empty((len(scores), len(self._branches)), np.int32)
        for number, branch in enumerate(self._branches):
            best[:, number] = scores[:, branch].argmax(axis=1)
        return best


def _features(
    leaf: np.ndarray, sensor: Sensor, shift: tuple[np.ndarray, ...] | None
) -> Float[np.ndarray, "rows width"]:
    if shift is not None:
        leaf = np.minimum(np.maximum((leaf - shift[0]) / shift[1], _LOW), _HIGH)
    flat = leaf if leaf.ndim == 2 else leaf.reshape(len(leaf), math.prod(leaf.shape[1:]))
    if not sensor.branches:
        return flat
    codes = [
        column[:, None] - start == np.arange(count)
        for column, (start, count) in zip(flat.T, sensor.branches, strict=True)
    ]
    return np.concatenate(codes, axis=1, dtype=np.float32)
