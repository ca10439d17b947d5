"""From what an environment raised to a message, and to a traceback where one helps.

- If the environment returns NaN, or anything other than Gymnasium specifies, the error names the
  fault and the step.
- If it raises, the error comes with a traceback wherever that leads into your code.
- If it calls `sys.exit()`, that is an error too. The finished work is saved, and the exit status is
  not 0.
- If it fails or hangs in `reset`, the episode before that is kept. Only a vector environment that
  resets within the same step can lose it.
- If it fails in `close`, there is a warning, and the other copies are still closed.
"""

import re
import sys
import traceback
from collections.abc import Callable
from pathlib import Path
from types import FrameType
from typing import Any, Literal, NamedTuple, TypeAlias

import gymnasium

from tutelage.core.errors import InputError, describe
from tutelage.core.terminal import printable
from tutelage.envs import contract

FAULTS = Exception, SystemExit
"""An environment that exits has failed. It must not end the process, least of all with status 0."""

Method: TypeAlias = Literal["reset", "step", "render"]
Warn: TypeAlias = Callable[[str], None]

_CALLERS = re.compile(r"(tutelage|numpy|functools|multiprocessing|gymnasium(?!\.envs\.))(\.|$)")
"""The modules that only pass calls and results on."""

_MISFITS = TypeError, ValueError, AttributeError, LookupError, AssertionError
"""What those modules raise if a method, or its result, has the wrong form."""

_STUBS = [
    method.__code__
    for method in (gymnasium.Env.step, gymnasium.Env.render, gymnasium.vector.VectorEnv.step)
]

_EXPECTED: dict[Method, str] = {
    "reset": "Let it return (observation, info): an observation that fits its space, and a dict.",
    "step": (
        "Let it return (observation, reward, terminated, truncated, info): an observation that "
        "fits its space, a number, two bools and a dict."
    ),
    "render": "Let it take no arguments, and return bytes of the shape (height, width, 3).",
}


class Fault(NamedTuple):
    text: str
    cause: BaseException
    """To raise from. It is an InputError if trying again is no use and a traceback no help."""


def explain(error: BaseException, method: Method) -> Fault:
    if isinstance(error, InputError):
        return Fault(str(error), error)
    if isinstance(error, SystemExit):
        return Fault(f"{quote(error)}. If that is not meant, take the call out.", error)
    frames = [frame for frame, _ in traceback.walk_tb(error.__traceback__)]
    text = _old_interface(error, method, frames[-1])
    if frames[-1].f_code in _STUBS:
        text = f"it has no `{method}`. Write one. {_EXPECTED[method]}"
    if text is None and all(map(_only_calls, frames)):
        if isinstance(error, EOFError):
            return Fault("one of its processes has ended. Check its code.", ChildProcessError())
        if isinstance(error, _MISFITS):
            text = f"its `{method}` cannot be used ({describe(error)}). {_EXPECTED[method]}"
    if text is None:
        return Fault(f"{describe(error)}. Check its code.", error)
    return Fault(text, InputError(text))


def quote(error: BaseException) -> str:
    """As `describe`, but an exit says where it was called, since it has no message to go by."""
    if not isinstance(error, SystemExit):
        return describe(error)
    places = traceback.extract_tb(error.__traceback__)
    place = [each for each in places if not each.filename.startswith("<frozen")][-1]
    status = "" if error.code is None else repr(error.code)
    return f"it called sys.exit({status}) in line {place.lineno} of {Path(place.filename).name}"


def close(env: Any, name: str, warn: Warn) -> None:
    """A failure is only a warning: it must cost no finished work, and hide no earlier error."""
    try:
        if hasattr(env, "close") and not isinstance(env, type):
            env.close()
    except FAULTS as error:
        warn(f"The environment {name} failed to close ({quote(error)}). Check its `close`.")


def print_warning(text: str) -> None:
    print(f"Warning: {printable(text)}", file=sys.stderr)


def _only_calls(frame: FrameType) -> bool:
    return _CALLERS.match(frame.f_globals.get("__name__", "")) is not None


def _old_interface(error: BaseException, method: Method, frame: FrameType) -> str | None:
    """Wrappers and vector environments take results apart before we see them, and fail at it."""
    said = str(error)
    if re.search(r"reset\(\) got an unexpected keyword argument '(seed|options)'", said):
        return contract.NO_SEED
    line = traceback.extract_tb(error.__traceback__)[-1].line or ""
    called: list[Method] = ["reset", "step"]
    called = [each for each in called if f".{each}(" in line]
    if not (called or _only_calls(frame)):
        return None
    method = called[0] if called else method
    if "(expected 5, got 4)" in said:
        return contract.OLD_STEP
    if not _only_calls(frame) or method == "render":
        return None
    if "object has no attribute 'items'" in said:
        return f"the info of its `{method}` is not a dict. {_EXPECTED[method]}"
    if "unpack" not in said:
        return None
    if "NoneType" in said:
        return f"its `{method}` gave None. {_EXPECTED[method]}"
    if method == "reset" or "(expected 2" in said:
        return contract.NO_INFO
    return f"its `step` did not give 5 values. {contract.STEP}"
