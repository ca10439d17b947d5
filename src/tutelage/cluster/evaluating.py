"""The job of an evaluation worker on Ray."""

from tutelage.cluster.worker import Worker, packed
from tutelage.envs.make import PortableEnv
from tutelage.judge.shares import Share, Sharer


class Evaluating(Sharer):
    def __init__(self, env: PortableEnv, copies: int, index: int, losses: int) -> None:
        super().__init__(env, copies)


class RayJudge:
    def __init__(self, worker: Worker) -> None:
        self._worker = worker
        self.answer, self.dismiss, self.close = worker.answer, worker.dismiss, worker.close

    def ask(self, share: Share) -> None:
        self._worker.ask(packed(share))
