"""The errors that Tutelage raises on purpose. Each message gives a cause and a remedy."""

import difflib
import traceback
from collections.abc import Iterable

from tutelage.core.terminal import one_message


class TutelageError(Exception):
    """Any error of ours. Its message may quote files, and is safe to print all the same."""

    def __str__(self) -> str:
        return one_message(super().__str__())


class InputError(TutelageError):
    """A file, setting or argument is wrong. The command line exits with status 2."""


class RunError(TutelageError):
    """Work that began well could not go on. The command line exits with status 1."""


def suggest(name: object, known: Iterable[str]) -> str:
    """A sentence that offers the known name nearest to a mistyped one, or else all of them."""
    names = sorted(known)
    if near := difflib.get_close_matches(str(name), names, n=1):
        return f"Did you mean '{near[0]}'?"
    return f"Choose from: {', '.join(names)}." if names else "There are none to choose from."


def describe(error: BaseException) -> str:
    """Someone else's exception in one line, for quoting in a message of ours."""
    lines = str(error).strip().splitlines()
    return f"{type(error).__name__}: {lines[0].rstrip('.')}" if lines else type(error).__name__


def where_in_callee(error: BaseException) -> str:
    """For a message: the innermost line in the file of the function that the catcher called."""
    frames = traceback.extract_tb(error.__traceback__)[1:]
    own = [frame for frame in frames if frame.filename == frames[0].filename]
    return f" at {own[-1].filename}:{own[-1].lineno}" if own else ""


def install_line(extra: str) -> str:
    return f'In a clone of Tutelage, run: pip install ".[{extra}]"'


def missing_extra(needer: object, needed: str, extra: str) -> InputError:
    return InputError(f"{needer} needs {needed}. {install_line(extra)}")
