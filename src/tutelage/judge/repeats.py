"""Noticing that episodes repeat, as they do in an environment that ignores its seed.

An environment may ignore its seed and go through days or routes one after another, so that every
copy starts at the first. An evaluation suspects that if copies with different seeds run the same
episode, or if they all start with a number that is different in a later episode. It may reset one
copy once more to find out. That evaluation and all later ones then run in one fresh copy, so
`evaluation.envs` and `evaluation.workers` do not change the result.

If the scenario does not show in the first observation and the steps are noisy, it cannot be told
from chance, so set `evaluation.envs=1`. A run that has only one copy in all never makes it again,
since it may be a robot. Its evaluations go on through the scenarios, and it says that they start
differently.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float

CONVINCING = 5
"""So many episodes in a row must repeat earlier ones, for that not to be taken for chance."""


class Trace(NamedTuple):
    """Enough of an episode to know it again. Observations are checksums."""

    start: int
    end: int
    total_reward: float
    length: int
    best_reward: float
    success: bool | None
    """None if none of its steps had a success flag."""


def distinct(traces: Sequence[Trace]) -> int:
    """After how many episodes they all come round again; their number if they do not."""
    period = len(set(traces))
    cycles = all(this == that for this, that in zip(traces, traces[period:], strict=False))
    convincing = period == 1 or len(traces) - period >= CONVINCING
    return period if cycles and convincing else len(traces)


def all_alike(values: Sequence[object]) -> bool:
    return len(values) > 1 and len(set(values)) == 1


def moved_on(first: Float[np.ndarray, "copies size"], later: Float[np.ndarray, " size"]) -> bool:
    """Whether a number that every copy started with, whatever its seed, is another later on."""
    return bool((shared(first) & (later != first[0])).any())


def shared(first: Float[np.ndarray, "copies size"]) -> Bool[np.ndarray, " size"]:
    return np.asarray((first == first[0]).all(axis=0))


def described(name: str, episodes: int, count: int) -> str:
    if count == 1:
        return (
            f"All {episodes} episodes in {name} had the same start, end and return. They count "
            "as one, which has no interval."
        )
    return (
        f"{name} came back to the same episodes after {count} of the {episodes}. The mean and its "
        f"interval count each of the {count} once."
    )
