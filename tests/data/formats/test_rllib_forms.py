"""RLlib's rarer forms, and what a copy in another format says about what it lacks."""

import json
from pathlib import Path

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from gymnasium import spaces

from tutelage import Dataset, Episode, convert, read

pytestmark = pytest.mark.usefixtures("here")

COLUMNS = {"obs": [[0.0], [1.0], [2.0]], "actions": [0, 1, 0], "dones": [True, False, True]}
INFOS = [{"TimeLimit.truncated": False}, {}, {"TimeLimit.truncated": True}]
ROWS = [
    {name: values[row] for name, values in (COLUMNS | {"infos": INFOS}).items()} for row in range(3)
]
BATCH = {"type": "SampleBatch", "infos": INFOS, **COLUMNS}


@pytest.mark.parametrize("lines", [[BATCH], [{"value": BATCH}], ROWS, None])
def test_infos_tell_a_time_limit_from_an_end(lines):
    if lines is None:
        pq.write_table(pa.Table.from_pylist(ROWS), "log")
    else:
        Path("log").write_text("\n".join(map(json.dumps, lines)))
    dataset = read("log")
    assert [(len(e), e.terminated) for e in dataset] == [(1, True), (2, False)]
    assert dataset.warnings == ()


@pytest.mark.parametrize("by_episode", [False, True])
def test_the_recorders_lists_of_one_value_are_unwrapped(by_episode):
    space, pos = spaces.Dict(pos=spaces.Box(0, 9, (2,))), np.arange(6, dtype="f").reshape(3, 2)
    if by_episode:
        state = {
            "id_": "a",
            "observations": {"data": space.to_jsonable([{"pos": pos}]), "finalized": True},
            "actions": {"data": [0, 1]},
            "rewards": {"data": [1.0, 1.0]},
        }
        rows = [{"item": msgspec.msgpack.encode(state)}]
    else:
        seen = [space.to_jsonable([{"pos": each}]) for each in pos]
        rows = [{"obs": seen[t], "new_obs": seen[t + 1], "actions": t} for t in (0, 1)]
    pq.write_table(pa.Table.from_pylist(rows), "log.parquet")
    assert read("log.parquet")[0].observations["pos"].tolist() == pos.tolist()


@pytest.mark.parametrize("format", ["rllib_json", "minari"])
def test_placeholders_are_not_read_as_recorded_values(format):
    seen, done = np.arange(3.0)[:, None], np.array([0, 1])
    episodes = [
        Episode(seen, done, None, True),
        Episode(seen[:2] + 5, done, np.zeros(2), True),
        Episode(seen + 10, done, np.ones(2), True),
    ]
    convert(Dataset(episodes), out="copy", format=format)
    copy = read("copy")
    found = [(e.rewards is not None, e.has_final_observation) for e in copy]
    assert (found, copy.warnings) == ([(False, True), (True, False), (True, True)], ())


def test_minari_keeps_the_names_of_columns():
    episode = Episode(np.zeros((3, 2)), np.array([0, 1]), np.ones(2))
    convert(Dataset([episode], columns={"observations": ["x", "y"]}), out="copy", format="minari")
    assert read("copy").columns == {"observations": ("x", "y")}
