"""A user's own table. `sheets` opens it, `roles` chooses its columns, `cells` converts them,
`order` and `steps` find the episodes, and `dataset` joins several tables. `process` makes a
historian's export into such a table first. They import PyArrow, which is slow, so only a table that
is being read loads them.

A table has one step a row. It may be CSV, TSV or JSON lines (plain, gzipped or zipped), Parquet,
xlsx, or a DataFrame of pandas, polars or Arrow.

Commas, semicolons, tabs, bars and spaces are recognised as separators, and UTF-8 and UTF-16 as
encodings. Any other encoding is guessed among Windows' common code pages, and a warning names it.
Title rows, a row of units under the header, empty rows, repeated headers, padding and an index
column are skipped.

A bad cell is refused with its line and column; the rows of Parquet files and DataFrames count from
0. `partial=true` reads up to the first damaged row, and leaves out a damaged Parquet or xlsx file.
In a folder, a table whose header shows no observations, such as a summary, is left out with a
warning. One with no header is refused unless `partial` is set.
"""

import contextlib
import csv
import functools
import inspect
import itertools
import math
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

from tutelage.core.errors import InputError, suggest
from tutelage.data.dataset import Dataset, Piece
from tutelage.data.formats.common import archives, damage, heads
from tutelage.data.formats.common.partial_reads import Salvage
from tutelage.data.formats.tables.files import containers, text
from tutelage.data.formats.tables.names import SPELLINGS, Patterns, is_number, known

if TYPE_CHECKING:
    from tutelage.data.formats.tables.sheet import Sheet

Columns: TypeAlias = str | Sequence[str] | None
"""A name or a glob, or a list of them. An empty list says that there is no such column."""

Source: TypeAlias = Callable[[], Iterable["Sheet"]]

_PROSE = re.compile(
    r"(readme|licen[cs]e|copying|notice|changelog|~\$).*|.*\.(md|rst|html?|py|ipynb|ya?ml|toml)",
    re.IGNORECASE,
)


def recognises(path: Path, head: bytes) -> bool:
    """By its suffix or, under any other name, by a header with steps below it."""
    if head.startswith(heads.PARQUET):
        return True
    if _PROSE.fullmatch(path.name) or damage.of_blank(path):
        return False
    if containers.is_workbook(path, head) or path.suffix.lower() in (".xls", ".xlsx"):
        return True
    if head.startswith(archives.ZIP_MAGIC):
        return any(map(text.has_table_suffix, containers.zip_names(path, head)))
    if text.has_table_suffix(path.name):
        return True
    return _looks_like_steps(text.beginning(path, "utf-8"))


def _looks_like_steps(sample: bytes) -> bool:
    if b"\0" in sample:
        return False
    if text.is_json(sample):
        keys = re.findall(r'"([^"\\]{1,60})"\s*:', sample.decode(errors="replace"))
        # One object alone is likelier a file of settings.
        several = re.search(rb"\}\s*\n\{", sample) or sample.lstrip().startswith(b"[")
        return bool(several) and known(list(set(keys)), {}) > 1
    header = text.header_of(sample, {})
    if header is None or not header.line or len(header.cells) < 2:
        return False
    below = itertools.islice(text.lines(sample), header.line, header.line + 20)
    rows: list[list[str]] = []
    with contextlib.suppress(csv.Error):
        rows.extend(cells for _, _, cells in text.rows(below, header.delimiter) if cells)
    fit = [
        row
        for row in rows
        if 0 <= len(row) - len(header.cells) <= 1 and any(is_number(cell.strip()) for cell in row)
    ]
    return bool(fit) if header.known else len(fit) > max(2, len(rows) / 2)


def is_stray(file: Path, **options: Any) -> bool:
    """Whether its columns show a table to be something other than steps, such as a log."""
    from tutelage.data.formats.tables import roles
    from tutelage.data.formats.tables.files import sheets

    patterns = _patterns(options)
    if options.get("period") is not None:  # Its columns may be tags, which only its rows name.
        return False
    with contextlib.suppress(roles.NoSteps):
        for headers in sheets.headers_in(file, patterns, **_texts(options)):
            with contextlib.suppress(roles.NoSteps):
                roles.assign(str(file), headers, patterns)
                return False
    return True


def read(
    files: Sequence[Path],
    *,
    observations: Columns = None,
    actions: Columns = None,
    next_observations: Columns = None,
    reward: Columns = None,
    episode: Columns = None,
    step: Columns = None,
    terminated: Columns = None,
    truncated: Columns = None,
    done: Columns = None,
    labels: Sequence[str] | None = None,
    partial: bool = False,
    decimal: str | None = None,
    encoding: str | None = None,
    sheet: str | None = None,
    max_gap: float | str | None = None,
    interleaved: bool | None = None,
    reward_formula: str | None = None,
    where: str | None = None,
    missing: str | None = None,
    period: float | str | None = None,
    tag: str | None = None,
    value: str | None = None,
) -> Dataset:
    """Read tables with the same columns. No episode goes on from one into the next."""
    options = dict(locals())
    return _assemble(_sources(files, options), options)


def pieces(files: Sequence[Path], **options: Any) -> list[Piece]:
    """A file at a time, with the labels and the order of columns that the first one has."""
    columns: dict[str, Any] = {}
    if options.get("period") is not None:  # A tag's latest sample may lie in another file.
        size = sum(file.stat().st_size for file in files)
        return [Piece(size, functools.partial(read, files, **options))]

    @functools.cache
    def labels() -> Sequence[str] | None:
        return _assemble(_sources(files[:1], options), options, columns).action_labels

    def read_one(file: Path) -> Dataset:
        dataset = _assemble(_sources([file], options), options | {"labels": labels()}, columns)
        if dataset.action_labels != labels():
            raise InputError(
                f"{file} names its actions, but {files[0]} numbers them. List the names in the "
                "order of their numbers, in the option `labels`."
            )
        return dataset

    return [Piece(file.stat().st_size, functools.partial(read_one, file)) for file in files]


def _sources(files: Sequence[Path], options: Mapping[str, Any]) -> list[Source]:
    from tutelage.data.formats.tables.files import sheets

    patterns, texts = _patterns(options), _texts(options)
    return [functools.partial(sheets.from_file, file, patterns, **texts) for file in files]


def _texts(options: Mapping[str, Any]) -> dict[str, str | None]:
    return {
        name: None if options.get(name) is None else str(options[name])
        for name in ("sheet", "decimal", "encoding")
    }


def is_frame(value: object) -> bool:
    """Whether a value is a DataFrame of pandas or polars, or an Arrow table."""
    return any(
        kind.__module__.partition(".")[0] in ("pandas", "polars", "pyarrow")
        and kind.__name__ in ("DataFrame", "Table", "RecordBatch")
        for kind in type(value).__mro__
    )


def from_frame(frame: Any, **options: Any) -> Dataset:
    """Read a DataFrame, with the options of `read` that do not concern files."""
    from tutelage.data.formats.tables.files import sheets

    allowed = inspect.signature(read).parameters.keys() - {"files", "encoding", "sheet"}
    for name in options:
        if name not in allowed:
            raise InputError(f"A DataFrame has no option '{name}'. {suggest(name, allowed)}")
    return _assemble([lambda: [sheets.from_frame(frame, options.get("decimal"))]], options)


def from_loose_rows(table: Any, name: str, **options: Any) -> Dataset:
    """Read an Arrow table whose rows are in no fixed order."""
    from tutelage.data.formats.tables.files import sheets

    patterns, decimal = _patterns(options), options.get("decimal")
    return _assemble([lambda: [sheets.from_loose_rows(table, name, patterns, decimal)]], options)


def _assemble(
    sources: Sequence[Source], options: Mapping[str, Any], columns: dict[str, Any] | None = None
) -> Dataset:
    from tutelage.data.formats.tables.actions import check_labels
    from tutelage.data.formats.tables.dataset import assemble
    from tutelage.data.formats.tables.order import Cutting
    from tutelage.data.formats.tables.process.options import ProcessOptions
    from tutelage.data.formats.tables.process.steps import Reading

    labels, partial = options.get("labels"), Salvage(options.get("partial", False)).partial
    if options.get("decimal") not in (None, ".", ","):
        raise InputError(f"The option `decimal` is {options['decimal']!r}. Give '.' or ','.")
    labels = None if labels is None else check_labels(labels)
    gap, interleaved = options.get("max_gap"), options.get("interleaved")
    gap = math.inf if gap == "none" else gap
    if gap is not None and not (type(gap) in (int, float) and gap > 0):
        raise InputError(
            f"The option `max_gap` is {gap!r}. Give the longest interval within an episode, in "
            "seconds or in the column's own units, or none."
        )
    if not isinstance(interleaved, bool | None):
        raise InputError(f"The option `interleaved` is {interleaved!r}. Make it true or false.")
    cutting, process = Cutting(gap, interleaved), ProcessOptions.of(options)
    patterns = {**_patterns(options), **({"reward": []} if process.reward else {})}
    return assemble(sources, Reading(patterns, labels, partial, cutting, process), columns)


def _patterns(options: Mapping[str, Any]) -> Patterns:
    patterns = {}
    for role in SPELLINGS:
        if (given := options.get(role)) is not None:
            single = isinstance(given, str | Mapping) or not isinstance(given, Iterable)
            listed = [given] if single else list(given)
            if not all(isinstance(each, str) or type(each) is int for each in listed):
                raise InputError(
                    f"The option `{role}` is {given!r}. Give a column's name, a pattern such as "
                    "sensor_*, or a list of them; [] says that there is no such column."
                )
            patterns[role] = [str(each) for each in listed]
    return patterns
