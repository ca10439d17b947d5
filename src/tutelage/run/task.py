"""The spaces and action units of a run, from its environment, its settings or its data."""

import dataclasses

import numpy as np

from tutelage.core import fields, spaces, tree
from tutelage.core.actions import ActionCodec, with_bounds
from tutelage.core.conform import Layout
from tutelage.core.errors import InputError
from tutelage.core.form import Form
from tutelage.data import fit
from tutelage.data.dataset import ActionUnits, Dataset
from tutelage.data.doctor import diagnose
from tutelage.data.survey import Survey
from tutelage.envs.rules import rules_of
from tutelage.envs.stepper import Stepper
from tutelage.maths.statistics import Moments
from tutelage.nets.blueprint import Blueprint
from tutelage.run.display import Display
from tutelage.run.settings import Settings


def choose_blueprint(
    settings: Settings, dataset: Dataset | None, stepper: Stepper | None, display: Display
) -> Blueprint:
    """There is a dataset, an environment, or both."""
    if stepper is not None:
        observations, codec, origin = stepper.observations, stepper.actions, stepper.name
    else:
        assert dataset is not None and dataset.action_space is not None
        observations = Layout(dataset.observation_space, "observation")
        codec, origin = ActionCodec(dataset.action_space), "the data"
    logged = np.zeros((0, codec.dimensions))
    if dataset is not None:
        fit.check_fit(dataset, observations, codec, origin)
        if dataset.action_space is not None:
            logged = codec.separate(tree.concatenate([e.actions for e in dataset])).continuous

    if settings.action_bounds is not None:
        codec, origin = _rebounded(codec, *_stated_bounds(settings, codec)), "action_bounds"
    elif stepper is None and not codec.bounded.all():
        low, high, origin = logged.min(axis=0), logged.max(axis=0), "the data's range"
        if settings.action_units == "normalized":
            low, high, origin = -np.ones_like(low), np.ones_like(high), "--action-units"
            display.warn(
                "The actions are normalised, but their real bounds are unknown, so the policy "
                "will act in [-1, 1]. Pass --env or --set action_bounds=[LOW,HIGH] for real units."
            )
        codec = _rebounded(codec, *np.where(codec.bounded, (codec.low, codec.high), (low, high)))
    if not codec.bounded.all():
        moments = Moments.empty((codec.dimensions,)).add(logged)
        codec = ActionCodec(codec.space, moments.mean, moments.scale)
    if stepper is None or settings.action_bounds is not None:
        remedy = " Set action_bounds to change them." if origin == "the data's range" else ""
        kind = "Action bounds" if codec.dimensions else "Actions"
        display.note(f"{kind}, from {origin}: {spaces.summary(codec.space)}.{remedy}")
    trunk = settings.trunk
    labels = None if dataset is None else dataset.action_labels
    if labels is not None:
        numbered = ", ".join(f"{number} is {label!r}" for number, label in enumerate(labels))
        display.note(f"Of the actions, {numbered}. Set data.options.labels for another order.")
    form = fields.build(Form, settings.policy, "policy.")
    return Blueprint(observations, codec, trunk.name, trunk.options, trunk.shared, labels, form)


def adopt_blueprint(
    settings: Settings, earlier: Blueprint, stepper: Stepper | None, playing: bool, display: Display
) -> Blueprint:
    """An earlier policy keeps its spaces and bounds, since its weights mean nothing in others."""
    mine, had = earlier.actions, dataclasses.asdict(earlier.form)
    if fields.build(Form, had | settings.policy, "policy.") != earlier.form:
        raise InputError(f"The earlier policy has the form {had}. Leave the policy.* settings out.")
    if settings.action_bounds is not None and not np.allclose(
        _stated_bounds(settings, mine), [mine.low, mine.high]
    ):
        raise InputError(
            f"The earlier policy acts in {spaces.summary(mine.space)}. Leave action_bounds out."
        )
    if stepper is not None:
        check_playable(earlier, stepper)
        theirs = stepper.actions
        if playing and mine.space != theirs.space and settings.action_bounds is None:
            difference = (
                f"The earlier policy acts in {spaces.summary(mine.space)}, and {stepper.name} "
                f"in {spaces.summary(theirs.space)}. To use the whole of that, train it with --env."
            )
            if mine.branches != theirs.branches:
                raise InputError(difference)
            display.warn(difference)
    return dataclasses.replace(earlier, shared=settings.trunk.shared)


def check_units(
    units: ActionUnits | None,
    dataset: Dataset,
    codec: ActionCodec,
    display: Display,
    stepper: Stepper | None = None,
) -> bool:
    """Whether the logged actions are normalised. Warns of all that `inspect` would."""
    units = units or dataset.action_units
    fit.check_units(units, dataset, codec)
    rules = None if stepper is None else rules_of(stepper)
    for warning in diagnose(Survey(dataset), codec, units, rules):
        display.warn(warning)
    return units == "normalized" and dataset.action_space is not None


def check_labels(dataset: Dataset, blueprint: Blueprint) -> None:
    """Text actions are numbered in each table anew, so the same number may mean another."""
    ours, theirs = blueprint.action_labels, dataset.action_labels
    if ours is not None and theirs is not None and theirs != ours[: len(theirs)]:
        raise InputError(
            f"The policy numbers its actions {list(ours)}, and {dataset.name} {list(theirs)}. "
            "Give the policy's list as data.options.labels."
        )


def check_playable(blueprint: Blueprint, stepper: Stepper) -> None:
    """Refuse an environment whose observations or actions have another form than a policy's."""

    def form(layout: Layout) -> tree.Tree:
        return layout.join([[n for n in leaf.shape or () if n != 1] for leaf in layout.leaves])

    mine, theirs = blueprint.actions, stepper.actions
    fits = (
        form(blueprint.observations) == form(stepper.observations)
        and form(mine.layout) == form(theirs.layout)
        and len(mine.branches) == len(theirs.branches)
        and np.all(mine.starts >= theirs.starts)
        and np.all(mine.starts + mine.branches <= theirs.starts + theirs.branches)
    )
    if not fits:
        raise InputError(
            f"The policy does not fit {stepper.name}.\n"
            f"  The policy has observations {spaces.summary(blueprint.observations.space)} "
            f"and actions {spaces.summary(mine.space)}.\n"
            f"  {stepper.name} has observations {spaces.summary(stepper.observations.space)} "
            f"and actions {spaces.summary(theirs.space)}.\n"
            "  Use the environment, and the wrappers, that it was trained for."
        )


def _stated_bounds(settings: Settings, codec: ActionCodec) -> list[np.ndarray]:
    ends = [np.array(end, float) for end in settings.action_bounds or ()]
    if codec.dimensions and all(end.size in (1, codec.dimensions) for end in ends):
        low, high = (np.broadcast_to(end, codec.dimensions) for end in ends)
        if np.isfinite([low, high]).all() and (low <= high).all():
            return [low, high]
    raise InputError(
        f"action_bounds must be [LOW, HIGH] with LOW below HIGH, each one number or one for each "
        f"of the {codec.dimensions} continuous dimensions of {spaces.summary(codec.space)}."
    )


def _rebounded(codec: ActionCodec, low: np.ndarray, high: np.ndarray) -> ActionCodec:
    return ActionCodec(with_bounds(codec.space, low, high))
