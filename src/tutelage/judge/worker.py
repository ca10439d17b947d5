"""The program that an evaluation worker runs, and the messages between it and the run.

Each is a length and a pickle, on pipes that only the two of them hold. The run sends its import
path, then the environment's settings, then a policy for each evaluation. The worker answers
("done", result) or ("failed", text), and ("alive", None) while it plays.
"""

import contextlib
import os
import pickle
import queue
import signal
import sys
import threading
import time
import traceback
from collections.abc import Callable
from typing import IO, Any

import cloudpickle

HEARTBEAT_SECONDS = 0.1
CLOSING_SECONDS = 5.0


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


def _serve(receive: Callable[[], Any], send: Callable[[str, Any], None]) -> None:
    sys.path[:] = receive()

    import gymnasium

    from tutelage.envs.players import Player
    from tutelage.envs.stepper import Stepper
    from tutelage.judge.greedy import greedy_player
    from tutelage.judge.rollouts import roll_out

    env, specs, copies = receive()
    gymnasium.registry.update({spec.id: spec for spec in specs})
    heard = 0.0

    def with_heartbeat(player: Player) -> Player:
        def act(view: Any) -> Any:
            nonlocal heard
            if time.monotonic() - heard > HEARTBEAT_SECONDS:
                send("alive", None)
                heard = time.monotonic()
            return player.act(view)

        return player._replace(act=act)

    with Stepper(env, copies) as stepper:
        send("done", None)
        while (request := receive()) is not None:
            trained, episodes, seed = request
            send("done", roll_out(stepper, with_heartbeat(greedy_player(trained)), episodes, seed))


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
            ours = type(error).__module__.startswith("tutelage")
            if (cause := error.__cause__ if ours else error) is not None:
                send("alive", None)  # Raises if the run is gone, and then nobody needs to know.
                traceback.print_exception(cause)
            send("failed", str(error) if ours else f"{type(error).__name__}: {error}.")


if __name__ == "__main__":
    _main()
