"""Writing RLlib's JSON lines.

**`rllib_json`** has a `SampleBatch` of plain lists for each episode, with the two end flags of Ray
2.3 and later. It holds no spaces, dtypes, masks, or names of actions or columns, and tuples become
dicts. The columns `tutelage_no_rewards` and `tutelage_no_new_obs` mark placeholders.
"""

from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from tutelage.core import tree
from tutelage.core.episode import Episode
from tutelage.core.errors import InputError
from tutelage.core.tree import Tree
from tutelage.core.words import mid_sentence
from tutelage.data import limits
from tutelage.data.dataset import Dataset
from tutelage.data.formats.common import not_kept
from tutelage.data.formats.common.whole_steps import filled_in
from tutelage.data.formats.rllib.marks import FILLED_IN

TARGET = "RLlib's JSON"

LINE_VALUES = 2**20
"""A longer episode goes on in the next line, under the same id."""

NUMBER_CHARACTERS = 26
"""The longest float, with its comma."""


def write(dataset: Dataset, out: Path) -> list[str]:
    """Write one file at `out`, and say what it could not hold."""
    episodes, notes = filled_in(dataset, TARGET)
    first = dataset[0]
    for values in (first.observations, first.actions):
        if not any(leaf.size for leaf in tree.leaves(values)):
            raise InputError(
                f"{dataset.name} has empty observations or actions. Choose the format tutelage."
            )
    parts = tree.leaves((first.observations, first.observations, first.actions))
    width = sum(leaf[0].size for leaf in parts) + 8
    if width * NUMBER_CHARACTERS > limits.MAX_LINE_BYTES:
        raise InputError(
            f"One step of {mid_sentence(dataset.name)} is too large for a line of JSON. Choose the "
            "format tutelage."
        )
    rows = max(1, min(LINE_VALUES, limits.MAX_LINE_BYTES // NUMBER_CHARACTERS) // width)
    probable = all(e.log_probs is not None and np.isfinite(e.log_probs).all() for e in episodes)
    lacks = [
        {"rewards": e.rewards is None, "new_obs": not e.has_final_observation} for e in dataset
    ]
    # RLlib joins only batches that have the same columns, so a mark is on every line or on none.
    marks = {mark: name for mark, name in FILLED_IN.items() if any(each[name] for each in lacks)}
    if marks:
        notes.append("What was filled in is marked, so that Tutelage reads it as missing again.")
    with out.open("xb") as opened:
        for number, episode in enumerate(episodes):
            for start in range(0, len(episode), rows):
                steps = np.arange(start, min(start + rows, len(episode)))
                batch = _batch(episode, number, steps, probable)
                batch |= {mark: [lacks[number][name]] * len(steps) for mark, name in marks.items()}
                opened.write(msgspec.json.encode(batch) + b"\n")
    return notes + _not_held(dataset, probable)


def _batch(episode: Episode, number: int, steps: np.ndarray, probable: bool) -> dict[str, Any]:
    """RLlib takes `dones` for `terminateds`, so the older flag must not be written beside it."""
    last = steps == len(episode) - 1
    columns = {
        "obs": tree.take(episode.observations, steps),
        "new_obs": tree.take(episode.observations, steps + 1),
        "actions": tree.take(episode.actions, steps),
        "rewards": tree.take(episode.rewards, steps),
        "terminateds": last & episode.terminated,
        "truncateds": last & episode.truncated,
        "eps_id": np.full(len(steps), number),
        "t": steps,
        "agent_index": np.zeros(len(steps), int),
    }
    if probable:
        columns["action_logp"] = logged = tree.take(episode.log_probs, steps)
        columns["action_prob"] = np.exp(np.minimum(logged, 88, dtype=float))  # Finite as float32.
    return {"type": "SampleBatch"} | {name: _lists(values) for name, values in columns.items()}


def _lists(values: Tree) -> Any:
    """A tuple becomes an object, since a list of its parts would pass for a list of steps."""
    if isinstance(values, np.ndarray):
        if values.dtype == np.uint64 and (values >= 2**63).any():
            raise InputError(f"{TARGET} cannot hold {values.max()}. Choose the format tutelage.")
        return (values.astype(float) if values.dtype.kind == "f" else values).tolist()
    parts = values.items() if isinstance(values, dict) else enumerate(values)
    return {str(k): _lists(v) for k, v in parts if any(leaf.size for leaf in tree.leaves(v))}


def _not_held(dataset: Dataset, probable: bool) -> list[str]:
    notes = not_kept.extras(dataset, TARGET, but=["log_probs"]) + not_kept.names(dataset, TARGET)
    notes.append(f"{TARGET} holds no spaces, bounds or environment, and its numbers have 64 bits.")
    if not probable and any(episode.log_probs is not None for episode in dataset):
        notes.append("Only some steps have a finite log-probability, so all were left out.")
    for name in ("observations", "actions"):
        leaves = list(tree.walk(getattr(dataset[0], name)))
        if any(isinstance(key, int) for place, _ in leaves for key in place):
            notes.append(
                f"Tuples of {name} were written as dicts with the keys '0', '1' and so on."
            )
        if empty := [tree.label(name, place) for place, leaf in leaves if not leaf.size]:
            notes.append(f"Left out the parts that hold no numbers: {', '.join(empty)}.")
        if any(leaf.dtype == np.uint8 and leaf.ndim > 2 for _, leaf in leaves):
            notes.append(f"Images among the {name} were written as plain integers, not as bytes.")
    if any(
        isinstance(part, dict | tuple) for part in (dataset[0].observations, dataset[0].actions)
    ):
        notes.append(
            "RLlib trains on observations or actions of several parts only with its settings "
            "_disable_preprocessor_api and _disable_action_flattening."
        )
    return notes
