"""The episodes of a continuous process, which remember the table that they came from."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
from jaxtyping import Bool

from tutelage.core.episode import Episode
from tutelage.data.process.formula import Formula, Words
from tutelage.data.rows import Unflagged


class Tags(Protocol):
    """All the columns of a table, in the order of its steps."""

    def of(self, formula: Formula) -> dict[str, Any]:
        """Those that a formula names, each as numbers or as Words. NaN is a bad cell."""

    def modes(self) -> dict[str, Words]:
        """Those that hold a few different words, or a few numbers under a name such as MODE."""


@dataclass(frozen=True)
class Origin:
    """What the stretches of one table share."""

    tags: Tags
    reward: Formula | None
    period: float | None
    """The seconds from one row to the next, if the table has times."""


@dataclass(frozen=True, eq=False, repr=False)
class Stretch(Unflagged):
    """The rows between two outages. Nothing has ended when it does."""

    origin: Origin | None = None
    first_row: int = 0

    @property
    def rows(self) -> slice:
        """Among the tags: one for each observation."""
        return slice(self.first_row, self.first_row + len(self) + self.has_final_observation)


def origin_of(episode: Episode) -> Origin | None:
    return episode.origin if isinstance(episode, Stretch) else None


def is_process(episodes: Iterable[Episode]) -> bool:
    return all(origin_of(episode) is not None for episode in episodes)


def holds(formula: Formula, columns: dict[str, Any], rows: int) -> Bool[np.ndarray, " rows"]:
    """It does not hold where a cell that it reads is bad, or past the last row."""
    formula.check_kinds(columns)
    following = {name: shifted(columns[name]) for name in formula.following}
    value = np.broadcast_to(formula(columns, following), rows)
    sound = np.isfinite(value) & (value != 0)
    for values in (*columns.values(), *following.values()):
        sound &= np.isfinite(numbers_of(values))
    return np.asarray(sound)


def numbers_of(column: Any) -> np.ndarray:
    return np.asarray(column.codes if isinstance(column, Words) else column)


def shifted(column: Any) -> Any:
    """Each row's following one."""
    values = np.append(numbers_of(column)[1:], np.nan)
    return Words(values, column.labels) if isinstance(column, Words) else values
