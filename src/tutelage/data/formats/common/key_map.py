"""The option `observations` as a mapping from the policy's keys to the file's, with slices.

In every format but tables, the option `observations` may be a mapping from the policy's keys to the
file's. The observations are then a dict with just those keys, which is how to make a recording fit
an environment:

```text
--set "data.options.observations={pixels: img, agent_pos: 'state[0:2]'}"
```

The file's keys are those that `inspect` shows, with a dot between levels, as in `images.top`. A
slice cuts the last axis as in Python, and `state[4]` gives a vector of one number. A camera that is
resized cannot be sliced.
"""

import dataclasses
import re
from collections.abc import Collection, Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces as gym_spaces

from tutelage.core import spaces, tree
from tutelage.core.errors import InputError, suggest
from tutelage.core.tree import Place, Tree
from tutelage.data.dataset import Dataset, facts

_PART = re.compile(
    r"(?P<key>.+?)\s*\[\s*(?P<start>-?\d{0,9})\s*(?P<colon>:)?\s*(?P<stop>-?\d{0,9})\s*\]"
)


def named_by(key: str, paths: Iterable[str]) -> list[str]:
    """The paths that end with a key and have the fewest levels. Dots and slashes are alike."""
    wanted = _levels(key)
    depths = {p: len(levels) for p in paths if (levels := _levels(p))[-len(wanted) :] == wanted}
    return [path for path, depth in depths.items() if depth == min(depths.values())]


def _levels(key: str) -> list[str]:
    return re.split(r"[./]", key)


class Mapped(tuple[str, ...]):
    """The file's keys in a mapping, by which a reader loads only what is needed."""

    def among(self, known: Collection[str], group: str, owner: object) -> list[str]:
        """The members of a group that hold them. A key may lead further into a member."""
        paths, found = {f"{group}/{name}": name for name in known}, list[str]()
        for key in self:
            levels = _levels(key)
            tried = (named_by("/".join(levels[:n]), paths) for n in range(len(levels), 0, -1))
            if not (named := next(filter(None, tried), None)):
                raise InputError(f"{owner} has no observation '{key}'. {suggest(key, known)}")
            found += [paths[path] for path in named]
        return list(dict.fromkeys(found))


class Part(NamedTuple):
    text: str
    key: str
    span: slice | None
    """Along the last axis."""

    @classmethod
    def of(cls, name: Any, text: Any) -> "Part":
        found = _PART.fullmatch(text.strip()) if isinstance(text, str) else None
        if isinstance(name, str) and isinstance(text, str) and text.strip() and "[" not in text:
            return cls(text, text.strip(), None)
        if isinstance(name, str) and found and "-" not in (found["start"], found["stop"]):
            start, stop = (int(found[end]) if found[end] else None for end in ("start", "stop"))
            if found["colon"]:
                return cls(text, found["key"], slice(start, stop))
            if start is not None and stop is None:
                return cls(text, found["key"], slice(start, start + 1 or None))
        raise InputError(
            f"The option `observations` maps {name!r} to {text!r}. Map a name to an array's key, "
            "perhaps with a slice in quotes, as in {pixels: img, agent_pos: 'state[0:2]'}."
        )

    def cut(self, values: np.ndarray) -> np.ndarray:
        return values if self.span is None else np.ascontiguousarray(values[..., self.span])

    def check(self, shape: tuple[int, ...], name: str) -> None:
        """Python would pass over an end that is out of range. `shape` is that of one step."""
        if self.span is not None:
            size, ends = shape[-1] if shape else 0, (self.span.start or 0, self.span.stop or 0)
            if max(map(abs, ends)) > size or not range(size)[self.span]:
                raise InputError(
                    f"{name}: {self.text} does not fit {self.key}, whose steps have the shape "
                    f"{shape}. A slice counts from 0 along the last axis, and leaves its end out."
                )


class KeyMap:
    def __init__(self, given: Mapping[Any, Any]) -> None:
        if not given:
            raise InputError("The option `observations` is empty. Name at least one array.")
        self._parts = {name: Part.of(name, text) for name, text in given.items()}
        self.keys = Mapped(dict.fromkeys(part.key for part in self._parts.values()))

    def __call__(self, dataset: Dataset) -> Dataset:
        leaves = dict(tree.walk(dataset[0].observations))
        places = {name: self._place(p.key, leaves, dataset) for name, p in self._parts.items()}
        stated, columns = facts(dataset), {}
        for name, part in self._parts.items():
            part.check(leaves[places[name]].shape[1:], dataset.name)
            if part.span is not None and places[name] in dataset.recorded_shapes:
                raise InputError(
                    f"{part.text} cuts a camera that is resized. Leave the slice out, or set "
                    "data.options.image_size=null."
                )
            if named := dataset.columns.get(tree.label("observations", places[name])):
                columns[tree.label("observations", (name,))] = named[part.span or slice(None)]
        kept = {k: v for k, v in dataset.columns.items() if not k.startswith("observations")}

        def mapped(observations: Tree, cut: Any = Part.cut) -> dict[str, Any]:
            found = dict(tree.walk(observations))
            return {name: cut(part, found[places[name]]) for name, part in self._parts.items()}

        if (space := stated["observation_space"]) is not None:
            stated["observation_space"] = spaces.fold(mapped(spaces.unfold(space), _cut_space))
        episodes = (dataclasses.replace(e, observations=mapped(e.observations)) for e in dataset)
        stated["columns"] = kept | columns
        old = dataset.recorded_shapes
        stated["recorded_shapes"] = {(name,): old[at] for name, at in places.items() if at in old}
        return Dataset(episodes, **stated)

    def _place(self, key: str, leaves: Mapping[Place, Any], dataset: Dataset) -> Place:
        """A reader gives one array bare, and leaves out the group that its arrays share."""
        known = {".".join(map(str, place)): place for place in leaves}
        if list(known) == [""] and len(self.keys) == 1:
            return ()
        levels = _levels(key)
        endings = (".".join(levels[first:]) for first in range(len(levels)))
        found = [name for name in endings if name in known][:1] or named_by(key, known)
        if len(found) == 1:
            return known[found[0]]
        remedy = "It has one array, so name only one." if "" in known else suggest(key, known)
        raise InputError(f"{dataset.name} has no observation '{key}'. {remedy}")


def _cut_space(part: Part, space: Any) -> Any:
    if part.span is None:
        return space
    if not isinstance(space, gym_spaces.Box):
        raise InputError(f"{part.text} cuts {space}. Only an array of numbers can be sliced.")
    return gym_spaces.Box(part.cut(space.low), part.cut(space.high), dtype=space.dtype.type)
