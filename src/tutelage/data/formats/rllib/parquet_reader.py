"""RLlib's Parquet files.

A row of RLlib's Parquet is either one step, with lists, tensors or packed cells, or a fragment of
an episode in the column `item`. Fragments are joined by their episode's id, and state their spaces.
RLlib's recorder wraps each part of a dict in a list of one value, which is removed. The rules of
[`rllib_json`](#rllib_json) apply too.

`partial=true` leaves out a damaged file, or the rows of a file from its first damaged cell on.
"""

import re
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import Any

from tutelage.core.errors import InputError
from tutelage.core.tree import Tree
from tutelage.core.words import Where
from tutelage.data.dataset import Dataset, Piece
from tutelage.data.formats.common import heads
from tutelage.data.formats.common.json_records import Record
from tutelage.data.formats.common.partial_reads import DamagedFile, Salvage
from tutelage.data.formats.rllib import marks
from tutelage.data.formats.rllib import spaces as rllib_spaces
from tutelage.data.formats.rllib.episodes import stack_steps
from tutelage.data.formats.rllib.fragments import Fragment, decode_fragment
from tutelage.data.formats.rllib.packed import Unpacker
from tutelage.data.formats.rllib.recording import (
    DEFAULT_POLICY,
    USED_COLUMNS,
    Recording,
    has_rllib_columns,
    runs_of,
)
from tutelage.data.formats.rllib.table import ID_COLUMNS

_RAY_NAME = re.compile(r"_\d{6}_\d{6}(-\d+)?\.parquet$")


def recognises(path: Path, head: bytes) -> bool:
    if not head.startswith(heads.PARQUET):
        # Were an emptied file passed over, its neighbours' steps could be joined.
        return not head and _RAY_NAME.search(path.name) is not None
    if (verdict := _is_rllib(path)) is not None:
        return verdict
    neighbours = islice(path.parent.glob("*.parquet"), 4)
    return _RAY_NAME.search(path.name) is not None or any(map(_is_rllib, neighbours))


def read(files: Sequence[Path], *, policy: str | None = None, partial: bool = False) -> Dataset:
    """Read files as one recording.

    `policy` picks one where they hold the steps of several. With `partial`, damaged files and
    damaged pieces of episodes are left out.
    """
    from tutelage.data.formats.arrow import files as arrow_files

    salvage = Salvage(partial)
    recording = Recording(files, policy, salvage, "row")
    pieces: list[tuple[Fragment, Path, int]] = []
    for file in files:
        try:
            table = arrow_files.read_table(file, {*USED_COLUMNS, "item"})
            if "obs" in table.column_names and "truncateds" not in table.column_names:
                table = _with_time_limits(table, file)
        except DamagedFile as damage:
            salvage.leave_out(damage, f"that file, of {len(files)}")
            recording.interrupt()
            continue
        if table.column_names == ["item"]:
            pieces += [p for p in _fragments(table, file, salvage) if recording.wants(p[0].policy)]
        elif len(table):
            _add_rows(table, file, recording, salvage)
    _add_pieces(pieces, recording)
    episodes = recording.episodes()
    spaces = rllib_spaces.stated(pieces[0][0], episodes[0]) if pieces else {}
    return Dataset(episodes, name=recording.name, warnings=salvage.warnings, **spaces)


def pieces(files: Sequence[Path], **options: Any) -> list[Piece]:
    return runs_of(files, lambda run: read(run, **options))


def _is_rllib(file: Path) -> bool | None:
    """None where the file is too damaged to tell."""
    from tutelage.data.formats.arrow import files as arrow_files

    try:
        schema = arrow_files.read_schema(file)
    except (InputError, OSError):
        return None
    if schema.names == ["item"]:
        return str(schema.types[0]).endswith("binary")
    return has_rllib_columns(schema.names)


def _with_time_limits(table: Any, file: Path) -> Any:
    """With the column `infos` cut down to the key that tells of a time limit, if it has that."""
    import pyarrow as pa
    import pyarrow.compute as pc

    from tutelage.data.formats.arrow import files as arrow_files

    kinds = {column.name: column.type for column in arrow_files.read_schema(file)}
    infos = kinds.get("infos", pa.null())
    if not pa.types.is_struct(infos) or (place := infos.get_field_index(marks.TIME_LIMIT)) < 0:
        return table
    flags = pc.struct_field(arrow_files.read_table(file, ["infos"])["infos"], [place])
    return table.append_column("infos", pc.make_struct(flags, field_names=[marks.TIME_LIMIT]))


def _fragments(table: Any, file: Path, salvage: Salvage) -> Iterator[tuple[Fragment, Path, int]]:
    for row, cell in enumerate(table["item"]):
        try:
            piece = decode_fragment(cell.as_py(), f"{file}, row {row}")
        except InputError as damage:
            salvage.leave_out(damage, f"the {len(table) - row:,} row(s) from there on")
            return
        if piece is not None:
            yield piece, file, row


def _add_pieces(pieces: list[tuple[Fragment, Path, int]], recording: Recording) -> None:
    """Workers write the pieces of an episode in any order."""
    episodes: dict[object, list[tuple[Fragment, Path, int]]] = {}
    for entry in pieces:
        episodes.setdefault(entry[0].trajectory, []).append(entry)
    for entries in episodes.values():
        for piece, file, row in sorted(entries, key=lambda entry: entry[0].first_step):
            recording.add(piece.batch, str(file), row, False, Unpacker())


def _add_rows(table: Any, file: Path, recording: Recording, salvage: Salvage) -> None:
    modules = table["module_id"].to_pylist() if "module_id" in table.column_names else [None]
    owners = [module if isinstance(module, str) else DEFAULT_POLICY for module in modules]
    policies = dict.fromkeys(owners)
    for policy in filter(recording.wants, policies):
        rows, place = table, str(file)
        if len(policies) > 1:
            rows = table.filter([owner == policy for owner in owners])
            place += f", policy {policy}"
        batch, sound = _columns(rows, place, salvage)
        if sound:
            recording.add(batch, place, None, False, Unpacker())
        if sound < len(rows):
            recording.interrupt()


def _columns(table: Any, place: str, salvage: Salvage) -> tuple[Record, int]:
    """The columns up to the first damaged cell, and their length."""
    from tutelage.data.formats.arrow import files as arrow_files

    def where(row: int) -> str:
        return f"{place}, row {row}"

    names = [name for name in table.column_names if name not in ("module_id", "item")]
    names = [name for name in names if table[name].null_count < len(table)]
    kinds = {name: str(table[name].type) for name in names if name not in ID_COLUMNS}
    packed = [name for name, kind in kinds.items() if re.fullmatch(r"\w*(string|binary)\w*", kind)]
    steps = _unpack({name: table[name].to_pylist() for name in packed}, where, salvage)
    table = table.slice(0, len(steps[packed[0]])) if packed else table
    if not len(table):
        return {}, 0
    batch: Record = {name: stack_steps(steps[name], name, where) for name in packed}
    for name in (name for name in names if name not in packed):
        if name in (*ID_COLUMNS, "infos"):
            batch[name] = table[name].to_pylist()
        else:
            batch[name] = marks.without_sample_axis(arrow_files.column(table, name, where))
    return batch, len(table)


def _unpack(cells: dict[str, list[Any]], where: Where, salvage: Salvage) -> dict[str, list[Tree]]:
    """Row by row, since each obs repeats the new_obs before it and is then unpacked once."""
    unpacker = Unpacker()
    names = sorted(cells, reverse=True)
    steps: dict[str, list[Tree]] = {name: [] for name in names}
    for row, texts in enumerate(zip(*(cells[name] for name in names), strict=True)):
        try:
            values = [unpacker.unpack(_text(t), n) for t, n in zip(texts, names, strict=True)]
        except InputError as error:
            lost = f"the {len(cells[names[0]]) - row:,} row(s) from there on"
            salvage.leave_out(InputError(f"{where(row)}: {error}"), lost)
            break
        for name, value in zip(names, values, strict=True):
            steps[name].append(value)
    return steps


def _text(cell: str | bytes | None) -> str:
    return cell.decode("latin1") if isinstance(cell, bytes) else cell or ""
