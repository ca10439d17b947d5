"""The job of an evaluation worker on Ray."""

from collections.abc import Iterator

from tutelage.cluster.worker import Worker, packed
from tutelage.envs.make import PortableEnv
from tutelage.envs.stepper import Stepper
from tutelage.judge.greedy import greedy_player
from tutelage.judge.rollouts import Evaluation, rolling_out
from tutelage.judge.workers import Share


class Evaluating:
    def __init__(self, env: PortableEnv, copies: int, index: int, losses: int) -> None:
        self._stepper = Stepper(env.arrive(), copies)

    def work(self, request: Share) -> Iterator[Evaluation | None]:
        player = greedy_player(request.trained)
        return rolling_out(self._stepper, player, request.episodes, request.seed)

    def close(self) -> None:
        self._stepper.close()


class RayJudge:
    def __init__(self, worker: Worker) -> None:
        self._worker = worker
        self.answer, self.dismiss, self.close = worker.answer, worker.dismiss, worker.close

    def ask(self, share: Share) -> None:
        self._worker.ask(packed(share))
