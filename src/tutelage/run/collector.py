"""Playing for a learner: one step of every environment becomes rows of a Batch."""

import math
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Bool, Float

from tutelage.core.batch import Action, Batch
from tutelage.envs.play import Turn
from tutelage.envs.players import random_actions
from tutelage.envs.stepper import Stepper
from tutelage.envs.views import Outcome, View
from tutelage.nets.blueprint import Blueprint
from tutelage.nets.normalizer import Normalizer
from tutelage.run.behaviour import Behaviour
from tutelage.run.experience import Experience
from tutelage.run.expert import Expert
from tutelage.run.guard import Guard
from tutelage.run.tether import Tether

PLAY_SEED = 250_000
"""Added to the run's seed, so that training does not replay the starts of a recording."""


class Helpers(NamedTuple):
    """Who follows the play, and may overrule the learner's actions."""

    guard: Guard | None = None
    tether: Tether | None = None
    expert: Expert | None = None


UNAIDED = Helpers()


class Collector:
    def __init__(
        self,
        stepper: Stepper,
        blueprint: Blueprint,
        behaviour: Behaviour,
        total: int,
        experience: Experience | None = None,
        helpers: Helpers = UNAIDED,
    ) -> None:
        self.helpers, (self._guard, self._tether, self._expert) = helpers, helpers
        self.steps, self.envs = 0, stepper.count
        self._stepper, self._behaviour, self._experience = stepper, behaviour, experience
        self._layout, self._codec, self._total = blueprint.observations, blueprint.actions, total
        self._other_bounds = self._codec.space != stepper.actions.space
        self._free = np.ones((self.envs, sum(self._codec.branches)), bool)
        self._last: tuple[Any, Any] = None, None
        self._finished: list[tuple[float, int]] = []

    def begin(self, seed: int) -> None:
        """Start new episodes, with randomness that depends on how far the run has come."""
        self._rng = np.random.default_rng([seed, 5, self.steps])
        self._stepper.reset(PLAY_SEED + seed + 1009 * self.steps)
        self._fresh = np.ones(self.envs, bool)
        self._returns, self._lengths = [0.0] * self.envs, [0] * self.envs

    def step(
        self, normalizer: Normalizer, at_random: bool, on_policy: bool = False
    ) -> tuple[Batch, Bool[np.ndarray, " envs"]]:
        """A row for each environment, and which of them may be learned from: the real steps,
        but only those with a label, and `on_policy` only those of the learner's own policy."""
        shown, fresh, usable = self._stepper.view, self._fresh, None
        view = self._last[1] if self._last[0] is shown else self._for_network(shown)
        if at_random:
            action = random_actions(self._codec, view, self._rng)
            log_prob = self._uniform_log_prob(view)
        else:
            action, log_prob = self._behaviour.act(view, fresh, normalizer, self.steps, self._rng)
        if self._guard and (tried := self._guard.steer(view, fresh, normalizer, self.steps)):
            action, log_prob = _overruled(action, log_prob, tried, self._guard.on_trial)
            usable = ~self._guard.on_trial if on_policy else None
        taught = action
        if self._expert is not None:
            taught, usable, leads = self._expert.advise(shown, fresh, action, self.steps, self._rng)
            action, log_prob = _overruled(action, log_prob, taught, leads)

        played = self._codec.decode(action)
        if self._other_bounds:
            played = self._stepper.actions.assemble(self._stepper.actions.separate(played))
        left = self._total - self.steps
        outcome = self._stepper.step(
            played, None if left >= self.envs else np.arange(self.envs) < left
        )
        self._fresh = fresh & ~outcome.real if fresh.any() else fresh
        self._tally(outcome)
        if self._experience is not None:
            turn = Turn(shown, played, outcome, log_prob - self._codec.log_stretch)
            self._experience.add(turn, self.steps)

        after = self._for_network(outcome.view)
        self._last = outcome.view, after  # Unless an episode ended, it is the next view too.
        reward, ends = outcome.reward.astype(np.float32), (outcome.terminated, outcome.truncated)
        rows = Batch(
            view.obs, taught, view.mask, reward, after.obs, after.mask, *ends, log_prob=log_prob
        )
        return rows, outcome.real if usable is None else outcome.real & usable

    def take_metrics(self) -> dict[str, float]:
        finished, self._finished = self._finished, []
        helpers = [helper for helper in self.helpers if helper is not None]
        metrics = {key: value for h in helpers for key, value in h.take_metrics().items()}
        if not finished:
            return metrics
        returns, lengths = np.mean(finished, axis=0).tolist()
        return {"train/return_mean": returns, "train/length_mean": lengths} | metrics

    def _tally(self, outcome: Outcome) -> None:
        """In plain Python, which for a few environments is faster than NumPy."""
        columns = outcome.real, outcome.reward, outcome.terminated, outcome.truncated
        rows = zip(*[column.tolist() for column in columns], strict=True)
        for env, (real, reward, terminated, truncated) in enumerate(rows):
            if real:
                self.steps += 1
                self._returns[env] += reward
                self._lengths[env] += 1
            if terminated or truncated:
                episode = self._returns[env], self._lengths[env]
                if self._guard is None or not self._guard.on_trial[env]:
                    self._finished.append(episode)
                if self._tether is not None:
                    self._tether.finish(*episode)
                if self._guard is not None:
                    self._guard.finish(env, *episode, self.steps)
                self._returns[env], self._lengths[env] = 0.0, 0
                self._fresh = self._fresh | (np.arange(self.envs) == env)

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
