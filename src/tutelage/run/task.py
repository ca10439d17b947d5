"""The spaces and action units of a run, from its environment, its settings or its data."""

import dataclasses
from collections.abc import Iterator

import numpy as np

from tutelage.buffers.recordings import Recordings
from tutelage.config.settings import Settings
from tutelage.core import fields, spaces
from tutelage.core.actions import ActionCodec
from tutelage.core.conform import Layout
from tutelage.core.errors import InputError
from tutelage.core.form import Form
from tutelage.core.tree import Tree
from tutelage.core.words import mid_sentence, some_of
from tutelage.data import resizing
from tutelage.data.checks import fit, idle, symptoms
from tutelage.data.checks.doctor import diagnose
from tutelage.data.checks.survey import Survey
from tutelage.data.dataset import ActionUnits, Dataset
from tutelage.data.pixels import pixel_ranges
from tutelage.data.rows import Unflagged
from tutelage.envs.rules import rules_of
from tutelage.envs.stepper import Stepper
from tutelage.judge.greedy import check_fits_env
from tutelage.nets.blueprint import Blueprint
from tutelage.nets.normalizer import Statistics
from tutelage.run import action_bounds
from tutelage.system.display import Display

FREE_OF_WEIGHTS = ("execute", "noise", "max_step", "sequence_length")
"""The policy.* settings that may differ from those of the policy to start from."""


def choose_blueprint(
    settings: Settings,
    observations: Layout,
    codec: ActionCodec,
    recordings: Recordings | None,
    stepper: Stepper | None,
    display: Display,
) -> Blueprint:
    """For a new policy. The run has recordings, an environment, or both."""
    dataset = None if recordings is None else recordings.dataset
    origin = "the data" if stepper is None else stepper.name
    if dataset is not None:
        if stepper is None:  # Its values may lie outside the spaces that it declares.
            fit.check_fit(dataset, observations, codec, origin)
        if dataset.recorded_shapes:
            display.note(resizing.described(dataset))
    labels = None if dataset is None else dataset.action_labels
    guessed = recordings is not None and recordings.labels_guessed
    if labels is not None:
        if guessed and stepper is not None:
            raise InputError(fit.ask_for_labels(labels, stepper.name))
        numbered = ", ".join(f"{number} is {label!r}" for number, label in enumerate(labels))
        display.note(f"Of the actions, {numbered}. Set data.options.labels for another order.")
    return Blueprint(
        observations,
        action_bounds.choose(settings, codec, origin, recordings, display),
        settings.trunk.name,
        settings.trunk.options,
        settings.trunk.shared,
        labels,
        fields.build(Form, settings.policy, "policy."),
        {} if dataset is None else dataset.columns,
        pixel_ranges(_some_observations(dataset, stepper, settings.seed), observations),
        guessed,
        settings.trunk.frozen,
        frame_rate=None if dataset is None else dataset.frame_rate,
        resizing=resizing.Resizing() if dataset is None else resizing.Resizing.like(dataset),
    )


def _some_observations(
    dataset: Dataset | None, stepper: Stepper | None, seed: int
) -> Iterator[Tree]:
    """The data's observations, or else the environment's first. Byte images need no sample."""
    if dataset is not None:
        yield from (episode.observations for episode in dataset)
    elif stepper is not None and any(
        spaces.is_image(leaf) and leaf.dtype != np.uint8 for leaf in stepper.observations.leaves
    ):
        stepper.reset(seed)
        yield stepper.view.obs


def adopt_blueprint(
    settings: Settings, earlier: Blueprint, stepper: Stepper | None, online: bool, display: Display
) -> Blueprint:
    """An earlier policy keeps its spaces and bounds, since its weights mean nothing in others."""
    mine, had = earlier.actions, dataclasses.asdict(earlier.form)
    form = fields.build(Form, had | settings.policy, "policy.")
    for key in (
        key for key in had if key not in FREE_OF_WEIGHTS and getattr(form, key) != had[key]
    ):
        raise InputError(
            f"The earlier policy has policy.{key}={had[key]}, and its weights depend on that. "
            "Leave that setting out."
        )
    if action_bounds.as_stated(settings, mine).space != mine.space:
        raise InputError(
            f"The earlier policy acts in {spaces.summary(mine.space)}. Leave action_bounds out."
        )
    if stepper is not None:
        check_fits_env(earlier, stepper)
        theirs = stepper.actions
        if online and mine.space != theirs.space and settings.action_bounds is None:
            difference = (
                f"The earlier policy acts in {spaces.summary(mine.space)}, and {stepper.name} "
                f"in {spaces.summary(theirs.space)}. To use the whole of that, train it with --env."
            )
            if mine.branches != theirs.branches:
                raise InputError(difference)
            if settings.init is not None:  # Or the bounds were chosen for this very run.
                display.warn(difference)
    trunk = settings.trunk
    return dataclasses.replace(earlier, form=form, shared=trunk.shared, frozen=trunk.frozen)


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
    if (
        dataset.action_space is not None
        and 2 * fit.steps_against_their_masks(dataset, codec) > dataset.steps
    ):
        raise InputError(
            f"{dataset.name} has masks that forbid most of the actions that were taken. True "
            "must mean allowed: invert the masks, or leave them out."
        )
    rules = None if stepper is None else rules_of(stepper)
    for warning in diagnose(Survey(dataset), codec, units, rules):
        display.warn(warning)
    return units == "normalized" and dataset.action_space is not None


def check_ends(recordings: Recordings, stepper: Stepper | None, name: str) -> None:
    """For a learner that values what follows an episode's last step."""
    dataset, limit = recordings.dataset, None if stepper is None else rules_of(stepper).time_limit
    unsaid = recordings.settings.mend_ends and all(isinstance(e, Unflagged) for e in dataset)
    if unsaid and symptoms.ends_are_scattered(Survey(dataset), limit):
        raise InputError(
            f"{name} must know why episodes end, and those of {mid_sentence(dataset.name)} stop at "
            "many lengths with no flag. If the task itself ended there, run `tutelage convert "
            "SOURCE --out DEST --terminate`. If only the recording did, set data.mend_ends=false."
        )


def fit_to(recordings: Recordings, blueprint: Blueprint) -> None:
    recordings.unflatten(blueprint.observations.space, blueprint.actions.space)
    recordings.conform(dict(blueprint.columns))
    fit.check_fit(recordings.dataset, blueprint.observations, blueprint.actions, "the policy")
    check_labels(recordings.dataset, blueprint)


def without_jitter(
    statistics: Statistics, dataset: Dataset, blueprint: Blueprint, display: Display
) -> Statistics:
    """With each idle column as small as it is, in every frame of a window."""
    moments, leaves = list(statistics.moments), len(blueprint.observations.leaves)
    found = idle.find(dataset, blueprint.observations, blueprint.actions)
    for each in found:
        for place in range(each.leaf, len(moments), leaves):
            before = moments[place]
            assert before is not None
            variance = before.variance.copy()
            variance.flat[each.column] = each.scale**2
            moments[place] = before._replace(variance=variance)
    if found:
        named = some_of([f"{each.name} by {each.deviation:.2g}" for each in found], 4)
        display.warn(
            f"Some observations hardly vary, and tell nothing of the actions or rewards: {named}. "
            "They are taken for a sensor's jitter, and the policy is nearly blind to them."
        )
    return Statistics(tuple(moments))


def check_labels(dataset: Dataset, blueprint: Blueprint) -> None:
    """Text actions are numbered in each table anew, so the same number may mean another."""
    ours, theirs = blueprint.action_labels, dataset.action_labels
    if ours is not None and theirs is not None and theirs != ours[: len(theirs)]:
        raise InputError(
            f"The policy numbers its actions {list(ours)}, and {mid_sentence(dataset.name)} "
            f"{list(theirs)}. Give the policy's list as data.options.labels."
        )
