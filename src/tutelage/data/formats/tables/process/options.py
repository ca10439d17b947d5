"""The reader's options for a continuous process."""

import math
import re
from collections.abc import Mapping
from typing import Any, NamedTuple

from tutelage.core.errors import InputError, suggest
from tutelage.data.process.formula import Formula

MISSING = ("refuse", "hold", "split")

_SECONDS = {"ms": 1e-3, "": 1, "s": 1, "sec": 1, "m": 60, "min": 60, "h": 3600, "d": 86400}


class ProcessOptions(NamedTuple):
    reward: Formula | None = None
    where: Formula | None = None
    missing: str | None = None
    period: float | None = None
    tag: str | None = None
    value: str | None = None
    period_has_unit: bool = False

    @classmethod
    def of(cls, options: Mapping[str, Any]) -> "ProcessOptions":
        reward, where = (
            None if options.get(name) is None else Formula(options[name], f"The option `{name}`")
            for name in ("reward_formula", "where")
        )
        if reward is not None and options.get("reward"):
            raise InputError("The options `reward` and `reward_formula` are both given. Keep one.")
        if (missing := options.get("missing")) not in (None, *MISSING):
            raise InputError(f"The option `missing` is {missing!r}. {suggest(missing, MISSING)}")
        tag, value = (options.get(name) and str(options[name]) for name in ("tag", "value"))
        period = options.get("period")
        has_unit = isinstance(period, str) and period.strip()[-1:].isalpha()
        return cls(reward, where, missing, _period(period), tag, value, has_unit)

    @property
    def is_given(self) -> bool:
        return self != ProcessOptions()


def _period(given: object) -> float | None:
    if given is None:
        return None
    found = re.fullmatch(r"(\d*\.?\d+(?:e-?\d+)?) ?([a-z]*)", str(given).strip().lower())
    if not found or not 0 < (seconds := float(found[1]) * _SECONDS.get(found[2], 0)) < math.inf:
        raise InputError(
            f"The option `period` is {given!r}. Give the time from one step to the next, such as "
            "60, 10s, 1min or 1h."
        )
    return seconds
