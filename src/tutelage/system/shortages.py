"""Running out of disk or memory, which can happen at any line of a command."""

import errno
import os
from collections.abc import Iterator
from contextlib import contextmanager

from tutelage.core.errors import RunError, describe

FULL = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)

LESS_MEMORY = (
    "Lower learner.batch_size, learner.hidden, learner.buffer_size or envs, or use less data at "
    "once; training can stream it, with data.stream=true."
)


def cannot_write(path: object, error: Exception) -> str:
    """Libraries put the system's words for a full disk into errors of their own."""
    full = any(os.strerror(number) in str(error) for number in FULL)
    number = getattr(error, "errno", None)
    cause = os.strerror(number) if number else describe(error)
    remedy = "Make room on that disk" if full else "Check the path and its permissions"
    return f"Cannot write to {path} ({cause}). {remedy}, or choose another place."


@contextmanager
def explained() -> Iterator[None]:
    """Turn a shortage into a RunError that has a remedy."""
    try:
        yield
    except OSError as error:
        if error.errno == errno.ENOMEM:
            raise _out_of_memory(error) from None
        if error.errno in (*FULL, errno.EROFS):
            raise RunError(cannot_write(error.filename or "the disk", error)) from None
        raise
    except (MemoryError, RuntimeError, ValueError) as error:
        if is_out_of_memory(error):
            raise _out_of_memory(error) from None
        raise


def is_out_of_memory(error: BaseException) -> bool:
    """XLA's failures have one class, and differ only in their words."""
    words = ("RESOURCE_EXHAUSTED", "Out of memory")
    return isinstance(error, MemoryError) or any(word in str(error) for word in words)


def _out_of_memory(error: Exception) -> RunError:
    return RunError(f"There is not enough memory ({describe(error)}). {LESS_MEMORY}")
