"""Fitting the linear guess that a ChunkFlow starts from."""

import math

import numpy as np
from jaxtyping import Bool, Float

from tutelage.core.batch import Batch
from tutelage.nets.actor import Actor
from tutelage.nets.chunk_flow import ChunkFlow, Prior
from tutelage.nets.layers import parameter
from tutelage.nets.trunk import CAMERA_WIDTH, StandardTrunk

RIDGE = 1e-3

EXPLAINED = 0.9
"""The share of an action's variance that the guess must explain for it to be used."""

SMALLEST_SCALE = 1e-4


def fit_prior(actor: Actor, batch: Batch, chunk: int) -> Prior:
    """By ridge regression on the observed vectors of a standardised batch.

    Where an action is a target near an observed position, the flow is left only the offset to
    learn, and is much more precise. Elsewhere a linear guess runs away as soon as the policy
    leaves the data, so there the guess is the mean.
    """
    assert isinstance(actor.flow, ChunkFlow)
    wanted = np.asarray(actor.flow.numbers(batch.action), float)
    features = np.asarray(actor.hidden(batch.inputs), float) * _fixed_features(actor)
    dims = batch.action.continuous.shape[1]

    x, y = features - features.mean(axis=0), wanted - wanted.mean(axis=0)
    weight = np.linalg.solve(x.T @ x + RIDGE * len(x) * np.eye(x.shape[1]), x.T @ y)
    # Every feature takes up one degree of freedom, so that few rows cannot pass by chance.
    spare = 1 - np.count_nonzero(x.any(axis=0)) / len(x)
    follows = (y - x @ weight).var(axis=0) < (1 - EXPLAINED) * spare * y.var(axis=0)
    weight[:, :dims] *= np.tile(follows[: dims // chunk], chunk)
    weight[:, dims:] = 0

    left: Float[np.ndarray, "rows numbers"] = wanted - features @ weight
    scale = left.std(axis=0).clip(SMALLEST_SCALE)
    scale[dims:] = 0.5  # Choices share one scale, or a rare one would be drawn too often.
    return Prior(*map(parameter, (weight, left.mean(axis=0), scale)))


def _fixed_features(actor: Actor) -> Bool[np.ndarray, " features"]:
    """Those that training will not change. Past actions are left out, or the policy would start
    out copying them."""
    fixed, trunk = np.zeros(actor.body.width, bool), actor.trunk
    if isinstance(trunk, StandardTrunk):
        widths = [CAMERA_WIDTH if s.is_image else math.prod(s.shape) for s in trunk.sensors]
        fixed[: trunk.width] = np.repeat([not s.is_image for s in trunk.sensors], widths)
    return fixed
