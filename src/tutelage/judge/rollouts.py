"""Evaluating a policy by rolling it out.

`evaluate` and a run's `evaluation` give these figures, as attributes of an `Evaluation` and as keys
of `--json`:

- `returns` and `lengths` have one entry for each episode. `return_mean` comes with
  `return_interval`, which is Student's 95% interval, or None if only one episode counts.
- `successes` is true or false for each episode. `success_rate` comes with `success_interval`, which
  is Wilson's 95% interval: 5 of 10 gives 24% to 76%. All three are None without [a success
  flag](environments.md#success).
- `best_rewards` has each episode's highest single reward. Their mean, `best_reward_mean`, is the
  usual score of PushT, and needs no flag.
- `repeats`, which is not in the JSON, counts the episodes that the means and intervals leave out,
  because the environment came round to earlier ones again. Such an episode has the same start, end,
  length, return, best reward and success.

A run's `demonstration_return` is None if the demonstrations have no rewards, or if many were cut
short of the environment's time limit or went on beyond it. `incomparable` then gives the reason.
Compare `demonstration_best_reward` with `best_reward_mean` instead, since those depend little on an
episode's length.
"""

from collections.abc import Generator, Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np

from tutelage.core import tree
from tutelage.core.words import counted
from tutelage.envs.controllers import Controller
from tutelage.envs.episodes import Score, turns
from tutelage.envs.notices import Notices
from tutelage.envs.stepper import Stepper
from tutelage.envs.success import no_flags, succeeded
from tutelage.envs.views import View
from tutelage.judge import repeats
from tutelage.judge.repeats import Trace
from tutelage.maths.statistics import mean_interval, wilson_interval


@dataclass(frozen=True)
class Evaluation:
    """The undiscounted return, the length, the success and the best reward of each episode."""

    returns: tuple[float, ...]
    lengths: tuple[int, ...]
    repeats: int = field(default=0, compare=False)
    """How many of the last episodes only repeat earlier ones. Mean and interval leave them out."""
    successes: tuple[bool, ...] | None = None
    """None if the environment gave no success flag."""
    best_rewards: tuple[float, ...] = ()
    """Each episode's highest single reward."""

    @classmethod
    def of(cls, episodes: Sequence[Trace | Score], repeats: int = 0) -> "Evaluation":
        """Where some episodes have a success flag, those without one are failures."""
        flagged = any(each.success is not None for each in episodes)
        return cls(
            tuple(each.total_reward for each in episodes),
            tuple(each.length for each in episodes),
            repeats,
            tuple(bool(each.success) for each in episodes) if flagged else None,
            tuple(each.best_reward for each in episodes),
        )

    @property
    def episodes(self) -> int:
        return len(self.returns)

    @property
    def return_mean(self) -> float:
        return float(np.mean(self._counted))

    @property
    def return_interval(self) -> tuple[float, float] | None:
        """The 95% confidence interval of the mean; None if only one episode counts."""
        return mean_interval(np.array(self._counted))

    @property
    def success_rate(self) -> float | None:
        """The share of episodes that succeeded; None if the environment gave no success flag."""
        if self.successes is None:
            return None
        return sum(self.successes[: len(self._counted)]) / len(self._counted)

    @property
    def success_interval(self) -> tuple[float, float] | None:
        """Wilson's 95% confidence interval of that share."""
        if self.successes is None:
            return None
        return wilson_interval(sum(self.successes[: len(self._counted)]), len(self._counted))

    @property
    def best_reward_mean(self) -> float | None:
        """The mean of each episode's highest single reward; None if those were not given."""
        best = self.best_rewards[: len(self._counted)]
        return float(np.mean(best)) if best else None

    @property
    def success_text(self) -> str | None:
        """The success rate as it is printed. `str` gives the same for the return."""
        if self.successes is None or (interval := self.success_interval) is None:
            return None
        count = len(self._counted)
        share = f"{sum(self.successes[:count])} of {counted(count, 'episode')}"
        low, high = interval
        return f"{self.success_rate:.1%} (95% interval {low:.1%} to {high:.1%}, {share})"

    @property
    def _counted(self) -> tuple[float, ...]:
        return self.returns[: self.episodes - self.repeats]

    def __str__(self) -> str:
        if (interval := self.return_interval) is None:
            times = f", repeated {self.episodes} times alike" if self.repeats else ""
            return f"{self.return_mean:.5g} (one episode{times})"
        low, high = interval
        span = f"95% interval {low:.5g} to {high:.5g}"
        more = f" and {self.repeats} repeats" if self.repeats else ""
        return f"{self.return_mean:.5g} ({span}, {len(self._counted)} episodes{more})"


def concluded(traces: Sequence[Trace], name: str, notices: Notices) -> Evaluation:
    if (count := repeats.distinct(traces)) < len(traces):
        notices.note(repeats.described(name, len(traces), count))
    return Evaluation.of(traces, len(traces) - count)


def roll_out(stepper: Stepper, controller: Controller, episodes: int, seed: int) -> Evaluation:
    found = EpisodeRunner(stepper).evaluate(controller, episodes, seed)
    stepper.check_success_key()
    return found


class EpisodeRunner:
    """Runs evaluations in one Stepper. Those with the same seed have the same starts."""

    def __init__(self, stepper: Stepper) -> None:
        self.stepper = stepper
        self.alone = False
        """Whether one fresh copy runs all the episodes, since they may come in turn. Agents'
        episodes cannot be shared out either, but their copy need not be fresh."""
        self._used = False
        self._first_starts: dict[int, int] = {}
        """By seed."""

    def evaluate(self, controller: Controller, episodes: int, seed: int) -> Evaluation:
        *_, traces = filter(None, self.evaluating(controller, episodes, seed))
        return concluded(traces, self.stepper.name, self.stepper.notices)

    def evaluating(
        self, controller: Controller, episodes: int, seed: int
    ) -> Iterator[list[Trace] | None]:
        """None after every step, so that a worker can show that it lives, and then the result."""
        stepper, again = self.stepper, self._used
        self._used = True
        if stepper.has_agents:
            self.alone = True
            stepper.keep_one_copy()
            traces, _ = yield from self._tracing(controller, episodes, seed)
            self._check_start(seed, traces[0].start)
            yield traces
            return
        if not self.alone:
            traces, starts = yield from self._tracing(controller, episodes, seed)
            self.alone = self._may_come_in_turn(traces, starts, seed, again)
            if not self.alone:
                self._check_start(seed, traces[0].start)
                yield traces
                return
        if stepper.first_start is not None:
            stepper.renew()
        traces, _ = yield from self._tracing(controller, episodes, seed)
        if len(set(traces)) > 1:
            stepper.notices.note(
                f"{stepper.name} seems to ignore its seed, and may go through scenarios in turn. "
                "So one fresh copy runs all the episodes of an evaluation."
            )
        yield traces

    def _check_start(self, seed: int, start: int) -> None:
        if self._first_starts.setdefault(seed, start) != start:
            self.stepper.notices.note(
                f"{self.stepper.name} starts differently each time from the same seed, so "
                "evaluations differ in their episodes as well as in their policies."
            )

    def _tracing(
        self, controller: Controller, episodes: int, seed: int
    ) -> Generator[None, None, tuple[list[Trace], dict[int, np.ndarray]]]:
        """With the first observation of each copy's first episode, and of the first's second."""
        returns, lengths = np.zeros(episodes), np.zeros(episodes, int)
        best, flags = np.full(episodes, -np.inf), no_flags(episodes)
        begun, ends, starts = [0] * episodes, [0] * episodes, {}
        count = self.stepper.count
        fresh = set(range(count))
        for numbers, turn in turns(self.stepper, controller, episodes, seed, self.alone):
            outcome = turn.outcome
            stepped, reward = numbers[outcome.real], outcome.reward[outcome.real]
            returns[stepped] += reward
            lengths[stepped] += 1
            best[stepped] = np.maximum(best[stepped], reward)
            if outcome.success is not None:
                flags[stepped] = np.maximum(flags[stepped], outcome.success[outcome.real])
            for env in [env for env in fresh if outcome.real[env]] if fresh else ():
                fresh.remove(env)
                begun[numbers[env]] = turn.view.checksum(env)
                if numbers[env] <= count:
                    starts[int(numbers[env])] = _numbers(turn.view, env)
            for env in (outcome.terminated | outcome.truncated).nonzero()[0].tolist():
                if outcome.real[env]:
                    ends[numbers[env]] = outcome.view.checksum(env)
                    fresh.add(env)
            yield None
        columns = begun, ends, returns.tolist(), lengths.tolist(), best.tolist()
        return list(map(Trace, *columns, map(succeeded, flags))), starts

    def _may_come_in_turn(
        self, traces: list[Trace], starts: dict[int, np.ndarray], seed: int, again: bool
    ) -> bool:
        """Whether the copies ran the same episode, or began with something that then moved on.
        A single copy, which may be a robot, is never reset to find out."""
        stepper, count = self.stepper, min(self.stepper.count, len(traces))
        if stepper.follows_seed or count == 1:
            return False
        if repeats.all_alike(traces[:count]):
            return True
        first = np.array([starts[number] for number in range(count)])
        if again or not repeats.shared(first).any():
            return False
        if stepper.count in starts and not repeats.moved_on(first, starts[stepper.count]):
            return False
        stepper.reset(seed, 1)  # With the first seed again, which may be all that mattered.
        return repeats.moved_on(first, _numbers(stepper.view, 0))


def _numbers(view: View, env: int) -> np.ndarray:
    return np.concatenate([np.ravel(leaf[env]) for leaf in tree.leaves(view.obs)])
