"""What all the stages of a run share: its recordings, its environments and its evaluator."""

import math
from collections.abc import Callable
from contextlib import ExitStack
from functools import cached_property
from typing import Any, Protocol, TypeAlias

from tutelage.envs.stepper import Stepper
from tutelage.judge.workers import Judge, Workers, local_judges
from tutelage.run.behaviour import Behaviour
from tutelage.run.compiled import Compiled
from tutelage.run.demonstrations import Recordings
from tutelage.run.display import Display
from tutelage.run.judging import Evaluator, InProcess
from tutelage.run.settings import Settings
from tutelage.run.troupe import Casting, Performer, Troupe


class Cluster(Protocol):
    """Workers that may be on other machines. None starts before it is first asked to work."""

    used: bool

    def troupe(self, envs: int, behaviour: Behaviour, casting: Casting) -> Troupe: ...

    def judges(self, count: int, copies: int) -> list[Judge]: ...

    def shared(self, source: Any) -> Any:
        """A Source that gives what the workers read of this one."""


Hiring: TypeAlias = Callable[[Settings, Display, ExitStack], Cluster | None]


class Commons:
    """Environments and workers are closed with `stack`."""

    def __init__(self, settings: Settings, display: Display, stack: ExitStack, hire: Hiring):
        self._settings, self.display, self._stack = settings, display, stack
        self.cluster = hire(settings, display, stack)
        self._playing: Stepper | None = None
        has_env = settings.env.id is not None
        self.judged_in = self._stepper(settings.evaluation.copies) if has_env else None

    @cached_property
    def recordings(self) -> Recordings | None:
        data, shared = self._settings.data, None if self.cluster is None else self.cluster.shared
        return Recordings(data, self._settings.seed, shared) if data.sources else None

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
        judges = (
            local_judges(self._settings.env, count, copies, evaluation.timeout)
            if self.cluster is None
            else self.cluster.judges(count, copies)
        )
        return self._stack.enter_context(Workers(judges))

    def troupe(self, envs: int, behaviour: Behaviour, casting: Casting) -> Troupe:
        """For a stage that plays. The environments of the stage before are closed."""
        assert self.judged_in is not None
        evaluation = self._settings.evaluation
        evaluating = evaluation.every != 0 and not evaluation.workers
        if not evaluating:
            self.judged_in.close()  # It gave the spaces; the simulator may allow only one copy.
        if self.cluster is not None and self._settings.workers:
            return self.cluster.troupe(envs, behaviour, casting)
        if self._playing is None or self._playing.count != envs:
            if self._playing is not None:
                self._playing.close()
            self._playing = self._stepper(envs, self._settings.env.pool)
            if evaluating:
                self._playing.check_apart(self.judged_in)
        if self._playing.is_compiled and not (
            casting.guarded or casting.expert or casting.recorded
        ):
            return Compiled(self._playing, behaviour, casting)
        return Performer(self._playing, behaviour, casting)

    def _stepper(self, copies: int, pooled: bool = False) -> Stepper:
        return self._stack.enter_context(Stepper(self._settings.env, copies, pooled))
