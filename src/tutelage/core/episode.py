"""An Episode: the unit in which behaviour is recorded, read and written."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from jaxtyping import Bool, Float, Shaped

from tutelage.core import tree
from tutelage.core.errors import InputError
from tutelage.core.tree import Tree
from tutelage.core.words import Where

FLOAT32_MAX = float(np.finfo(np.float32).max)


@dataclass(frozen=True, eq=False, repr=False)
class Episode:
    """T steps of one agent, with time along the first axis of every array.

    Structured observations and actions are dicts or tuples of arrays. Lists become arrays.
    """

    observations: Tree
    """T + 1 of them, or T where the final one was not kept."""
    actions: Tree = None
    """Action t was chosen at observation t. None where only the states were recorded."""
    rewards: Float[np.ndarray, " steps"] | None = None
    terminated: bool = False
    """The task itself ended, so nothing would have followed."""
    truncated: bool = False
    """A time limit or the end of the recording cut the episode short."""
    action_masks: Bool[np.ndarray, "observations choices"] | None = None
    """True for each allowed choice, all branches side by side; one row for each observation."""
    log_probs: Float[np.ndarray, " steps"] | None = None
    """The log-probability that the recorded behaviour gave each action."""
    _steps: int = field(init=False)

    def __post_init__(self) -> None:
        if steps := self._plain_steps():
            object.__setattr__(self, "_steps", steps)
        else:
            self._check_and_convert()

    def _plain_steps(self) -> int:
        """The length of a valid episode with nothing to convert, or else 0. Readers make such
        episodes by the ten thousand."""
        seen, done = self.observations, self.actions
        if not (_is_array(seen) and _is_array(done) and self.action_masks is None):
            return 0
        steps = len(done)
        for column in (self.rewards, self.log_probs):
            if column is not None and not (_is_array(column, "f") and column.shape == (steps,)):
                return 0
        flags = type(self.terminated) is type(self.truncated) is bool
        return steps if flags and 0 <= len(seen) - steps <= 1 else 0

    def _check_and_convert(self) -> None:
        def put(name: str, value: Any) -> None:
            object.__setattr__(self, name, value)

        put("observations", as_arrays(self.observations, "observations"))
        seen = count_rows(self.observations)
        if self.actions is not None:
            put("actions", as_arrays(self.actions, "actions"))
            steps = count_rows(self.actions, "actions")
        else:
            rewarded = self.rewards is not None and np.size(self.rewards) == seen
            steps = seen if rewarded else max(seen - 1, 0)
        put("_steps", steps)
        if steps == 0:
            raise InputError("An episode has no steps. Leave empty episodes out.")
        if seen not in (steps, steps + 1):
            raise InputError(
                f"An episode has {steps} actions and {seen} observations. It needs "
                f"{steps + 1} observations, or {steps} if the final one was not kept."
            )
        for name in ("rewards", "log_probs"):
            if (values := getattr(self, name)) is not None:
                column = as_column(values, steps, name)
                put(name, column if column.dtype.kind == "f" else column.astype(np.float64))
        for name in ("terminated", "truncated"):
            put(name, _as_flag(getattr(self, name), name))
        if self.action_masks is not None:
            put("action_masks", _as_masks(self.action_masks, steps, seen))

    def __len__(self) -> int:
        return self._steps

    def __repr__(self) -> str:
        end = "terminated" if self.terminated else "truncated" if self.truncated else "unfinished"
        return f"<Episode of {len(self)} steps, {end}>"

    @property
    def has_final_observation(self) -> bool:
        return len(tree.leaves(self.observations)[0]) > len(self)


def _is_array(values: Any, kinds: str = "biuf") -> bool:
    return type(values) is np.ndarray and values.ndim > 0 and values.dtype.kind in kinds


def as_arrays(values: Tree, name: str) -> Tree:
    """Make every leaf a numeric array with a time axis."""
    if _is_array(values):
        return values
    arrays = []
    for place, leaf in tree.walk(values):
        try:
            array = np.asarray(leaf)
        except ValueError:
            array = np.empty(0, object)
        if array.dtype.kind not in "biuf" or array.ndim == 0:
            raise InputError(
                f"{tree.label(name, place)} must be numbers, in one row of equal shape for each "
                "step. Give structured values as a dict or tuple of such arrays."
            )
        arrays.append(array)
    return tree.rebuild(values, arrays)


def count_rows(values: Tree, name: str = "observations") -> int:
    """The length that all leaves share."""
    if isinstance(values, np.ndarray):
        return len(values)
    counts = {tree.label(name, place): len(leaf) for place, leaf in tree.walk(values)}
    if len(set(counts.values())) != 1:
        raise InputError(f"All parts of the {name} need equally many rows, but have {counts}.")
    return next(iter(counts.values()))


def as_column(values: Any, rows: int, name: str) -> Shaped[np.ndarray, " rows"]:
    """One number a row, whether given as (N,) or (N, 1), so that nothing broadcasts to N × N."""
    array = as_arrays(list(values) if isinstance(values, tuple) else values, name)
    if not isinstance(array, np.ndarray) or array.shape not in ((rows,), (rows, 1)):
        raise InputError(
            f"{name} has shape {np.shape(array)}. It needs one number for each of {rows} steps."
        )
    return array.reshape(rows)


def is_finite(values: np.ndarray) -> bool:
    """Whether every number is finite, even as float32."""
    if values.dtype.kind != "f":
        return True
    if values.size < 10_000 and float(np.vdot(values, values)) < FLOAT32_MAX:
        return True  # The quickest check, below the size at which BLAS wakes its threads.
    if values.itemsize <= 4:
        return bool(np.isfinite(values).all())
    return float(values.min()) >= -FLOAT32_MAX and float(values.max()) <= FLOAT32_MAX


def check_finite(
    values: Tree,
    name: str,
    where: Where,
    remedy: str = "Correct the value or leave that episode out.",
) -> None:
    """Refuse NaN, infinity and what overflows float32."""
    for place, leaf in [((), values)] if isinstance(values, np.ndarray) else tree.walk(values):
        if leaf is None or is_finite(leaf):
            continue
        row, *column = np.argwhere(~(np.abs(leaf) <= np.float64(FLOAT32_MAX)))[0].tolist()
        at = f", column {', '.join(map(str, column))}" if column else ""
        raise InputError(
            f"{where(row)}: {tree.label(name, place)}{at} is {leaf[(row, *column)]}, which is not "
            f"a finite float32 number. {remedy}"
        )


def _as_flag(value: Any, name: str) -> bool:
    if isinstance(value, bool | np.bool_):
        return bool(value)
    flags = np.ravel(value)
    if flags.dtype.kind not in "biuf" or flags[:-1].any():
        raise InputError(
            f"An episode's `{name}` says how it ended: give True or False. "
            "For rows that span several episodes, use Dataset.from_arrays."
        )
    return bool(flags.any())


def _as_masks(values: Any, steps: int, seen: int) -> Bool[np.ndarray, "seen choices"]:
    masks = as_arrays(values, "action_masks")
    if not isinstance(masks, np.ndarray) or masks.ndim != 2 or len(masks) not in (steps, seen):
        raise InputError(
            f"action_masks needs the shape ({seen}, choices): a row for each observation, with "
            "the choices of all branches side by side."
        )
    final = np.ones((seen - len(masks), masks.shape[1]), bool)
    return np.concatenate([masks.astype(bool), final])
