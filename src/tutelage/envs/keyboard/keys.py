"""Which keys stand for which actions. Keys go by pygame's names, such as "left" and "a".

The window lists the keys. It dims those that the action mask forbids, which do nothing. They come
from `--keys`, or else from the environment's `get_keys_to_action`. FrozenLake, CliffWalking, Taxi
and LunarLander have the arrow keys in their own directions. Otherwise the action space decides:

- **Discrete.** Two choices get left and right, three get left, no key and right, and more get 1, 2,
  3 and so on. `--keys` lists a key for each choice.
- **MultiDiscrete.** Each branch's first choice has no key. The others get left, right, down, up, a,
  d, s, w and so on. `--keys` lists a key for each choice of each branch.
- **MultiBinary.** Each button gets one of those keys, or one from `--keys`.
- **Box.** Each dimension gets two of those keys, or two from `--keys`, for its lower and upper
  bound. Without bounds they give ±1. No key gives 0, or the middle if 0 is out of bounds.

In `--keys`, `none` is the choice that is made while no key is held, and `a+space` means both keys
at once. Where no choice is `none`, the game waits for a key.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence, Set
from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces
from jaxtyping import Bool, Float

from tutelage.core.actions import ActionCodec
from tutelage.core.batch import Action
from tutelage.core.errors import InputError, describe
from tutelage.core.spaces import summary
from tutelage.core.tree import Tree

NONE = "none"
"""In place of a key: the choice that is made while no key is held."""

RESERVED = ("escape", "backspace")

SPARE = ("left", "right", "down", "up", *"adswjlki1234567890qeuozxcvbnmrtyfghp")

USUAL = {
    "FrozenLakeEnv": "left,down,right,up",
    "CliffWalkingEnv": "up,right,down,left",
    "TaxiEnv": "down,up,right,left,p,d",
    "LunarLander": "none,left,up,right",
}
"""For those of Gymnasium's environments that have directions, but name no keys."""


class Binding(NamedTuple):
    keys: frozenset[str]
    """All of them must be held. With none, it holds when no other does."""
    values: Mapping[int, float]
    """By place in the action: its continuous dimensions first, then its branches."""
    meaning: str


class Controls:
    def __init__(self, actions: ActionCodec, bindings: Sequence[Binding]) -> None:
        self._actions, self.bindings = actions, bindings
        self._rest = _rest(actions)

    def allows(self, binding: Binding, mask: Bool[np.ndarray, " choices"] | None) -> bool:
        actions = self._actions
        return mask is None or all(
            mask[actions.offsets[branch] + int(value) - actions.starts[branch]]
            for place, value in binding.values.items()
            if (branch := place - actions.dimensions) >= 0
        )

    def action(self, held: Sequence[str], mask: Bool[np.ndarray, " choices"] | None) -> Tree | None:
        """One row, or None while some branch waits for a key. `held` has the newest key last."""

        def rank(binding: Binding) -> tuple[int, int]:
            return len(binding.keys), max(map(held.index, binding.keys), default=0)

        actions = self._actions
        row = np.concatenate([self._rest, np.full(len(actions.branches), np.nan)])
        pressed = [b for b in self.bindings if b.keys <= set(held) and self.allows(b, mask)]
        for binding in sorted(pressed, key=rank):
            row[list(binding.values)] = list(binding.values.values())
        if np.isnan(row).any():
            return None
        return actions.assemble(Action(*np.split(row[None], [actions.dimensions], axis=1)))


def choose_controls(
    env: Any, actions: ActionCodec, keys: str | None, name_of: Callable[[int | str], str]
) -> Controls:
    """By the person's `keys`, else by the environment's, else by the form of its actions.

    `name_of` gives the one name of a key, and raises ValueError if there is no such key.
    """
    if keys is None and env.action_space == env.unwrapped.action_space:
        if env.has_wrapper_attr("get_keys_to_action"):
            return Controls(actions, _stated(env, actions, name_of))
        if isinstance(actions.space, spaces.Discrete):
            usual = USUAL.get(type(env.unwrapped).__name__, "")
            keys = usual if usual.count(",") + 1 == actions.branches[0] > 1 else None
    choices = list(_choices(actions))
    if keys is None:
        names = _default_names(actions, choices)
    elif len(names := [name.strip() for name in keys.split(",")]) != len(choices):
        meanings = [choice.meaning for choice in choices if choice.meaning]
        raise InputError(
            f"--keys names {len(names)}, but {summary(actions.space)} needs {len(choices)} keys, "
            f"between commas and in this order: {'; '.join(meanings[:24])}. Write `{NONE}` for "
            "what is done while no key is held."
        )
    bindings = [c._replace(keys=_chord(n, name_of)) for c, n in zip(choices, names, strict=True)]
    taken: dict[tuple[Set[str], int], str] = {}
    for keys_held, (place,), meaning in bindings:
        if (other := taken.setdefault((keys_held, place), meaning)) != meaning:
            raise InputError(f"--keys gives one key to both {other} and {meaning}. Change one.")
    return Controls(actions, [*_buttons_up(actions), *bindings])


def _chord(text: str, name_of: Callable[[int | str], str]) -> frozenset[str]:
    try:
        keys = frozenset(name_of(key) for key in text.lower().split("+") if key != NONE)
    except ValueError:
        raise InputError(
            f"--keys holds {text!r}, which is not a key. Use letters, digits, left, right, up, "
            f"down, space or {NONE}, and + between keys that are held together."
        ) from None
    if keys & set(RESERVED):
        raise InputError(f"--keys holds {text!r}, which discards or quits. Choose another key.")
    return keys


def _rest(actions: ActionCodec) -> Float[np.ndarray, " dimensions"]:
    """Where continuous actions stay while no key moves them."""
    centre = np.clip(actions.centre, actions.low, actions.high)
    return np.where((actions.low <= 0) & (actions.high >= 0), 0, centre)


def _places(actions: ActionCodec) -> list[tuple[str, bool]]:
    """The name of each place in an action, and whether it is a button."""
    places = []
    for label, leaf in zip(actions.layout.labels, actions.layout.leaves, strict=True):
        size = int(np.prod(leaf.shape or ()))
        places += [(f"{label}[{n}]" if size > 1 else label, leaf) for n in range(size)]
    places.sort(key=lambda place: not isinstance(place[1], spaces.Box))
    return [(name, isinstance(leaf, spaces.MultiBinary)) for name, leaf in places]


def _choices(actions: ActionCodec) -> Iterator[Binding]:
    """All that wants a key: both ends of each dimension, each button, each choice of a branch."""
    rest = _rest(actions)
    reach = np.where(actions.bounded, np.inf, 1)
    ends = np.maximum(actions.low, rest - reach), np.minimum(actions.high, rest + reach)
    for place, (name, button) in enumerate(_places(actions)):
        if (branch := place - actions.dimensions) < 0:
            values = [end[place] for end in ends]
        else:
            values = list(actions.starts[branch] + np.arange(actions.branches[branch]))[button:]
        yield from (Binding(frozenset(), {place: v}, f"{name} = {v:.4g}") for v in values)


def _buttons_up(actions: ActionCodec) -> list[Binding]:
    places = enumerate(_places(actions))
    return [Binding(frozenset(), {place: 0}, "") for place, (_, button) in places if button]


def _default_names(actions: ActionCodec, choices: Sequence[Binding]) -> list[str]:
    if isinstance(actions.space, spaces.Discrete):
        digits = [*"1234567890"] if len(choices) <= 10 else sorted(SPARE[4:])
        names = {2: ["left", "right"], 3: ["left", NONE, "right"]}.get(len(choices), digits)
    else:
        # Among several branches, the first choice of each is to do nothing.
        idle = [{actions.dimensions + n: start} for n, start in enumerate(actions.starts)]
        spare = iter(SPARE)
        names = [NONE if choice.values in idle else next(spare, "") for choice in choices]
    if len(names) < len(choices) or "" in names:
        raise InputError(
            f"{summary(actions.space)} needs {len(choices)} keys, which is too many to play. Wrap "
            "the environment so that it has fewer actions: --set env.wrappers=[module:Wrapper]."
        )
    return names[: len(choices)]


def _stated(env: Any, actions: ActionCodec, name_of: Callable[[int | str], str]) -> list[Binding]:
    """From Gymnasium's convention: a mapping from the keys that are held to a whole action."""
    bindings = []
    try:
        named = env.has_wrapper_attr("get_action_meanings")
        meanings = env.get_wrapper_attr("get_action_meanings")() if named else None
        for held, action in env.get_wrapper_attr("get_keys_to_action")().items():
            keys = [held] if isinstance(held, int) else [key for key in held if key is not None]
            row = np.hstack(actions.separate(actions.layout.join(actions.layout.split_one(action))))
            text = "action = " + ", ".join(f"{value:.4g}" for value in row[0])
            meaning = text if meanings is None else str(meanings[int(row[0, 0])])
            chord = frozenset(map(name_of, keys))
            bindings.append(Binding(chord, dict(enumerate(row[0].tolist())), meaning))
    except Exception as error:
        raise InputError(
            f"The environment's get_keys_to_action failed ({describe(error)}). Pass --keys."
        ) from error
    if meanings and meanings[0] == "NOOP" and all(binding.keys for binding in bindings):
        bindings.insert(0, Binding(frozenset(), {0: 0}, "NOOP"))
    return bindings
