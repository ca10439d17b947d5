"""How a policy would move along demonstrated episodes, beside the demonstrator.

The policy is shown the recorded observations in order, and is told that the recorded actions were
applied. So its mistakes never add up, as they would in the environment.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple, TypeAlias

import numpy as np
from jaxtyping import Float

from tutelage.core import tree
from tutelage.core.actions import ActionCodec
from tutelage.core.batch import Action
from tutelage.core.episode import Episode
from tutelage.core.form import Form
from tutelage.core.masks import with_observed_masks
from tutelage.nets.acting import Greedy
from tutelage.nets.step import Previous
from tutelage.nets.trained import Trained
from tutelage.system import stopping

Track: TypeAlias = Float[np.ndarray, "steps columns"]
"""One episode's actions in the environment's units: the continuous dimensions, then the choices."""

PerColumn: TypeAlias = Float[np.ndarray, " columns"]


class Errors(NamedTuple):
    """Of actions that were chosen a stretch at a time, summed for each place in the stretch. The
    error of a continuous action is its absolute difference, and that of a choice is 0 or 1."""

    policy: Float[np.ndarray, "stretch columns"]
    holding: Float[np.ndarray, "stretch columns"]
    """Of keeping to the action that was demonstrated just before the stretch."""
    counts: Float[np.ndarray, " stretch"]

    def means(self) -> tuple[PerColumn, PerColumn] | None:
        """Of the policy and of holding, or None if no episode has a second stretch."""
        if not (steps := self.counts.sum()):
            return None
        return self.policy.sum(axis=0) / steps, self.holding.sum(axis=0) / steps


class Motion(NamedTuple):
    shown: list[Track]
    planned: list[Track]
    """Whole chunks, end to end, as the network predicts them."""
    taken: list[Track]
    """What would be sent: a new chunk every `execute` steps, kept within `max_step`."""
    form: Form
    dimensions: int
    """How many of the columns are continuous."""

    @property
    def chunk_errors(self) -> Errors:
        return errors(self.shown, self.planned, self.form.chunk, self.dimensions)

    @property
    def taken_errors(self) -> Errors:
        return errors(self.shown, self.taken, self.form.actions_taken, self.dimensions)


def has_motion(form: Form) -> bool:
    """Whether the policy plans ahead or draws its actions, so that its motion may be uneven."""
    return form.chunk > 1 or form.head == "flow"


def follow(trained: Trained, episodes: Sequence[Episode], normalized: bool, steps: int) -> Motion:
    """Along the first `steps` of episodes that fit the policy's spaces."""
    blueprint = trained.blueprint
    form, codec = blueprint.form, blueprint.actions
    logged = [codec.encode(tree.take(e.actions, slice(steps)), normalized) for e in episodes]
    # Inside the policy, the limit would pull each action towards the demonstrator's last.
    free = replace(form, max_step=None)
    planned = taken = _answers(trained, replace(free, execute=None), episodes, logged)
    if form.actions_taken < form.chunk:
        taken = _answers(trained, free, episodes, logged)
    if form.max_step:
        taken = [_limited(track, form.max_step, codec.dimensions) for track in taken]
    return Motion([_track(codec, each) for each in logged], planned, taken, form, codec.dimensions)


def held_still(shown: Track, stretch: int) -> Track:
    """The action that was demonstrated before each stretch, for every step after the first
    stretch."""
    return shown[np.arange(stretch, len(shown)) // stretch * stretch - 1]


def errors(
    shown: Sequence[Track], chosen: Sequence[Track], stretch: int, dimensions: int
) -> Errors:
    """An episode's first stretch counts for neither side, since there is no action yet to hold."""
    sums, counts = np.zeros((2, stretch, shown[0].shape[1])), np.zeros(stretch)
    for theirs, ours in zip(shown, chosen, strict=True):
        places = np.arange(stretch, len(theirs)) % stretch
        np.add.at(counts, places, 1)
        for total, track in zip(sums, (ours[stretch:], held_still(theirs, stretch)), strict=True):
            apart = np.abs(track - theirs[stretch:])
            apart[:, dimensions:] = apart[:, dimensions:] > 0
            np.add.at(total, places, apart)
    return Errors(sums[0], sums[1], counts)


def roughness(tracks: Sequence[Track]) -> PerColumn | None:
    """The root mean square of a[t + 1] − 2 a[t] + a[t − 1], which is 0 at any steady speed."""
    bends = np.concatenate([np.diff(track, 2, axis=0) for track in tracks])
    return np.sqrt(np.mean(bends**2, axis=0)) if len(bends) else None


def switching(tracks: Sequence[Track]) -> PerColumn | None:
    """The share of steps at which a column differs from the step before."""
    changes = np.concatenate([np.diff(track, axis=0) != 0 for track in tracks])
    return changes.mean(axis=0) if len(changes) else None


def _answers(
    trained: Trained, form: Form, episodes: Sequence[Episode], logged: Sequence[Action]
) -> list[Track]:
    """The episodes run side by side, and one that has ended repeats its last step."""
    blueprint = replace(trained.blueprint, form=form)
    layout, codec = blueprint.observations, blueprint.actions
    greedy = Greedy.of(trained._replace(blueprint=blueprint))
    greedy.begin(np.ones(len(episodes), bool), np.arange(len(episodes)))
    lengths = np.array([len(each.discrete) for each in logged])
    masks = [with_observed_masks(episode, layout, codec).action_masks for episode in episodes]
    heeded = form.chunk == 1 and all(each is not None for each in masks)

    def at(step: int, values: Sequence[tree.Tree]) -> tree.Tree:
        rows = np.minimum(step, lengths - 1).tolist()
        return tree.stack([tree.take(each, row) for each, row in zip(values, rows, strict=True)])

    chosen, previous = [], None
    for step in range(lengths.max()):
        stopping.check()
        obs = layout.for_network(layout.split(at(step, [e.observations for e in episodes])))
        action = greedy.choose(obs, at(step, masks) if heeded else None, step < lengths, previous)
        chosen.append(_track(codec, action))
        applied = Action(*(at(step, part) for part in zip(*logged, strict=True)))
        previous = Previous(applied, np.ones((len(episodes), 1), np.float32))
    return [track[:length] for track, length in zip(np.stack(chosen, 1), lengths, strict=True)]


def _track(codec: ActionCodec, action: Action) -> Track:
    return np.hstack(codec.separate(codec.decode(action))).astype(float)


def _limited(track: Track, max_step: float | tuple[float, ...], dimensions: int) -> Track:
    limited, most = track.copy(), np.array(max_step)
    for step in range(1, len(track)):
        last = limited[step - 1, :dimensions]
        limited[step, :dimensions] = track[step, :dimensions].clip(last - most, last + most)
    return limited
