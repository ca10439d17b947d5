"""The objects in a JSON-lines file, however an editor, a shell or a formatter saved it."""

import io
import json
import re
from collections.abc import Callable, Iterator
from itertools import islice
from typing import IO, Any, TypeAlias

import msgspec

from tutelage.core.errors import InputError, describe
from tutelage.data import limits

Record: TypeAlias = dict[str, Any]

_BETWEEN = re.compile(r"[\s,\ufeff\x1a]*")
"""Joining files leaves byte-order marks and DOS end marks between records."""
_DECODER = json.JSONDecoder()


class BadRecord(InputError):
    """The record that starts on `line` cannot be read."""

    def __init__(self, message: str, line: int = 1) -> None:
        super().__init__(message)
        self.line = line


class CutOff(BadRecord):
    """The text ends inside a record or an array."""


def as_text(stream: IO[bytes]) -> IO[str]:
    """UTF-8, UTF-16 or UTF-32, with or without a byte-order mark, and with any line ending."""
    buffered = io.BufferedReader(stream)  # type: ignore[type-var]
    encoding = json.detect_encoding(buffered.peek(4)[:4])
    # A stray byte in a note is no reason to refuse the numbers beside it.
    return io.TextIOWrapper(buffered, encoding, errors="replace")


def records(text: IO[str], name: str, decode: Callable[[str], Any]) -> Iterator[tuple[int, Record]]:
    """Each object with the number of the line on which it starts.

    `decode` is a quick msgspec decoder for a line that holds one object of strict JSON. The
    standard library takes the rest: NaN, Infinity, arrays of objects and indented objects.
    """
    number = 0
    while line := text.readline(limits.MAX_LINE_BYTES + 1):
        number += 1
        if len(line) > limits.MAX_LINE_BYTES:
            raise _too_long(name, number)
        try:
            record = decode(line)
        except (msgspec.DecodeError, RecursionError):
            try:
                found = list(_values(line, name, number))
            except CutOff:
                pieces = iter(lambda: text.read(2**20), "")
                rest = "".join([line, *islice(pieces, limits.MAX_LINE_BYTES // 2**20 + 1)])
                if len(rest) > limits.MAX_LINE_BYTES:
                    raise _too_long(name, number) from None
                yield from _values(rest, name, number)
                return
            yield from found
        else:
            yield number, record


def _too_long(name: str, number: int) -> BadRecord:
    return BadRecord(
        f"{name}, line {number}: the JSON that starts here is longer than the limit of "
        f"{limits.MAX_LINE_BYTES:,} bytes. Write smaller batches, one on each line.",
        number,
    )


def _values(text: str, name: str, first_line: int) -> Iterator[tuple[int, Record]]:
    """The objects in a text. Those of an array count as on the line on which it opens."""
    line, start, end = first_line, 0, 0
    while (gap := _BETWEEN.match(text, end)) and gap.end() < len(text):
        line, start = line + text.count("\n", start, gap.end()), gap.end()
        try:
            value, end = _DECODER.raw_decode(text, start) if text[start] in "{[" else (None, end)
        except json.JSONDecodeError as error:
            raise _explain(error, name, line, first_line + error.lineno - 1) from None
        except (ValueError, RecursionError) as error:
            raise BadRecord(
                f"{name}, line {line} cannot be read ({describe(error)}). Correct or delete it.",
                line,
            ) from None
        for record in value if isinstance(value, list) else [value]:
            if not isinstance(record, dict):
                raise BadRecord(
                    f"{name}, line {line}: {text[start : start + 30].splitlines()[0]!r} is not the "
                    "start of a JSON object. Correct or delete that line.",
                    line,
                )
            yield line, record


def _explain(error: json.JSONDecodeError, name: str, start: int, line: int) -> BadRecord:
    # What follows the fault is at most the stump of a word or a number, or else of a string.
    at_end = re.fullmatch(r"[\w.+-]*\s*", error.doc[error.pos :])
    if at_end or error.msg.startswith("Unterminated string"):
        return CutOff(
            f"{name}, line {start} is cut off: the file ends inside the record that starts there. "
            "Copy the file again.",
            start,
        )
    fault = f"{error.msg.removesuffix(' at')} at line {line}, character {error.colno}"
    return BadRecord(
        f"{name}, line {start}: the record that starts here is not valid JSON ({fault}). Correct "
        "or delete it.",
        start,
    )
