"""Stepping environments side by side, so that a reset is never mistaken for a transition.

A robot or a game may be open only once at a time. Recording uses one copy, and an evaluation falls
back on one if a second cannot be made. Both reset it once for each episode, and not after the last.
An online learner makes the environment only once if you set `envs=1` and `evaluation.every=0`.
"""

from collections.abc import Callable
from contextlib import ExitStack
from typing import Any, NoReturn, Self, TypeVar

import gymnasium
import numpy as np
from jaxtyping import Bool, Int8

from tutelage.core import tree
from tutelage.core.episode import check_finite
from tutelage.core.errors import InputError, RunError
from tutelage.core.registry import UNNAMED
from tutelage.core.tree import Tree
from tutelage.envs import faults
from tutelage.envs.agents.backend import Agents
from tutelage.envs.agents.parallel import ParallelEnv
from tutelage.envs.backends import Backend, Copies, Vector
from tutelage.envs.layers import follows_seed
from tutelage.envs.make import EnvSettings, is_functional, make_env
from tutelage.envs.notices import Notices
from tutelage.envs.pools.twin import Pool
from tutelage.envs.success import SuccessReader, warn_if_missing
from tutelage.envs.unity.backend import Game
from tutelage.envs.unity.scene import Scene
from tutelage.envs.unity.settings import GameSettings, is_game
from tutelage.envs.views import Outcome, View

Closable = TypeVar("Closable")

ONE_COPY = (
    "If only one may exist, set envs=1 and evaluation.every=0, and evaluate the run afterwards."
)


class Stepper:
    """`count` copies of an environment, or the one vector environment that a factory makes.

    If a second copy cannot be made there is only one, which is slower and gives the same episodes.
    Whatever goes wrong in an environment, a NaN or an exit included, becomes a RunError that names
    it and the step.

    A copy has one slot, or one for each possible agent if it has agents. Views, actions and
    outcomes have a row for each slot. For `evaluating`, one with agents is made only once.

    A `game` is played in the `scene` if one is given, which then stays open afterwards.
    """

    def __init__(
        self,
        settings: EnvSettings,
        count: int = 1,
        pooled: bool = False,
        warn: faults.Warn = faults.print_warning,
        notices: Notices | None = None,
        evaluating: bool = False,
        scene: Scene | None = None,
    ) -> None:
        self._settings, self.notices = settings, notices or Notices(warn)
        self.name, self.steps, self._warn = settings.name, 0, warn
        self._why_alone: str | None = None
        self._success = SuccessReader(settings.success_key, self.name, self.notices)
        self.game: Game | None = None
        with ExitStack() as opened:
            if is_game(settings.id):
                scene = scene or opened.enter_context(Scene(self.notices))
                self.game = self._joined(scene, 1 if evaluating else count)
                self.backend: Backend = self.game
            else:
                self._first = self._closed_with(opened, make_env(settings, warn, self.notices))
                count = 1 if evaluating and self.has_agents else count
                self.backend = self._choose_backend(settings, count, pooled, opened)
            self._opened = opened.pop_all()
        self.count, viewer = self.backend.count, self.backend.viewer
        self.observations, self.actions = viewer.observations, viewer.actions
        self.id = None if self.name.startswith(UNNAMED) else self.name
        self._all = np.ones(self.count, bool)
        self._place: Callable[[int], str] = (
            self.backend.place if isinstance(self.backend, Agents | Game) else "in copy {}".format
        )
        self._view: View | None = None
        self._finite: Tree = None
        self.follows_seed = self.is_compiled or (not self.has_agents and follows_seed(self._first))
        self.first_start: int | None = None
        """The checksum of the first observation that it ever gave."""

    @property
    def is_vector(self) -> bool:
        return isinstance(self.backend, Vector)

    @property
    def has_agents(self) -> bool:
        """Whether its slots decide at their own times, even if a copy has only one."""
        return self.game is not None or isinstance(self._first, ParallelEnv)

    @property
    def agents(self) -> int:
        """The slots of one copy of the environment. `count` is that of all slots."""
        if self.game is not None:
            return self.count // self.game.copies
        return len(self._first.ids) if isinstance(self._first, ParallelEnv) else 1

    @property
    def is_compiled(self) -> bool:
        return hasattr(self.backend, "advance")

    @property
    def partial(self) -> Bool[np.ndarray, " envs"] | None:
        """The slots of the `view` whose episodes were not seen from their start, if any can be."""
        return None if self.game is None else self.game.partial

    def _joined(self, scene: Scene, copies: int) -> Game:
        settings = GameSettings.of(self._settings.game)
        scene.open(self.name, settings, copies)
        return Game(scene, settings, self._settings.default_time_limit, self.notices)

    def _choose_backend(
        self, settings: EnvSettings, count: int, pooled: bool, opened: ExitStack
    ) -> Backend:
        success = self._success
        if isinstance(first := self._first, gymnasium.vector.VectorEnv):
            if pooled:
                raise InputError(f"{self.name} is a vector already. Set env.pool=false.")
            return Vector(first, success)
        if isinstance(first, ParallelEnv):
            if pooled:
                raise InputError(
                    f"EnvPool cannot stand in for {self.name}, which has agents. Set "
                    "env.pool=false."
                )
            others = self._others(settings, count - 1, opened)
            return Agents([first, *others], self.name, self.notices, success)
        if pooled:
            pool = Pool(settings, first, count, success)
            opened.close()
            return self._closed_with(opened, pool)
        if is_functional(first):
            from tutelage.envs.functional import Functional

            if (functional := Functional(first, count, success)).traces():
                return functional
        others = self._others(settings, count - 1, opened)
        return Copies([first, *others], self.name, self.notices, success)

    def _others(self, settings: EnvSettings, count: int, opened: ExitStack) -> list[Any]:
        """All of them, or none."""
        others: list[Any] = []
        with ExitStack() as made:
            for _ in range(count):
                try:
                    other = make_env(settings, self._warn, self.notices)
                except InputError as error:
                    self._why_alone = no_further_copy(self.name, error)
                    return []
                if other.unwrapped is self._first.unwrapped:
                    self._why_alone = self._twice()
                    return []
                others.append(self._closed_with(made, other))
            opened.push(made.pop_all())
        return others

    def _closed_with(self, stack: ExitStack, env: Closable) -> Closable:
        stack.callback(faults.close, env, self.name, self._warn)
        return env

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._opened.close()

    def renew(self) -> None:
        """Close the copies, and go on with one that has taken no step."""
        self.close()
        try:
            self._first = make_env(self._settings, self._warn, self.notices)
        except InputError as error:
            raise RunError(
                f"{no_further_copy(self.name, error)} Set evaluation.envs=1 and "
                "evaluation.every=0, and evaluate the run afterwards."
            ) from error.__cause__
        self._closed_with(self._opened, self._first)
        self.backend = self._choose_backend(self._settings, 1, False, self._opened)
        self.count = self.backend.count
        self._all = np.ones(self.count, bool)

    def keep_one_copy(self) -> None:
        if self.count > self.agents and self.game is None:
            self.renew()

    def require_all_copies(self) -> None:
        """For a learner, whose results depend on their number. A refusal closes the one."""
        if self._why_alone is not None:
            self.close()
            raise InputError(f"{self._why_alone} {ONE_COPY}")

    def check_success_key(self) -> None:
        """Warn if no step gave env.success_key, here or in any stepper that shares the notices."""
        warn_if_missing(self._settings.success_key, self.name, self.notices)

    def check_apart(self, other: "Stepper") -> None:
        if other._first.unwrapped is self._first.unwrapped:
            raise InputError(f"{self._twice()} {ONE_COPY}")

    def _twice(self) -> str:
        return f"{self.name} gave the same environment twice. It must make a new one each time."

    def reset(self, seed: int, episodes: int | None = None) -> None:
        """If only so many `episodes` are wanted, a plain copy is not reset after its last."""
        try:
            self._view = self._checked(self.backend.reset(seed, episodes))
            self.backend.viewer.check_values(self._view)
        except faults.FAULTS as error:
            self._fail(error, "reset")
        if self.first_start is None:
            self.first_start = self._view.checksum(0)

    @property
    def view(self) -> View:
        """What to act on next. An episode that has ended starts again only when this is asked for,
        so that its last outcome is handed on whatever becomes of the reset."""
        return self._view or self._go_on()

    def _go_on(self) -> View:
        try:
            view = self.backend.go_on()
            if view.obs is not self._finite:
                self._check_finite(view.obs, "observation")
            if view.mask is not None:
                self._check_mask(view.mask)
        except faults.FAULTS as error:
            self._fail(error, "reset")
        self._view = view
        return view

    def step(self, actions: Tree, active: Bool[np.ndarray, " envs"] | None = None) -> Outcome:
        """Where `active` is false the outcome does not count, and need not be computed.
        It has no effect on agents."""
        if self._view is None:
            self._go_on()
        self.steps += self.count
        try:
            outcome = self.backend.step(actions, self._all if active is None else active)
            self._check_finite(outcome.reward, "reward")
            self._check_finite(outcome.view.obs, "observation")
        except faults.FAULTS as error:
            self._fail(error, "step")
        self._view, self._finite = None, outcome.view.obs
        return outcome

    def vouch_for(self, view: View, reward: np.ndarray, after: Tree) -> None:
        """Check steps that were made inside a compiled loop, in order of time and environment."""
        try:
            self._checked(view)
            self._check_finite(reward, "reward")
            self._check_finite(after, "observation")
        except InputError:
            for start in range(0, len(reward), self.count):  # Again, to name the step and the copy.
                now = slice(start, start + self.count)
                try:
                    self._checked(View(*tree.take(tuple(view), now)))
                    self.steps += self.count
                    self._check_finite(reward[now], "reward")
                    self._check_finite(tree.take(after, now), "observation")
                except InputError as error:
                    self._fail(error, "step")
        self.steps += len(reward)

    def success_in(
        self, info: dict[str, np.ndarray], real: Bool[np.ndarray, " steps"]
    ) -> Int8[np.ndarray, " steps"] | None:
        """The flags of such steps."""
        try:
            return self._success.read_rows(info, real)
        except InputError as error:
            self._fail(error, "step")

    def _checked(self, view: View) -> View:
        self._check_finite(view.obs, "observation")
        if view.mask is not None:
            self._check_mask(view.mask)
        return view

    def _check_finite(self, values: Tree, name: str) -> None:
        check_finite(values, name, self._place, "Check how the environment computes it.")

    def _check_mask(self, mask: Bool[np.ndarray, "envs choices"]) -> None:
        if self.actions.dead_ends(mask).any():
            raise InputError("its action mask forbids every choice of a branch. Allow one.")

    def _fail(self, error: BaseException, method: faults.Method) -> NoReturn:
        text, cause = faults.explain(error, method)
        copies = self.count // self.agents
        each = f" of each of its {copies} copies" if copies > 1 else ""
        step = self.steps // self.count
        raise RunError(
            f"The environment {self.name} failed at step {step}{each}: {text}"
        ) from cause


def on_worker(
    settings: EnvSettings, count: int, remedy: str, pooled: bool = False, evaluating: bool = False
) -> Stepper:
    """The run has made the environment once, and says whatever is sent on of the `notices`."""
    try:
        return Stepper(settings, count, pooled, notices=Notices(), evaluating=evaluating)
    except InputError as error:
        if error.__cause__ is None:  # It is a refusal of ours, and not of the environment's.
            raise
        raise InputError(f"{no_further_copy(settings.name, error)} {remedy}") from error.__cause__


def no_further_copy(name: str, error: InputError) -> str:
    """For an environment that could be made once, so that its id and keywords are not at fault."""
    cause = faults.quote(error.__cause__) if error.__cause__ else str(error).rstrip(".")
    return f"The environment {name} was made once, but a further copy failed ({cause})."
