"""One worker's part of an evaluation, on this machine or on Ray."""

from collections.abc import Hashable, Iterator
from typing import NamedTuple

from tutelage.envs.make import PortableEnv
from tutelage.envs.stepper import on_worker
from tutelage.judge.greedy import greedy_controller
from tutelage.judge.repeats import Trace
from tutelage.judge.rollouts import EpisodeRunner
from tutelage.nets.trained import Trained

WITHOUT_WORKERS = (
    "Set evaluation.workers=0 to evaluate in the run's own process. If only one copy may exist "
    "and the learner trains in it, set envs=1 and evaluation.every=0."
)


class Share(NamedTuple):
    trained: Trained
    episodes: int
    seed: int
    alone: bool = False
    """Whether one fresh copy is to run them all."""


class ShareResult(NamedTuple):
    traces: list[Trace]
    alone: bool
    follows_seed: bool
    warnings: list[str]
    notes: list[str]
    info_keys: set[Hashable] | None


class Sharer:
    def __init__(self, env: PortableEnv, copies: int) -> None:
        self._stepper = on_worker(env.arrive(), copies, WITHOUT_WORKERS, evaluating=True)
        self._runner = EpisodeRunner(self._stepper)

    def work(self, request: Share) -> Iterator[ShareResult | None]:
        """None after every step, and then the result."""
        runner, said = self._runner, self._stepper.notices
        runner.alone |= request.alone
        controller = greedy_controller(request.trained)
        for traces in runner.evaluating(controller, request.episodes, request.seed):
            if traces is None:
                yield None
            else:
                seeded = self._stepper.follows_seed
                yield ShareResult(
                    traces, runner.alone, seeded, said.warnings, said.notes, said.info_keys
                )

    def close(self) -> None:
        self._stepper.close()
