"""The contract that every learner keeps, as a check to call from a test."""

import functools
import importlib.util
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces

from tutelage.api.evaluating import evaluate
from tutelage.api.exporting import export
from tutelage.api.recording import record
from tutelage.api.training import resume, train
from tutelage.config.settings import Settings
from tutelage.core.errors import InputError, TutelageError
from tutelage.core.spaces import Space, summary
from tutelage.parts.spec import Spec
from tutelage.run import plan
from tutelage.run.result import Run
from tutelage.store import names
from tutelage.store.checkpoints import Checkpoint

__all__ = ["check_learner"]

VECTOR = spaces.Box(-1, 1, (3,))
SENSORS = spaces.Dict(
    camera=spaces.Box(0, 255, (16, 16, 3), np.uint8), joints=VECTOR, mode=spaces.Discrete(3)
)
CONTINUOUS, BRANCHES = spaces.Box(10, 30, (2,)), spaces.MultiDiscrete([2, 3])
MIXED = spaces.Dict(move=CONTINUOUS, fire=spaces.Discrete(2))

ACTIONS: dict[str, tuple[Space, Space, Space]] = {
    "any": (CONTINUOUS, BRANCHES, MIXED),
    "mixed": (CONTINUOUS, BRANCHES, MIXED),
    "discrete or bounded": (CONTINUOUS, BRANCHES, CONTINUOUS),
    "bounded": (CONTINUOUS, spaces.Box(-1, 1, (1,)), CONTINUOUS),
    "discrete": (spaces.Discrete(3), BRANCHES, BRANCHES),
}
"""For each kind that a spec may claim, the actions of the three cases."""

SMALL: dict[str, dict[str, Any]] = {
    "off-policy": {"steps": 32, "envs": 2, "learner.warmup_steps": 8},
    "on-policy": {"steps": 32, "envs": 2, "learner.rollout_steps": 8, "learner.epochs": 1},
    "model": {"estimate.model": False},
}
EPISODE_STEPS, PLANT_STEPS = 12, 400


class ContractError(InputError, AssertionError):
    """Both a failed test and bad input."""


class Noise(gymnasium.Env[Any, Any]):
    """Shows random values of any space, and refuses an action outside its own."""

    def __init__(self, observation_space: Space, action_space: Space) -> None:
        self.observation_space, self.action_space = observation_space, action_space

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        self._steps = 0
        return self._observation(), {}

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        if not self.action_space.contains(action):
            raise ValueError(f"{action} is not in {self.action_space}")
        self._steps += 1
        reward, over = self.np_random.normal(), self._steps == EPISODE_STEPS
        return self._observation(), reward, over and reward > 0, over and reward <= 0, {}

    def _observation(self) -> Any:
        self.observation_space.seed(int(self.np_random.integers(2**31)))
        return self.observation_space.sample()


class Lag(Noise):
    """A plant to fit a model to: one signal that follows the action, and is best at 0."""

    def _observation(self) -> Any:
        self._signal = self.np_random.normal(size=1).astype(np.float32)
        return self._signal

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        self._steps += 1
        self._signal = (
            0.8 * self._signal + 0.2 * action + np.float32(self.np_random.normal(0, 0.01))
        )
        return self._signal, -float(self._signal[0] ** 2), False, self._steps == PLANT_STEPS, {}


@dataclass(frozen=True)
class Case:
    observations: Space
    actions: Space
    policy: Mapping[str, Any]
    offline: bool = False

    def __str__(self) -> str:
        form = "".join(f", policy.{key}={value}" for key, value in self.policy.items())
        form += ", offline=true" * self.offline
        return f"observations {summary(self.observations)}, actions {summary(self.actions)}{form}"


def check_learner(
    learner: Any,
    spaces: Sequence[tuple[Space, Space]] | None = None,
    settings: Mapping[str, Any] | None = None,
) -> None:
    """Train a learner for a few updates on what its spec claims, then resume, load and export it.

    `learner` is whatever `algo` takes. `spaces` are pairs of an observation space and an action
    space, in place of the usual ones, and `settings` go to every run. The first fault raises an
    InputError, which is also an AssertionError. It cannot tell whether the learner learns well.
    """
    try:
        spec = plan.learner_of(Settings(algo=learner)).spec
    except InputError as error:
        raise ContractError(str(error)) from error.__cause__
    cases = _usual_cases(spec) if spaces is None else [Case(*pair, {}) for pair in spaces]
    for number, case in enumerate(cases):
        with tempfile.TemporaryDirectory() as folder, _naming(case):
            check = _Check(learner, spec, case, Path(folder), settings or {})
            check.run(whole=number == 0)


def _usual_cases(spec: Spec) -> list[Case]:
    first, second, third = ACTIONS[spec.actions]
    if spec.regime == "model":
        return [Case(spaces.Box(-np.inf, np.inf, (1,)), spaces.Box(-1, 1, (1,)), {})]
    cases = [Case(VECTOR, first, {}), Case(SENSORS, second, {"window": 2, "past_actions": 1})]
    if spec.unrolls:
        cases.append(Case(VECTOR, third, {"memory": "gru", "sequence_length": 4}))
    elif spec.plans or third is MIXED:
        cases.append(Case(VECTOR, third, {"chunk": 2} if spec.plans else {}))
    return [*cases, Case(VECTOR, second, {}, offline=True)] if spec.runs_from_log else cases


@contextmanager
def _naming(case: Case) -> Iterator[None]:
    try:
        yield
    except TutelageError as error:
        raise ContractError(f"{error} The case: {case}.") from error.__cause__


class _Check:
    def __init__(
        self, learner: Any, spec: Spec, case: Case, folder: Path, given: Mapping[str, Any]
    ) -> None:
        spec = replace(spec, regime="offline") if case.offline else spec
        self._spec, self._folder, self._name = spec, folder, plan.name_of(Settings(algo=learner))
        self._env = functools.partial(
            Lag if spec.regime == "model" else Noise, case.observations, case.actions
        )
        self._objects: dict[str, Any] = {"algo": learner, "env": self._env}
        self._settings = {
            "steps": 4,
            "learner.batch_size": 8,
            "evaluation.every": 0,
            "policy": case.policy,
            "offline": case.offline,
            **SMALL.get(spec.regime, {}),
        }
        if spec.takes_labels:
            self._objects["expert"] = lambda _: case.actions.sample()
        if spec.picks or not spec.is_online:
            record(env=self._env, policy="random", episodes=3, out=folder / "data", quiet=True)
            self._settings["data"] = folder / "data"
        if spec.picks:
            flow = {key: self._settings[key] for key in ("policy", "evaluation.every")}
            flow |= {"algo": "flow", "steps": 1, "data": self._settings.pop("data")}
            train(flow, env=self._env, out=folder / "flow", quiet=True)
            self._settings |= {
                "init": folder / "flow",
                "guard.episodes": 0,
                "learner.actor_hold": 0,
            }
        self._settings |= {"log_every": self._settings["steps"] // 2, **given}

    def run(self, whole: bool) -> None:
        if whole and not self._spec.picks:
            self._objects["losses"] = {"side": _side_loss}
        half = self._train("run", callback=lambda line: line["updates"] > 0)
        before = self._weights(half)
        run = resume(half.path, settings=self._objects, quiet=True)
        assert isinstance(run, Run)
        if _same(before, self._weights(run)):
            raise InputError(
                f"The policy of {self._name} is the same after {run.updates} updates as after "
                f"{half.updates}. `update` must return the new state, and `networks` its actor."
            )
        evaluate(run.path, env=self._env, episodes=1)
        if (whole or self._settings["offline"]) and not self._spec.is_online:
            self._check_resuming(run)
        if whole and all(map(importlib.util.find_spec, ("onnx", "onnxruntime"))):
            export(run.path, out=self._folder / "policy.onnx")

    def _check_resuming(self, resumed: Run) -> None:
        if not _same(self._weights(resumed), self._weights(self._train("whole"))):
            raise InputError(
                f"A run of {self._name} that is stopped and resumed differs from one that is not. "
                "Keep all that changes in the state, and draw random numbers only from "
                "`setup.rng`, `setup.key()` and `context.key`."
            )

    def _train(self, name: str, callback: Any = None) -> Run:
        out = self._folder / name
        run = train(self._objects, settings=self._settings, out=out, callback=callback, quiet=True)
        assert isinstance(run, Run)
        return run

    @staticmethod
    def _weights(run: Run) -> dict[str, np.ndarray]:
        return names.named(Checkpoint.find(run.path).policy().networks.actor)


def _side_loss(given: Any) -> Any:
    """It has no gradient, so that only the learner's own loss can move the policy."""
    return 0 * given.features.mean()


def _same(one: Mapping[str, np.ndarray], other: Mapping[str, np.ndarray]) -> bool:
    return all(np.array_equal(one[name], other[name]) for name in one)
