"""Printing that cannot fail, so that work goes on and is saved when its terminal has gone."""

import contextlib
import errno
import os
from collections.abc import Iterator
from typing import IO, Any

GONE = (errno.EPIPE, errno.EIO)
"""What a pipe without a reader answers, and a terminal that has hung up."""


class Outlet:
    """Stands in for a stream of text, and drops what the stream will not take."""

    def __init__(self, stream: IO[str]) -> None:
        self._stream = stream
        self.failure: OSError | None = None

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)

    def write(self, text: str) -> int:
        with self._forgiving():
            try:
                self._stream.write(text)
            except UnicodeEncodeError:
                self._stream.write(
                    text.encode(self.encoding, "backslashreplace").decode(self.encoding)
                )
        return len(text)

    def flush(self) -> None:
        with self._forgiving():
            self._stream.flush()

    def finish(self) -> None:
        """Python flushes once more as it exits, and changes the exit status if that fails."""
        self.flush()
        if self.failure is not None:
            self._silence()

    @contextlib.contextmanager
    def _forgiving(self) -> Iterator[None]:
        try:
            yield
        except ValueError:
            pass  # The stream has been closed.
        except OSError as error:
            self.failure = error
            if error.errno in GONE:
                self._silence()

    def _silence(self) -> None:
        """From now on, whatever anybody writes to the stream's descriptor is dropped."""
        with contextlib.suppress(OSError, ValueError), open(os.devnull, "wb") as nowhere:  # noqa: PTH123
            os.dup2(nowhere.fileno(), self._stream.fileno())
