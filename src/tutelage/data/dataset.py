"""A Dataset: Episodes of one shape, with whatever their file says about them."""

import dataclasses
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any, Literal, NamedTuple, TypeAlias, overload

import numpy as np
from jaxtyping import Float

from tutelage.core import tree
from tutelage.core.actions import ActionCodec
from tutelage.core.conform import Layout
from tutelage.core.episode import Episode, check_finite, is_finite
from tutelage.core.errors import InputError, suggest
from tutelage.core.spaces import Space
from tutelage.core.tree import Place, Tree
from tutelage.core.words import mid_sentence, some_of
from tutelage.data import columns as named_columns
from tutelage.data import infer
from tutelage.data.columns import Columns
from tutelage.data.rows import cut_episodes, row_shapes

ActionUnits: TypeAlias = Literal["env", "normalized"]
UNITS: tuple[ActionUnits, ...] = ("env", "normalized")


BLOCK_EPISODES, BLOCK_NUMBERS = 64, 2**20
"""So many episodes are checked as one, if a field of theirs has at most so many numbers."""


class Dataset(Sequence[Episode]):
    """A sequence of Episodes, all finite and of one shape.

    Spaces that are not given are inferred from the values. `action_units` is None unless known.
    Where actions were recorded as text, choice i stands for `action_labels[i]`. `columns`
    names the numbers of a vector, as in {"observations": ["speed", "gap"], "actions": ["pedal"]};
    a part of a structured one has a key such as "observations['arm']". `recorded_shapes` has, by
    their places in the observation, the shapes that resized cameras had in the file, and
    `frame_rate` counts the steps in a second.
    """

    def __init__(
        self,
        episodes: Iterable[Episode],
        *,
        observation_space: Space | None = None,
        action_space: Space | None = None,
        action_units: ActionUnits | None = None,
        action_labels: Sequence[str] | None = None,
        columns: Mapping[str, Sequence[str]] | None = None,
        recorded_shapes: Mapping[Place, tuple[int, ...]] | None = None,
        frame_rate: float | None = None,
        env_id: str | None = None,
        format: str = "memory",
        name: str = "The data",
        warnings: Iterable[str] = (),
    ) -> None:
        if isinstance(episodes, Episode):
            raise InputError("A Dataset is made of several episodes. Put this one in a list.")
        if action_units not in (None, *UNITS):
            raise InputError(f"action_units is {action_units!r}. {suggest(action_units, UNITS)}")
        if isinstance(action_labels, str):
            raise InputError(f"action_labels is {action_labels!r}. List a name for each choice.")
        self._episodes = tuple(episodes)
        self._stated = {"observation_space": observation_space, "action_space": action_space}
        self.action_units = action_units
        self.action_labels = None if action_labels is None else tuple(action_labels)
        self.recorded_shapes = dict(recorded_shapes or {})
        self.frame_rate, self.env_id = frame_rate, env_id
        self.format = format
        self.name = name
        self.warnings = tuple(warnings)
        if not self._episodes:
            raise InputError(f"{name} holds no steps. Record at least one, or check the path.")
        self.columns = (
            named_columns.checked(columns or {}, self[0], name)
            if isinstance(self[0], Episode)
            else {}
        )
        for start in range(0, len(self), BLOCK_EPISODES):
            block = self._episodes[start : start + BLOCK_EPISODES]
            if not _plainly_sound(block, self[0]):
                for number, episode in enumerate(block, start):
                    check_episode(episode, self[0], f"{name}, episode {number}")

    @classmethod
    def from_arrays(
        cls,
        observations: Tree,
        actions: Tree = None,
        rewards: Any = None,
        terminated: Any = None,
        truncated: Any = None,
        *,
        next_observations: Tree = None,
        action_masks: Any = None,
        observation_space: Space | None = None,
        action_space: Space | None = None,
    ) -> "Dataset":
        """Make a Dataset from arrays with one step a row.

        An episode ends where either flag is set, and where a next observation is not the
        following row's observation.
        """
        episodes = cut_episodes(
            observations,
            actions,
            rewards=rewards,
            terminated=terminated,
            truncated=truncated,
            next_observations=next_observations,
            action_masks=action_masks,
        )
        return cls(episodes, observation_space=observation_space, action_space=action_space)

    @cached_property
    def observation_space(self) -> Space:
        stated = self._stated["observation_space"]
        return infer.observation_space(self) if stated is None else stated

    @cached_property
    def action_space(self) -> Space | None:
        """None where no actions were recorded."""
        if self[0].actions is None:
            return None
        stated = self._stated["action_space"]
        return infer.action_space(self) if stated is None else stated

    @property
    def steps(self) -> int:
        return sum(map(len, self))

    @property
    def returns(self) -> Float[np.ndarray, " episodes"] | None:
        """Each episode's summed rewards, or None unless every episode has rewards."""
        sums = [e.rewards.sum(dtype=np.float64) for e in self if e.rewards is not None]
        return np.array(sums) if len(sums) == len(self) else None

    def __len__(self) -> int:
        return len(self._episodes)

    def __iter__(self) -> Iterator[Episode]:
        return iter(self._episodes)

    @overload
    def __getitem__(self, index: int) -> Episode: ...
    @overload
    def __getitem__(self, index: slice) -> "Dataset": ...
    def __getitem__(self, index: int | slice) -> "Episode | Dataset":
        if isinstance(index, slice):
            return Dataset(self._episodes[index], **facts(self))
        return self._episodes[index]

    def __repr__(self) -> str:
        return f"<Dataset of {len(self)} episodes, {self.steps} steps, from {self.format}>"


Restored: TypeAlias = Callable[[Iterable[Episode]], Iterable[Episode]]
"""Puts the full frames back into episodes that hold thumbnails."""


class Piece(NamedTuple):
    """Whole episodes of some recordings, which can be read without the rest."""

    size: int
    """Roughly the bytes that they take in memory."""
    read: Callable[[], Dataset]
    cached: bool = False
    """Whether its frames come from the cache, so that it is cheap to read again."""


def facts(dataset: Dataset) -> dict[str, Any]:
    """What was stated about a Dataset, as keywords from which to make another like it."""
    named = ("action_units", "action_labels", "columns", "env_id", "format", "name", "warnings")
    return dataset._stated | {
        key: getattr(dataset, key) for key in (*named, "recorded_shapes", "frame_rate")
    }


def has_next_observations(episodes: Iterable[Episode]) -> bool:
    return any(len(each) > 1 or each.has_final_observation for each in episodes)


def in_exact_shapes(dataset: Dataset) -> Dataset:
    """With the shapes of its spaces. A file may add or lack axes of size 1, as in a column of
    choices, but no writer should have to know."""
    layouts = {}
    for field, space in zip(("observations", "actions"), dataset._stated.values(), strict=True):
        if space is not None and (values := getattr(dataset[0], field)) is not None:
            layout = Layout(space, field)
            if row_shapes(layout.join(layout.split(values))) != row_shapes(values):
                layouts[field] = layout

    def reshaped(episode: Episode) -> Episode:
        exact = {name: to.join(to.split(getattr(episode, name))) for name, to in layouts.items()}
        return dataclasses.replace(episode, **exact)

    return Dataset(map(reshaped, dataset), **facts(dataset)) if layouts else dataset


def without_actions(episodes: Iterable[Episode]) -> Iterator[Episode]:
    """An episode of which a lone state would be left is dropped."""
    for e in episodes:
        if e.rewards is not None or e.has_final_observation or len(e) > 1:
            yield Episode(e.observations, None, e.rewards, e.terminated, e.truncated)


def join(datasets: Sequence[Dataset]) -> Dataset:
    """Several Datasets as one, which keeps the facts on which they all agree."""
    if len(datasets) == 1:
        return datasets[0]
    columns, owner = next(((d.columns, d.name) for d in datasets if d.columns), ({}, ""))
    datasets = [in_order(dataset, columns, owner) for dataset in datasets]
    for dataset in datasets[1:]:
        check_shapes(dataset[0], datasets[0][0], dataset.name, datasets[0].name)
        if dataset.action_labels != datasets[0].action_labels:
            raise InputError(
                f"{dataset.name} names its actions {dataset.action_labels}, but "
                f"{mid_sentence(datasets[0].name)} names them {datasets[0].action_labels}. List "
                "them all, in one order, in the option `labels`."
            )
    first, *others = map(facts, datasets)
    agreed = {key: value for key, value in first.items() if all(o[key] == value for o in others)}
    agreed |= {
        "columns": {k: v for d in reversed(datasets) for k, v in d.columns.items()},
        "format": "+".join(dict.fromkeys(dataset.format for dataset in datasets)),
        "name": some_of(dict.fromkeys(dataset.name for dataset in datasets)),
        "warnings": list(dict.fromkeys(text for dataset in datasets for text in dataset.warnings)),
    }
    if "recorded_shapes" not in agreed:
        agreed["warnings"].append(
            "The cameras of these recordings differed in size before they were resized. A policy "
            "that learns from them takes only frames of the new size."
        )
    units = {dataset.action_units for dataset in datasets}
    if "normalized" in units and len(units) > 1 and _is_continuous(datasets[0]):
        normalised = next(each for each in datasets if each.action_units == "normalized")
        if not _has_unit_bounds(datasets):
            raise InputError(
                f"{normalised.name} has normalised actions, and is read with recordings that do "
                "not say so. Give all the same units first, one by one: tutelage convert SOURCE "
                "--env ID --out DEST, with --action-units for those that do not state theirs."
            )
    elif len(units) > 1 and _is_continuous(datasets[0]):
        agreed["warnings"].append(
            "Only some of these recordings state the units of their actions, and one choice of "
            "--action-units applies to all. Check that they share the same units."
        )
    return Dataset((episode for dataset in datasets for episode in dataset), **agreed)


def in_order(dataset: Dataset, wanted: Columns, owner: str) -> Dataset:
    """With each vector's columns in the order in which `owner` has the same names."""
    orders = named_columns.orders(dataset.columns, wanted, dataset.name, owner)
    if not orders:
        return dataset
    stated = facts(dataset)
    stated["columns"] = dataset.columns | {key: wanted[key] for key in orders}
    for field, key in (("observations", "observation_space"), ("actions", "action_space")):
        if stated[key] is not None:
            stated[key] = named_columns.reordered_space(stated[key], field, orders)
    return Dataset((named_columns.reordered(episode, orders) for episode in dataset), **stated)


def _has_unit_bounds(datasets: Sequence[Dataset]) -> bool:
    """Whether some recording shows that both kinds of units are the same."""
    stated = [d._stated["action_space"] for d in datasets if d.action_units == "env"]
    codecs = [ActionCodec(space) for space in stated if space is not None]
    return any((codec.low == -1).all() and (codec.high == 1).all() for codec in codecs)


def _is_continuous(dataset: Dataset) -> bool:
    actions = dataset[0].actions
    return actions is not None and any(leaf.dtype.kind == "f" for leaf in tree.leaves(actions))


def _plainly_sound(block: Sequence[Any], first: Episode) -> bool:
    """A quick `check_episode` of many small, unstructured episodes. False is no verdict."""
    if not all(isinstance(e, Episode) and e.action_masks is None for e in block):
        return False
    for field in ("observations", "actions", "rewards"):
        parts, model = [getattr(episode, field) for episode in block], getattr(first, field)
        kinds = {type(model), *map(type, parts)}
        if kinds == {type(None)}:
            continue
        if kinds != {np.ndarray} or sum([part.size for part in parts]) > BLOCK_NUMBERS:
            return False
        try:
            joined = np.concatenate([model[:0], *parts])
        except ValueError:  # Their rows differ in shape.
            return False
        if not is_finite(joined):
            return False
    return True


def check_episode(episode: object, first: Episode, name: str) -> None:
    """Refuse what is not a finite Episode with the shapes of the first."""
    if not isinstance(episode, Episode):
        raise InputError(f"{name} is a {type(episode).__name__}. Give tutelage.Episode objects.")
    check_shapes(episode, first, name, "the first episode")
    for field in ("observations", "actions", "rewards"):
        check_finite(getattr(episode, field), field, lambda step: f"{name}, step {step}")


def check_shapes(episode: Episode, other: Episode, name: str, other_name: str) -> None:
    if (episode.actions is None) != (other.actions is None):
        raise InputError(
            f"Only one of {mid_sentence(name)} and {mid_sentence(other_name)} has actions. Use "
            "recordings of one kind."
        )
    for field in ("observations", "actions", "action_masks"):
        values = getattr(episode, field), getattr(other, field)
        if any(value is None for value in values):
            continue
        mine, theirs = map(row_shapes, values)
        if mine != theirs:
            raise InputError(
                f"{name} has {field} of shape {mine}, but {mid_sentence(other_name)} has {theirs}. "
                "Use recordings of one task at a time."
            )
