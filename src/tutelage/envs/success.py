"""Reading whether a step was a success from its info.

An episode is a success if `info["is_success"]` or `info["success"]` is true at any of its steps.
The info of a reset does not count. If `env.success_key` names a key, only that one is read.

- A flag is a bool, 0 or 1, or an array of one such value. Any other value is an error under
  `env.success_key`, and is ignored with a note under the two usual keys.
- The key may appear only at an episode's end, or only when it is true. Once it has appeared, an
  episode without it is a failure.
- If no flag ever appears, `success_rate` is None, nothing about success is logged, and returns rank
  the policies. If `env.success_key` is set, a warning at the end lists the keys that the infos had.
- A vector environment gives one flag for each copy, in `final_info` if it resets within a step.
  With many agents, the flag is in each agent's own info. An environment in JAX gives it in
  `transition_info`.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
from jaxtyping import Bool, Int8

from tutelage.core.errors import InputError
from tutelage.envs.contract import as_numbers, brief
from tutelage.envs.notices import Notices

USUAL_KEYS = ("is_success", "success")

NO_FLAG, FAILURE, SUCCESS = -1, 0, 1
"""What a step says about success. The highest of an episode's steps holds for the episode."""

MOST_KEYS_SHOWN = 30


def succeeded(flag: int) -> bool | None:
    return None if flag == NO_FLAG else bool(flag == SUCCESS)


def no_flags(count: int) -> Int8[np.ndarray, " envs"]:
    return np.full(count, NO_FLAG, np.int8)


class SuccessReader:
    """Reads the `key` that the user has named, or else both of the usual ones.

    A value that is no flag is an error under a named key. Under a usual one it is passed over,
    since the environment may mean something else by the word.
    """

    def __init__(self, key: str | None, name: str, notices: Notices) -> None:
        self._named, self._name, self._notices = key, name, notices
        self.keys = USUAL_KEYS if key is None else (key,)

    def read(self, info: Mapping[Any, Any]) -> int:
        """The flag of one step of one environment or agent."""
        if self._named is not None:
            self._notices.saw_info(info)
        flag = NO_FLAG
        for key in self.keys:
            if key in info:
                flag = max(flag, self._flag(key, info[key]))
        return flag

    def read_rows(
        self, info: Mapping[Any, Any], wanted: Bool[np.ndarray, " envs"]
    ) -> Int8[np.ndarray, " envs"] | None:
        """The flags of the `wanted` copies of a vector environment; None if there is no key."""
        self.look_at(info)
        flags = None
        for key in self.keys:
            if info.get(key) is not None:
                # Beside each key, `_key` says which copies gave it.
                given = wanted & np.asarray(info.get(f"_{key}", True), bool)
                flags = highest(flags, self._column(key, info[key], given))
        return flags

    def look_at(self, info: Mapping[Any, Any]) -> None:
        """Keep its keys, for the message about a named key that never appears."""
        if self._named is not None:
            self._notices.saw_info(info)

    def refuse(self, key: str, value: Any) -> None:
        """Deal with a value that is no flag."""
        if self._named is not None:
            shown = repr(value) if isinstance(value, int | float) else brief(value)
            raise InputError(
                f"its info[{key!r}] is {shown}, but env.success_key must name a flag. Let it be "
                "true or false, or 1 or 0, or name another key."
            )
        self._notices.note(
            f"{self._name} gives values of info[{key!r}] that are neither true nor false, and "
            "those do not count as successes. If another key holds the flag, name it in "
            "env.success_key."
        )

    def _flag(self, key: str, value: Any) -> int:
        if value is None:
            return NO_FLAG
        if not isinstance(value, int | float):
            numbers = as_numbers(value)
            value = numbers.item() if numbers is not None and numbers.size == 1 else value
        if isinstance(value, int | float) and value in (0, 1):
            return int(value)
        self.refuse(key, value)
        return NO_FLAG

    def _column(
        self, key: str, values: Any, given: Bool[np.ndarray, " envs"]
    ) -> Int8[np.ndarray, " envs"]:
        flags, numbers = no_flags(len(given)), as_numbers(values)
        if numbers is not None and numbers.size == len(given):
            numbers = numbers.reshape(len(given))
            valid = given & ((numbers == 0) | (numbers == 1))
            flags[valid] = numbers[valid]
            if (faulty := given & ~valid).any():
                self.refuse(key, numbers[faulty][0].item())
        elif _has_rows(values, len(given)):
            for row in np.flatnonzero(given):
                flags[row] = self._flag(key, values[row])
        elif given.any():
            self.refuse(key, values)
        return flags


def highest(
    these: Int8[np.ndarray, " envs"] | None, those: Int8[np.ndarray, " envs"] | None
) -> Int8[np.ndarray, " envs"] | None:
    if these is None or those is None:
        return those if these is None else these
    return np.asarray(np.maximum(these, those))


def warn_if_missing(key: str | None, name: str, notices: Notices) -> None:
    """For when the work is done, since an environment may give the key only on success."""
    if key is None or notices.info_keys is None or key in notices.info_keys:
        return
    keys = sorted(each for each in notices.info_keys if isinstance(each, str))
    keys = [repr(each) for each in keys if not (each.startswith("_") and each[1:] in keys)]
    more = len(keys) - MOST_KEYS_SHOWN
    listed = ", ".join(keys[:MOST_KEYS_SHOWN]) + (f" and {more} more" if more > 0 else "")
    had = f"Its info had the keys {listed}." if keys else "Its info was always empty."
    notices.warn(
        f"env.success_key is {key!r}, but no step of {name} gave that key, so there is no success "
        f"rate. {had} Correct env.success_key, unless that key is given only on success and no "
        "episode succeeded."
    )


def _has_rows(values: Any, count: int) -> bool:
    if isinstance(values, np.ndarray):
        return values.ndim > 0 and len(values) == count
    return isinstance(values, list | tuple) and len(values) == count
