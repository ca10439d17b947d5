"""How a guard overrules actions: in trials, and by keeping near the deployed policy."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Bool

from tutelage.core.batch import Action
from tutelage.envs.views import View
from tutelage.nets.acting import Greedy
from tutelage.nets.actor import Actor
from tutelage.nets.blueprint import Blueprint
from tutelage.nets.normalizer import Normalizer
from tutelage.nets.step import Previous


class Trial(NamedTuple):
    """One round of episodes, by a candidate or by the deployed policy."""

    number: int
    candidate: Actor
    normalizer: Normalizer
    """The learner's statistics may have moved on since."""
    episodes: int

    def share(self, worker: int, workers: int) -> "Trial":
        return self._replace(episodes=len(range(worker, self.episodes, workers)))


class Caution(NamedTuple):
    """What a careful guard asks of training episodes."""

    promotions: int
    deployed: Actor
    reach: float
    """How much of the way from the deployed policy's action to the learner's they go."""


class TrialSlots:
    """Which of some environments are in a trial. Only a new episode can join one."""

    def __init__(self, blueprint: Blueprint, envs: int, seeds: np.random.Generator) -> None:
        """`seeds` draws the seeds of a flow policy's noise."""
        self.trials = self._nobody = np.zeros(envs, np.int32)
        self._blueprint, self._number, self._seeds = blueprint, 0, seeds

    def admit(
        self,
        trial: Trial | None,
        starting: Bool[np.ndarray, " envs"],
        partial: Bool[np.ndarray, " envs"] | None = None,
    ) -> None:
        """`starting` is true once for each episode. A `partial` one is no fair trial."""
        if trial is None:
            self.trials = self._nobody
            return
        if trial.number != self._number:
            self._number, self._open, self.trials = trial.number, trial.episodes, self._nobody
            self._candidate = Greedy(self._blueprint, trial.candidate, trial.normalizer)
        if starting.any():
            whole = starting if partial is None else starting & ~partial
            self.trials, joining = self.trials * ~starting, np.flatnonzero(whole)[: self._open]
            self.trials[joining] = trial.number
            self._open -= len(joining)

    def act(
        self, view: View, fresh: Bool[np.ndarray, " envs"], previous: Previous | None
    ) -> Action | None:
        """The candidate's actions, if any environment is on trial."""
        if self.trials is self._nobody or not self.trials.any():
            return None
        on_trial = self.trials > 0 if view.deciding is None else view.deciding & (self.trials > 0)
        if fresh.any():
            self._candidate.begin(fresh, self._seeds.integers(2**31, size=len(fresh)))
        return self._candidate.choose(view.obs, view.mask, on_trial, previous)


class Blend:
    """Continuous actions go part of the way, and each choice is the learner's by that chance. Two
    chunks may be different ways round an obstacle, so a flow has whole episodes by that chance."""

    def __init__(self, blueprint: Blueprint, envs: int) -> None:
        self._blueprint, self._promotions = blueprint, -1
        self._deployed: Greedy | None = None
        self._leads = np.zeros((envs, 1), bool)

    def act(
        self,
        caution: Caution,
        proposed: Action,
        view: View,
        fresh: Bool[np.ndarray, " envs"],
        previous: Previous | None,
        normalizer: Normalizer,
        rng: np.random.Generator,
    ) -> Action:
        if self._deployed is None or caution.promotions != self._promotions:
            before, self._promotions = self._deployed, caution.promotions
            self._deployed = Greedy(self._blueprint, caution.deployed, normalizer)
            self._deployed.begin(np.ones_like(fresh), rng.integers(2**31, size=len(fresh)))
            if before is not None:  # It takes over in the middle of episodes.
                self._deployed.carry = before.carry
        if fresh.any():
            self._deployed.begin(fresh, rng.integers(2**31, size=len(fresh)))
        safe = self._deployed.choose(view.obs, view.mask, view.deciding, previous)
        proposed = self._blueprint.step.bounded(proposed)
        leads, share = rng.random(self._leads.shape) < caution.reach, np.array(caution.reach)
        if self._blueprint.form.head == "flow":
            share = leads = self._leads = np.where(fresh[:, None], leads, self._leads)
        continuous = safe.continuous + share * (proposed.continuous - safe.continuous)
        discrete = np.where(leads, proposed.discrete, safe.discrete)
        return Action(continuous.astype(np.float32), discrete.astype(np.int32))
