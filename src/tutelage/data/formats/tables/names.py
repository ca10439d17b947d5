"""What the names of a table's columns mean.

Columns with these names, their plurals and similar spellings are found by themselves. Case, spaces
and punctuation do not matter, so `obs_0`, `Obs 0`, `obs[0]` and `obs.0` are one name.

| Option | Usual names |
|---|---|
| `observations` | `obs`, `observation`, `state`; also numbered or with a part, as in `obs_angle` |
| `actions` | `action`, `act`; also numbered or with a part |
| `next_observations` | `next_obs`, `new_obs`, `final_obs`, `next_state` |
| `reward` | `reward`, `rew` |
| `episode` | `episode`, `episode_id`, `ep`, `trajectory` |
| `step` | `step`, `t`, `frame`, `time`, `timestamp` |
| `terminated` | `terminated`, `terminal` |
| `truncated` | `truncated`, `timeout` |
| `done` | `done` |

For any other column, give the option a name, a pattern such as `joint_*`, or a list of them. `[]`
says that there is no such column. A number from 0 names a column by its place, which is how to read
a table with no header: `observations=[0, 1], actions=2`.

Numbered columns are ordered by their numbers, and others by their place in the file or in your
list. `obs_0_0` to `obs_1_2` make a matrix. `obs_speed`, `observation.speed` and `speed (m/s)` are
all [named](#named-columns) `speed`, and units are not converted.
"""

import fnmatch
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import lru_cache
from typing import NamedTuple, TypeAlias

from tutelage.core.words import natural_order

Patterns: TypeAlias = Mapping[str, Sequence[str]]
"""For each role that the user spoke of, the names and globs of its columns."""

_SEEN = ("observation", "observations", "obs", "ob", "state", "states")
_NEXT = "next_{0} {0}_next new_{0} final_{0} terminal_{0}"
CLOCKS = ("time", "timestamp", "time_stamp", "datetime", "date_time", "time_s", "time_ms", "date")
SPELLINGS = {
    "next_observations": tuple(name for seen in _SEEN for name in _NEXT.format(seen).split()),
    "observations": _SEEN,
    "actions": ("action", "actions", "act", "acts"),
    "reward": ("reward", "rewards", "rew", "rews", "next_reward"),
    "episode": tuple(
        stem + ending
        for stem in ("episode", "ep", "eps", "trajectory", "traj", "rollout")
        for ending in ("", "_id", "_index", "_idx", "_number", "_num", "_no", "_nr", "s", "_ids")
    ),
    "step": (
        *("step", "steps", "step_id", "step_index", "step_idx", "step_number", "step_num"),
        *("step_no", "episode_step", "timestep", "time_step", "frame", "frame_index", "t", *CLOCKS),
    ),
    "terminated": (
        *("terminated", "terminateds", "terminal", "terminals", "termination", "terminations"),
        *("is_terminated", "is_terminal", "term"),
    ),
    "truncated": (
        *("truncated", "truncateds", "truncation", "truncations", "timeout", "timeouts"),
        *("time_out", "is_truncated", "trunc", "time_limit_truncated"),
    ),
    "done": ("done", "dones", "is_done", "is_last", "next_done", "episode_end"),
}
"""For each role, its usual names, of which an earlier one wins."""

UDACITY = ("center", "left", "right", "steering", "throttle", "brake", "speed")
"""The columns of driving_log.csv, which Udacity's simulator writes with no header."""

DRIVING_LOGS: dict[tuple[str, ...], Patterns] = {
    UDACITY: {"observations": ["center"], "actions": ["steering", "throttle", "brake"]},
    ("cam/image_array", "user/angle", "user/throttle"): {
        "observations": ["cam/image_array"],
        "actions": ["user/angle", "user/throttle"],
    },
}
"""The columns by which the logs of Udacity and of Donkey Car are known, and their roles."""

VECTORS = ("next_observations", "observations", "actions")

_WHOLE = {
    spelling.replace("_", ""): (role, rank)
    for role, spellings in SPELLINGS.items()
    for rank, spelling in enumerate(spellings)
}
_NOT_A_PART = re.compile(r"(log_?)?(p|probs?|probability|logits?)(_\d+)?$|(mask|label|dist_in)s?")


class Meaning(NamedTuple):
    role: str
    rank: int
    part: str
    """What follows the role's name: `3` in `obs[3]`, `angle` in `obs_angle`, or nothing."""

    @property
    def numbered(self) -> bool:
        return self.part.replace("_", "").isdecimal()


def words(header: str) -> str:
    """`nextObs[0]`, ` Next obs 0 (m)` and `NEXT_OBS.0` are all `next_obs_0`."""
    text = _without_unit(header)
    return "_".join(re.findall(r"\d+|[^\W\d_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", text))).lower()


def _without_unit(header: str) -> str:
    return re.sub(r"(?<=[\w\]])\s?[(\[][^\d()\[\]'\"][^()\[\]]*[)\]]$", _unit, header.strip()[:200])


def _unit(match: re.Match[str]) -> str:
    """`obs[x]` is a part, where `obs_0 [m]` and `time (s)` give units."""
    return match[0] if match[0].startswith("[") else ""


@lru_cache(maxsize=2**16)
def meaning(header: str) -> Meaning | None:
    parts = words(header).split("_")
    if whole := _WHOLE.get("".join(parts)):
        return Meaning(*whole, "")
    for length in (2, 1):
        found, part = _WHOLE.get("".join(parts[:length])), "_".join(parts[length:])
        if found and found[0] in VECTORS:
            if found[0] == "observations" and parts[-1] == "next":
                return Meaning("next_observations", found[1], part[:-5])
            return None if _NOT_A_PART.match(part) else Meaning(*found, part)
    return None


def column_name(header: str, role: str) -> str:
    """`obs_speed`, `observation.speed` and `speed (m/s)` all name the observation `speed`."""
    text, found = _without_unit(header), meaning(header)
    if not (found and found.part and found.role == role):
        return text
    rests = (text[start:] for start in range(1, len(text)) if text[start].isalnum())
    rest = next((rest for rest in rests if words(rest) == found.part), found.part)
    return rest.rstrip("'\"]") if rest.count("]") > rest.count("[") else rest


def matching(pattern: str, headers: Sequence[str]) -> list[int]:
    """A name is tried as it stands before it is taken for a glob, since `obs[0]` is both."""
    wanted, names = pattern.strip().casefold(), [header.casefold() for header in headers]
    tests: list[tuple[Sequence[str], Callable[[str], object]]] = [
        (headers, pattern.strip().__eq__),
        (names, wanted.__eq__),
        (names, lambda name: fnmatch.fnmatchcase(name, wanted.replace("[", "[[]"))),
        (names, lambda name: fnmatch.fnmatchcase(name, wanted)),
    ]
    for texts, test in tests:
        if found := [number for number, text in enumerate(texts) if text and test(text)]:
            return in_order(found, headers)
    return []


def in_order(columns: Sequence[int], headers: Sequence[str]) -> list[int]:
    """The file's order, except that names which differ only in numbers take turns by them."""
    stems = [re.sub(r"\d+", "0", words(headers[column])) for column in columns]
    families: dict[str, list[int]] = {}
    for stem, column in zip(stems, columns, strict=True):
        families.setdefault(stem, []).append(column)
    turns = {
        stem: iter(sorted(family, key=lambda column: natural_order(words(headers[column]))))
        for stem, family in families.items()
    }
    return [next(turns[stem]) for stem in stems]


def known(cells: Sequence[str], patterns: Patterns) -> int:
    """How many of the cells of a row name columns that we could use."""
    named = {n for each in patterns.values() for pattern in each for n in matching(pattern, cells)}
    return sum(
        is_word(cell) and (n in named or meaning(cell[:200]) is not None)
        for n, cell in enumerate(cells)
    )


def is_word(cell: str) -> bool:
    return bool(re.match(r"[\W_]{0,3}[^\W\d_]", cell)) and not is_picture(cell)


def is_picture(cell: str) -> bool:
    return cell.lower().endswith((".jpg", ".jpeg", ".png"))


def named_or_usual(role: str, headers: Sequence[str], patterns: Patterns) -> set[int]:
    """All columns that may come to have a role."""
    if role not in patterns:
        return {n for n, header in enumerate(headers) if (m := meaning(header)) and m.role == role}
    parts = {part for pattern in patterns[role] for part in (pattern, *pattern.split(","))}
    return {n for part in parts for n in matching(part, headers) or by_number(part, headers)}


def by_number(pattern: str, headers: Sequence[str]) -> list[int]:
    """The column in that place, from 0, unless numbers are names here."""
    if not re.fullmatch(r"[0-9]{1,5}", pattern.strip()) or any(map(str.isdecimal, headers)):
        return []
    return [int(pattern)] if int(pattern) < len(headers) else []


def is_number(cell: str) -> bool:
    return bool(re.fullmatch(r"[-+]?[.,]?\d[\d.,]*([eE][-+]?\d+)?", cell))


def find_header(rows: Iterable[Sequence[str]], patterns: Patterns) -> tuple[tuple[int, int], int]:
    """How much the likeliest of a table's first rows looks like a header, and which it is."""
    best, place = (0, 0), 0
    for number, cells in enumerate(rows):
        if sum(map(is_number, cells)) >= max(2, best[1] - 1, len(cells) / 2) and best[1] != 1:
            break  # Steps begin here, and none may be passed over as a title.
        count = known(cells, patterns)
        score = (count if count > 1 else 0, sum(map(is_word, cells)))
        if score[0] > best[0] or (not best[0] and score > best):
            best, place = score, number
    return best, place
