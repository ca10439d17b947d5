"""From a sheet whose columns have their roles to steps in order, and from those to Episodes.

A row holds an observation, the action that was chosen for it, and the reward of that action. An
episode's final observation may stand in a last row of its own, with no action or reward. It may
also stand in the columns of next observations, which can be empty in all other rows.

An episode ends at either flag, where its id changes, and where a next observation is not the
following row's. Without ids, it also ends where the steps start again. An end with no flag is a
truncation. No episode continues into another file, so a folder may hold a file for each.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from jaxtyping import Bool, Float

from tutelage.core import tree
from tutelage.core.episode import Episode
from tutelage.core.errors import InputError
from tutelage.core.tree import Tree
from tutelage.data.formats.common.end_flags import end_flags
from tutelage.data.formats.tables import cells
from tutelage.data.formats.tables.actions import read_actions
from tutelage.data.formats.tables.cells import EMPTY, Values
from tutelage.data.formats.tables.order import Cutting, find_order, of_next, of_previous
from tutelage.data.formats.tables.picture_paths import read_observations
from tutelage.data.formats.tables.roles import Roles, option
from tutelage.data.formats.tables.sheet import BadRow, Sheet
from tutelage.data.process.stretch import Origin, Stretch
from tutelage.data.rows import BrokenOff, Unflagged, chain_breaks, row_shapes

FLAGS = ("terminated", "truncated", "done")


@dataclass
class Steps:
    """The rows of one table, episode after episode."""

    name: str
    observations: Tree
    actions: Tree
    labels: Sequence[str] | None
    rewards: Float[np.ndarray, " rows"] | None
    next_observations: Tree
    spans: list[tuple[int, int, bool, bool, bool, bool, bool, bool]]
    """For each episode: its first and last row; whether that holds only a final observation,
    or has a next one; and whether it has rewards, is terminated, is truncated, or broke off."""
    warnings: list[str]
    origin: Origin | None = None
    """Of a continuous process."""

    def episodes(self) -> Iterator[Episode]:
        for first, last, final, followed, rewarded, terminated, truncated, broken in self.spans:
            seen = tree.take(self.observations, slice(first, last + 1))
            if final and first == last:
                continue  # A gap parts it from its episode.
            if followed:
                after = tree.take(self.next_observations, slice(last, last + 1))
                seen = tree.concatenate([seen, after])
            elif first == last and self.actions is None and not rewarded:
                continue  # A lone state is no step.
            steps = slice(first, last + 1 - final)
            actions = None if self.actions is None else tree.take(self.actions, steps)
            rewards = self.rewards[steps] if self.rewards is not None and rewarded else None
            if self.origin is not None and not terminated:
                yield Stretch(seen, actions, rewards, False, True, None, None, self.origin, first)
                continue
            kind = Episode if terminated or truncated else BrokenOff if broken else Unflagged
            yield kind(seen, actions, rewards, terminated, truncated or not terminated)


def read_steps(sheet: Sheet, roles: Roles, labels: Sequence[str] | None, cutting: Cutting) -> Steps:
    values, labels = _values(sheet, roles, labels)
    flags = {flag: values.pop(flag) for flag in FLAGS if flag in values}
    ended = end_flags(flags, sheet.rows, sheet.where, **{flag: flag for flag in FLAGS})
    rows, starts, gaps, warnings = find_order(sheet, roles, ended[0] | ended[1], cutting)
    if (np.diff(rows) != 1).any():
        values = {role: Values(*tree.take(tuple(v), rows)) for role, v in values.items()}
    terminated, truncated = ended[0][rows], ended[1][rows]
    nothing = Values(None, np.ones(sheet.rows, bool))
    seen, actions, rewards, after = (
        values.get(role, nothing)
        for role in ("observations", "actions", "reward", "next_observations")
    )

    def refuse(wrong: Bool[np.ndarray, " rows"], role: str, problem: str = EMPTY) -> None:
        if wrong.any():
            raise sheet.fault(int(rows[wrong].min()), roles[role][0], problem)

    def warn(places: Bool[np.ndarray, " rows"], text: str) -> None:
        if places.any():
            place = sheet.where(int(rows[places.argmax()]))
            warnings.append(f"{place}: {text.format(f'{places.sum():,}')}")

    refuse(seen.empty, "observations")
    final = np.zeros(sheet.rows, bool)
    if "actions" in roles:
        final = actions.empty
    elif "reward" in roles:
        final = rewards.empty & ~of_previous(rewards.empty, True) & ~starts
    flagged = (terminated | truncated) & ~of_next(final & ~starts, False)
    ends = of_next(starts) | flagged
    if "episode" in roles:
        warn(
            flagged & ~of_next(starts),
            "a flag ends the episode here, although more rows have its id. It is split there, "
            "{} time(s) in all. Set the flags on an episode's last row alone.",
        )
    elif "step" not in roles and "reward" in roles and roles.keys().isdisjoint(FLAGS):
        ends |= final & rewards.empty  # Nothing else could mark the ends.
    breaks = np.zeros(sheet.rows, bool)
    if not after.empty.all():
        _check_alike(sheet, seen.arrays, after.arrays)
        breaks = np.append(chain_breaks(seen.arrays, after.arrays), False) & ~after.empty & ~ends
        if "episode" in roles:
            warn(
                breaks,
                "the next observation is not the following row's. The episode is split there, "
                "{} time(s) in all. Check that no rows are missing and that the columns match.",
            )
        ends |= breaks
    if "actions" in roles:
        refuse(
            final & of_previous(ends, True),
            "actions",
            "the cell is empty, in an episode's first row. Each row needs the action that "
            "was chosen for its observation. If each action led to the observation beside it "
            "instead, move the actions up a row.",
        )
        earned = final & (rewards.arrays != 0) if "reward" in roles else np.zeros_like(final)
        refuse(final & ~ends, "actions")
        refuse(
            earned,
            "actions",
            "the cell is empty, but the row has a reward. Fill it in or, if the row holds only "
            "a final observation, put each reward in the row of the action that earned it.",
        )
    if gaps.any():
        gaps &= ~ends & after.empty  # A next observation that agrees shows that none is missing.
        warn(
            of_previous(gaps),
            "a gap in the steps or times shows that this is not the following step. The episode "
            "is cut there, {} time(s) in all. If no steps are missing, pass "
            f"{option('max_gap', 'none')}.",
        )
        ends, breaks = ends | gaps, breaks | gaps
    lasts = np.flatnonzero(ends)
    firsts = np.append(0, lasts[:-1] + 1)
    rewarded = np.logical_or.reduceat(~rewards.empty & ~final, firsts)
    expected = np.repeat(rewarded, lasts - firsts + 1)
    refuse(rewards.empty & expected & ~(final & ends), "reward")
    if rewarded.any():
        warn(
            of_previous(ends, True) & ~expected & ~final,
            "this episode has no rewards. They are missing from {} episode(s). Fill them in.",
        )
    if len(lasts) == 1 and roles.keys().isdisjoint((*FLAGS, "episode", "step")) and after.empty[0]:
        warnings.append(one_episode(sheet.name))
    closing = lasts - final[lasts]
    facts = (
        *(firsts, lasts, final[lasts], ~after.empty[lasts] & ~final[lasts], rewarded),
        *(flag[lasts] | flag[closing] for flag in (terminated, truncated)),
        breaks[lasts],
    )
    return Steps(
        sheet.name,
        seen.arrays,
        actions.arrays,
        labels,
        None if rewards.arrays is None else rewards.arrays.astype(np.float64, copy=False),
        None if after.empty.all() else after.arrays,
        list(zip(*(fact.tolist() for fact in facts), strict=True)),
        warnings,
    )


def one_episode(name: str) -> str:
    return (
        f"{name} has no column of episodes, steps or end flags, so it is taken for one episode. "
        f"If it holds several, name such a column, as in {option('episode', 'NAME')}."
    )


def _values(
    sheet: Sheet, roles: Roles, labels: Sequence[str] | None
) -> tuple[dict[str, Any], Sequence[str] | None]:
    """Of several bad cells, the one nearest to the top is reported."""
    values: dict[str, Any] = {}
    faults = []
    for role, columns in roles.items():
        try:
            if role == "actions":
                values[role], labels = read_actions(sheet, columns, labels)
            elif role.endswith("observations"):
                values[role] = read_observations(sheet, columns, role)
            elif role == "reward":
                values[role] = cells.scalars(sheet, columns[0])
            elif role in FLAGS:
                values[role] = cells.flags(sheet, columns[0])
        except BadRow as fault:
            faults.append(fault)
    if faults:
        raise min(faults, key=lambda fault: fault.row)
    return values, labels if "actions" in roles else None


def _check_alike(sheet: Sheet, seen: Tree, after: Tree) -> None:
    mine, theirs = row_shapes(after), row_shapes(seen)
    if mine != theirs:
        raise InputError(
            f"{sheet.name} has next observations of the shape {mine}, but observations of "
            f"{theirs}. Name the same parts of both, or pass {option('next_observations', [])}."
        )
