"""Whoever plays for a learner, in this process or on workers, and what passes between them."""

import math
from typing import Any, NamedTuple, Protocol

import numpy as np
from jaxtyping import Bool, Float, Int

from tutelage.collect.behaviour import BehaviourPolicy
from tutelage.collect.expert import Expert
from tutelage.collect.guard import Trial, TrialSlots
from tutelage.core.batch import Action, Batch
from tutelage.envs.play import Turn
from tutelage.envs.players import random_actions
from tutelage.envs.stepper import Stepper
from tutelage.envs.views import View
from tutelage.nets.blueprint import Blueprint
from tutelage.nets.normalizer import Normalizer

PLAY_SEED = 250_000
"""Added to the run's seed, so that training does not replay the starts of a recording."""


class CollectorSettings(NamedTuple):
    """What stays the same throughout a stage."""

    blueprint: Blueprint
    expert: Expert | None
    total: int
    random_steps: int
    guarded: bool
    recorded: bool


class StepRequest(NamedTuple):
    """What may change from step to step, beside the weights."""

    steps: int
    normalizer: Normalizer
    trial: Trial | None
    ahead: int | None
    """For a learner from rollouts: the steps of each environment that it needs at least."""


class Step(NamedTuple):
    """One step of every environment, or several in order of time."""

    rows: Batch
    reward: Float[np.ndarray, " envs"]
    """In full precision."""
    real: Bool[np.ndarray, " envs"]
    labelled: Bool[np.ndarray, " envs"] | None
    trials: Int[np.ndarray, " envs"]
    """The number of the trial that each plays; 0 for none."""
    turns: tuple[Turn, ...] = ()
    """For the recording, one from each worker."""
    broken: Bool[np.ndarray, " envs"] | None = None
    """Whose episodes were lost with a worker, before this step."""


class Collector(Protocol):
    @property
    def envs(self) -> int: ...

    def begin(self, seed: int, steps: int) -> None:
        """Start new episodes, with randomness that depends on how far the run has come."""

    def step(self, cue: StepRequest) -> Step: ...

    def take_metrics(self) -> dict[str, float]: ...


class LocalCollector:
    """Plays in this process. On a worker, `first` is the place of its environments among all."""

    def __init__(
        self,
        stepper: Stepper,
        behaviour: BehaviourPolicy,
        casting: CollectorSettings,
        first: int = 0,
    ) -> None:
        stepper.require_all_copies()
        self.envs, self._first = stepper.count, first
        self._stepper, self._behaviour, self._casting = stepper, behaviour, casting
        self._layout, self._codec = casting.blueprint.observations, casting.blueprint.actions
        self._other_bounds = self._codec.space != stepper.actions.space
        self._free = np.ones((self.envs, sum(self._codec.branches)), bool)
        self._last: tuple[Any, Any] = None, None

    def begin(self, seed: int, steps: int) -> None:
        self._rng = np.random.default_rng([seed, 5, steps])
        self._stepper.reset(PLAY_SEED + seed + 1009 * steps)
        self._fresh, self._trial_slots = np.ones(self.envs, bool), TrialSlots(self.envs)

    def step(self, cue: StepRequest) -> Step:
        casting, steps, shown, fresh = self._casting, cue.steps, self._stepper.view, self._fresh
        view = self._last[1] if self._last[0] is shown else self._for_network(shown)
        if steps < casting.random_steps:
            action = random_actions(self._codec, view, self._rng)
            log_prob = self._uniform_log_prob(view)
        else:
            action, log_prob = self._behaviour.act(view, fresh, cue.normalizer, steps, self._rng)
        if tried := self._trial_slots.steer(cue.trial, view, fresh, cue.normalizer):
            action, log_prob = _overruled(action, log_prob, tried, self._trial_slots.trials > 0)
        taught, labelled = action, None
        if casting.expert is not None:
            taught, labelled, leads = casting.expert.advise(shown, fresh, action, steps, self._rng)
            action, log_prob = _overruled(action, log_prob, taught, leads)

        played = self._codec.decode(action)
        if self._other_bounds:
            played = self._stepper.actions.assemble(self._stepper.actions.separate(played))
        left = casting.total - steps - self._first
        outcome = self._stepper.step(
            played, None if left >= self.envs else np.arange(self.envs) < left
        )
        ends = outcome.terminated, outcome.truncated
        self._fresh = (fresh > outcome.real) | ends[0] | ends[1]

        after = self._for_network(outcome.view)
        self._last = outcome.view, after  # Unless an episode ended, it is the next view too.
        reward = outcome.reward.astype(np.float32)
        rows = Batch(
            view.obs, taught, view.mask, reward, after.obs, after.mask, *ends, log_prob=log_prob
        )
        step = Step(rows, outcome.reward, outcome.real, labelled, self._trial_slots.trials)
        if not casting.recorded:
            return step
        turn = Turn(shown, played, outcome, log_prob - self._codec.log_stretch)
        return step._replace(turns=(turn,))

    def take_metrics(self) -> dict[str, float]:
        return {}

    def _for_network(self, view: View) -> View:
        """Choices always come with a mask, since an environment may give one only now and then."""
        obs = self._layout.for_network(self._layout.split(view.obs))
        return View(obs, self._free if view.mask is None and self._codec.branches else view.mask)

    def _uniform_log_prob(self, view: View) -> Float[np.ndarray, " envs"]:
        log_prob = np.full(self.envs, -math.log(2) * self._codec.dimensions, np.float32)
        if view.mask is not None:
            choices = np.add.reduceat(view.mask.astype(int), self._codec.offsets, axis=1)
            log_prob -= np.log(choices).sum(axis=1)
        return log_prob


def _overruled(
    action: Action,
    log_prob: Float[np.ndarray, " envs"],
    other: Action,
    where: Bool[np.ndarray, " envs"],
) -> tuple[Action, Float[np.ndarray, " envs"]]:
    pairs = zip(other, action, strict=True)
    mixed = Action(*(np.where(where[:, None], new, old).astype(old.dtype) for new, old in pairs))
    return mixed, np.where(where, np.float32(np.nan), log_prob)


def blank_rows(blueprint: Blueprint, rows: int) -> Batch:
    """Zeros with the shapes and types of a Collector's rows."""
    layout, codec = blueprint.observations, blueprint.actions
    obs = layout.for_network([np.zeros((rows, *(s.shape or ())), s.dtype) for s in layout.leaves])
    action = Action(
        np.zeros((rows, codec.dimensions), np.float32),
        np.zeros((rows, len(codec.branches)), np.int32),
    )
    mask = np.ones((rows, sum(codec.branches)), bool) if codec.branches else None
    number, flag = np.zeros(rows, np.float32), np.zeros(rows, bool)
    return Batch(obs, action, mask, number, obs, mask, flag, flag, log_prob=number)
