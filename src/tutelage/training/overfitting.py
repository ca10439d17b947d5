"""Early stopping: a clone's policy stays as it was before its held-out loss began to rise."""

import math
from typing import Any

import numpy as np
from jaxtyping import Bool

from tutelage.nets.actor import Actor

TOLERANCE = 0.03
"""A later policy fits the data better, so it is preferred while its loss is so near the lowest."""

TWIN_TOLERANCE = 0.25
"""The rise that counts in a twin's loss, which is of fewer steps, and of another learner."""

SHORTEST_GAP = 25

STRETCHES, ONE_IN = 50, 5
"""Too few episodes to hold any out are cut into so many stretches, of which a twin sees most."""

TWIN_ROWS = range(100, 50_000)
"""With fewer steps a stretch shows nothing, and more are not passed over often enough to matter."""


def next_check(updates: int) -> int:
    """The first check after so many updates. Gaps grow, to between a sixteenth and an eighth."""
    gap = SHORTEST_GAP << max(0, (updates // SHORTEST_GAP).bit_length() - 4)
    return (updates // gap + 1) * gap


def stretches(rows: int) -> Bool[np.ndarray, " rows"]:
    """The rows that a twin never sees. Single rows would be given away by their neighbours."""
    return np.asarray(np.arange(rows) * STRETCHES // rows % ONE_IN == ONE_IN // 2)


class EarlyStopping:
    """Updates go on, so a loss that comes down again brings the latest policy back."""

    def __init__(self, actor: Actor, tolerance: float, measure: int) -> None:
        """`measure` stands for the data and the objective. Losses of another are no yardstick."""
        self._tolerance, self._measure = tolerance, measure
        self._actor, self._updates, self._lowest, self._risen = actor, 0, math.inf, False

    def check(self, actor: Actor, updates: int, loss: float) -> None:
        self._lowest = min(self._lowest, loss)
        self._risen = loss > self._lowest + self._tolerance * abs(self._lowest)
        if loss <= self._lowest + TOLERANCE * abs(self._lowest):
            self._actor, self._updates = actor, updates

    def choose(self, latest: Actor, updates: int) -> tuple[Actor, int]:
        """The policy to give, and the updates that made it."""
        return (self._actor, self._updates) if self._risen else (latest, updates)

    @property
    def state(self) -> dict[str, Any]:
        numbers = {"updates": self._updates, "lowest": self._lowest, "risen": self._risen}
        numbers["measure"] = self._measure
        return {"actor": self._actor} | {name: np.array(n) for name, n in numbers.items()}

    @state.setter
    def state(self, state: dict[str, Any]) -> None:
        if state["measure"] != self._measure:
            return
        self._actor, self._updates = state["actor"], int(state["updates"])
        self._lowest, self._risen = float(state["lowest"]), bool(state["risen"])
