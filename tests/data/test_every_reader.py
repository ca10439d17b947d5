"""One log in every format: two episodes, of which the first is cut, and always the action 25."""

import contextlib
import json
from pathlib import Path

import h5py
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import toys
import zarr
from gymnasium import spaces

import tutelage
from tutelage.core import tree
from tutelage.data.formats.detect import FORMATS, Files, find_files
from tutelage.data.table import Selection, to_table

pytestmark = pytest.mark.usefixtures("here")

SPANS = slice(0, 3), slice(3, 5)
OBS, ACTIONS = np.array([[0.0], [1], [2], [10], [11]]), np.full((5, 1), 25.0)
EPISODE, CUT, ENDED = np.array([[0, 0, 0, 1, 1], [0, 0, 1, 0, 0], [0, 0, 0, 0, 1]])
WITH_FINAL = [np.vstack([OBS[span], OBS[span][-1:] + 1]) for span in SPANS]


def in_hdf5(arrays):
    with h5py.File("log", "w") as file:
        file.update(arrays)


def in_npz(**arrays):
    with Path("log").open("wb") as file:
        np.savez(file, **arrays)


def in_parquet(path, **columns):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    pq.write_table(pa.table({key: values.tolist() for key, values in columns.items()}), path)


def write(format):
    flat = {"observations": OBS, "actions": ACTIONS, "rewards": np.ones(5), "terminals": ENDED}
    match format:
        case "d4rl":
            in_hdf5(flat | {"timeouts": CUT})
        case "d3rlpy":
            in_hdf5(flat | {"episode_terminals": CUT | ENDED})
        case "robomimic":
            columns = {"states": OBS, "actions": ACTIONS}
            in_hdf5({f"data/demo_{n}/{k}": v[SPANS[n]] for k, v in columns.items() for n in (0, 1)})
        case "aloha":
            Path("log").mkdir()
            for number, span in enumerate(SPANS):
                with h5py.File(f"log/episode_{number}.hdf5", "w") as file:
                    file.update({"observations/qpos": OBS[span], "action": ACTIONS[span]})
        case "zarr":
            arrays = {"data/state": OBS, "data/action": ACTIONS, "meta/episode_ends": [3, 5]}
            for key, values in arrays.items():
                zarr.create_array("log", name=key, data=np.array(values))
        case "imitation_npz":
            in_npz(obs=np.vstack(WITH_FINAL), acts=ACTIONS, indices=[3], terminal=[0, 1])
        case "stable_baselines":
            in_npz(obs=OBS, actions=ACTIONS, episode_starts=[1, 0, 0, 1, 0])
        case "imitation_arrow":
            seen, done = [o.tolist() for o in WITH_FINAL], [ACTIONS[s].tolist() for s in SPANS]
            table = pa.table({"obs": seen, "acts": done, "terminal": [False, True]})
            with pa.ipc.new_stream("log", table.schema) as stream:
                stream.write(table)
        case "rllib_parquet":
            in_parquet("log", obs=OBS, actions=ACTIONS, eps_id=EPISODE, terminateds=ENDED)
        case "lerobot":
            in_parquet("log/data/0.parquet", observation=OBS, action=ACTIONS, episode_index=EPISODE)
            Path("log/meta").mkdir()
            Path("log/meta/info.json").write_text(json.dumps({"fps": 1}))
        case _:
            log = tutelage.Dataset.from_arrays(*flat.values(), CUT, next_observations=OBS + 1)
            tutelage.convert(log, out="log", format="csv" if format == "table" else format)


@pytest.mark.parametrize("format", FORMATS)
def test_episodes_stay_apart_and_actions_are_scaled_once(format):
    write(format)
    log = tutelage.read("log")
    seen = spaces.Box(0, 12, (1,))
    seen = spaces.Dict(qpos=seen) if format == "aloha" else seen
    plan = toys.blueprint(seen, spaces.Box(10, 30, (1,)))
    normalized = log.action_units == "normalized"
    cloned, linked = (
        to_table(log, plan.observations, plan.actions, normalized, False, Selection(needs))
        for needs in (frozenset(), frozenset(["next_obs"]))
    )

    assert (log.format, list(map(len, log))) == (format, [3, 2])
    before, after = (tree.leaves(side)[0] for side in (linked.obs, linked.next_obs))
    assert tree.leaves(cloned.obs)[0].tolist() == OBS.tolist()
    assert cloned.action.continuous.tolist() == [[0.5]] * 5
    assert set((after - before)[~linked.terminated].ravel()) == {1}


def cut_off(file):
    file.write_bytes(file.read_bytes()[: file.stat().st_size * 2 // 3])


def ruin(format):
    """So that nothing of the log can be saved."""
    log = Path("log")
    if format == "lerobot":
        cut_off(log / "data/0.parquet")
    elif format == "zarr":
        (log / "meta/episode_ends/c/0").unlink()
    elif format == "table":
        in_parquet("log", obs=OBS, action=ACTIONS)
        cut_off(log)
    elif format in ("rllib_json", "unity_demo"):
        log.write_bytes(log.read_bytes()[:70])
    elif format == "robomimic":
        with h5py.File(log, "a") as file:
            del file["data/demo_0/actions"], file["data/demo_1/actions"]
    else:
        for file in filter(Path.is_file, [log, *log.rglob("*")]):
            cut_off(file)


@pytest.mark.parametrize("beside", ["its own format", "another format"])
@pytest.mark.parametrize("format", FORMATS)
def test_partial_leaves_out_a_log_of_which_nothing_can_be_saved(format, beside):
    other = "d4rl_npz" if format == "d4rl" else "d4rl"
    sound = format if beside == "its own format" else other
    for folder, kind in (("all/ruined", format), ("all/sound", sound)):
        Path(folder).mkdir(parents=True)
        with contextlib.chdir(folder):
            write(kind)
    with contextlib.chdir("all/ruined"):
        ruin(format)

    with pytest.raises(tutelage.InputError, match="ruined"):
        tutelage.read("all")
    log = tutelage.read("all", partial=True)
    assert list(map(len, log)) == [3, 2]
    assert any("ruined" in warning and "Left out" in warning for warning in log.warnings)
    assert Files(find_files("all"), {"partial": True}).pieces()  # As `train` asks for their sizes.
