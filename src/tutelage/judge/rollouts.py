"""Evaluating a policy by rolling it out."""

from collections.abc import Generator, Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np

from tutelage.core import tree
from tutelage.envs.controllers import Controller
from tutelage.envs.episodes import turns
from tutelage.envs.notices import Notices
from tutelage.envs.stepper import Stepper
from tutelage.envs.views import View
from tutelage.judge import repeats
from tutelage.judge.repeats import Trace
from tutelage.maths.statistics import mean_interval


@dataclass(frozen=True)
class Evaluation:
    """The undiscounted return and the length of each episode."""

    returns: tuple[float, ...]
    lengths: tuple[int, ...]
    repeats: int = field(default=0, compare=False)
    """How many of the last episodes only repeat earlier ones. Mean and interval leave them out."""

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
    returns, lengths = zip(*((trace.total_reward, trace.length) for trace in traces), strict=True)
    return Evaluation(returns, lengths, len(traces) - count)


def roll_out(stepper: Stepper, controller: Controller, episodes: int, seed: int) -> Evaluation:
    return EpisodeRunner(stepper).evaluate(controller, episodes, seed)


class EpisodeRunner:
    """Runs evaluations in one Stepper, each from the same starts."""

    def __init__(self, stepper: Stepper) -> None:
        self.stepper = stepper
        self.alone = False
        """Whether one fresh copy runs all the episodes, since they may come in turn. Agents'
        episodes cannot be shared out either, but their copy need not be fresh."""
        self._used = False
        self._first_start: int | None = None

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
            if not again:
                self._first_start = traces[0].start
            elif traces[0].start != self._first_start:
                self._note_other_starts()
            yield traces
            return
        if not self.alone:
            traces, starts = yield from self._tracing(controller, episodes, seed)
            self.alone = self._may_come_in_turn(traces, starts, seed, again)
            if not self.alone:
                if again and traces[0].start != stepper.first_start:
                    self._note_other_starts()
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

    def _note_other_starts(self) -> None:
        self.stepper.notices.note(
            f"{self.stepper.name} starts otherwise each time from the same seed, so "
            "evaluations differ in their episodes as well as in their policies."
        )

    def _tracing(
        self, controller: Controller, episodes: int, seed: int
    ) -> Generator[None, None, tuple[list[Trace], dict[int, np.ndarray]]]:
        """With the first observation of each copy's first episode, and of the first's second."""
        returns, lengths = np.zeros(episodes), np.zeros(episodes, int)
        begun, ends, starts = [0] * episodes, [0] * episodes, {}
        count = self.stepper.count
        fresh = set(range(count))
        for numbers, turn in turns(self.stepper, controller, episodes, seed, self.alone):
            outcome = turn.outcome
            returns[numbers[outcome.real]] += outcome.reward[outcome.real]
            lengths[numbers[outcome.real]] += 1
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
        columns = begun, ends, returns.tolist(), lengths.tolist()
        return list(map(Trace, *columns)), starts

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
