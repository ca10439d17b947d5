"""RLlib's JSON lines, as plain text or in a zip or gzip file.

A line is a SampleBatch of columns, a MultiAgentBatch with columns for each policy or, if it has
no `type`, one step. Lines are not episodes: those are rebuilt from `eps_id` and the end flags.
"""

import re
import reprlib
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import Any, TypedDict

import msgspec
import numpy as np

from tutelage.core import tree
from tutelage.core.episode import Episode
from tutelage.core.errors import InputError
from tutelage.core.tree import Tree
from tutelage.data.dataset import Dataset
from tutelage.data.formats import archives
from tutelage.data.formats.archives import Member
from tutelage.data.formats.json_arrays import uneven
from tutelage.data.formats.json_records import Record, as_text, records
from tutelage.data.formats.rllib_episodes import rebuild_episodes, row_shapes
from tutelage.data.formats.rllib_packed import Unpacker
from tutelage.data.formats.rllib_table import ID_COLUMNS, Table

DEFAULT_POLICY = "default_policy"
"""RLlib's name for the policy of a run that has only one."""

SNIFF_CHARACTERS = 2**18

_STEP_COLUMNS = ("obs", "actions", "new_obs", "rewards", "terminateds", "truncateds", "dones")
_JSON_NAME = re.compile(r"\.(json|jsonl|ndjson)(\.gz)?$", re.IGNORECASE)
_RLLIB_WORD = re.compile(
    r"""["'](SampleBatch|MultiAgentBatch|policy_batches|eps_id|obs|new_obs|prev_actions)["']"""
)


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


_decode = msgspec.json.Decoder(_Line).decode


def recognises(path: Path, head: bytes) -> bool:
    try:
        return any(_is_rllib(member) for member in archives.members(path))
    except InputError:
        # Only names are left to go by. Reading will say what is wrong with the archive.
        names = path.name, archives.first_zip_name(head)
        return path.suffix.lower() == ".zip" or any(map(_JSON_NAME.search, names))


def read(files: Sequence[Path], *, policy: str | None = None) -> Dataset:
    """Read files as one recording. `policy` picks one where they hold the steps of several."""
    name = str(files[0]) + (f" and {len(files) - 1} more" if files[1:] else "")
    warnings: list[str] = []
    tables = _gather(files, None if policy is None else str(policy), name, warnings)
    columns = [table.finish() for table in tables]
    for column in ("obs", "actions"):
        _match(columns, column, tables)
    episodes: list[Episode] = []
    for table, values in zip(tables, columns, strict=True):
        has_ids = "eps_id" in table.ids
        found, doubts = rebuild_episodes(values, table.trajectories, table.where, has_ids=has_ids)
        episodes += found
        warnings += doubts
    return Dataset(episodes, name=name, warnings=warnings)


def _gather(
    files: Sequence[Path], policy: str | None, name: str, warnings: list[str]
) -> list[Table]:
    """The steps of one policy, with a new Table wherever the columns change."""
    tables: list[Table] = []
    policies: set[str] = set()
    changes = []
    for file in files:
        unpacker, previous = Unpacker(), None
        for place, line, record in _lines(file, warnings):
            for owner, batch in _batches(record, place, line).items():
                policies.add(owner)
                if len(policies) > 1 if policy is None else owner != policy:
                    continue
                names, ids = _used_columns(batch, place, line)
                if not tables or (names, ids) != (tables[-1].names, tables[-1].ids):
                    if place == previous:
                        changed = {*names, *ids} ^ {*tables[-1].names, *tables[-1].ids}
                        changes.append(f"{place}, line {line} ({', '.join(sorted(changed))})")
                    tables.append(Table(names, ids))
                tables[-1].add(batch, place, line, "type" not in record, unpacker)
                previous = place
    _check_policy(policy, policies, name)
    if changes:
        warnings.append(
            f"Columns come or go at {len(changes)} place(s), first in {changes[0]}. Episodes were "
            "cut there. Give every line the same columns to keep them whole."
        )
    return [table for table in tables if len(table)]


def _lines(file: Path, warnings: list[str]) -> Iterator[tuple[str, int, Record]]:
    for member in archives.members(file):
        if member.in_zip and not _is_rllib(member):
            warnings.append(f"Left out {member.name}, which is not RLlib JSON.")
            continue
        with member.open() as stream, as_text(stream) as text:
            for line, record in records(text, member.name, _decode):
                yield member.name, line, record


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


def _used_columns(batch: Record, place: str, line: int) -> tuple[list[str], list[str]]:
    """The names of a batch's columns of numbers, and of its columns of ids."""
    names = [name for name in _STEP_COLUMNS if name in batch]
    if names[:2] != ["obs", "actions"]:
        missing = " or ".join(name for name in ("obs", "actions") if name not in batch)
        raise InputError(
            f"{place}, line {line} has no {missing}. Every line needs obs and actions, under "
            "exactly these names."
        )
    if batch.get("action_logp") is not None:
        names.append("action_logp")
    elif batch.get("action_prob") is not None:
        names.append("action_prob")
    if "new_obs" not in batch and batch.get("t") is not None:
        names.append("t")
    return names, [name for name in ID_COLUMNS if batch.get(name) is not None]


def _check_policy(policy: str | None, policies: set[str], name: str) -> None:
    listed = ", ".join(sorted(policies))
    if policy is None and len(policies) > 1:
        raise InputError(
            f"{name} holds the steps of several policies: {listed}. Pick one with the option "
            "`policy`."
        )
    if policy is not None and policies and policy not in policies:
        raise InputError(f"{name} has no policy '{policy}'. Choose from: {listed}.")


def _match(columns: list[dict[str, Tree]], name: str, tables: list[Table]) -> None:
    """Give a column one shape and one type in all Tables."""
    if len(tables) < 2:
        return
    first = row_shapes(columns[0][name])
    for table, values in zip(tables, columns, strict=True):
        if (shapes := row_shapes(values[name])) != first:
            raise uneven(name, shapes, table.where(0), first, tables[0].where(0))
    parts = [values[name] for values in columns]
    dtypes = tree.apply(lambda *leaves: np.result_type(*{leaf.dtype for leaf in leaves}), *parts)
    for values in columns:
        values[name] = tree.apply(np.asarray, values[name], dtypes)


def _is_rllib(member: Member) -> bool:
    """Judge by the keys of the first records or, if these are damaged, by the words in them."""
    with member.open() as stream, as_text(stream) as text:
        start = text.read(SNIFF_CHARACTERS)
    if not (start.lstrip().startswith(("{", "[")) or _JSON_NAME.search(member.name)):
        return False
    with member.open() as stream, as_text(stream) as text:
        try:
            first = islice(records(text, member.name, _decode), 3)
            return any(_has_rllib_keys(record) for _, record in first)
        except InputError:
            return _RLLIB_WORD.search(start) is not None


def _has_rllib_keys(record: Record) -> bool:
    return (
        record.get("type") in ("SampleBatch", "MultiAgentBatch")
        or record.keys() >= {"obs", "actions"}
        or not record.keys().isdisjoint({"policy_batches", "eps_id", "new_obs"})
    )
