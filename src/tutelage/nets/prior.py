"""Fitting the linear guess that a ChunkFlow starts from."""

import numpy as np
from jaxtyping import Bool, Float

from tutelage.core.batch import Batch
from tutelage.core.form import Form
from tutelage.nets.actor import Actor
from tutelage.nets.chunk_flow import Prior
from tutelage.nets.critics import action_vector
from tutelage.nets.layers import parameter
from tutelage.nets.trunk import StandardTrunk

RIDGE = 1e-3

EXPLAINED = 0.9
"""The share of an action's variance that the guess must explain for it to be used."""

SMALLEST_SCALE = 1e-4

UNSEEN_SCALE = 0.1
"""For an action that never changes in the batch. Elsewhere in the data it may."""


def fit_prior(actor: Actor, batch: Batch, form: Form) -> Prior:
    """By ridge regression on the observed vectors of a standardised batch.

    Where an action is a target near an observed position, the flow is left only the offset to
    learn, and is much more precise. Elsewhere a linear guess runs away as soon as the policy
    leaves the data, so there the guess is the mean.
    """
    wanted = np.asarray(action_vector(batch.action, actor.branches), float)
    features = np.asarray(actor.hidden(batch.inputs), float) * _present_vectors(actor, form.window)
    dims, chunk = batch.action.continuous.shape[1], form.chunk

    x, y = features - features.mean(axis=0), wanted - wanted.mean(axis=0)
    weight = np.linalg.solve(x.T @ x + RIDGE * len(x) * np.eye(x.shape[1]), x.T @ y)
    # Every feature takes up one degree of freedom, so that few rows cannot pass by chance.
    spare = 1 - np.count_nonzero(x.any(axis=0)) / len(x)
    follows = (y - x @ weight).var(axis=0) < (1 - EXPLAINED) * spare * y.var(axis=0)
    weight[:, :dims] *= np.tile(follows[: dims // chunk], chunk)
    weight[:, dims:] = 0

    left: Float[np.ndarray, "rows numbers"] = wanted - features @ weight
    scale = left.std(axis=0).clip(SMALLEST_SCALE)
    scale[np.ptp(wanted, axis=0) == 0] = UNSEEN_SCALE
    scale[dims:] = 0.5  # Choices share one scale, or a rare one would be drawn too often.
    return Prior(*map(parameter, (weight, left.mean(axis=0), scale)))


def _present_vectors(actor: Actor, window: int) -> Bool[np.ndarray, " features"]:
    """An encoder's features change in training. And from earlier frames or past actions, the
    guess would be to go on as before."""
    used, trunk = np.zeros(actor.body.width, bool), actor.trunk
    if isinstance(trunk, StandardTrunk):
        used[: trunk.width] = np.repeat([not s.is_image for s in trunk.sensors], trunk.widths)
        used[: trunk.width - trunk.width // window] = False
    return used
