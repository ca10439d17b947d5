"""Telling which episodes have a fault. Each test asks for more than chance would give.

The checks have limits:

- A recorder that keeps both end flags and states its units (`record`, Minari, Unity) is believed.
  Its terminations are doubted only at the time limit of `--env`, and its constant observations not
  at all.
- In any other file, a task that really ends at a fixed step looks like a time limit, unless its
  observations or rewards show that end.
- Before 2020, Unity's recorder put the next episode's first observation in an episode's last record
  and nowhere else, so that fault cannot be seen.
- Under a wrapper of your own that has a `step` method, the time limit counts as unknown, since the
  wrapper may skip frames.
"""

import hashlib
import math
from collections import Counter
from collections.abc import Sequence

import numpy as np
from jaxtyping import Bool, Float

from tutelage.core import tree
from tutelage.core.episode import Episode
from tutelage.data.checks.survey import Survey
from tutelage.data.process.stretch import is_process

SHORTEST_LIMIT = 10
"""That many episodes share a length below this says nothing about a time limit."""

SAMPLE = 200
"""The episodes from which a property of the whole recording is judged."""

UNLIKELY = math.log(1e-3)


def apparent_limit(survey: Survey) -> int | None:
    """The greatest length, if episodes pile up at it as they do against a time limit."""
    longest = int(survey.lengths.max())
    at = np.count_nonzero(survey.lengths == longest)
    near = np.count_nonzero(survey.lengths >= longest - 3) - at
    return longest if longest >= SHORTEST_LIMIT and at >= 2 and at > 2 * near else None


def false_terminations(survey: Survey, limit: int | None) -> Bool[np.ndarray, " episodes"]:
    """The episodes that are marked as terminated, but ran out of time. `limit` is the task's."""

    def ended_at(length: int | None) -> Bool[np.ndarray, " episodes"]:
        at = survey.lengths == length
        ended = at & survey.terminated & ~survey.truncated
        # Where time limits are marked as such, a task may yet end on the very last step.
        near = survey.terminated & ~at & (survey.lengths >= (length or 0) - 3)
        usual = min((at & survey.truncated).sum(), 2 * near.sum() + 4)
        return np.asarray(ended & (ended.sum() > usual))

    if (stated := ended_at(limit)).any() and limit == survey.lengths.max():
        return stated
    length = None if survey.first_hand else apparent_limit(survey)
    suspects = ended_at(length)
    if length is None or not suspects.any():
        return suspects
    episodes = [survey.dataset[i] for i in np.flatnonzero(suspects)[:SAMPLE].tolist()]
    chosen = length >= 200 or any(n % 5 == 0 or n.bit_count() == 1 for n in (length, length + 1))
    return np.asarray(suspects & (chosen and not _end_is_the_tasks_own(episodes)))


def _end_is_the_tasks_own(episodes: Sequence[Episode]) -> bool:
    """Whether equally long episodes see a clock or a goal, or are rewarded at their end."""
    lasts = [_row(episode, -1) for episode in episodes[:8]]
    signs = np.all([last == lasts[0] for last in lasts], axis=0)
    for episode in episodes[:8]:
        for step in np.linspace(0, len(episode) - 2, 32).astype(int).tolist():
            signs &= _row(episode, step) != lasts[0]
    rewarded = [
        np.abs(e.rewards[-1] - e.rewards[-2]) > 3 * np.ptp(e.rewards[:-1])
        for e in episodes
        if e.rewards is not None
    ]
    return bool(signs.any()) or 2 * sum(rewarded) > len(episodes)


def ends_are_scattered(survey: Survey, limit: int | None) -> bool:
    """Whether episodes of which none is terminated stop at all kinds of lengths."""
    lengths = survey.lengths
    if survey.terminated.any() or survey.first_hand or lengths.max() < 2:
        return False
    if is_process(survey.dataset):
        return False
    early = int((lengths < (apparent_limit(survey) or limit or np.inf)).sum())
    return len(np.unique(lengths)) >= 3 and early > max(2, len(lengths) / 4)


def leaked_starts(survey: Survey) -> Bool[np.ndarray, " episodes"]:
    """The episodes whose final observation is the next one's first, since a reset came between."""
    episodes, leaked = list(survey.dataset), np.zeros(len(survey.dataset), bool)

    def leaks(number: int) -> bool:
        episode = episodes[number]
        kept = episode.has_final_observation and len(episode) > 1
        return kept and _key(episode, -1) == _key(episodes[number + 1], 0)

    pairs = len(episodes) - 1
    tried = np.linspace(0, pairs - 1, min(pairs, SAMPLE)).astype(int).tolist()
    found = [episodes[number] for number in tried if leaks(number)]
    if len(found) < 2:
        return leaked
    finals = Counter(_key(episodes[number], -1) for number in tried)
    firsts = Counter(_key(episodes[number + 1], 0) for number in tried)
    strangers = sum(count * firsts[key] for key, count in finals.items()) - len(found)
    expected = strangers / (len(tried) - 1)
    if _whole_numbers(found[0]):
        expected = max(expected, len(tried) / len(finals | firsts))
    by_chance = expected and (
        len(found) <= expected
        or len(found) * (1 - math.log(len(found) / expected)) - expected > UNLIKELY  # Chernoff
    )
    # A piece of a longer run goes on smoothly into the next piece.
    jump, stride = (np.median([_stride(e, step) for e in found]) for step in (-1, -2))
    if not by_chance and jump > 1.5 * stride:
        leaked[:-1] = list(map(leaks, range(pairs)))
    return leaked


def run_together(episode: Episode, limit: int) -> bool:
    """Whether this is several episodes of `limit` steps, with a jump where each one starts."""
    if len(episode) <= limit or limit < SHORTEST_LIMIT:
        return False
    seams = range(limit, len(episode), limit)[:SAMPLE]
    jump, stride = (np.median([_stride(episode, s - back) for s in seams]) for back in (0, 1))
    return bool(jump > 3 * stride)


def duplicates(episodes: Sequence[Episode]) -> dict[int, int]:
    """For each episode that repeats an earlier one, the number of that."""
    groups: dict[tuple[int, int], list[int]] = {}
    for number, episode in enumerate(episodes):
        if len(episode) >= 5:
            groups.setdefault((len(episode), _key(episode, -2)), []).append(number)
    found: dict[int, int] = {}
    for group in groups.values():
        if len(group) > 1 and _would_not_recur(episodes[group[0]]):
            firsts: dict[bytes, int] = {}
            found |= {n: firsts.setdefault(_digest(episodes[n]), n) for n in group}
    return {number: first for number, first in sorted(found.items()) if number != first}


def _would_not_recur(episode: Episode) -> bool:
    """In a small world of a few states, a good policy takes the same path again and again."""
    if _whole_numbers(episode) and len(episode) < 50:
        return False
    steps = np.linspace(0, len(episode) - 1, min(len(episode), 64)).astype(int).tolist()
    if _whole_numbers(episode):
        return len({_key(episode, step) for step in steps}) >= 10
    return len(np.unique([_row(episode, step)[:1024] for step in steps])) >= 12


def _digest(episode: Episode) -> bytes:
    digest = hashlib.sha256()
    for leaf in tree.leaves((episode.observations, episode.actions, episode.rewards)):
        digest.update(b"" if leaf is None else np.ascontiguousarray(leaf).ravel().data)
    return digest.digest()


def _key(episode: Episode, step: int) -> int:
    """Equal for equal observations."""
    return hash(b"".join([leaf[step].tobytes() for leaf in tree.leaves(episode.observations)]))


def _row(episode: Episode, step: int) -> Float[np.ndarray, " columns"]:
    leaves = tree.leaves(episode.observations)
    return np.concatenate([leaf[step].ravel() for leaf in leaves], dtype=float)


def _stride(episode: Episode, step: int) -> float:
    """How far an observation lies from the one before it."""
    return float(np.abs(_row(episode, step) - _row(episode, step - 1)).sum())


def _whole_numbers(episode: Episode) -> bool:
    return not any((_row(episode, step) % 1).any() for step in (0, len(episode) // 2, -1))
