"""The one way to stop: Ctrl-C, SIGTERM and SIGHUP all raise KeyboardInterrupt, where it is safe.
Python runs signal handlers in the main thread alone, so in other threads all of this does nothing.

Ctrl-C, SIGTERM and SIGHUP all [save what is finished](../runs.md#stopping-and-resuming). Under
`nohup`, SIGHUP is ignored. An environment that fails or calls `sys.exit` has the same effect, but
with status 1.

| Command | A stop keeps | `kill -9` keeps |
|---|---|---|
| `record` | Every finished episode | The same, except for about the last second |
| `train`, `resume` | A checkpoint at that step | The last checkpoint |
| `sweep` | A checkpoint of each running trial | The last checkpoint of each trial |

A run's log and its recorded experience are kept up to that checkpoint.
"""

import os
import signal
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any

ECHO_SECONDS = 0.1
"""A program that starts ours may pass on a Ctrl-C that has reached us already."""


@dataclass
class _State:
    requested_at: float | None = None
    pending: bool = False
    """A request waits for the end of the held work."""
    forced: bool = False
    heeding: int = 0
    holding: int = 0


_state = _State()


@contextmanager
def heeded() -> Iterator[None]:
    """Take the signals over. A request that some code swallows is raised again by `check`, and
    at the latest when the block ends."""
    global _state
    if not _on_main_thread():
        yield
        return
    numbers = [signal.SIGINT, signal.SIGTERM]
    if hasattr(signal, "SIGHUP") and signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # nohup
        numbers.append(signal.SIGHUP)
    handlers = {number: signal.signal(number, _receive) for number in numbers}
    report = sys.unraisablehook

    def notice(unraisable: Any) -> None:
        """Python drops whatever a destructor or a weak reference's callback raises."""
        if not issubclass(unraisable.exc_type, KeyboardInterrupt):
            report(unraisable)
        elif _state.requested_at is None:
            _state.requested_at = time.monotonic()

    sys.unraisablehook = notice
    _state.heeding += 1
    try:
        yield
        check()
    finally:
        _state.heeding -= 1
        sys.unraisablehook = report
        for number, handler in handlers.items():
            signal.signal(number, signal.SIG_DFL if handler is None else handler)
        if not _state.heeding:
            _state = _State(holding=_state.holding)


@contextmanager
def held() -> Iterator[None]:
    """Finish this work before stopping. Only a second Ctrl-C breaks into it."""
    if not _on_main_thread():
        yield
        return
    _state.holding += 1
    try:
        yield
    finally:
        _state.holding -= 1
    if _state.pending and not _state.holding:
        _state.pending = False
        raise KeyboardInterrupt


def check() -> None:
    """Stop now if that was asked for, unless work is held."""
    if is_requested() and not _state.holding:
        raise KeyboardInterrupt


def is_requested() -> bool:
    return _state.requested_at is not None and _on_main_thread()


def is_forced() -> bool:
    """Whether held work was broken into, so that what is in memory may be half changed."""
    return _state.forced


def _receive(number: int, _: object) -> None:
    if _state.requested_at is None:
        _state.requested_at, _state.pending = time.monotonic(), _state.holding > 0
        if _state.pending:
            with suppress(OSError):  # The terminal may be gone.
                os.write(2, b"\nStopping. A second Ctrl-C discards what is not saved yet.\n")
            return
    elif number != signal.SIGINT or time.monotonic() - _state.requested_at < ECHO_SECONDS:
        return  # A closed terminal and `timeout` both send their signal twice.
    _state.forced = _state.holding > 0
    raise KeyboardInterrupt


def _on_main_thread() -> bool:
    return threading.current_thread() is threading.main_thread()


def _forget() -> None:
    """A process that an environment forks has nothing of ours to save."""
    for number in signal.valid_signals() if _state.heeding else ():
        if signal.getsignal(number) is _receive:
            usual = signal.default_int_handler if number == signal.SIGINT else signal.SIG_DFL
            signal.signal(number, usual)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget)
