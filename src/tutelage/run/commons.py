"""What all the stages of a run share: its recordings, its environments and its evaluator."""

import math
from contextlib import ExitStack
from functools import cached_property

from tutelage.envs.stepper import Stepper
from tutelage.judge.workers import Workers
from tutelage.run.demonstrations import Recordings
from tutelage.run.display import Display
from tutelage.run.judging import Evaluator, InProcess
from tutelage.run.settings import Settings


class Commons:
    """Environments and workers are closed with `stack`."""

    def __init__(self, settings: Settings, display: Display, stack: ExitStack) -> None:
        self._settings, self.display, self._stack = settings, display, stack
        self._playing: Stepper | None = None
        has_env = settings.env.id is not None
        self.judged_in = self._stepper(settings.evaluation.copies) if has_env else None

    @cached_property
    def recordings(self) -> Recordings | None:
        data = self._settings.data
        return Recordings(data, self._settings.seed) if data.sources else None

    @cached_property
    def evaluator(self) -> Evaluator | None:
        evaluation = self._settings.evaluation
        if self.judged_in is None or evaluation.every == 0:
            return None
        if not evaluation.workers:
            return InProcess(self.judged_in)
        self.judged_in.close()
        count = min(evaluation.workers, evaluation.episodes)
        copies = min(evaluation.envs, math.ceil(evaluation.episodes / count))
        return self._stack.enter_context(
            Workers(self._settings.env, count, copies, evaluation.timeout)
        )

    def played_in(self, copies: int) -> Stepper:
        """The environments of a stage that plays. Those of the stage before are closed."""
        assert self.judged_in is not None
        evaluation = self._settings.evaluation
        evaluating = evaluation.every != 0 and not evaluation.workers
        if not evaluating:
            self.judged_in.close()  # It gave the spaces; the simulator may allow only one copy.
        if self._playing is not None:
            if self._playing.count == copies:
                return self._playing
            self._playing.close()
        self._playing = self._stepper(copies)
        if evaluating:
            self._playing.check_apart(self.judged_in)
        return self._playing

    def _stepper(self, copies: int) -> Stepper:
        return self._stack.enter_context(Stepper(self._settings.env, copies))
