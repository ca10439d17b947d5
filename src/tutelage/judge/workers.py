"""Evaluation on workers, which roll out episodes while training goes on.

With `evaluation.workers`, a line of the log has the `updates` and `env_steps` of the policy that
was evaluated, so it may follow lines with larger counts. Training waits if the next evaluation
falls due before the last is over. A return that meets `stop_at_return` ends the run at that next
evaluation, and the policy that met it is the best checkpoint unless the last is better. If a worker
raises, exits or hangs, the error names it, and the run stops after saving. The workers are local
processes, unless the run [uses Ray](../scaling.md#workers).
"""

import contextlib
import itertools
import os
import signal
import subprocess
import sys
import time
from collections.abc import Sequence
from concurrent import futures
from typing import Any, Protocol, Self

import jax
import numpy as np

from tutelage.core.errors import InputError, RunError, describe
from tutelage.envs.backends import SEED_STRIDE
from tutelage.envs.make import EnvSettings, PortableEnv
from tutelage.envs.notices import Notices
from tutelage.judge import worker
from tutelage.judge.repeats import all_alike
from tutelage.judge.rollouts import Evaluation, concluded
from tutelage.judge.shares import Share, ShareResult
from tutelage.nets.trained import Trained

POLL_SECONDS = 0.05


class Judge(Protocol):
    """One worker. Leaving has two steps, so that all can close their environments at once."""

    def ask(self, share: Share) -> None: ...
    def answer(self) -> ShareResult | None: ...
    def dismiss(self) -> None: ...
    def close(self) -> None: ...


class Workers:
    """Each runs a share of the episodes, from the starts that one process would have had.
    Where scenarios may come in turn, or the environment has agents, the first runs them all."""

    def __init__(self, judges: Sequence[Judge], name: str, notices: Notices) -> None:
        self._workers, self._name, self._notices = judges, name, notices
        self._alone, self._starts = False, set[int]()
        self._busy: list[Judge] = []

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for each in self._workers:
            each.dismiss()
        for each in self._workers:
            each.close()

    def start(self, trained: Trained, episodes: int, seed: int) -> None:
        actor = jax.tree.map(np.asarray, trained.networks.actor)
        sent = trained._replace(networks=trained.networks._replace(actor=actor, critics=None))
        self._whole = Share(sent, episodes, seed)
        self._share_out()

    def _share_out(self) -> None:
        trained, episodes, seed, _ = self._whole
        workers = self._workers[:1] if self._alone else self._workers
        edges = [episodes * n // len(workers) for n in range(len(workers) + 1)]
        self._busy = []
        for each, (first, end) in zip(workers, itertools.pairwise(edges), strict=True):
            if end > first:
                each.ask(Share(trained, end - first, seed + SEED_STRIDE * first, self._alone))
                self._busy.append(each)

    def result(self, wait: bool) -> Evaluation | None:
        while None in (found := [each.answer() for each in self._busy]):
            if not wait:
                return None
            time.sleep(POLL_SECONDS)
        shares = [share for share in found if share is not None]
        if len(shares) > 1 and self._may_come_in_turn(shares):
            self._alone = True
            self._share_out()
            return self.result(wait)
        for share in shares:
            for text in share.warnings:
                self._notices.warn(text)
            for text in share.notes:
                self._notices.note(text)
            self._notices.saw_info(share.info_keys)
        traces = [trace for share in shares for trace in share.traces]
        return concluded(traces, self._name, self._notices)

    def _may_come_in_turn(self, shares: list[ShareResult]) -> bool:
        """A worker with several copies knows. Those with one each are compared."""
        if shares[0].follows_seed:
            return False
        firsts = [share.traces[0] for share in shares]
        self._starts |= {trace.start for share in shares for trace in share.traces}
        moved_on = all_alike([trace.start for trace in firsts]) and len(self._starts) > 1
        return any(share.alone for share in shares) or all_alike(firsts) or moved_on


def local_judges(env: EnvSettings, count: int, copies: int, timeout: float) -> list[Judge]:
    """New interpreters: JAX does not survive a fork, and multiprocessing's other way would run
    the user's script again."""
    try:
        greeting = worker.pack(sys.path) + worker.pack((PortableEnv.of(env), copies))
    except Exception as error:
        raise InputError(
            f"The environment {env.name} cannot be sent to evaluation workers "
            f"({describe(error)}). Name it as module:function, or set evaluation.workers=0."
        ) from error
    return [_Worker(number, greeting, timeout) for number in range(count)]


class _Worker:
    """A process, and a thread that does all the waiting on its pipes."""

    def __init__(self, number: int, greeting: bytes, timeout: float) -> None:
        self._name, self._timeout = f"Evaluation worker {number}", timeout
        self._process = subprocess.Popen(
            [sys.executable, "-P", worker.__file__],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=os.environ | {"JAX_PLATFORMS": "cpu"},
            start_new_session=True,  # Ctrl-C is for the run, which then dismisses its workers.
        )
        self._thread = futures.ThreadPoolExecutor(1)
        self._deadline = time.monotonic() + max(timeout, worker.STARTING_SECONDS)
        self._started = self._reply = self._thread.submit(self._exchange, greeting)

    def ask(self, share: Share) -> None:
        if self._started.done():
            self._deadline = time.monotonic() + self._timeout
        self._reply = self._thread.submit(self._exchange, worker.pack(share))

    def answer(self) -> ShareResult | None:
        if self._started.done():
            self._started.result()
        if self._reply.done():
            found: ShareResult = self._reply.result()
            return found
        if self._process.poll() is not None:
            self._kill()  # Its thread then sees the pipe close, and says so.
        elif time.monotonic() > self._deadline:
            self._kill()
            raise RunError(
                f"{self._name} hangs: its environment made no step for {self._timeout:g} s. "
                "Check the environment, or raise evaluation.timeout."
            )
        return None

    def dismiss(self) -> None:
        """An idle worker may close its environments; any other is killed."""
        if not self._reply.done():
            self._kill()
        self._thread.shutdown(cancel_futures=True)
        with worker.ignoring_broken_pipe():
            assert self._process.stdin is not None
            self._process.stdin.close()

    def close(self) -> None:
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._process.wait(worker.CLOSING_SECONDS)
        self._kill()
        self._process.wait()
        assert self._process.stdout is not None
        self._process.stdout.close()

    def _kill(self) -> None:
        """With any simulator that it started, which would live on and hold the pipes open."""
        if hasattr(os, "killpg"):
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.killpg(self._process.pid, signal.SIGKILL)
        self._process.kill()

    def _exchange(self, request: bytes) -> Any:
        sending, hearing = self._process.stdin, self._process.stdout
        assert sending is not None and hearing is not None
        with worker.ignoring_broken_pipe():
            sending.write(request)
            sending.flush()
        while (message := worker.read(hearing)) is not None:
            self._deadline = time.monotonic() + self._timeout
            kind, content = worker.unpack(message)
            if kind == "failed":
                raise RunError(f"{self._name}: {content}")
            if kind == "done":
                return content
        raise RunError(
            f"{self._name} exited with the status {self._process.wait()}. Its environment may "
            "have crashed, or run out of memory."
        )
