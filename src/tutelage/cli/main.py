"""The entry point: runs a command, prints its answer, and picks the exit status.

With `--json`, standard output holds one JSON object, and all else goes to standard error. The
object has at least the keys that are listed with the command, or `error` after a failure. A number
that is not finite is null.

| Status | Meaning |
|---|---|
| 0 | The command is done |
| 1 | The run failed, the disk or the memory ran out, or no trial of a sweep finished |
| 2 | The input or a setting is wrong |
| 130 | Ctrl-C, SIGTERM or SIGHUP stopped the command, which saved its work |
| 141 | The work is done, but the reader of the output, such as `head`, had left |

In Python, 1 is a `RunError`, 2 an `InputError` and 130 a `KeyboardInterrupt`. A command whose
terminal or pipe has gone stops printing, but goes on working. Control characters in names and cells
are printed as escapes, such as `\\x1b`, and a suggested command quotes them for bash and zsh.
"""

import contextlib
import errno
import gc
import json
import math
import os
import sys
import traceback
import warnings
from collections.abc import Iterator, Mapping
from typing import Any, NoReturn, TextIO, cast

import typer

from tutelage.cli.commands import app
from tutelage.cli.text import Answer
from tutelage.core.errors import InputError, RunError, describe
from tutelage.core.terminal import foreign, one_message, printable
from tutelage.system import stopping
from tutelage.system.outlet import GONE, Outlet

DONE, FAILED, WRONG_INPUT, INTERRUPTED = 0, 1, 2, 130
UNREAD = 141
"""What a shell reports of any program whose output was closed."""


def main() -> NoReturn:
    gc.set_threshold(100_000)  # By default, garbage collection takes a fifth of the start-up.
    out, err = _outlet(sys.stdout), _outlet(sys.stderr)
    sys.stdout, sys.stderr = cast(TextIO, out), cast(TextIO, err)
    plain = warnings.formatwarning
    warnings.formatwarning = lambda *parts, **named: foreign(plain(*parts, **named))
    status = run(sys.argv[1:] or ["--help"])
    out.finish()
    if status == DONE and (failure := out.failure) is not None:
        if failure.errno == errno.EPIPE:  # The reader, such as `head`, has seen enough.
            status = UNREAD
        elif failure.errno not in GONE:
            message = f"Cannot write the answer ({failure.strerror}). Send it somewhere else."
            status = _fail(message, FAILED, as_json=False)
    err.finish()
    gc.freeze()
    sys.exit(status)


def _outlet(stream: TextIO | None) -> Outlet:
    """Python has no stream for a descriptor that was closed before it started."""
    return Outlet(stream or open(os.devnull, "w", encoding="utf-8"))  # noqa: PTH123


def run(arguments: list[str]) -> int:
    as_json = "--json" in arguments
    try:
        with stopping.heeded(), _output_to_stderr() if as_json else contextlib.nullcontext():
            answer = app(arguments, prog_name="tutelage", standalone_mode=False)
    except (KeyboardInterrupt, typer.Abort):
        answer = INTERRUPTED
    except InputError as error:
        return _fail(str(error), WRONG_INPUT, as_json)
    except typer.TyperException as error:
        return _fail(f"{error.format_message()} See --help.", WRONG_INPUT, as_json)
    except RunError as error:
        if not isinstance(error.__cause__, InputError | OSError | SystemExit | None):
            _trace(error.__cause__)  # It points into the user's own code.
        return _fail(str(error), FAILED, as_json)
    except Exception as error:
        _trace(error)
        return _fail(describe(error), FAILED, as_json)
    if answer == INTERRUPTED:
        return _fail("Interrupted.", INTERRUPTED, as_json)
    if isinstance(answer, Answer) and (as_json or answer.text):
        text = json.dumps(_strict(answer.values)) if as_json else printable(answer.text)
        Outlet(sys.stdout).write(f"{text}\n")
    return DONE


def _fail(message: str, status: int, as_json: bool) -> int:
    if status != INTERRUPTED:
        print(f"Error: {one_message(message)}", file=sys.stderr)
    if as_json:
        print(json.dumps({"error": message}))
    return status


def _trace(error: BaseException) -> None:
    print(foreign("".join(traceback.format_exception(error))), end="", file=sys.stderr)


def _strict(value: Any) -> Any:
    """JSON has no NaN and no infinity."""
    if isinstance(value, Mapping):
        return {key: _strict(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_strict(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


@contextlib.contextmanager
def _output_to_stderr() -> Iterator[None]:
    """Keep standard output for the JSON, whatever a user's code or a C library prints."""
    sys.stdout.flush()
    saved = os.dup(1)
    os.dup2(2, 1)
    try:
        with contextlib.redirect_stdout(sys.stderr):
            yield
    finally:
        sys.stdout.flush()
        os.dup2(saved, 1)
        os.close(saved)
