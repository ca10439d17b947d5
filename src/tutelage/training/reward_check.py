"""Noticing demonstrations whose rewards are not the environment's.

Few simulators can be put into a recorded state, so recorded steps are compared with collected ones
that are like them.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float

from tutelage.core import tree
from tutelage.core.batch import Batch

ROWS = 1000
"""How many collected steps each comparison takes, and how many recorded ones at most."""

COLUMNS = 256
"""The most numbers of one leaf, such as an image, that are compared."""

NEAR = 0.5
"""Steps are alike within this share of the usual distance between two collected ones."""

FEWEST_PAIRS, FEWEST_RARE = 20, 5

MOST, CONTRAST, NEGLIGIBLE = 0.75, 5.0, 0.05
"""Rewards differ if this share of the pairs is so many times further apart than is usual, and by
this share of their size."""

NEGLIGIBLE_IF_RARE = 0.5
"""A sparse reward may shrink with a time that no observation shows."""


class Steps(NamedTuple):
    features: Float[np.ndarray, "rows numbers"]
    rewards: Float[np.ndarray, " rows"]

    @classmethod
    def of(cls, rows: Batch, which: np.ndarray) -> "Steps":
        parts = [
            *tree.leaves(rows.obs),
            *rows.action,
            *([] if rows.next_obs is None else tree.leaves(rows.next_obs)),
        ]
        flat = [part.reshape(len(part), part[0].size) for part in parts]
        thinned = [part[which, :: part.shape[1] // COLUMNS + 1] for part in flat]
        return cls(np.hstack(thinned, dtype=float), rows.reward[which].astype(float))


def differing_rewards(
    shown: Steps, collected: Steps
) -> tuple[Float[np.ndarray, " pairs"], Float[np.ndarray, " pairs"]] | None:
    """The rewards of recorded steps and of the nearest collected ones, if most differ by far more
    than those of two collected steps that are as far apart. None also if too few are alike."""
    both = np.vstack([shown.features, collected.features])
    theirs, ours = np.split((both - both.mean(0)) / (both.std(0) + 1e-6), [len(shown.rewards)])
    across, within = _distances(theirs, ours), _distances(ours, ours)
    near = np.flatnonzero(across.min(axis=1) <= NEAR * np.median(within))
    if len(near) < FEWEST_PAIRS:
        return None
    like = across[near].argmin(axis=1)
    np.fill_diagonal(within, np.inf)
    control = np.abs(within[like] - across[near, like, None]).argmin(axis=1)

    # A demonstrator may be steadily better than its neighbours, so the reward's slope is taken out.
    centred = ours - ours.mean(axis=0)
    ridge = centred.T @ centred + 1e-3 * len(ours) * np.eye(ours.shape[1])
    slope = np.linalg.solve(ridge, centred.T @ collected.rewards)

    def gaps(features: np.ndarray, rewards: np.ndarray) -> Float[np.ndarray, " pairs"]:
        plain = rewards - collected.rewards[like]
        sloped = plain - (features - ours[like]) @ slope
        smaller: np.ndarray = np.minimum(abs(plain), abs(sloped))
        return smaller

    found = gaps(theirs[near], shown.rewards[near])
    usual = gaps(ours[control], collected.rewards[control])
    recorded, given = shown.rewards[near], collected.rewards[like]
    # Where only the recording has a reward, the policy may just have fallen short of it. And a
    # rare reward is compared apart, or it would be outvoted.
    commonest = np.median(collected.rewards)
    fell_short = (given == commonest) & (recorded > given) & (commonest in shown.rewards)
    rare = (recorded != np.median(shown.rewards)) & (given != commonest)
    # Where each side knows the other's value, the two steps lie across the edge of a goal.
    at_an_edge = np.isin(recorded, collected.rewards) & np.isin(given, shown.rewards)
    found[at_an_edge] = 0
    for pairs, negligible in ((~fell_short, NEGLIGIBLE), (rare, NEGLIGIBLE_IF_RARE)):
        if pairs.sum() < FEWEST_RARE:
            continue
        tolerance = (
            CONTRAST * np.median(usual[pairs])
            + negligible * np.maximum(abs(recorded), abs(given))[pairs]
        )
        if np.mean(found[pairs] > tolerance) > MOST:
            return recorded[pairs], given[pairs]
    return None


def _distances(
    these: Float[np.ndarray, "a numbers"], those: Float[np.ndarray, "b numbers"]
) -> Float[np.ndarray, "a b"]:
    squares = (these**2).sum(1)[:, None] + (those**2).sum(1) - 2 * these @ those.T
    distances: np.ndarray = np.sqrt(squares.clip(0))
    return distances


class RewardCheck:
    """It compares after the first steps, and whenever their number has doubled, since a poor policy
    may take long to do anything that the demonstrator did. Once they differ, that stands."""

    def __init__(self, shown: Batch, warn: Callable[[str], None]) -> None:
        rows = np.random.default_rng(0).permutation(len(shown.reward))[:ROWS]
        self._shown, self._warn = Steps.of(shown, rows), warn
        self._paired = shown.next_obs is not None
        self._collected: list[Steps] = []
        self._due, self._count = ROWS, 0
        self.differs, self.scale = False, 1.0
        """What brings the environment's rewards to the size of the recorded ones, by which their
        weight was chosen. It is a power of ten."""

    def watch(self, rows: Batch, real: Bool[np.ndarray, " rows"], steps: int) -> None:
        if self.differs or steps <= self._due - ROWS or not real.any():
            return
        rows = rows if self._paired else rows._replace(next_obs=None)
        self._collected.append(Steps.of(rows, np.flatnonzero(real)[:ROWS]))
        self._count += len(self._collected[-1].rewards)
        if self._count < ROWS:
            return
        collected = Steps(*map(np.concatenate, zip(*self._collected, strict=True)))
        self._collected, self._count, self._due = [], 0, 2 * steps
        if (found := differing_rewards(self._shown, collected)) is None:
            return
        (theirs, ours), self.differs = found, True
        # An offset is no change of units, so sizes are compared only if either side stands still.
        sizes = np.std(found, axis=1) if theirs.std() and ours.std() else np.abs(found).mean(axis=1)
        self.scale = 10.0 ** round(np.log10(sizes[0] / sizes[1])) if sizes.all() else 1.0
        scaled = f" To match their size, its rewards are multiplied by {self.scale:g} in training."
        self._warn(
            "The demonstrations' rewards are not the environment's: on similar steps, they "
            f"average {theirs.mean():.3g} where it gives {ours.mean():.3g}."
            f"{scaled * (self.scale != 1)} Their actions still count, but from here on critics and "
            "the tether ignore their rewards. To use those too, record them in this environment."
        )

    @property
    def state(self) -> Float[np.ndarray, " 3"]:
        return np.array([self._due, self.differs, self.scale], float)

    @state.setter
    def state(self, state: Float[np.ndarray, " 3"]) -> None:
        self._due, self.differs, self.scale = int(state[0]), bool(state[1]), float(state[2])
