"""Who can play: anything that answers a View with a row of actions for each environment."""

import inspect
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Bool, Int

from tutelage.core import registry, tree
from tutelage.core.actions import ActionCodec
from tutelage.core.batch import Action
from tutelage.core.episode import check_finite
from tutelage.core.errors import InputError, RunError, describe
from tutelage.core.tree import Tree
from tutelage.envs.views import View


class Player(NamedTuple):
    act: Callable[[View], Tree]
    begin: Callable[[Bool[np.ndarray, " envs"], Int[np.ndarray, " envs"]], object] = lambda *_: None
    """Told which environments start an episode, with a seed for each."""


def function_player(policy: Any, actions: ActionCodec) -> Player:
    """From a function of one observation, or an object with such an `act` and perhaps `reset`.

    It is also given `action_mask`, if it has a parameter of that name. One with `reset` must play
    one environment at a time.
    """
    name = registry.name_of(policy)
    found = registry.import_path(policy) if isinstance(policy, str) else policy
    function = getattr(found, "act", found)
    if not callable(function) or inspect.isclass(found):
        raise InputError(f"The policy {name} is not a function of the observation. Name one.")
    takes_mask = "action_mask" in inspect.signature(function).parameters

    def act_once(view: View) -> tuple[np.ndarray, ...]:
        keywords = {"action_mask": view.mask} if takes_mask else {}
        try:
            action = function(tree.apply(np.copy, view.obs), **keywords)
        except Exception as error:
            raise RunError(f"The policy {name} raised {describe(error)}.") from error
        try:
            leaves = actions.layout.split_one(action)
            actions.layout.check_choices(leaves)
            check_finite(
                actions.layout.join(leaves), "action", lambda _: "its answer", "Check its code."
            )
        except InputError as error:
            raise InputError(f"The policy {name} does not fit the environment: {error}") from None
        return tuple(leaves)

    def act(view: View) -> Tree:
        rows = [act_once(view.row(env)) for env in range(len(tree.leaves(view.obs)[0]))]
        return actions.layout.join(list(tree.concatenate(rows)))

    return Player(act, lambda *_: found.reset()) if hasattr(found, "reset") else Player(act)


def random_player(actions: ActionCodec, seed: int) -> Player:
    rng = np.random.default_rng([seed, 1])
    return Player(lambda view: actions.decode(random_actions(actions, view, rng)))


def random_actions(actions: ActionCodec, view: View, rng: np.random.Generator) -> Action:
    """Uniform within bounds and over allowed choices; standard normal where there are no bounds."""
    rows = len(tree.leaves(view.obs)[0])
    shape = (rows, actions.dimensions)
    continuous = np.where(actions.bounded, rng.uniform(-1, 1, shape), rng.normal(size=shape))
    scores = rng.uniform(1, 2, (rows, sum(actions.branches)))
    scores = scores if view.mask is None else scores * view.mask
    discrete = np.zeros((rows, len(actions.branches)), np.int32)
    for branch, (start, size) in enumerate(zip(actions.offsets, actions.branches, strict=True)):
        discrete[:, branch] = scores[:, start : start + size].argmax(axis=1)
    return Action(continuous.astype(np.float32), discrete)
