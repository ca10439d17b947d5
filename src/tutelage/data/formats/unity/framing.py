"""Splitting a .demo file into its messages.

A header sits in the first 33 bytes. The behaviour and then the records follow, each message after
its length as a varint. Most files end with a copy of the header that has no length before it.
"""

import io
from collections.abc import Iterator
from typing import Any, BinaryIO

from google.protobuf import proto
from google.protobuf.message import DecodeError
from google.protobuf.unknown_fields import UnknownFieldSet

from tutelage.core.errors import InputError
from tutelage.data import limits
from tutelage.data.formats.unity.messages import parse

HEADER_BYTES = 33
API_VERSIONS = (0, 1)

SAME_RECORD_MARK = b"Each action is in the record of the observation that it answered."
"""What our writer puts among the behaviour's descriptions, where it survives a loss of the end."""


class Damage(Exception):
    """What is wrong with one message. Whoever knows the file and the place adds them."""


class CutShort(Damage):
    """The file ends inside a message."""


def looks_like_demo(head: bytes) -> bool:
    """There is no magic number, so the header, its padding and the behaviour must all be right."""
    stream = io.BytesIO(head)
    try:
        header = _read_header(stream)
        if not 0 <= header.api_version < 16 or not header.name.decode().isprintable():
            return False
        if len(UnknownFieldSet(header)) or not (header.name or header.api_version):
            return False
        if any(head[1 + head[0] : HEADER_BYTES]):
            return False
    except (Damage, UnicodeDecodeError):
        return False
    try:
        return bool(_parse("Behaviour", _read_message(stream)).name)
    except Damage as damage:
        # Unity opens every header with these bytes: version 1, and the tag of the name.
        return head[1:4] == b"\x08\x01\x12" or (isinstance(damage, CutShort) and bool(header.name))


class DemoFile:
    """A file read from front to back, which knows where in it the reading stands."""

    def __init__(self, stream: BinaryIO, name: str) -> None:
        self.stream, self.name = stream, name
        self.place = f"{name}, header (byte 0)"
        self.count = 0
        self.warnings: list[str] = []

    def behaviour(self) -> Any:
        header = _read_header(self.stream)
        if header.api_version not in API_VERSIONS:
            raise InputError(
                f"{self.name} has version {header.api_version} of the .demo format, and Tutelage "
                "reads versions 0 and 1. Upgrade Tutelage, or record with an older ML-Agents."
            )
        self.count = header.records
        self.place = f"{self.name}, behaviour (byte {HEADER_BYTES})"
        return _parse("Behaviour", _read_message(self.stream))

    def records(self) -> Iterator[tuple[Any, Any | None]]:
        """Each record's AgentInfo and Action. A bare record has no Action."""
        bare = None
        for content in self._counted() if self.count else self._uncounted():
            bare = _is_bare(content) if bare is None else bare
            if bare:
                yield _parse("AgentInfo", content), None
            else:
                pair = _parse("Pair", content)
                yield pair.info, pair.action

    def _record(self, number: int) -> bytes:
        self.place = f"{self.name}, record {number} (byte {self.stream.tell()})"
        return _read_message(self.stream)

    def _counted(self) -> Iterator[bytes]:
        yield from map(self._record, range(self.count))
        if len(self.stream.read(HEADER_BYTES)) == HEADER_BYTES:
            self.place = f"{self.name}, end (byte {self.stream.tell() - HEADER_BYTES})"
            raise Damage(f"it goes on after the {self.count} records that its header counts")

    def _uncounted(self) -> Iterator[bytes]:
        """The recorder fills in the count when it closes, and may have died inside a record."""
        number, ending = 0, ""
        while rest := self._peek():
            if _is_trailer(rest):
                break
            try:
                yield self._record(number)
            except CutShort:
                ending = f" The unfinished one after them was left out: {self.place}."
                break
            number += 1
        self.warnings.append(
            f"{self.name} was not closed, so the recording was probably interrupted. "
            f"Its {number} whole records were read.{ending}"
        )

    def _peek(self) -> bytes:
        ahead = self.stream.read(HEADER_BYTES)
        self.stream.seek(-len(ahead), io.SEEK_CUR)
        return ahead


def framed(message: Any) -> bytes:
    """A message after its length."""
    proto.serialize_length_prefixed(message, written := io.BytesIO())
    return written.getvalue()


def _read_header(stream: BinaryIO) -> Any:
    block = stream.read(HEADER_BYTES)
    if block and block[0] >= HEADER_BYTES:
        raise Damage(f"the header is longer than {HEADER_BYTES - 1} bytes")
    header = _parse("Header", _read_message(io.BytesIO(block)))
    if header.records < 0:
        raise Damage(f"the header counts {header.records} records")
    return header


def _read_message(stream: BinaryIO) -> bytes:
    """Protobuf's own reader would ask for any length that a file claims."""
    length = 0
    for shift in range(0, 35, 7):
        if not (byte := stream.read(1)):
            raise CutShort("the file ends too early")
        length |= (byte[0] & 0x7F) << shift
        if byte[0] < 0x80:
            break
    else:
        raise Damage("its length is not a number")
    if length > limits.MAX_LINE_BYTES:
        raise Damage(f"it claims {length:,} bytes, and the limit is {limits.MAX_LINE_BYTES:,}")
    if len(content := stream.read(length)) < length:
        raise CutShort(f"the file ends after {len(content)} of its {length} bytes")
    return content


def _parse(name: str, content: bytes) -> Any:
    try:
        return parse(name, content)
    except DecodeError:
        raise Damage("it is not a well-formed message") from None


def _is_bare(content: bytes) -> bool:
    """Until November 2019 a record was an AgentInfo alone, which has fields that a pair lacks."""
    try:
        return len(UnknownFieldSet(parse("Pair", content))) > 0
    except DecodeError:
        return True


def _is_trailer(rest: bytes) -> bool:
    try:
        return len(rest) < HEADER_BYTES and bool(parse("Header", rest).name)
    except DecodeError:
        return False
