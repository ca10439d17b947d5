"""Which rows of a table belong to one episode, and in which order."""

from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Bool, Int, Shaped

from tutelage.core.errors import InputError
from tutelage.core.words import natural_order
from tutelage.data.formats.tables import cells
from tutelage.data.formats.tables.names import CLOCKS, words
from tutelage.data.formats.tables.roles import Roles, option
from tutelage.data.formats.tables.sheet import Sheet
from tutelage.data.formats.tables.times import times


class Order(NamedTuple):
    rows: Int[np.ndarray, " rows"]
    """The sheet's rows, episode after episode."""
    starts: Bool[np.ndarray, " rows"]
    """Which of them the columns of episodes and steps show to begin an episode."""
    warnings: list[str]


def find_order(sheet: Sheet, roles: Roles, flagged: Bool[np.ndarray, " rows"]) -> Order:
    """Rows that are in order stay so. Others are sorted by episode, and then by step."""
    rows, warnings = np.arange(sheet.rows), []
    steps, counter = _steps(sheet, roles["step"][0]) if "step" in roles else (None, False)
    if "episode" in roles or not sheet.ordered:
        ids = _ids(sheet, roles.get("episode", []))
        changes = ids[1:] != ids[:-1]
        if changes.sum() > ids.max() and steps is None:
            rows = np.argsort(ids, kind="stable")
            warnings.append(
                f"{sheet.name} has interleaved episodes and no column of steps or times, so each "
                "episode's rows are taken in the file's order. Check that no id is used twice."
            )
        elif steps is not None and (
            not sheet.ordered
            or changes.sum() > ids.max()
            or ((steps[1:] < steps[:-1]) & ~changes).any()
        ):
            rows = np.lexsort((steps, ids))
        changes = np.diff(ids[rows]) != 0
        if steps is not None:
            tied = (steps[rows][1:] == steps[rows][:-1]) & ~changes
            # A coarse clock may repeat itself, as long as the rows came in order.
            moved = not sheet.ordered or ((np.diff(rows) < 0) & ~changes).any()
            if tied.any() and (counter or moved):
                raise _repeated(sheet, roles, *rows[tied.argmax() :][:2])
    elif steps is not None:
        changes = _restarts(sheet, roles, steps, counter, flagged)
    else:
        changes = np.zeros(sheet.rows - 1, bool)
    if steps is not None and counter:
        gaps = np.where(changes | flagged[rows][:-1], 0, np.diff(steps[rows]))
        if 0 < (gaps > 1).sum() <= (gaps == 1).sum():
            before, after = rows[(gaps > 1).argmax() :][:2]
            warnings.append(
                f"{sheet.where(after)}: step {steps[after]} follows step {steps[before]}, and "
                f"{(gaps > 1).sum():,} such gap(s) are read as if no step were missing. Restore "
                "the rows, or give what follows a gap an episode of its own."
            )
    return Order(rows, np.concatenate([[True], changes]), warnings)


def _steps(sheet: Sheet, column: int) -> tuple[Shaped[np.ndarray, " rows"], bool]:
    """The steps or times, and whether they count steps."""
    (steps, empty), is_clock = times(sheet, column)
    if empty.any():
        raise sheet.fault(int(empty.argmax()), column, cells.EMPTY)
    if is_clock or words(sheet.headers[column]) in CLOCKS:
        return steps, False
    if (steps % 1).any() or float(np.abs(steps).max()) > 2**53:
        return steps, False
    return steps.astype(np.int64), True


def _ids(sheet: Sheet, columns: list[int]) -> Int[np.ndarray, " rows"]:
    """Episodes numbered from 0, in the natural order of their names."""
    ids = np.zeros(sheet.rows, np.int64)
    for column in columns:
        codes, names = cells.names(sheet, column)
        if (codes < 0).any():
            raise sheet.fault(int(codes.argmin()), column, cells.EMPTY)
        counted = all(name.isdecimal() and len(name) < 20 for name in names)
        keys: list[Any] = [(int(name) if counted else natural_order(name), name) for name in names]
        ranks = np.argsort(sorted(range(len(names)), key=keys.__getitem__))
        ids = ids * len(names) + ranks[codes]
        if column != columns[0]:
            ids = np.unique(ids, return_inverse=True)[1]
    return ids


def _restarts(
    sheet: Sheet, roles: Roles, steps: np.ndarray, counter: bool, flagged: np.ndarray
) -> Bool[np.ndarray, " rows-1"]:
    """With no column of episodes, one begins where the steps go back to their start."""
    falls: np.ndarray = steps[1:] < steps[:-1]
    if counter and (tied := (steps[1:] == steps[:-1]) & ~flagged[:-1]).any():
        raise _repeated(sheet, roles, tied.argmax(), tied.argmax() + 1)
    height = (steps - steps.min()).astype(np.float64)
    if (odd := falls & ~flagged[:-1] & (height[1:] > height[:-1] / 10)).any():
        raise InputError(
            f"{sheet.where(int(odd.argmax()) + 1)}: {sheet.headers[roles['step'][0]]!r} goes back, "
            "but not to its start, and no column tells the episodes apart. Sort the rows, name "
            f"such a column in the option `episode`, or keep the order with {option('step', [])}."
        )
    return falls


def _repeated(sheet: Sheet, roles: Roles, first: int | np.intp, second: int | np.intp) -> Exception:
    ids = ["NAME", *(sheet.headers[column] for column in roles.get("episode", []))]
    other = sheet.place(int(first)) if sheet.ordered else "another row"
    return InputError(
        f"{sheet.where(int(second))} has the same {sheet.headers[roles['step'][0]]!r} as "
        f"{other}, in the same episode. Delete one of the rows or, if another "
        f"column tells their episodes apart, name it: {option('episode', ids)}."
    )
