"""Stepping environments side by side, so that a reset is never mistaken for a transition."""

from typing import Any, Self

import gymnasium
import numpy as np
from jaxtyping import Bool

from tutelage.core import tree
from tutelage.core.episode import check_finite
from tutelage.core.errors import InputError, RunError, describe
from tutelage.core.registry import UNNAMED
from tutelage.core.tree import Tree
from tutelage.envs.backends import Backend, Copies, Vector
from tutelage.envs.make import EnvSettings, is_functional, make_env
from tutelage.envs.pool import Pool
from tutelage.envs.views import Outcome, View


class Stepper:
    """`count` copies of an environment, or the one vector environment that a factory makes.

    `view` is what to act on next. Episodes that end start again by themselves. Whatever goes
    wrong in an environment, a NaN included, becomes a RunError that names it and the step.
    """

    def __init__(self, settings: EnvSettings, count: int = 1, pooled: bool = False) -> None:
        self.name, self.steps = settings.name, 0
        self._first = make_env(settings)
        self.backend = self._choose_backend(settings, count, pooled)
        self.count, viewer = self.backend.count, self.backend.viewer
        self.observations, self.actions = viewer.observations, viewer.actions
        self.id = None if self.name.startswith(UNNAMED) else self.name
        self._open = True
        self._all = np.ones(self.count, bool)

    @property
    def is_vector(self) -> bool:
        return isinstance(self.backend, Vector)

    @property
    def is_compiled(self) -> bool:
        return hasattr(self.backend, "advance")

    def _choose_backend(self, settings: EnvSettings, count: int, pooled: bool) -> Backend:
        if isinstance(first := self._first, gymnasium.vector.VectorEnv):
            if pooled:
                raise InputError(f"{self.name} is a vector already. Set env.pool=false.")
            return Vector(first)
        if pooled:
            with first:
                return Pool(settings, first, count)
        if is_functional(first):
            from tutelage.envs.functional import Functional

            if (functional := Functional(first, count)).traces():
                return functional
        others: list[Any] = [make_env(settings) for _ in range(count - 1)]
        for other in others[:1]:
            self._check_distinct(other)
        return Copies([first, *others])

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        if self._open:
            self._open = False
            self.backend.close()

    def check_apart(self, other: "Stepper") -> None:
        self._check_distinct(other._first)

    def _check_distinct(self, env: Any) -> None:
        if env.unwrapped is self._first.unwrapped:
            raise InputError(
                f"{self.name} gave the same environment twice. It must make a new one each time. "
                "If only one may exist, set envs=1 and evaluation.every=0 to learn by playing, "
                "or evaluation.envs=1 otherwise."
            )

    def reset(self, seed: int) -> None:
        try:
            self.view = self._checked(self.backend.reset(seed))
        except Exception as error:
            raise self._failure(error) from error

    def step(self, actions: Tree, active: Bool[np.ndarray, " envs"] | None = None) -> Outcome:
        """Where `active` is false the outcome does not count, and need not be computed."""
        self.steps += self.count
        try:
            outcome, view = self.backend.step(actions, self._all if active is None else active)
            _check_finite(outcome.reward, "reward")
            if outcome.view is not view:
                _check_finite(outcome.view.obs, "observation")
            self.view = self._checked(view)
        except Exception as error:
            raise self._failure(error) from error
        return outcome

    def vouch_for(self, view: View, reward: np.ndarray, after: Tree) -> None:
        """Check steps that were made inside a compiled loop, in order of time and environment."""
        try:
            self._checked(view)
            _check_finite(reward, "reward")
            _check_finite(after, "observation")
        except InputError:
            for start in range(0, len(reward), self.count):  # Again, to name the step and the copy.
                now = slice(start, start + self.count)
                try:
                    self._checked(View(*tree.take(tuple(view), now)))
                    self.steps += self.count
                    _check_finite(reward[now], "reward")
                    _check_finite(tree.take(after, now), "observation")
                except InputError as error:
                    raise self._failure(error) from error
        self.steps += len(reward)

    def _checked(self, view: View) -> View:
        _check_finite(view.obs, "observation")
        if view.mask is not None and self.actions.dead_ends(view.mask).any():
            raise InputError("its action mask forbids every choice of a branch. Allow one.")
        return view

    def _failure(self, error: Exception) -> RunError:
        cause = error if isinstance(error, InputError) else f"{describe(error)}. Check its code."
        each = f" of each of its {self.count} copies" if self.count > 1 else ""
        step = self.steps // self.count
        return RunError(f"The environment {self.name} failed at step {step}{each}: {cause}")


def _check_finite(values: Tree, name: str) -> None:
    check_finite(values, name, "in copy {}".format, "Check how the environment computes it.")
