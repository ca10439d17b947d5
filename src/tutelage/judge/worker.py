"""The program that an evaluation worker runs, and the messages between it and the run.

Each is a length and a pickle, on pipes that only the two of them hold. The run sends its import
path, then the environment's settings, then a policy for each evaluation. The worker answers
("done", result) or ("failed", text), and ("alive", None) while it works.
"""

import contextlib
import math
import os
import pickle
import queue
import signal
import sys
import threading
import time
import traceback
from collections.abc import Callable, Iterator
from typing import IO, Any

import cloudpickle

HEARTBEAT_SECONDS = 0.1
CLOSING_SECONDS = 5.0
STARTING_SECONDS = 60.0
"""The shortest timeout for a worker that is still importing and making its environments."""


def pack(value: Any) -> bytes:
    body: bytes = cloudpickle.dumps(value)
    return len(body).to_bytes(8, "little") + body


def read(pipe: IO[bytes]) -> bytes | None:
    """The next message; None once the other side is gone."""
    size = int.from_bytes(pipe.read(8), "little")
    return body if size and len(body := pipe.read(size)) == size else None


def unpack(message: bytes) -> Any:
    return pickle.loads(message)


def ignoring_broken_pipe() -> contextlib.suppress:
    return contextlib.suppress(OSError)


def sparingly(news: Iterator[Any], at_once: bool) -> Iterator[Any]:
    """Pass on every result, but at most one heartbeat (None) in HEARTBEAT_SECONDS."""
    heard = -math.inf if at_once else time.monotonic()
    for item in news:
        if item is not None or time.monotonic() - heard > HEARTBEAT_SECONDS:
            yield item
            heard = time.monotonic()


def _serve(receive: Callable[[], Any], send: Callable[[str, Any], None]) -> None:
    sys.path[:] = receive()

    from tutelage.system.ray_on_demand import ray_on_demand

    with ray_on_demand():
        _evaluate(receive, send)


def _evaluate(receive: Callable[[], Any], send: Callable[[str, Any], None]) -> None:
    from tutelage.core.errors import InputError
    from tutelage.judge.shares import Sharer

    try:
        sharer = Sharer(*receive())
    except InputError as error:
        raise error from None  # The message quotes the cause, and needs no traceback.
    with contextlib.closing(sharer):
        send("done", None)
        while (share := receive()) is not None:
            for news in sparingly(sharer.work(share), at_once=True):
                send("alive" if news is None else "done", news)


def _is_ours(error: BaseException) -> bool:
    """By name, since Tutelage can be imported only once the run has sent its import path."""
    return type(error).__module__.startswith("tutelage")


def _main() -> None:
    hearing, sending = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)  # Whatever an environment prints must stay out of the messages.
    messages: queue.SimpleQueue[bytes | None] = queue.SimpleQueue()

    def listen() -> None:
        while (message := read(hearing)) is not None:
            messages.put(message)
        messages.put(None)
        time.sleep(CLOSING_SECONDS)
        if hasattr(os, "killpg"):  # The run is gone, and the environment hangs.
            os.killpg(os.getpid(), signal.SIGKILL)
        os._exit(1)

    def send(kind: str, content: Any) -> None:
        sending.write(pack((kind, content)))
        sending.flush()

    threading.Thread(target=listen, daemon=True).start()
    try:
        _serve(lambda: (message := messages.get()) and unpack(message), send)
    except Exception as error:
        with ignoring_broken_pipe():
            ours = _is_ours(error)
            cause = error.__cause__ if ours else error
            if cause is not None and not (_is_ours(cause) or isinstance(cause, SystemExit)):
                send("alive", None)  # Raises if the run is gone, and then nobody needs to know.
                from tutelage.core.terminal import foreign

                print(foreign("".join(traceback.format_exception(cause))), end="", file=sys.stderr)
            send("failed", str(error) if ours else f"{type(error).__name__}: {error}.")


if __name__ == "__main__":
    _main()
