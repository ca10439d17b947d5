"""Mending what the doctor finds. Each function adds what it did to `changes`.

Unless `data.mend_ends` is false, `train` repairs three faults as it reads, and says what it
changed. It learns a termination that falls on a time limit as a truncation, cuts apart episodes
that ran together at the environment's limit, and leaves out final observations from after a reset.
An offline RL learner also refuses episodes that stop at many lengths with no flag at all.
"""

import dataclasses
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from gymnasium.spaces import Box

from tutelage.core import tree
from tutelage.core.actions import ActionCodec
from tutelage.core.batch import Action
from tutelage.core.conform import Layout
from tutelage.core.episode import Episode
from tutelage.core.rules import Rules
from tutelage.core.tree import Tree
from tutelage.core.words import counted
from tutelage.data.checks import fit, symptoms
from tutelage.data.checks.survey import Survey
from tutelage.data.dataset import ActionUnits
from tutelage.data.rows import BrokenOff, Unflagged


def piece(episode: Episode, start: int, stop: int, final: bool = True) -> Episode:
    """Some steps as an episode, with the observation that followed them unless not `final`."""
    steps, seen = slice(start, stop), slice(start, stop + final)
    terminated = episode.terminated and stop == len(episode)
    return Episode(
        tree.take(episode.observations, seen),
        tree.take(episode.actions, steps),
        tree.take(episode.rewards, steps),
        terminated,
        not terminated or episode.truncated,
        tree.take(episode.action_masks, seen),
        tree.take(episode.log_probs, steps),
    )


def mend_ends(survey: Survey, limit: int | None, changes: list[str]) -> list[Episode]:
    """The same episodes, with time limits as truncations and no other episode's start."""
    episodes = list(survey.dataset)
    timed_out = np.flatnonzero(symptoms.false_terminations(survey, limit)).tolist()
    for n in timed_out:
        episodes[n] = dataclasses.replace(episodes[n], terminated=False, truncated=True)
    leaked = np.flatnonzero(symptoms.leaked_starts(survey)).tolist()
    for n in leaked:
        episodes[n] = piece(episodes[n], 0, len(episodes[n]), final=False)
    if timed_out:
        changes.append(f"Marked {counted(len(timed_out), 'termination')} as truncated.")
    if leaked:
        changes.append(f"Left out {counted(len(leaked), 'final observation')} made after a reset.")
    return episodes


class EndFaults(NamedTuple):
    """What is wrong with the ends of some episodes, by which those that follow are mended too."""

    limit: int | None
    false_limit: int | None
    """The length at which a termination is really a time limit."""
    leaks: bool

    @classmethod
    def of(cls, survey: Survey, limit: int | None) -> "EndFaults":
        lengths = survey.lengths[symptoms.false_terminations(survey, limit)].tolist()
        return cls(limit, next(iter(lengths), None), bool(symptoms.leaked_starts(survey).any()))

    def mended(self, episodes: Sequence[Episode]) -> list[Episode]:
        def mend(e: Episode) -> Episode:
            if e.terminated and not e.truncated and len(e) == self.false_limit:
                e = dataclasses.replace(e, terminated=False, truncated=True)
            return piece(e, 0, len(e), final=False) if self.leaks else e

        return separate(list(map(mend, episodes)), self.limit, [])


def terminate(
    episodes: Sequence[Episode], survey: Survey, limit: int | None, changes: list[str]
) -> list[Episode]:
    """Take each end before the time limit for the task's own, unless steps are missing there."""
    full = symptoms.apparent_limit(survey) or limit or np.inf
    flagged = not all(isinstance(episode, Unflagged) for episode in survey.dataset)
    early = [
        len(e) < full and not e.terminated and not (flagged and isinstance(e, BrokenOff))
        for e in episodes
    ]
    changes.append(f"Marked {counted(sum(early), 'episode')} as terminated.")
    return [
        dataclasses.replace(e, terminated=True, truncated=False) if mark else e
        for e, mark in zip(episodes, early, strict=True)
    ]


def separate(episodes: Sequence[Episode], limit: int | None, changes: list[str]) -> list[Episode]:
    """Cut apart episodes that ran together at the time limit."""
    apart: list[Episode] = []
    for episode in episodes:
        if limit is None or not symptoms.run_together(episode, limit):
            apart.append(episode)
            continue
        *starts, last = range(0, len(episode), limit)
        apart += [piece(episode, start, start + limit, final=False) for start in starts]
        apart.append(piece(episode, last, len(episode)))
        if len(apart[-1]) == limit:
            apart[-1] = dataclasses.replace(apart[-1], terminated=False, truncated=True)
    if added := len(apart) - len(episodes):
        changes.append(f"Added {counted(added, 'missing end')} at the time limit.")
    return apart


def without_duplicates(episodes: Sequence[Episode], changes: list[str]) -> list[Episode]:
    if copies := symptoms.duplicates(episodes):
        changes.append(f"Dropped {counted(len(copies), 'duplicate episode')}.")
    return [episode for number, episode in enumerate(episodes) if number not in copies]


def flagged(episodes: Sequence[Episode]) -> list[Episode]:
    """As they will be once written, when every end has its flag."""
    return [piece(e, 0, len(e)) if isinstance(e, Unflagged) else e for e in episodes]


def shaped(episodes: Sequence[Episode], rules: Rules) -> list[Episode]:
    """With the exact shapes of an environment that they fit, and whole numbers for its choices."""

    def exact(values: Tree, layout: Layout) -> Tree:
        leaves = zip(layout.split(values), layout.leaves, strict=True)
        return layout.join([v if isinstance(s, Box) else v.astype(s.dtype) for v, s in leaves])

    return [
        dataclasses.replace(
            e,
            observations=exact(e.observations, rules.observations),
            actions=None if e.actions is None else exact(e.actions, rules.actions.layout),
        )
        for e in episodes
    ]


def in_env_units(
    episodes: Sequence[Episode], actions: ActionCodec, changes: list[str]
) -> list[Episode]:
    """From normalised actions. Their densities thin out as their range is stretched."""
    changes.append("Scaled the actions from [-1, 1] to their bounds, and clipped any beyond.")

    def scaled(episode: Episode) -> Episode:
        continuous, discrete = actions.separate(episode.actions)
        moved = Action(actions.centre + actions.scale * continuous, discrete)
        log_probs = None if episode.log_probs is None else episode.log_probs - actions.log_stretch
        return dataclasses.replace(episode, actions=actions.assemble(moved), log_probs=log_probs)

    return list(map(scaled, episodes))


def clipped(
    episodes: Sequence[Episode], actions: ActionCodec, units: ActionUnits | None, changes: list[str]
) -> list[Episode]:
    """Nothing is clipped while the units are in doubt, since that could not be undone."""
    values = actions.separate(tree.concatenate([e.actions for e in episodes])).continuous
    beyond = int(fit.outside(values, actions, None).sum())
    if not beyond or (units is None and fit.look_normalised(values, actions)):
        return list(episodes)
    changes.append(f"Clipped {counted(beyond, 'action value')} to the bounds.")
    return [
        dataclasses.replace(e, actions=actions.assemble(actions.separate(e.actions)))
        for e in episodes
    ]
