"""The folders that `imitation` saves since 0.4: Arrow streams with one episode a row.

Since 0.4, `imitation` saves a folder of Arrow streams, which its `state.json` lists. `terminal` is
read as termination, although `imitation` sets it at time limits too. `infos` hold jsonpickle, and
are never decoded.
"""

import json
from collections.abc import Sequence
from functools import partial as bound
from pathlib import Path

from tutelage.core.episode import Episode
from tutelage.core.errors import InputError
from tutelage.data import limits
from tutelage.data.dataset import Dataset, Piece
from tutelage.data.formats.arrays import npz
from tutelage.data.formats.common import episode_wise, heads
from tutelage.data.formats.common.partial_reads import damaged, join_readable

STATE, INFO = "state.json", "dataset_info.json"
NEEDED = ("obs", "acts", "terminal")


def recognises(path: Path, head: bytes) -> bool:
    if head.startswith(heads.ARROW_STREAM) and all(f"{name}\0".encode() in head for name in NEEDED):
        return True
    if path.name == STATE and b'"_data_files"' in head:
        return True
    is_member = path.name in (STATE, INFO) or path.suffix == ".arrow"
    return is_member and path.with_name(STATE).is_file() and path.with_name(INFO).is_file()


def read(files: Sequence[Path], partial: bool = False) -> Dataset:
    named = _by_folder(files)
    return join_readable(named, lambda at: _read(at, _streams(at, named[at]), partial), partial)


def pieces(files: Sequence[Path], partial: bool = False) -> list[Piece]:
    folders = {folder: _streams(folder, named) for folder, named in _by_folder(files).items()}
    if partial or not all(file.is_file() for streams in folders.values() for file in streams):
        return [Piece(0, bound(read, files, partial))]
    return [
        Piece(file.stat().st_size, bound(_read, folder, [file], partial))
        for folder, streams in folders.items()
        for file in streams
    ]


def _by_folder(files: Sequence[Path]) -> dict[Path, list[Path]]:
    folders: dict[Path, list[Path]] = {}
    for file in files:
        folders.setdefault(file.parent, []).append(file)
    return folders


def _streams(folder: Path, named: Sequence[Path]) -> list[Path]:
    """The named ones, unless a state.json is among the files to list them."""
    streams = [file for file in named if file.name not in (STATE, INFO)]
    return _listed(folder / STATE) if folder / STATE in named or not streams else streams


def _read(folder: Path, streams: list[Path], partial: bool) -> Dataset:
    shards, warnings = episode_wise.gather(streams, _read_stream, folder, partial, unit="files")
    episodes = (episode for shard in shards for episode in shard)
    return Dataset(episodes, name=str(folder), warnings=warnings)


def _listed(state: Path) -> list[Path]:
    try:
        text = heads.of(state, min(state.stat().st_size, limits.MAX_LINE_BYTES))
        names = [str(entry["filename"]) for entry in json.loads(text)["_data_files"]]
    except (ValueError, LookupError, TypeError, RecursionError) as error:
        raise damaged(state, error) from None
    for name in names:
        if Path(name).name != name or name in ("", "..") or "\0" in name:
            raise InputError(
                f"{state} lists {name!r}, which is not a file in its own folder, and so is never "
                "opened. Put the file beside it, and list its name alone."
            )
    return [state.with_name(name) for name in dict.fromkeys(names)]


def _read_stream(file: Path) -> list[Episode]:
    from tutelage.data.formats.arrow import files as arrow_files  # PyArrow is slow to import.

    def where(row: int) -> str:
        return f"{file}, episode {row}"

    if not file.is_file():
        raise InputError(f"{file} is missing, although {STATE} lists it. Copy the folder again.")
    table = arrow_files.read_table(file, (*NEEDED, "rews"))
    if not set(NEEDED) <= set(table.column_names):
        raise InputError(
            f"{file} has the columns {npz.listed(arrow_files.read_schema(file).names)}, but "
            "imitation's obs, acts and terminal are needed. If it has one step a row, save it as "
            "Parquet."
        )
    if not len(table):
        return []
    lists = [
        arrow_files.ragged_column(table, name, where)
        if name in table.column_names
        else [None] * len(table)
        for name in ("obs", "acts", "rews")
    ]
    ends = arrow_files.column(table, "terminal", where)
    return [
        episode_wise.need_final(episode_wise.make(where(row), *columns), where(row))
        for row, columns in enumerate(zip(*lists, ends, strict=True))
    ]
