"""Stepping environments side by side, so that a reset is never mistaken for a transition."""

from typing import Any, Self

import gymnasium
import numpy as np
from jaxtyping import Bool

from tutelage.core.episode import check_finite
from tutelage.core.errors import InputError, RunError, describe
from tutelage.core.registry import UNNAMED
from tutelage.core.tree import Tree
from tutelage.envs.backends import Copies, Vector
from tutelage.envs.make import EnvSettings, make_env
from tutelage.envs.views import Outcome, View


class Stepper:
    """`count` copies of an environment, or the one vector environment that a factory makes.

    `view` is what to act on next. Episodes that end start again by themselves. Whatever goes
    wrong in an environment, a NaN included, becomes a RunError that names it and the step.
    """

    def __init__(self, settings: EnvSettings, count: int = 1) -> None:
        self.name, self.steps = settings.name, 0
        self._first = first = make_env(settings)
        self._backend: Copies | Vector
        self.is_vector = isinstance(first, gymnasium.vector.VectorEnv)
        if isinstance(first, gymnasium.vector.VectorEnv):
            self._backend = Vector(first)
        else:
            others: list[Any] = [make_env(settings) for _ in range(count - 1)]
            self._backend = Copies([first, *others])
            for other in others[:1]:
                self._check_distinct(other)
        self.count, viewer = self._backend.count, self._backend.viewer
        self.observations, self.actions = viewer.observations, viewer.actions
        self.id = None if self.name.startswith(UNNAMED) else self.name
        self._open = True
        self._all = np.ones(self.count, bool)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        if self._open:
            self._open = False
            self._backend.close()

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
            self.view = self._checked(self._backend.reset(seed))
        except Exception as error:
            raise self._failure(error) from error

    def step(self, actions: Tree, active: Bool[np.ndarray, " envs"] | None = None) -> Outcome:
        """Where `active` is false the outcome does not count, and need not be computed."""
        self.steps += self.count
        try:
            outcome, view = self._backend.step(actions, self._all if active is None else active)
            _check_finite(outcome.reward, "reward")
            if outcome.view is not view:
                _check_finite(outcome.view.obs, "observation")
            self.view = self._checked(view)
        except Exception as error:
            raise self._failure(error) from error
        return outcome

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
