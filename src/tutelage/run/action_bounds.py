"""The range in which a new policy acts: as stated, as declared, or as the data shows.

Declared bounds that are over 50 times wider than the data's actions are taken to mean no limit. The
policy then acts within four times the data's span, around its middle. `action_bounds` overrides
this.
"""

import numpy as np
from jaxtyping import Float

from tutelage.buffers.recordings import Recordings
from tutelage.config.settings import Settings
from tutelage.core import spaces, tree
from tutelage.core.actions import ActionCodec, with_bounds
from tutelage.core.errors import InputError
from tutelage.maths.statistics import Moments
from tutelage.system.display import Display

LOOSE = 50
"""Bounds that are this many times wider than the data's actions stand for "no limit". A network's
errors and its exploration are shares of its range, and within such bounds would swamp the data."""

MARGIN = 2
"""In their place, the policy reaches this many spans of the data to either side of its middle."""


def choose(
    settings: Settings,
    codec: ActionCodec,
    origin: str,
    recordings: Recordings | None,
    display: Display,
) -> ActionCodec:
    """`codec` is that of the environment, if there is one, and else of the data."""
    has_env, logged = settings.env.id is not None, np.zeros((0, codec.dimensions))
    if recordings is not None and recordings.has_actions:
        actions = tree.concatenate([episode.actions for episode in recordings.dataset])
        logged = codec.separate(actions).continuous
    units = settings.action_units or (recordings and recordings.dataset.action_units)
    declared, remedy = codec, " Set action_bounds to change them."
    if settings.action_bounds is not None:
        codec, origin, remedy = as_stated(settings, codec), "action_bounds", ""
    elif units == "normalized" and not has_env and not codec.bounded.all():
        codec, origin = _filled(codec, -1, 1), "--action-units"
        display.warn(
            "The actions are normalised, but their real bounds are unknown, so the policy "
            "will act in [-1, 1]. Pass --env or --set action_bounds=[LOW,HIGH] for real units."
        )
    elif recordings is not None and logged.size and units != "normalized":
        low, high = logged.min(axis=0), logged.max(axis=0)
        unknown = not has_env and not codec.bounded.all()
        if unknown or _loose(codec, low, high).any():
            low, high = recordings.action_range(codec, low, high)
        if (loose := _loose(codec, low, high)).any():
            origin = f"the data, which uses very little of {origin}'s {spaces.summary(codec.space)}"
            codec = _narrowed(codec, low, high, loose)
        if unknown:
            codec, origin = _filled(codec, low, high), "the data's range"
    if not codec.bounded.all():
        moments = Moments.empty((codec.dimensions,)).add(logged)
        codec = ActionCodec(codec.space, moments.mean, moments.scale)
    if (changed := codec.space != declared.space) or not has_env or not remedy:
        kind = "Action bounds" if codec.dimensions else "Actions"
        display.note(f"{kind}, from {origin}: {spaces.summary(codec.space)}.{remedy * changed}")
    return codec


def as_stated(settings: Settings, codec: ActionCodec) -> ActionCodec:
    """With the setting `action_bounds`, if there is one."""
    if settings.action_bounds is None:
        return codec
    ends = [np.array(end, float) for end in settings.action_bounds]
    if codec.dimensions and all(end.size in (1, codec.dimensions) for end in ends):
        low, high = (np.broadcast_to(end, codec.dimensions) for end in ends)
        if np.isfinite([low, high]).all() and (low <= high).all():
            return _rebounded(codec, low, high)
    raise InputError(
        f"action_bounds must be [LOW, HIGH] with LOW below HIGH, each one number or one for each "
        f"of the {codec.dimensions} continuous dimensions of {spaces.summary(codec.space)}."
    )


def _loose(
    codec: ActionCodec, low: Float[np.ndarray, " dims"], high: Float[np.ndarray, " dims"]
) -> np.ndarray:
    """A dimension that the data never moves goes with all those that it does."""
    moved, span = (
        codec.bounded & (high > low),
        np.minimum(high, codec.high) - np.maximum(low, codec.low),
    )
    loose = moved & (span > 0) & (LOOSE * span < 2 * codec.scale)
    return np.asarray(codec.bounded if moved.any() and (loose == moved).all() else loose)


def _narrowed(
    codec: ActionCodec, low: np.ndarray, high: np.ndarray, loose: np.ndarray
) -> ActionCodec:
    span, middle = high - low, np.clip((low + high) / 2, codec.low, codec.high)
    reach = MARGIN * np.where(span > 0, span, span[loose].max())
    least, most = np.maximum(codec.low, middle - reach), np.minimum(codec.high, middle + reach)
    return _rebounded(codec, *np.where(loose, (least, most), (codec.low, codec.high)))


def _filled(codec: ActionCodec, low: np.ndarray | int, high: np.ndarray | int) -> ActionCodec:
    """With these bounds where it has none."""
    ends = np.where(codec.bounded, codec.low, low), np.where(codec.bounded, codec.high, high)
    return _rebounded(codec, *ends)


def _rebounded(codec: ActionCodec, low: np.ndarray, high: np.ndarray) -> ActionCodec:
    return ActionCodec(with_bounds(codec.space, low, high))
