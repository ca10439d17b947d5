"""Controllers: anything that answers a View with a row of actions for each environment.

A policy that is a function is called once for each agent that decides. An object with a `reset`
follows one episode at a time, so it is refused if there are several possible agents. A run or a
loaded `Policy` keeps a separate memory for each agent.
"""

import inspect
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Bool, Int

from tutelage.core import registry, tree
from tutelage.core.actions import ActionCodec
from tutelage.core.batch import Action
from tutelage.core.episode import check_finite
from tutelage.core.errors import InputError, RunError
from tutelage.core.tree import Tree
from tutelage.envs.faults import FAULTS, quote
from tutelage.envs.views import View


class Controller(NamedTuple):
    act: Callable[[View], Tree]
    begin: Callable[[Bool[np.ndarray, " envs"], Int[np.ndarray, " envs"]], object] = lambda *_: None
    """Told which slots are about to make an episode's first decision, with a seed for each. It is
    always called before the first `act`, even if no slot decides yet."""


class Asked:
    """A function of one observation, or an object with such an `act` and perhaps `reset`.

    It is also given `action_mask` and `proposed`, if it has parameters of those names.
    """

    def __init__(self, policy: Any, actions: ActionCodec, role: str) -> None:
        self.name, self._layout, self._role = registry.name_of(policy), actions.layout, role
        found = registry.import_path(policy) if isinstance(policy, str) else policy
        self._found, self._function = found, getattr(found, "act", found)
        self.remembers = hasattr(found, "reset")
        if not callable(self._function) or inspect.isclass(found):
            raise InputError(
                f"The {role} {self.name} is not a function of the observation. Name one."
            )
        self._takes = inspect.signature(self._function).parameters.keys()

    def reset(self) -> None:
        if self.remembers:
            self._guarded(self._found.reset)

    def _guarded(self, call: Callable[[], Any]) -> Any:
        try:
            return call()
        except FAULTS as error:
            did = "stopped: " if isinstance(error, SystemExit) else "raised "
            raise RunError(f"The {self._role} {self.name} {did}{quote(error)}.") from error

    def __call__(self, view: View, proposed: Tree = None, optional: bool = False) -> Tree:
        """Its action as one row, or None if it gives none and that is `optional`."""
        offered = {"action_mask": view.mask, "proposed": proposed}
        keywords = {key: value for key, value in offered.items() if key in self._takes}
        who, layout = f"The {self._role} {self.name}", self._layout
        action = self._guarded(lambda: self._function(tree.apply(np.copy, view.obs), **keywords))
        if action is None and optional:
            return None
        if action is None and self._role == "expert":
            raise InputError(
                f"{who} gave None. If it may decline to answer, set expert.mode=correct."
            )
        try:
            layout.check_choices(leaves := layout.split_one(action))
            check_finite(layout.join(leaves), "action", lambda _: "its answer", "Check its code.")
        except InputError as error:
            raise InputError(f"{who} does not fit the environment: {error}") from None
        return layout.join(leaves)


def function_controller(policy: Any, actions: ActionCodec, agents: int = 1) -> Controller:
    """It is asked only about slots that decide. One with `reset` must act in a single slot."""
    asked = Asked(policy, actions, "policy")
    if asked.remembers and agents > 1:
        raise InputError(
            f"The policy {asked.name} has a `reset`, so it follows one episode at a time, but "
            f"the environment has {agents} agents. Give a function without memory, or a run folder."
        )
    ignored = actions.decode(
        Action(np.zeros((1, actions.dimensions)), np.zeros((1, len(actions.branches)), np.int32))
    )

    def act(view: View) -> Tree:
        slots, deciding = range(len(tree.leaves(view.obs)[0])), view.deciding
        return tree.concatenate(
            [asked(view.row(i)) if deciding is None or deciding[i] else ignored for i in slots]
        )

    return Controller(act, lambda fresh, _: asked.reset() if fresh.any() else None)


def random_controller(actions: ActionCodec, seed: int) -> Controller:
    rng = np.random.default_rng([seed, 1])
    return Controller(lambda view: actions.decode(random_actions(actions, view, rng)))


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
