"""RLlib's JSON lines, as plain text or in a zip or gzip file.

A line of RLlib's JSON is a `SampleBatch`, a `MultiAgentBatch` or, if it has no `type`, one step.
Its columns may be plain or packed, and it may be wrapped in `{"value": ...}`. Only `obs` and
`actions` are required. Lines with no `type` and with other names than RLlib's, such as `episode` or
`reward`, are read as a [table](#tables).

- Steps are grouped by `eps_id` and `agent_index`, across lines and files. An episode ends at an end
  flag, at the last step of its id, and where `new_obs` is not the next `obs`.
- `dones` is read as termination, except where `infos` has `TimeLimit.truncated`. Beware that old
  logs set it at time limits too.
- Actions that are single whole numbers are discrete.
- RLlib flattens structured observations and actions, and logs discrete observations one-hot. Given
  an environment or a policy, Tutelage restores the structure of its spaces, with a warning.
- `partial=true` reads each file up to its first damaged line, and cuts the episodes there.
"""

import re
import reprlib
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import Any, TypedDict

import msgspec

from tutelage.core.errors import InputError
from tutelage.data.dataset import Dataset, Piece
from tutelage.data.formats.common import archives
from tutelage.data.formats.common.archives import Member
from tutelage.data.formats.common.json_records import BadRecord, Record, as_text, records
from tutelage.data.formats.common.partial_reads import Salvage
from tutelage.data.formats.rllib import marks
from tutelage.data.formats.rllib.packed import Unpacker
from tutelage.data.formats.rllib.recording import (
    DEFAULT_POLICY,
    Recording,
    has_rllib_columns,
    runs_of,
)
from tutelage.data.formats.rllib.table import BadValue

SNIFF_CHARACTERS = 2**18

_TYPES = ("SampleBatch", "MultiAgentBatch")
_JSON_NAME = re.compile(r"\.(json|jsonl|ndjson)(\.gz)?$", re.IGNORECASE)
_QUOTED_WORD = re.compile(r"""["']([A-Za-z_]\w{0,40})["'](\s*:)?""")


class _Batch(TypedDict, total=False):
    """The columns that we use. The decoder passes over all others."""

    obs: Any
    new_obs: Any
    actions: Any
    rewards: Any
    terminateds: Any
    truncateds: Any
    dones: Any
    action_logp: Any
    action_prob: Any
    t: Any
    eps_id: Any
    agent_index: Any
    agent_id: Any


class _Line(_Batch, total=False):
    type: Any
    module_id: Any
    policy_batches: dict[str, _Batch]
    value: Any
    tutelage_no_rewards: Any
    tutelage_no_new_obs: Any


_decode_used = msgspec.json.Decoder(_Line).decode
_decode_all = msgspec.json.Decoder(dict).decode


def _decode(line: str) -> Any:
    """`infos` are decoded only where they may tell of a time limit."""
    record = _decode_used(line)
    is_old = "truncateds" not in record
    return _decode_all(line) if is_old and marks.TIME_LIMIT in line else record


def recognises(path: Path, head: bytes) -> bool:
    try:
        return any(_is_rllib(member) for member in archives.members(path))
    except InputError:
        # Only names are left to go by. Reading will say what is wrong with the archive.
        names = path.name, archives.first_zip_name(head)
        return path.suffix.lower() == ".zip" or any(map(_JSON_NAME.search, names))


def read(files: Sequence[Path], *, policy: str | None = None, partial: bool = False) -> Dataset:
    """Read files as one recording.

    `policy` picks one where they hold the steps of several. With `partial`, a damaged file is read
    up to the damage.
    """
    salvage = Salvage(partial)
    recording = Recording(files, policy, salvage, "line")
    for file in files:
        unpacker = Unpacker()
        for member in _members(file, recording, salvage):
            if member.in_zip and not _may_be_rllib(member):
                salvage.warnings.append(f"Left out {member.name}, which is not RLlib JSON.")
            else:
                _read_member(member, recording, salvage, unpacker)
    return Dataset(recording.episodes(), name=recording.name, warnings=salvage.warnings)


def pieces(files: Sequence[Path], **options: Any) -> list[Piece]:
    return runs_of(files, lambda run: read(run, **options))


def _members(file: Path, recording: Recording, salvage: Salvage) -> Iterator[Member]:
    try:
        yield from archives.members(file)
    except InputError as error:
        salvage.leave_out(error, f"the whole file ({file.stat().st_size:,} bytes)")
        recording.interrupt()


def _read_member(
    member: Member, recording: Recording, salvage: Salvage, unpacker: Unpacker
) -> None:
    line = read_up_to = 0
    lacked: list[str] = []
    try:
        with member.open() as stream, as_text(stream) as text:
            for line, record in records(text, member.name, _decode):
                if "value" in record:
                    record = _unwrapped(record)
                if marks.NO_REWARDS in record or marks.NO_NEW_OBS in record:
                    if (lacks := marks.drop_placeholders(record)) != lacked:
                        recording.interrupt()
                    lacked = lacks
                for policy, batch in _batches(record, member.name, line).items():
                    if recording.wants(policy):
                        recording.add(batch, member.name, line, "type" not in record, unpacker)
                read_up_to = line
    except BadValue:
        raise
    except InputError as error:
        first = error.line if isinstance(error, BadRecord) else max(line, read_up_to + 1)
        salvage.leave_out(error, _count_lines(member, first) if salvage.partial else "")
        recording.interrupt()


def _unwrapped(record: Record) -> Record:
    """Ray Data saves a batch as the one column of a row, under the name `value`."""
    inner = record.get("value")
    return inner if isinstance(inner, dict) and not record.keys() & {"type", "obs"} else record


def _count_lines(member: Member, first: int) -> str:
    """How much there is from a line on, in words."""
    count, ended = 0, True
    try:
        with member.open() as stream, as_text(stream) as text:
            while piece := text.read(2**20):
                count, ended = count + piece.count("\n"), piece.endswith("\n")
    except InputError:
        return f"all from line {first} on, which cannot be counted"
    return f"the {count + (not ended) - first + 1:,} line(s) from line {first} on"


def _batches(record: Record, place: str, line: int) -> dict[str, Record]:
    """A line's columns for each policy."""
    if "type" not in record:
        if isinstance(record.get("eps_id"), list):
            raise InputError(
                f"{place}, line {line}: eps_id is a list, but a line without a type is one step. "
                'A line that holds columns needs "type": "SampleBatch".'
            )
        module = record.get("module_id")
        return {module if isinstance(module, str) else DEFAULT_POLICY: record}
    if record["type"] == "SampleBatch":
        return {DEFAULT_POLICY: record}
    if record["type"] != "MultiAgentBatch":
        raise InputError(
            f"{place}, line {line}: the type is {reprlib.repr(record['type'])}. It must be "
            "SampleBatch or MultiAgentBatch, or be left out on a line that holds one step."
        )
    batches = record.get("policy_batches")
    if not isinstance(batches, dict) or not all(isinstance(b, dict) for b in batches.values()):
        raise InputError(
            f"{place}, line {line}: a MultiAgentBatch needs policy_batches, an object with the "
            "columns of each policy. Correct or delete that line."
        )
    return batches


def _may_be_rllib(member: Member) -> bool:
    try:
        return _is_rllib(member)
    except InputError:
        return _JSON_NAME.search(member.name) is not None


def _is_rllib(member: Member) -> bool:
    """Judge by the keys of the first records or, if these are damaged, by the words in them."""
    with member.open() as stream, as_text(stream) as text:
        start = text.read(SNIFF_CHARACTERS)
    if not (start.lstrip().startswith(("{", "[")) or _JSON_NAME.search(member.name)):
        return False
    with member.open() as stream, as_text(stream) as text:
        try:
            first = (_unwrapped(r) for _, r in islice(records(text, member.name, _decode_all), 3))
            return any(r.get("type") in _TYPES or has_rllib_columns(r) for r in first)
        except InputError:
            words = _QUOTED_WORD.findall(start)
            keys = [word for word, colon in words if colon]
            return any(word in _TYPES for word, _ in words) or has_rllib_columns(keys)
