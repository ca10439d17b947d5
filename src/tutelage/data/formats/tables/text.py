"""The text of a table's file, and where in it the table begins. This needs no PyArrow."""

import codecs
import csv
import gzip
import io
import itertools
import json
import re
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import IO, NamedTuple

from tutelage.core.errors import InputError, describe
from tutelage.data.formats.common import archives, heads
from tutelage.data.formats.tables.names import Patterns, find_header, is_number

MAX_ROW_BYTES = 16 * 2**20
"""One line of CSV. A line of JSON may hold a whole array of rows, and has the general limit."""

TITLE_LINES = 50
"""The header is looked for among so many lines."""

_SNIFF_BYTES = 2**18
_BLOCK = 2**20
_LINE_END = re.compile(rb"[\r\n]")


class Text(NamedTuple):
    name: str
    data: bytes
    """UTF-8, without a byte-order mark."""
    damage: str | None
    """Why there is no more of it, where the file does not end as it should."""


class Header(NamedTuple):
    delimiter: str
    line: int
    """The line on which it ends, counting from 1."""
    cells: list[str]
    known: int
    """How many of the cells are usual or requested names; 0 if fewer than two."""


def texts(file: Path, encoding: str | None) -> Iterator[Text]:
    """Of a plain or gzipped file, or of each table in a zip."""
    magic = heads.of(file, 4)
    if magic.startswith(archives.GZIP_MAGIC):
        yield _text(str(file), *_gunzip(file), encoding)
    elif magic in archives.ZIP_MAGIC:
        for member in archives.members(file):
            if has_table_suffix(member.name):
                with member.open() as stream:
                    data = stream.read()
                yield _text(member.name, data, None, encoding)
    else:
        yield _text(str(file), file.read_bytes(), None, encoding)


def beginning(file: Path) -> bytes:
    """The first bytes of a plain or gzipped file, or none if they cannot be unpacked."""
    sample = heads.of(file, _SNIFF_BYTES)
    if not sample.startswith(archives.GZIP_MAGIC):
        return sample
    try:
        return zlib.decompressobj(31).decompress(sample, _SNIFF_BYTES)
    except zlib.error:
        return b""


def has_table_suffix(name: str) -> bool:
    return bool(re.search(r"\.(csv|tsv|tab|jsonl|ndjson)(\.gz)?$", name, re.IGNORECASE))


def _gunzip(file: Path) -> tuple[bytes, str | None]:
    kept, size = io.BytesIO(), 0
    plausible = max(64 * file.stat().st_size, 64 * _BLOCK)
    try:
        for block in _blocks(file):
            if size <= plausible < (size := size + len(block)):
                sum(1 for _ in _blocks(file))  # Find its size before holding any more of it.
            kept.write(block)
    except (gzip.BadGzipFile, zlib.error, EOFError) as error:
        damage = f"{file} is damaged or cut off ({describe(error)}). Copy or download it again."
        if not isinstance(error, EOFError):  # Nothing says which of the bytes are wrong.
            raise InputError(damage) from None
        return kept.getvalue(), damage
    return kept.getvalue(), None


def _blocks(file: Path) -> Iterator[bytes]:
    with gzip.open(file) as stream:
        while block := stream.read1(_BLOCK):
            archives.check_unpacked_size(stream.tell(), file)
            yield block


def _text(name: str, data: bytes, damage: str | None, encoding: str | None) -> Text:
    data = as_utf8(data, encoding)
    if damage is not None:
        data = data[: max(data.rfind(b"\n"), data.rfind(b"\r")) + 1]
        if not data:
            raise InputError(damage)
    return Text(name, data, damage)


def as_utf8(data: bytes, encoding: str | None = None) -> bytes:
    """A stray byte in a note is no reason to refuse the numbers beside it."""
    found = json.detect_encoding(data[:4])
    if found == "utf-8" and encoding is None and data.isascii():
        return data
    try:
        text = data.decode(encoding if encoding and found == "utf-8" else found, "replace")
    except (LookupError, UnicodeError):
        raise InputError(f"There is no encoding {encoding!r}. Try utf-8 or cp1252.") from None
    # Joining files leaves byte-order marks between their lines.
    return text.encode(errors="replace").replace(codecs.BOM_UTF8, b"")


def is_json(data: bytes) -> bool:
    return bool(re.match(rb"(\s*+(//|```|#)[^\n]*\n){0,9}\s*+(\[\s*)?\{", data))


def check_lines(text: Text) -> None:
    """Look for one line end in every half of the limit, and measure only where there is none."""
    data, half = text.data, MAX_ROW_BYTES // 2
    for start in range(0, len(data) - half, half):
        if not _LINE_END.search(data, start, start + half):
            first = max(data.rfind(b"\n", 0, start), data.rfind(b"\r", 0, start)) + 1
            end = first + MAX_ROW_BYTES + 1
            if end <= len(data) and not _LINE_END.search(data, first, end):
                line = data.count(b"\n", 0, first) + 1
                raise InputError(
                    f"{text.name}, line {line} is longer than the limit of {MAX_ROW_BYTES:,} "
                    "bytes. Write one step a line, or use Parquet."
                )


def lines(data: bytes) -> IO[str]:
    return io.TextIOWrapper(io.BytesIO(data), "utf-8", "replace", newline="")


def rows(source: Iterator[str], delimiter: str) -> Iterator[tuple[int, int, list[str]]]:
    """Each record with its first and last line. Raises csv.Error at a quote that never closes."""
    csv.field_size_limit(max(csv.field_size_limit(), MAX_ROW_BYTES))
    ended = False

    def feed() -> Iterator[str]:
        nonlocal ended
        yield from (line.strip() + "\n" for line in source) if delimiter == " " else source
        ended = True

    reader, last = csv.reader(feed(), delimiter=delimiter, skipinitialspace=True), 0
    for cells in reader:
        if ended:
            raise csv.Error("a quote never closes")
        yield last + 1, (last := reader.line_num), cells


def header_of(data: bytes, patterns: Patterns) -> Header | None:
    """The delimiter is the one with which some line looks most like a header."""
    first: list[str] = []
    size = 0
    for line in itertools.islice(lines(data), TITLE_LINES):
        if (size := size + len(line)) > _BLOCK and first[2:]:
            break
        first.append(line[:_BLOCK])
    best, header = (0, 0), None
    for delimiter in ",;\t| ":
        if delimiter == " " and best[0]:
            break
        # Line by line, so that a stray quote in a title swallows nothing.
        split = [split_line(line, delimiter) for line in first if delimiter in line]
        numbers = [number for number, line in enumerate(first) if delimiter in line]
        score, place = find_header(split, patterns)
        if score <= best or not score[1]:
            continue
        below = next((cells for cells in split[place + 1 :] if cells), [])
        if delimiter != " " or (len(below) == len(split[place]) and any(map(is_number, below))):
            best, header = score, Header(delimiter, numbers[place] + 1, split[place], score[0])
    return header


def split_line(line: str, delimiter: str) -> list[str]:
    """NumPy's savetxt puts `# ` before the header."""
    try:
        _, _, cells = next(rows(iter([line.removeprefix("# ")]), delimiter))
    except csv.Error:
        return []
    return [cell.strip() for cell in cells]
