"""A job in a Ray actor, and the run's hold on it: asking, watching, and replacing it. Ray restarts
an actor that dies, but cannot tell one that hangs from one that works. So a job is a generator,
which yields at every step, and its actor passes on a sign of life now and then.

A worker that fails is replaced, on another machine if there is one. Its unfinished fragment is
dropped, and its episodes end there as truncated ones. The run warns, and counts it in
`workers/restarts`. Once a worker has used up `cluster.restarts`, the run saves and ends, with the
worker's name and your code's traceback. What Tutelage itself refuses, such as a NaN, ends the run
at once. If the run's own process is killed, its workers and their simulators end too.
"""

import contextlib
import os
import pickle
import time
import traceback
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple, Protocol

import cloudpickle
import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from tutelage.cluster.job import PackedJob
from tutelage.core.errors import InputError, RunError, TutelageError, describe
from tutelage.judge.worker import CLOSING_SECONDS, HEARTBEAT_SECONDS, STARTING_SECONDS, sparingly
from tutelage.system.children import killer_of

INLINE_BYTES = 100_000
"""A larger request goes through Ray's object store, which sends it once to each machine."""


class Job(Protocol):
    """Made from a recipe, which is called with the worker's index and how often it has failed."""

    def work(self, request: Any) -> Iterator[Any]:
        """None after every step, and then the answer."""

    def close(self) -> None: ...


class Terms(NamedTuple):
    cpus: float
    restarts: int
    timeout: float
    timeout_setting: str
    warn: Callable[[str], None]


class Failure(NamedTuple):
    message: str
    kind: type[TutelageError] = RunError
    traceback: str = ""
    may_pass: bool = True


class WorkerTraceback(Exception):
    """Where the user's code raised, in another process."""


class Host:
    """The actor. It yields None as a sign of life, and at last an answer or a Failure."""

    def __init__(self) -> None:
        os.environ.update(JAX_PLATFORMS="cpu", PJRT_NPROC="1")
        self._job: Job | None = None
        if os.name == "posix":  # A simulator that it starts must not outlive it, however it ends.
            with contextlib.suppress(PermissionError):  # It may lead a session already.
                os.setpgid(0, 0)
            self._watcher = killer_of([-os.getpid()])

    def serve(self, request: bytes, start: tuple[PackedJob, int, int] | None) -> Iterator[Any]:
        try:
            if start is not None:
                self._job = start[0].open()(*start[1:])
            assert self._job is not None
            yield from sparingly(self._job.work(pickle.loads(request)), at_once=start is not None)
        except Exception as error:
            yield _failure(error)

    def close(self) -> None:
        if self._job is not None:
            self._job.close()


_Actor = ray.remote(Host)


class Worker:
    """`losses` counts how often it was replaced. A replacement is asked the same again."""

    def __init__(self, name: str, index: int, recipe: PackedJob, terms: Terms) -> None:
        self.name, self.losses = f"{name} {index}", 0
        self._index, self._recipe, self._terms = index, recipe, terms
        self._actor: Any = None
        self._stream: Any = None
        self._node: str | None = None
        self._answer: Any = None

    def ask(self, request: Any) -> None:
        """`request` is `packed`."""
        start = None
        if self._actor is None:
            options = {"num_cpus": self._terms.cpus, "scheduling_strategy": self._placement()}
            self._actor = _Actor.options(**options).remote()
            start, self._started = (self._recipe, self._index, self.losses), False
        self._request, self._answer, self._heard = request, None, time.monotonic()
        self._stream = self._actor.serve.remote(request, start)

    def answer(self) -> Any:
        """None while it is at work."""
        while self._answer is None and self._stream is not None:
            news = self._news()
            if isinstance(news, Failure):
                self._replace(news)
            elif news is None:
                break
            else:
                self._answer, self._stream = news, None
        return self._answer

    def dismiss(self) -> None:
        """It may close its environments, unless it hangs."""
        self._closing = self._actor and self._actor.close.remote(), time.monotonic()

    def close(self) -> None:
        if self._actor is not None:
            closing, since = self._closing
            ray.wait([closing], timeout=max(0, since + CLOSING_SECONDS - time.monotonic()))
            self._kill()

    def _news(self) -> Any:
        try:
            while ray.wait([self._stream], timeout=0)[0]:
                news = ray.get(next(self._stream), timeout=self._terms.timeout)
                self._heard, self._started = time.monotonic(), True
                if news is not None:
                    return news
        except (ray.exceptions.RayError, StopIteration):
            return Failure("it died, or its machine was lost. Check its environment and memory.")
        silence, terms = time.monotonic() - self._heard, self._terms
        if self._started and silence > terms.timeout:
            return Failure(
                f"it made no step for {terms.timeout:g} s. Check its environment and its machine, "
                f"or raise {terms.timeout_setting}."
            )
        if silence > (patience := max(terms.timeout, STARTING_SECONDS)):
            room = "the cluster has cluster.cpus free for it, and " if terms.cpus else ""
            return Failure(
                f"it did not start in {patience:g} s. Check that {room}its environment starts, "
                f"or raise {terms.timeout_setting}.",
                may_pass=False,
            )
        return None

    def _replace(self, failure: Failure) -> None:
        self._node = self._whereabouts()
        self._kill()
        if not failure.may_pass or self.losses >= self._terms.restarts:
            times = f" {self.losses + 1} times" if self.losses else ""
            cause = WorkerTraceback(f"\n{failure.traceback}") if failure.traceback else None
            raise failure.kind(f"{self.name} failed{times}: {failure.message}") from cause
        self.losses += 1
        self._terms.warn(
            f"{self.name} starts again ({self.losses} of cluster.restarts="
            f"{self._terms.restarts}): {failure.message}"
        )
        self.ask(self._request)

    def _kill(self) -> None:
        ray.kill(self._actor)
        self._actor = self._stream = None

    def _whereabouts(self) -> str | None:
        facts = ray._private.state.actors(self._actor._actor_id.hex())
        return facts["Address"]["NodeID"] if facts else None

    def _placement(self) -> Any:
        """Ray takes a while to give up on a machine, so a replacement goes to another."""
        others = [
            node["NodeID"]
            for node in (ray.nodes() if self._node else ())
            if node["Alive"] and node["NodeID"] != self._node
            if node["Resources"].get("CPU", 0) >= self._terms.cpus
        ]
        if not others:
            return "SPREAD"
        chosen = others[self._index % len(others)]
        return NodeAffinitySchedulingStrategy(chosen, soft=True, _spill_on_unavailable=True)


def packed(request: Any) -> Any:
    content = cloudpickle.dumps(request)
    return content if len(content) < INLINE_BYTES else ray.put(content)


def answers(workers: Sequence[Worker]) -> list[Any]:
    """Wait for all, and meanwhile watch each."""
    waiting = list(workers)
    while waiting := [worker for worker in waiting if worker.answer() is None]:
        ray.wait([waiting[0]._stream], timeout=HEARTBEAT_SECONDS)
    return [worker.answer() for worker in workers]


def stop_workers(workers: Sequence[Worker]) -> None:
    for leave in (Worker.dismiss, Worker.close):
        for worker in workers:
            with contextlib.suppress(ray.exceptions.RayError):
                leave(worker)


def _failure(error: Exception) -> Failure:
    """What Tutelage itself refuses, such as a NaN, would only be refused again."""
    cause: BaseException | None = error
    while isinstance(cause, TutelageError):
        cause = cause.__cause__
    text = "" if cause is None else "".join(traceback.format_exception(cause))
    if not isinstance(error, TutelageError):
        remedy = "Check that every machine has the same packages."
        return Failure(f"{describe(error)}. {remedy}", traceback=text)
    kind = InputError if isinstance(error, InputError) else RunError
    return Failure(str(error), kind, text, may_pass=cause is not None)
