"""Writing a Dataset as one CSV file, with one step a row, which `table` reads back.

**`csv`** has the columns `episode`, `step`, `obs_*`, `action` or `action_*`, `reward`, `terminated`
and `truncated`, whose numbers read back exactly. A final observation has a row of its own. Dicts
and tuples are flattened, and it holds no spaces, units, masks or log-probabilities.

Named columns get headers such as `obs_speed`. Names that such a header cannot hold are listed as
JSON in the first cell of a column `column_names`. Labels of actions that are not plain words are
written as numbers, so that no spreadsheet takes a cell for a formula. Where the cells do not show
all labels in their order, the first cell of a column `action_labels` lists them as JSON.
"""

import csv
import itertools
import json
import math
import re
import unicodedata
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from gymnasium import spaces

from tutelage.core import tree
from tutelage.core.episode import Episode
from tutelage.core.errors import InputError
from tutelage.core.spaces import Space, summary
from tutelage.core.terminal import shell_word
from tutelage.core.tree import Tree
from tutelage.data.dataset import Dataset
from tutelage.data.formats.tables import names as table_names
from tutelage.data.formats.tables.roles import LABELS, NAMES

_BLOCK_CELLS = 2**16


def write(dataset: Dataset, out: Path) -> list[str]:
    """Write a new file, and say what it could not hold."""
    from tutelage.data.formats.tables.sheet import MAX_CELLS, MAX_COLUMNS  # PyArrow is slow.

    first, labels = dataset[0], dataset.action_labels
    width = sum(
        math.prod(leaf.shape[1:])
        for values in (first.observations, first.actions)
        if values is not None
        for leaf in tree.leaves(values)
    )
    if width + 7 > MAX_COLUMNS or (width + 7) * (dataset.steps + len(dataset)) > MAX_CELLS:
        raise InputError(
            f"{dataset.name} has {dataset.steps:,} steps of {width:,} numbers, and a table holds "
            f"at most {MAX_COLUMNS:,} columns and {MAX_CELLS:,} cells. Choose another format."
        )
    rewarded = any(episode.rewards is not None for episode in dataset)
    header, unspelt = ["episode", "step"], dict[str, str]()
    for field, stem in (("observations", "obs"), ("actions", "action")):
        if (values := getattr(first, field)) is not None:
            headers, own = _headers(stem, values), _own_names(dataset, field)
            if own is not None:
                headers = _spelt(stem, field, own, headers, values)
                pairs = zip(headers, own, strict=True)
                unspelt |= {h: x for h, x in pairs if table_names.column_name(h, field) != x}
            header += headers
    header += ["reward"] * rewarded + ["terminated", "truncated"]
    names, listing = (None, None) if first.actions is None else _naming(dataset)
    rows = (row for n, episode in enumerate(dataset) for row in _rows(n, episode, names, rewarded))
    lists = {LABELS: listing, NAMES: _as_json(unspelt) if unspelt else None}
    if lists := {name: text for name, text in lists.items() if text is not None}:
        header += lists
        cells = itertools.chain([list(lists.values())], itertools.repeat([""] * len(lists)))
        rows = ([*row, *more] for row, more in zip(rows, cells, strict=False))
    # Excel takes a file for UTF-8 only if it starts with the mark.
    plain = "".join([*header, *(labels or ())]).isascii()
    try:
        with out.open("x", encoding="utf-8" if plain else "utf-8-sig", newline="") as opened:
            csv.writer(opened, lineterminator="\n").writerows(itertools.chain([header], rows))
    except OSError as error:
        raise InputError(f"Cannot write {out} ({error.strerror}). Choose another path.") from None
    return _losses(dataset)


def _own_names(dataset: Dataset, field: str) -> list[str] | None:
    """For all numbers of a field in a row, if the Dataset names any of them."""
    if not any(key.startswith(field) for key in dataset.columns):
        return None
    return [
        name
        for place, leaf in tree.walk(getattr(dataset[0], field))
        for name in dataset.columns.get(tree.label(field, place))
        or ["_".join(map(str, (*place, *index))) for index in np.ndindex(leaf.shape[1:])]
    ]


def _spelt(stem: str, field: str, own: list[str], numbered: list[str], values: Tree) -> list[str]:
    """Headers with these names, where the reader would give the same shape and order."""
    headers = [stem + "_" + re.sub(r"\W", "_", name) for name in own]
    meanings = [table_names.meaning(header) for header in headers]
    parts = {m.part for m in meanings if m and m.role == field and m.part[:1].isalpha()}
    columns = list(range(len(own)))
    if len(parts) < len(own) or table_names.in_order(columns, headers) != columns:
        return numbered
    if isinstance(values, np.ndarray):  # One column is a vector only if it ends in a number.
        vector = len(own) > 1 or headers[0][-1].isdigit() or values.dtype.kind == "f"
        whole = values.dtype.kind == "f" and len(own) == 1 and not (values % 1).any()
        if values.ndim != 1 + vector or whole:
            return numbered
    return headers


def _as_json(value: object) -> str:
    """Some spreadsheets split a line at semicolons, whatever its quotes."""
    return json.dumps(value).replace(";", r"\u003b")


def _headers(stem: str, values: Tree) -> list[str]:
    """The parts of a structured value are named where the reader would keep them in order."""
    named = [
        "_".join([stem, *(re.sub(r"\W", "_", str(step)) for step in (*place, *index))])
        for place, leaf in tree.walk(values)
        for index in np.ndindex(leaf.shape[1:])
    ]
    if not named:
        raise InputError(f"Each {stem} is empty, which CSV cannot hold. Choose another format.")
    if isinstance(values, np.ndarray):
        return named
    meanings = [table_names.meaning(name) for name in named]
    role = "actions" if stem == "action" else "observations"
    parts = {m.part for m in meanings if m and m.role == role and m.part[:1].isalpha()}
    columns = list(range(len(named)))
    if len(parts) == len(named) > 1 and table_names.in_order(columns, named) == columns:
        return named
    return [f"{stem}_{column}" for column in columns]


def _naming(dataset: Dataset) -> tuple[Sequence[str] | None, str | None]:
    """The text for each action's cell, and the list of labels where the cells do not imply it."""
    from tutelage.data.formats.tables.actions import essence, is_label

    if (labels := dataset.action_labels) is None:
        return None, None
    taken = np.unique(np.concatenate([np.ravel(episode.actions) for episode in dataset]))
    if not np.isin(taken, np.arange(len(labels))).all() or len(set(labels)) < len(labels):
        raise InputError(
            f"{dataset.name} has actions that its labels {list(labels)} do not name one each. "
            "Correct the labels."
        )
    plain = all(re.fullmatch(r"[^\W\d]([\w ./-]*\w)?", x) and is_label(x) for x in labels)
    plain &= all(unicodedata.is_normalized("NFC", label) for label in labels)
    distinct = len(set(map(essence, labels))) == len(labels)
    if plain and distinct and len(taken) == len(labels) and list(labels) == sorted(labels):
        return labels, None
    return labels if plain else None, _as_json(labels)


def _rows(
    number: int, episode: Episode, names: Sequence[str] | None, rewarded: bool
) -> Iterator[Any]:
    steps = len(episode)
    columns = [_cells(episode.observations)]
    if names is not None:
        columns.append([names[int(action)]] for action in np.ravel(episode.actions))
    elif episode.actions is not None:
        columns.append(_cells(episode.actions))
    if rewarded:
        none = itertools.repeat([""], steps)
        columns.append(none if episode.rewards is None else _cells(episode.rewards))
    # With no actions, nothing else would tie the final observation to the steps before it.
    end = steps - 1 + (episode.actions is None and episode.has_final_observation)
    last: Any = ()
    for step, parts in enumerate(itertools.zip_longest(*columns)):
        last = [part or [""] * len(last[n]) for n, part in enumerate(parts)]
        ends = (episode.terminated, episode.truncated) if step == end else (False, False)
        yield [number, step, *itertools.chain(*last), *map(int, ends)]


def _cells(values: Tree) -> Iterator[list[Any]]:
    """Row after row. Python prints a float with the fewest digits that give it back exactly."""
    leaves = [leaf.reshape(len(leaf), -1) for leaf in tree.leaves(values)]
    leaves = [leaf.astype(np.uint8) if leaf.dtype == bool else leaf for leaf in leaves]
    rows = max(1, _BLOCK_CELLS // sum(leaf.shape[1] for leaf in leaves))
    for start in range(0, len(leaves[0]), rows):
        blocks = [leaf[start : start + rows].tolist() for leaf in leaves]
        yield from (list(itertools.chain(*parts)) for parts in zip(*blocks, strict=True))


def _losses(dataset: Dataset) -> list[str]:
    notes = []
    inferred = Dataset(Episode(e.observations, e.actions, e.rewards) for e in dataset)
    for name, space, guess in (
        ("observations", dataset.observation_space, inferred.observation_space),
        ("actions", dataset.action_space, inferred.action_space),
    ):
        if space is not None and (note := _loss(space, guess, dataset, name)):
            notes.append(f"CSV holds no spaces, so the {name}, {summary(space)}, {note}.")
    if any(episode.action_masks is not None for episode in dataset):
        notes.append("The action masks are left out.")
    if any(episode.log_probs is not None for episode in dataset):
        notes.append("The actions' log-probabilities are left out.")
    if dataset.action_units == "normalized":
        notes.append("CSV cannot state units: read it with --action-units normalized.")
    if dataset.env_id is not None:
        notes.append(f"CSV cannot name the environment: pass --env {shell_word(dataset.env_id)}.")
    if count := sum(not (episode.terminated or episode.truncated) for episode in dataset):
        notes.append(f"{count} episode(s) have neither end flag, and are read back as truncated.")
    return notes


def _loss(space: Space, guess: Space | None, dataset: Dataset, name: str) -> str | None:
    values = getattr(dataset[0], name)
    if not isinstance(values, np.ndarray):
        return "are flattened into one vector"
    if name == "actions" and dataset.action_labels is not None:
        return None
    if values.ndim == 1 and values.dtype.kind == "f":
        return "are read back as vectors of one, or as choices if all are whole"
    if values.dtype == np.uint8 and values.ndim > 2:
        return "are read back as plain numbers, not as images"
    unbounded = isinstance(space, spaces.Box) and not np.isfinite([space.low, space.high]).any()
    if space == guess or (unbounded and isinstance(guess, spaces.Box)):
        return None
    return "lose their bounds, which --env supplies again"
