"""The collector's interface, and the collector that steps environments in this process."""

import math
from typing import Any, NamedTuple, Protocol

import jax
import numpy as np
from jaxtyping import Bool, Float, Int, Int8

from tutelage.collect.behaviour import BehaviourPolicy, Proposal
from tutelage.collect.expert import Expert
from tutelage.collect.overruling import Blend, Caution, Trial, TrialSlots
from tutelage.core.batch import Action, Batch
from tutelage.core.tree import Tree
from tutelage.envs.controllers import random_actions
from tutelage.envs.episodes import Turn
from tutelage.envs.pending import Pending
from tutelage.envs.stepper import Stepper
from tutelage.envs.views import View
from tutelage.nets.blueprint import Blueprint
from tutelage.nets.normalizer import Normalizer
from tutelage.nets.step import Previous

TRAINING_SEED = 250_000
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
    """For an on-policy learner, how many more times all environments must step at least."""
    caution: Caution | None = None
    lessons: dict[str, int] | None = None
    """Those of a game's curriculum."""


class Step(NamedTuple):
    """One step of every environment or agent, or several in order of time. A row is a transition
    only where it is `real`."""

    rows: Batch
    reward: Float[np.ndarray, " envs"]
    """In full precision."""
    real: Bool[np.ndarray, " envs"]
    labelled: Bool[np.ndarray, " envs"] | None
    trials: Int[np.ndarray, " envs"]
    """The number of the trial that each is in; 0 for none."""
    success: Int8[np.ndarray, " envs"] | None = None
    """As in an Outcome."""
    turns: tuple[Turn, ...] = ()
    """For the recording, one from each worker."""
    broken: Bool[np.ndarray, " envs"] | None = None
    """Whose episodes were lost before this step: with a worker, or as a game was reset."""
    partial: Bool[np.ndarray, " envs"] | None = None
    """Whose episodes were not seen from their start, so that their returns mean nothing."""


class Collector(Protocol):
    @property
    def envs(self) -> int: ...

    def begin(self, seed: int, steps: int) -> None:
        """Start new episodes, with randomness that depends on how far the run has come."""

    def step(self, request: StepRequest) -> Step: ...

    def take_metrics(self) -> dict[str, float]: ...


class Decision(NamedTuple):
    """The first half of each environment's transition."""

    view: View
    """As networks take it."""
    proposal: Proposal
    """With the action to learn: the behaviour policy's, or that of whoever overruled it."""
    applied: Action
    labelled: Bool[np.ndarray, " envs"] | None


class LocalCollector:
    """On a worker, `first` is the place of its environments among all."""

    def __init__(
        self,
        stepper: Stepper,
        behaviour: BehaviourPolicy,
        settings: CollectorSettings,
        first: int = 0,
    ) -> None:
        stepper.require_all_copies()
        self.envs, self._first = stepper.count, first
        self._stepper, self._behaviour, self._settings = stepper, behaviour, settings
        blueprint = settings.blueprint
        self._layout, self._codec = blueprint.observations, blueprint.actions
        self._follows_actions = blueprint.form.follows_actions
        self._other_bounds = self._codec.space != stepper.actions.space
        self._free = np.ones((self.envs, sum(self._codec.branches)), bool)
        self._converted: tuple[Any, Any] = None, None
        """The latest view, and the same as networks take it."""

    def begin(self, seed: int, steps: int) -> None:
        self._rng = np.random.default_rng([seed, 5, steps])
        self._seed, game = seed, self._stepper.game
        self._stepper.reset(TRAINING_SEED + seed + 1009 * steps)
        self._resets = game and game.resets
        self._fresh = self._unasked = np.ones(self.envs, bool)
        """Whose episodes have made no step yet, and have not even been asked for an action. The two
        differ while an agent waits, and where a vector environment spends a step on its reset."""
        self._trial_slots = TrialSlots(self._settings.blueprint, self.envs, self._rng.spawn(1)[0])
        self._blend = Blend(self._settings.blueprint, self.envs)
        self._applied, self._pending = (
            blank_rows(self._settings.blueprint, self.envs).action,
            Pending(),
        )

    def step(self, request: StepRequest) -> Step:
        broken = self._began_again(request)
        shown, deciding = self._stepper.view, self._stepper.view.deciding
        partial = self._stepper.partial
        decision = self._decide(request, shown)
        if deciding is not None:  # Those who wait still have the decision that they last made.
            leaves, structure = jax.tree.flatten((decision, shown.obs))
            held = self._pending.hold(tuple(leaves), deciding)
            decision, obs = jax.tree.unflatten(structure, held)
            shown = View(obs, decision.view.mask)
        view, (action, log_prob, memory, next_memory), self._applied, labelled = decision

        given = self._for_environment(self._applied)
        left = self._settings.total - request.steps - self._first
        all_step = left >= self.envs or deciding is not None
        outcome = self._stepper.step(given, None if all_step else np.arange(self.envs) < left)
        ended = outcome.terminated | outcome.truncated
        self._fresh = ended | (self._fresh & ~outcome.real)
        self._unasked = ended if deciding is None else ended | (self._unasked & ~deciding)

        after = self._for_network(outcome.view)
        rows = Batch(
            obs=view.obs,
            action=action,
            mask=view.mask,
            reward=outcome.reward.astype(np.float32),
            next_obs=after.obs,
            next_mask=after.mask,
            terminated=outcome.terminated,
            truncated=outcome.truncated,
            log_prob=log_prob,
            applied=self._applied if self._follows_actions else None,
            memory=memory,
            next_memory=next_memory,
        )
        trials = self._trial_slots.trials
        step = Step(rows, outcome.reward, outcome.real, labelled, trials, outcome.success)
        if partial is not None:
            step = step._replace(
                broken=np.full(self.envs, True) if broken else None, partial=partial
            )
        if not self._settings.recorded:
            return step
        if request.caution is not None:  # What was applied is not what was sampled.
            log_prob = np.full_like(log_prob, np.nan)
        turn = Turn(shown, given, outcome, log_prob - self._codec.log_stretch)
        return step._replace(turns=(turn,))

    def _began_again(self, request: StepRequest) -> bool:
        """Evaluations play in the same game, and a new lesson may ask for new episodes."""
        if (game := self._stepper.game) is None:
            return False
        if request.lessons is not None and request.lessons != game.curriculum.lessons:
            game.curriculum.go_to(request.lessons)
        if again := game.resets != self._resets or game.curriculum.wants_reset:
            self.begin(self._seed, request.steps)
        return again

    def _decide(self, request: StepRequest, shown: View) -> Decision:
        """The behaviour policy proposes. A guard's candidate or an expert may overrule it, which
        it is told at the next step."""
        view, expert, rng = self._for_network(shown), self._settings.expert, self._rng
        fresh, unasked, previous = self._fresh, self._unasked, None
        if view.deciding is not None:
            fresh, unasked = fresh & view.deciding, unasked & view.deciding
        if self._follows_actions or expert is not None:
            previous = Previous(self._applied, np.float32(1) - self._fresh[:, None])

        slots, asked = self._trial_slots, view
        slots.admit(request.trial, unasked, self._stepper.partial)
        if self._behaviour.actor.flow is not None:  # Its chunks cost too much to be thrown away.
            free = slots.trials == 0
            asked = view._replace(deciding=free if view.deciding is None else free & view.deciding)
        proposal = self._propose(request, asked, fresh, previous)
        applied, labelled = proposal.action, None
        if request.caution is not None:
            given = view, fresh, previous, request.normalizer, rng
            applied = self._blend.act(request.caution, applied, *given)
            # An on-policy learner keeps its own sample, so the blend is a part of its environment.
            proposal = proposal._replace(action=applied) if request.ahead is None else proposal
        if tried := slots.act(view, fresh, previous):
            proposal = _overruled(proposal, tried, slots.trials > 0)
            applied = _either(slots.trials > 0, tried, applied)
        if expert is not None and previous is not None:
            labels, labelled, leads = expert.advise(
                shown, fresh, applied, previous, request.steps, rng
            )
            proposal = _overruled(proposal, labels, leads)
            applied, proposal = proposal.action, proposal._replace(action=labels)
        if self._follows_actions and previous is not None:
            applied = self._settings.blueprint.step.applied(applied, previous)
        return Decision(view, proposal, applied, labelled)

    def _propose(
        self, request: StepRequest, view: View, fresh: np.ndarray, previous: Previous | None
    ) -> Proposal:
        warming_up, proposal = request.steps < self._settings.random_steps, None
        if not warming_up or self._behaviour.carry is not None:  # A carry must see every step.
            proposal = self._behaviour.act(
                view, fresh, previous, request.normalizer, request.steps, self._rng
            )
        if proposal is not None and not warming_up:
            return proposal
        action = random_actions(self._codec, view, self._rng)
        return Proposal(action, self._uniform_log_prob(view), *(proposal or ())[2:])

    def take_metrics(self) -> dict[str, float]:
        game = self._stepper.game
        return {} if game is None else game.statistics.take_metrics()

    def _for_network(self, view: View) -> View:
        """Choices always come with a mask, since an environment may give one only now and then."""
        if (
            self._converted[0] is not view
        ):  # Unless an episode ended, an outcome's view comes again.
            obs = self._layout.for_network(self._layout.split(view.obs))
            mask = self._free if view.mask is None and self._codec.branches else view.mask
            self._converted = view, View(obs, mask, view.deciding)
        converted: View = self._converted[1]
        return converted

    def _for_environment(self, action: Action) -> Tree:
        given, theirs = self._codec.decode(action), self._stepper.actions
        return theirs.assemble(theirs.separate(given)) if self._other_bounds else given

    def _uniform_log_prob(self, view: View) -> Float[np.ndarray, " envs"]:
        log_prob = np.full(self.envs, -math.log(2) * self._codec.dimensions, np.float32)
        if view.mask is not None:
            choices = np.add.reduceat(view.mask.astype(int), self._codec.offsets, axis=1)
            log_prob -= np.log(choices).sum(axis=1)
        return log_prob


def _overruled(proposal: Proposal, other: Action, where: Bool[np.ndarray, " envs"]) -> Proposal:
    log_prob = np.where(where, np.float32(np.nan), proposal.log_prob)
    return proposal._replace(action=_either(where, other, proposal.action), log_prob=log_prob)


def _either(where: Bool[np.ndarray, " envs"], these: Action, others: Action) -> Action:
    pairs = zip(these, others, strict=True)
    return Action(*(np.where(where[:, None], new, old).astype(old.dtype) for new, old in pairs))


def blank_rows(blueprint: Blueprint, rows: int) -> Batch:
    """Zeros with the shapes and types of a Collector's rows, but for a recurrent state."""
    layout, codec = blueprint.observations, blueprint.actions
    obs = layout.for_network([np.zeros((rows, *(s.shape or ())), s.dtype) for s in layout.leaves])
    action = Action(
        np.zeros((rows, codec.dimensions), np.float32),
        np.zeros((rows, len(codec.branches)), np.int32),
    )
    mask = np.ones((rows, sum(codec.branches)), bool) if codec.branches else None
    number, flag = np.zeros(rows, np.float32), np.zeros(rows, bool)
    applied = action if blueprint.form.follows_actions else None
    return Batch(obs, action, mask, number, obs, mask, flag, flag, number, applied=applied)
