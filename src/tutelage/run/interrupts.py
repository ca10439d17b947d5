"""Letting Ctrl-C through only where the run can be saved."""

import os
import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager


class Interrupts:
    """Within `with`, SIGINT and SIGTERM raise KeyboardInterrupt, except while `held`."""

    def __init__(self) -> None:
        self.forced = False
        """A second signal broke into held work, so the state in memory may be half changed."""
        self._holding = self._pending = False

    def __enter__(self) -> "Interrupts":
        on_main = threading.current_thread() is threading.main_thread()
        numbers = (signal.SIGINT, signal.SIGTERM) if on_main else ()
        self._previous = {number: signal.signal(number, self._receive) for number in numbers}
        return self

    def __exit__(self, *_: object) -> None:
        for number, handler in self._previous.items():
            signal.signal(number, signal.SIG_DFL if handler is None else handler)

    @contextmanager
    def held(self) -> Iterator[None]:
        self._holding = True
        try:
            yield
        finally:
            self._holding = False
        if self._pending:
            self._pending = False
            raise KeyboardInterrupt

    def _receive(self, *_: object) -> None:
        if self._holding and not self._pending:
            self._pending = True
            os.write(2, b"\nStopping. Ctrl-C again gives up all since the last checkpoint.\n")
            return
        self.forced = self._holding
        raise KeyboardInterrupt
