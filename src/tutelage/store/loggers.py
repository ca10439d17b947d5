"""Where each line of the log goes besides metrics.jsonl: a callback, and TensorBoard."""

import secrets
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeAlias

from tutelage.core.errors import InputError, RunError, describe, missing_extra
from tutelage.store.layout import EVENTS

Listener: TypeAlias = Callable[[int, Mapping[str, float]], bool]
"""Given the stage's steps and a line. True stops the run."""


def calling(callback: Any) -> Listener:
    if not callable(callback):
        raise InputError("callback must be a function, which is given each line of the log.")

    def listen(steps: int, line: Mapping[str, float]) -> bool:
        try:
            return bool(callback(dict(line)))
        except Exception as error:
            raise RunError(f"The callback raised {describe(error)}.") from error

    return listen


def check_tensorboard() -> None:
    try:
        import tensorboardX  # noqa: F401
    except ImportError:
        raise missing_extra("tensorboard=true", "tensorboardX", "tensorboard") from None


@contextmanager
def tensorboard(folder: Path, steps: int) -> Iterator[Listener]:
    """A new event file, which tells TensorBoard to forget what was logged after `steps`."""
    from tensorboardX.proto.event_pb2 import Event, SessionLog
    from tensorboardX.proto.summary_pb2 import Summary
    from tensorboardX.record_writer import RecordWriter

    folder.mkdir(parents=True, exist_ok=True)
    name = f"{EVENTS}{time.time_ns()}.{secrets.token_hex(2)}"
    records = RecordWriter(str(folder.absolute() / name))

    def write(**content: Any) -> None:
        records.write(Event(wall_time=time.time(), **content).SerializeToString())
        records.flush()

    def listen(steps: int, line: Mapping[str, float]) -> bool:
        values = [Summary.Value(tag=tag, simple_value=value) for tag, value in line.items()]
        write(step=steps, summary=Summary(value=values))
        return False

    try:
        write(file_version="brain.Event:2")
        write(step=steps + 1, session_log=SessionLog(status=SessionLog.START))
        yield listen
    finally:
        records.close()
