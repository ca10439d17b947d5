"""Rolling out whole episodes, to record them or to evaluate the controller.

Evaluating and recording count the episodes that start first, so that short ones are not favoured.
Agents that start later act too, until the counted episodes have ended. One copy runs all the
episodes, so more than one evaluation worker gains nothing.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int

from tutelage.core import tree
from tutelage.core.episode import Episode
from tutelage.core.tree import Tree
from tutelage.envs.backends import SEED_STRIDE
from tutelage.envs.controllers import Controller
from tutelage.envs.pending import Pending
from tutelage.envs.stepper import Stepper
from tutelage.envs.success import NO_FLAG, succeeded
from tutelage.envs.views import Outcome, View
from tutelage.system import stopping


class Turn(NamedTuple):
    """One step of every environment. It counts only where `outcome.real`, and there its view and
    actions are those of the decision that led to the outcome, however long ago that was made."""

    view: View
    actions: Tree
    outcome: Outcome
    log_probs: Float[np.ndarray, " envs"] | None = None


class Score(NamedTuple):
    """How one episode went."""

    total_reward: float
    length: int
    best_reward: float
    success: bool | None
    """None if none of its steps had a success flag."""


def turns(
    stepper: Stepper, controller: Controller, episodes: int, seed: int, alone: bool = False
) -> Iterator[tuple[Int[np.ndarray, " envs"], Turn]]:
    """Each turn, with the number of each environment's episode.

    Every environment runs a fixed share of the episodes, so short ones are not favoured. The turn
    that ends an episode is given before the next reset is tried, and none follows the last.
    With `alone`, the first copy of a vector environment runs them all.
    """
    if stepper.has_agents:
        yield from _turns_of_agents(stepper, controller, episodes, seed)
        return
    numbers, fresh = np.arange(stepper.count), np.ones(stepper.count, bool)
    stride = 1 if alone else stepper.count
    numbers[stride:] = episodes
    stepper.reset(seed, episodes)
    while (active := numbers < episodes).any():
        view = stepper.view
        if fresh.any():
            controller.begin(fresh, seed + SEED_STRIDE * numbers)
        actions = _act(stepper, controller, view)
        outcome = stepper.step(actions, active)
        yield numbers, Turn(view, actions, outcome)
        stopping.check()
        ended = outcome.real & (outcome.terminated | outcome.truncated)
        numbers = numbers + stride * ended
        # A vector environment may show the final observation again, and spend a step on resetting.
        fresh = ended | (active & ~outcome.real)


def _turns_of_agents(
    stepper: Stepper, controller: Controller, episodes: int, seed: int
) -> Iterator[tuple[Int[np.ndarray, " envs"], Turn]]:
    """An episode is one agent's life. Those that start first count, so short ones are not favoured.

    Agents that start later act too, but their outcomes are left out, as are those of episodes that
    had begun before. Except in a game, one copy runs all the episodes, since which of them start
    first would otherwise depend on the number of copies.
    """
    stepper.keep_one_copy()
    numbers, vacant = np.full(stepper.count, episodes), np.ones(stepper.count, bool)
    pending, started, finished = Pending(), 0, 0
    stepper.reset(seed, episodes)
    while finished < episodes:
        view = stepper.view
        assert view.deciding is not None
        fresh = vacant & view.deciding
        if fresh.any() or not started:
            whole = fresh if stepper.partial is None else fresh & ~stepper.partial
            numbers = np.where(whole, started + whole.cumsum() - 1, numbers)
            numbers[fresh & ~whole] = episodes
            started += int(whole.sum())
            controller.begin(fresh, seed + SEED_STRIDE * numbers)
        actions = _act(stepper, controller, view)
        obs, mask, decided = pending.hold((view.obs, view.mask, actions), view.deciding)
        after, reward, terminated, truncated, real, success = stepper.step(actions)
        counts = real & (numbers < episodes)
        outcome = Outcome(after, reward * counts, terminated & counts, truncated & counts, counts)
        if success is not None:
            outcome = outcome._replace(success=np.where(counts, success, NO_FLAG))
        yield numbers, Turn(View(obs, mask, view.deciding), decided, outcome)
        stopping.check()
        ended = terminated | truncated
        finished += int((ended & counts).sum())
        vacant = (vacant & ~fresh) | ended
        if stepper.game is not None:
            vacant |= stepper.game.guests


def _act(stepper: Stepper, controller: Controller, view: View) -> Tree:
    """A policy's own bounds may be wider than the environment's."""
    return stepper.actions.assemble(stepper.actions.separate(controller.act(view)))


def collect_episodes(
    stepper: Stepper, controller: Controller, episodes: int, seed: int
) -> Iterator[Episode]:
    builder = EpisodeBuilder(stepper.count)
    for _, turn in turns(stepper, controller, episodes, seed):
        yield from builder.add(turn)


class EpisodeBuilder:
    """Gathers turns into Episodes."""

    def __init__(self, envs: int) -> None:
        self._turns: list[list[Turn]] = [[] for _ in range(envs)]

    def add(self, turn: Turn) -> list[Episode]:
        """The episodes that this turn finished."""
        outcome = turn.outcome
        for env in np.flatnonzero(outcome.real):
            self._turns[env].append(turn)
        ended = outcome.real & (outcome.terminated | outcome.truncated)
        return [self._close(int(env)) for env in np.flatnonzero(ended)]

    def unfinished(self) -> list[Episode]:
        """The episodes that go on, as truncated ones."""
        return [episode_of(turns, env) for env, turns in enumerate(self._turns) if turns]

    def cut_short(self) -> list[Episode]:
        """The same, and they are forgotten."""
        return [self._close(env) for env, turns in enumerate(self._turns) if turns]

    def _close(self, env: int) -> Episode:
        turns, self._turns[env] = self._turns[env], []
        return episode_of(turns, env)


def success_of(turns: Sequence[Turn], env: int) -> bool | None:
    flags = (turn.outcome.success[env] for turn in turns if turn.outcome.success is not None)
    return succeeded(max(flags, default=NO_FLAG))


def episode_of(turns: Sequence[Turn], env: int) -> Episode:
    """What one environment did in some turns. If it had not ended by then, it is truncated."""
    last = turns[-1].outcome
    views = [turn.view.row(env) for turn in turns] + [last.view.row(env)]
    masks = None
    if known := [view.mask for view in views if view.mask is not None]:
        masks = np.array([known[0] | True if v.mask is None else v.mask for v in views])
    log_probs = np.array([np.nan if t.log_probs is None else t.log_probs[env] for t in turns])
    return Episode(
        tree.stack([view.obs for view in views]),
        tree.stack([tree.take(turn.actions, env) for turn in turns]),
        np.array([turn.outcome.reward[env] for turn in turns]),
        last.terminated[env],
        last.truncated[env] or not last.terminated[env],
        masks,
        log_probs if np.isfinite(log_probs).all() else None,
    )
