"""Choosing episodes by number, return or length, and steps by thinning."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np
from jaxtyping import Bool

from tutelage.core.episode import Episode
from tutelage.core.errors import InputError
from tutelage.core.fields import Count
from tutelage.core.words import counted
from tutelage.data.checks.repair import piece


@dataclass(frozen=True)
class Choice:
    """Each method adds what it did to `changes`. All limits are inclusive."""

    keep: Any = None
    drop: Any = None
    min_return: float | None = None
    max_return: float | None = None
    min_length: Count | None = None
    max_length: Count | None = None
    thin: Count = 1

    def by_number(self, episodes: Sequence[Episode], changes: list[str]) -> list[Episode]:
        kept = np.ones(len(episodes), bool)
        if self.keep is not None:
            kept &= _numbered(self.keep, len(episodes), "--keep")
        if self.drop is not None:
            kept &= ~_numbered(self.drop, len(episodes), "--drop")
        return _kept(episodes, kept, "number", "Check --keep and --drop.", changes)

    def by_size(self, episodes: Sequence[Episode], changes: list[str]) -> list[Episode]:
        if (self.min_return, self.max_return) != (None, None):
            sums = [e.rewards.sum(dtype=np.float64) for e in episodes if e.rewards is not None]
            if len(sums) < len(episodes):
                raise InputError(
                    f"Rewards are missing from {counted(len(episodes) - len(sums), 'episode')}, so "
                    "there is no return to choose by. Leave --min-return and --max-return out."
                )
            episodes = _within(episodes, sums, self.min_return, self.max_return, "return", changes)
        lengths = list(map(len, episodes))
        return _within(episodes, lengths, self.min_length, self.max_length, "length", changes)

    def thinned(self, episodes: Sequence[Episode], changes: list[str]) -> list[Episode]:
        """Each step that is kept becomes an episode, so that it keeps its own next observation."""
        if self.thin == 1:
            return list(episodes)
        steps = [piece(e, n, n + 1) for e in episodes for n in range(0, len(e), self.thin)]
        changes.append(f"Kept one step in {self.thin:,}, each as an episode of its own.")
        return steps


def _numbered(numbers: Any, episodes: int, flag: str) -> Bool[np.ndarray, " episodes"]:
    """From text such as "0-9,15", a number, or several."""
    chosen = np.zeros(episodes, bool)
    if isinstance(numbers, str):
        numbers = numbers.split(",")
    for item in numbers if isinstance(numbers, Iterable) else [numbers]:
        text = str(item) if isinstance(item, str | Integral) else ""
        match = re.fullmatch(r"\s*([0-9]{1,18})\s*(?:-\s*([0-9]{1,18})\s*)?", text)
        if match is None or (first := int(match[1])) > (last := int(match[2] or match[1])):
            raise InputError(
                f"{flag} holds {item!r}. Give numbers of episodes and rising ranges, as in 0-9,15."
            )
        if last >= episodes:
            raise InputError(
                f"{flag} names episode {last}, but they count from 0 to {episodes - 1}. Check it."
            )
        chosen[first : last + 1] = True
    return chosen


def _within(
    episodes: Sequence[Episode],
    values: Sequence[Any],
    least: float | None,
    most: float | None,
    name: str,
    changes: list[str],
) -> list[Episode]:
    if least is None and most is None:
        return list(episodes)
    clipped = np.clip(values, least, most)
    crossed = least is not None and most is not None and least > most
    # Ten rewards of 0.1 in float32 make a return of 1.
    kept = np.isclose(clipped, values, rtol=1e-7 * (name == "return"), atol=0) & (not crossed)
    remedy = (
        f"Their {name}s span {min(values):.6g} to {max(values):.6g}: check --min-{name} and "
        f"--max-{name}."
    )
    return _kept(episodes, kept, name, remedy, changes)


def _kept(
    episodes: Sequence[Episode],
    kept: Bool[np.ndarray, " episodes"],
    by: str,
    remedy: str,
    changes: list[str],
) -> list[Episode]:
    if not kept.any():
        raise InputError(f"No episode would be left to write. {remedy}")
    if not kept.all():
        changes.append(f"Dropped {counted(int((~kept).sum()), 'episode')} by {by}.")
    return [episode for episode, keep in zip(episodes, kept, strict=True) if keep]
