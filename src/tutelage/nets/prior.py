"""Fitting the linear guess that a ChunkFlow starts from."""

from collections.abc import Callable

import numpy as np
from jaxtyping import Bool, Float

from tutelage.core.actions import ActionCodec
from tutelage.core.batch import Batch
from tutelage.nets.actor import Actor
from tutelage.nets.blueprint import Blueprint
from tutelage.nets.chunk_flow import Prior
from tutelage.nets.critics import action_vector
from tutelage.nets.layers import parameter
from tutelage.nets.normalizer import Normalizer
from tutelage.nets.trunk import StandardTrunk

Columns = Float[np.ndarray, "rows columns"]

RIDGE = 1e-3

EXPLAINED = 0.9
"""The share of an action's variance that the guess must explain for it to be used."""

TRACKED = 0.75
"""The same for an observed number as it stands, with nothing fitted."""

SMALLEST_SCALE = 1e-4

UNSEEN_SCALE = 0.1
"""For an action that never changes in the batch. Elsewhere in the data it may."""


def fit_prior(actor: Actor, batch: Batch, normalizer: Normalizer, blueprint: Blueprint) -> Prior:
    """By ridge regression on the observed vectors of a batch, whose rows are in order.

    Where an action is a target near an observed position, the flow is left only the offset to
    learn, and is much more precise. Elsewhere a linear guess runs away as soon as the policy
    leaves the data, so there the guess is the mean.
    """
    wanted = np.asarray(action_vector(batch.action, actor.branches), float)
    present = _present_vectors(actor, blueprint.form.window)
    raw, features = (
        np.asarray(actor.hidden(inputs), float) * present
        for inputs in (batch.inputs, normalizer(batch.inputs))
    )
    dims, chunk = batch.action.continuous.shape[1], blueprint.form.chunk

    x, y = features - features.mean(axis=0), wanted - wanted.mean(axis=0)
    weight = _ridge(x, y)
    # Every feature takes up one degree of freedom, so that few rows cannot pass by chance.
    spare = 1 - np.count_nonzero(x.any(axis=0)) / len(x)
    follows = (y - x @ weight).var(axis=0) < (1 - EXPLAINED) * spare * y.var(axis=0)
    weight[:, :dims] *= np.tile(follows[: dims // chunk], chunk)
    weight[:, dims:] = 0

    # A few episodes are told apart by joints that merely rest in other places. A regression leans
    # on those and fails in the next episode, where keeping to each joint's own position does not.
    held = np.tile(_positions(raw, features, wanted, blueprint.actions), chunk)
    errors = (
        _error_in_halves(fit, x, y[:, :dims]).reshape(chunk, -1).sum(axis=0)
        for fit in (lambda *_: held, lambda *known: _ridge(*known) * weight[:, :dims].any(axis=0))
    )
    holds = np.tile(np.less(*errors), chunk)
    weight[:, :dims] = np.where(holds, held, weight[:, :dims])

    left: Float[np.ndarray, "rows numbers"] = wanted - features @ weight
    scale = left.std(axis=0).clip(SMALLEST_SCALE)
    scale[np.ptp(wanted, axis=0) == 0] = UNSEEN_SCALE
    scale[dims:] = 0.5  # Choices share one scale, or a rare one would be drawn too often.
    return Prior(*map(parameter, (weight, left.mean(axis=0), scale)))


def _ridge(x: Columns, y: Columns) -> Float[np.ndarray, "features numbers"]:
    return np.linalg.solve(x.T @ x + RIDGE * len(x) * np.eye(x.shape[1]), x.T @ y)


def _positions(
    raw: Columns, features: Columns, wanted: Columns, codec: ActionCodec
) -> Float[np.ndarray, "features dimensions"]:
    """The weights that make each action the observed number which stays nearest to it, in their own
    units. Only joints that move can show that actions are targets for positions. If a quarter of
    all do, any other counts that stays as near as they. The rest have weights of 0."""
    actions = codec.centre + codec.scale * wanted[:, : codec.dimensions]
    weight = np.zeros((raw.shape[1], codec.dimensions))
    varying = np.flatnonzero(features.std(axis=0))
    if not (varying.size and weight.size):
        return weight
    gaps = np.array([np.square(raw[:, varying] - each[:, None]).mean(axis=0) for each in actions.T])
    own, gap = varying[gaps.argmin(axis=1)], gaps.min(axis=1)
    tracked = gap < (1 - TRACKED) * actions.var(axis=0)
    if tracked.mean() >= 1 / 4:
        near = np.flatnonzero((gap <= gap[tracked].max()) & (codec.scale > 0))
        units = raw[:, own[near]].std(axis=0) / features[:, own[near]].std(axis=0)
        weight[own[near], near] = units / codec.scale[near]
    return weight


def _error_in_halves(
    fit: Callable[[Columns, Columns], np.ndarray], x: Columns, y: Columns
) -> Float[np.ndarray, " numbers"]:
    """Of each half of the rows, by a fit to the other."""
    errors, first = np.zeros(y.shape[1]), np.arange(len(x)) < len(x) // 2
    for known in (first, ~first) if first.any() else ():
        seen, done = x - x[known].mean(axis=0), y - y[known].mean(axis=0)
        errors += np.square(done - seen @ fit(seen[known], done[known]))[~known].sum(axis=0)
    return errors


def _present_vectors(actor: Actor, window: int) -> Bool[np.ndarray, " features"]:
    """An encoder's features change in training. And from earlier frames or past actions, the
    guess would be to go on as before."""
    used, trunk = np.zeros(actor.body.width, bool), actor.trunk
    if isinstance(trunk, StandardTrunk):
        used[: trunk.width] = np.repeat([not s.is_image for s in trunk.sensors], trunk.widths)
        used[: trunk.width - trunk.width // window] = False
    return used
