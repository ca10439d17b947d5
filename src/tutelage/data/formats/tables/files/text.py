"""The text of a table's file, and where in it the table begins. This needs no PyArrow."""

import codecs
import contextlib
import csv
import io
import itertools
import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import IO, NamedTuple

from tutelage.core.errors import InputError
from tutelage.core.terminal import set_flag
from tutelage.data.formats.common import archives
from tutelage.data.formats.common.partial_reads import DamagedFile, damaged
from tutelage.data.formats.tables.names import (
    UDACITY,
    Patterns,
    find_header,
    is_number,
    is_picture,
    known,
)

MAX_ROW_BYTES = 16 * 2**20
"""One line of CSV. A line of JSON may hold a whole array of rows, and has the general limit."""

TITLE_LINES = 50
"""The header is looked for among so many lines."""

_SNIFF_BYTES = 2**18
_BLOCK = 2**20
_CODE_PAGES = ["cp1252", "cp1250", "gb18030", "cp1251", "cp1253", "cp932", "cp949", "big5"]
"""Those in which Windows saves text. A few words fit many, so the commonest come first."""
_LINE_END = re.compile(rb"[\r\n]")


class Text(NamedTuple):
    name: str
    data: bytes
    """UTF-8, without a byte-order mark."""
    damage: str | None
    """Why there is no more of it, where the file does not end as it should."""
    notes: tuple[str, ...] = ()


class Header(NamedTuple):
    delimiter: str
    line: int
    """The line on which it ends, counting from 1, or 0 where the rows have none above them."""
    cells: list[str]
    known: int
    """How many of the cells are usual or requested names; 0 if fewer than two."""


def texts(file: Path, encoding: str | None) -> Iterator[Text]:
    """Of a plain or gzipped file, or of each table in a zip."""
    for member in archives.members(file):
        if not member.in_zip or has_table_suffix(member.name):
            yield _text(member.name, *_content(member, file.stat().st_size), encoding)


def beginning(file: Path, encoding: str | None = None) -> bytes:
    """The first text of a plain or gzipped file, as far as it can be unpacked."""
    sample = b""
    with contextlib.suppress(InputError), next(archives.members(file)).open() as stream:
        while len(sample) < _SNIFF_BYTES and (block := stream.read1(_SNIFF_BYTES)):  # type: ignore[attr-defined]
            sample += block
    return as_utf8(sample[:_SNIFF_BYTES], encoding)[0]


def has_table_suffix(name: str) -> bool:
    return bool(re.search(r"\.(csv|tsv|tab|jsonl|ndjson)(\.gz)?$", name, re.IGNORECASE))


def _content(member: archives.Member, stored: int) -> tuple[bytes, str | None]:
    """All of it, or what comes before a cut. Other damage leaves no byte that can be trusted."""
    kept, plausible = io.BytesIO(), 64 * max(stored, _BLOCK)
    with member.open() as stream:
        if stream.seekable():  # Its size is known, and only a gzip file's is not.
            return stream.read(), None
        try:
            while block := stream.read1(_BLOCK):  # type: ignore[attr-defined]
                if kept.tell() <= plausible < kept.tell() + len(block):
                    with member.open() as ahead, contextlib.suppress(EOFError):
                        while ahead.read(_BLOCK):  # Meet the limit before holding any more.
                            pass
                kept.write(block)
        except EOFError as error:
            return kept.getvalue(), str(damaged(member.name, error))
    return kept.getvalue(), None


def _text(name: str, data: bytes, damage: str | None, encoding: str | None) -> Text:
    data, guess = as_utf8(data, encoding)
    if damage is not None:
        data = data[: max(data.rfind(b"\n"), data.rfind(b"\r")) + 1]
        if not data:
            raise DamagedFile(damage)
    note = (
        f"{name} is not in UTF-8, and its encoding is guessed to be {guess}. If names look wrong, "
        f"give the right one, as in {set_flag('data.options.encoding', 'cp1250')}."
    )
    return Text(name, data, damage, (note,) if guess else ())


def as_utf8(data: bytes, encoding: str | None = None) -> tuple[bytes, str | None]:
    """The text, and its encoding if that is a guess."""
    found, guess = json.detect_encoding(data[:4]), None
    if found == "utf-8" and encoding is None:
        if data.isascii():
            return data, None
        try:
            codecs.utf_8_decode(data)  # A last character may be cut off.
        except UnicodeError:
            encoding = guess = _guess_encoding(data)
    try:
        text = data.decode(encoding if encoding and found == "utf-8" else found, "replace")
    except (LookupError, UnicodeError):
        raise InputError(f"There is no encoding {encoding!r}. Try utf-8 or cp1252.") from None
    # Joining files leaves byte-order marks between their lines.
    return text.encode(errors="replace").replace(codecs.BOM_UTF8, b""), guess


def _guess_encoding(data: bytes) -> str:
    """From the words that have several bytes outside ASCII in a row. A lone one, as in °C or é,
    fits every code page, and so the commonest is kept unless another reads clearly better."""
    import charset_normalizer

    runs = itertools.islice(re.finditer(rb"[\x80-\xff]{2}[^,;\t\r\n]{0,100}", data), 1000)
    words = (
        re.split(rb"[^A-Za-z]", data[max(r.start() - 20, 0) : r.start()])[-1] + r[0] for r in runs
    )
    sample = b" ".join(dict.fromkeys(words))
    found = charset_normalizer.from_bytes(sample, cp_isolation=_CODE_PAGES, threshold=1.0)
    mess = {page: match.chaos for match in found for page in match.could_be_from_charset}
    return min(_CODE_PAGES, key=lambda page: mess.get(page, 1) - 0.3 * (page == _CODE_PAGES[0]))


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
    best, header, bare = (0, 0), None, _without_header(first)
    for delimiter in ",;\t| ":
        if delimiter == " " and (best[0] or _parted_otherwise(first)):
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
    if bare is None or header is None:
        return header or bare
    values = any(is_picture(x) or (is_number(x) and not x.isdecimal()) for x in header.cells)
    counted = any(map(is_number, header.cells)) and any(x.isdecimal() for x in _asked(patterns))
    named = header.known or known(header.cells, patterns) > known(header.cells, {})
    return bare if not named and (values or counted) else header


def _asked(patterns: Patterns) -> list[str]:
    return [part for each in patterns.values() for pattern in each for part in pattern.split(",")]


def _values_in(line: str) -> tuple[float, str, list[str]]:
    """The largest share of a line's cells that are numbers or pictures, and how it is split."""
    best: tuple[float, str, list[str]] = (0, ",", [])
    for delimiter in ";\t|, ":
        if len(cells := split_line(line, delimiter) if delimiter in line else []) > 1:
            share = sum(is_number(cell) or is_picture(cell) for cell in cells) / len(cells)
            best = (share, delimiter, cells) if share > best[0] else best
    return best


def _parted_otherwise(first: list[str]) -> bool:
    """Whether the spaces in the rows lie within cells, as in paths."""
    share, delimiter, _ = _values_in(next((x for x in reversed(first) if x.strip()), ""))
    return share >= 0.5 and delimiter != " "


def _without_header(first: list[str]) -> Header | None:
    """If the first line is a row, the columns are named by their numbers, as pandas names them."""
    filled = ((n, x) for n, x in enumerate(first, 1) if x.strip() and not x.startswith("#"))
    line, text = next(filled, (0, ""))
    share, delimiter, cells = _values_in(text)
    if not share:
        return None
    numbers = list(map(str, range(len(cells))))
    if cells in (numbers, ["", *numbers[:-1]]) and len(cells) > 2:
        return Header(delimiter, line, cells, 0)
    if len(cells) == len(UDACITY) and "center_" in cells[0] and all(map(is_picture, cells[:3])):
        return Header(delimiter, 0, list(UDACITY), 0)
    return Header(delimiter, 0, numbers, 0)


def split_line(line: str, delimiter: str) -> list[str]:
    """NumPy's savetxt puts `# ` before the header."""
    try:
        _, _, cells = next(rows(iter([line.removeprefix("# ")]), delimiter))
    except csv.Error:
        return []
    return [cell.strip() for cell in cells]
