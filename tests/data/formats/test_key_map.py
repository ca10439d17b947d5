"""The option `observations` as a mapping, in the formats that name their arrays."""

import json
from pathlib import Path

import h5py
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from gymnasium import spaces

import tutelage
from tutelage import InputError

pytestmark = pytest.mark.usefixtures("here")

STATE, ACTIONS = np.arange(12, dtype=np.float32).reshape(3, 4), np.full((3, 1), 0.5)
FRAMES, ENDS = np.arange(3, dtype=np.uint8).repeat(768).reshape(3, 16, 16, 3), [0, 0, 1]

LAYOUTS = {
    "d4rl": {"obs/state": STATE, "obs/img": FRAMES, "actions": ACTIONS, "timeouts": ENDS},
    "robomimic": {
        f"data/demo_0/{key}": values
        for key, values in {"obs/state": STATE, "obs/img": FRAMES, "actions": ACTIONS}.items()
    },
    "aloha": {"observations/qpos": STATE, "observations/images/top": FRAMES, "action": ACTIONS},
}


@pytest.mark.parametrize(
    ("format", "state", "camera"),
    [
        ("d4rl", "obs/state", "obs/img"),
        ("d4rl", "state", "obs.img"),
        ("robomimic", "state", "img"),
        ("robomimic", "obs/state", "obs.img"),
        ("aloha", "qpos", "images.top"),
        ("aloha", "observations/qpos", "top"),
    ],
)
def test_arrays_are_renamed_and_cut(format, state, camera):
    with h5py.File("log.hdf5", "w") as file:
        file.update(LAYOUTS[format])
    keys = {"pixels": camera, "position": f"{state}[:2]", "last": f"{state}[-1]"}
    (episode,) = log = tutelage.read("log.hdf5", observations=keys)
    seen = episode.observations
    assert log.format == format and seen.keys() == keys.keys()
    assert np.array_equal(seen["pixels"], FRAMES) and seen["last"].tolist() == [[3], [7], [11]]
    assert seen["position"].tolist() == [[0, 1], [4, 5], [8, 9]]
    alone = tutelage.read("log.hdf5", observations={"middle": f"{state}[1:3]"})[0].observations
    assert alone["middle"][0].tolist() == [1, 2]


@pytest.mark.parametrize(("format", "group"), [("d4rl", "obs"), ("robomimic", "data/demo_0/obs")])
def test_a_key_may_leave_out_its_groups_unless_that_is_ambiguous(format, group):
    nested = {f"{group}/left/grip": STATE + 1, f"{group}/right/grip": STATE + 2}
    with h5py.File("log.hdf5", "w") as file:
        file.update(LAYOUTS[format] | nested)
    seen = tutelage.read("log.hdf5", observations={"a": "right.grip", "b": "state"})[0].observations
    assert (seen["a"][0, 0], seen["b"][0, 0]) == (2, 0)
    with pytest.raises(InputError, match="no observation 'grip'"):
        tutelage.read("log.hdf5", observations={"a": "grip"})


def test_the_next_observations_follow_the_choice():
    seen = {
        f"{group}/{key}": STATE[n : n + 2]
        for n, group in enumerate(["obs", "next_obs"])
        for key in "ab"
    }
    np.savez("log.npz", **seen, actions=ACTIONS[:2])
    (episode,) = tutelage.read("log.npz", observations={"x": "a[0]"})
    assert episode.observations["x"].tolist() == [[0], [4], [8]]


def test_the_names_of_joints_and_the_stated_bounds_are_cut_too():
    Path("log/data").mkdir(parents=True), Path("log/meta").mkdir()
    columns = {"observation.state": STATE.tolist(), "action": ACTIONS.tolist()}
    pq.write_table(pa.table(columns | {"episode_index": [0] * 3}), "log/data/0.parquet")
    state = {"dtype": "float32", "shape": [4], "names": list("abcd")}
    info = {"fps": 1, "features": {"observation.state": state}}
    Path("log/meta/info.json").write_text(json.dumps(info))
    log = tutelage.read("log", observations={"arm": "observation.state[1:3]"})
    assert log.columns == {"observations['arm']": ("b", "c")}

    space = spaces.Dict(state=spaces.Box(-STATE[1], STATE[2] + 1), other=spaces.Discrete(3))
    seen = {"state": STATE, "other": np.arange(3)}
    tutelage.convert(
        tutelage.Dataset.from_arrays(seen, ACTIONS, truncated=ENDS, observation_space=space),
        out="own",
    )
    found = tutelage.read("own", observations={"arm": "state[2:]", "mode": "other"})
    arm = spaces.Box(np.float32([-6, -7]), np.float32([11, 12]))
    assert found.observation_space == spaces.Dict(arm=arm, mode=spaces.Discrete(3))
    with pytest.raises(InputError, match=r"no observation 'stat'\. Did you mean 'state'"):
        tutelage.read("own", observations={"arm": "stat"})


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        *(
            (text, r"does not fit state, whose steps have the shape \(4,\)")
            for text in ("state[0:5]", "state[2:2]", "state[4]")
        ),
        *(
            (text, "Map a name to an array's key")
            for text in ("state[0", "state[::2]", "state[]", 3)
        ),
    ],
)
def test_a_slice_that_does_not_fit_is_refused(text, cause):
    np.savez("log.npz", state=STATE, actions=ACTIONS, timeouts=ENDS)
    with pytest.raises(InputError, match=cause):
        tutelage.read("log.npz", observations={"arm": text})
