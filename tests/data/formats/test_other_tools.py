"""What holds for the files of Minari, D4RL, d3rlpy, robomimic, imitation and Stable Baselines."""

import json
import os
import pickle
import shutil
import subprocess
import sys

import h5py
import numpy as np
import pyarrow as pa
import pytest
from gymnasium import spaces
from PIL import Image

from tutelage import read
from tutelage.core import tree
from tutelage.core.errors import InputError
from tutelage.data import limits

SAMPLES = {
    "imitation_npz/cartpole.npz": "imitation_npz",
    "stable_baselines_npz/expert_pendulum.npz": "stable_baselines",
    "generated/minari/cartpole-hdf5-v0": "minari",
    "generated/minari/cartpole-arrow-v0": "minari",
    "generated/minari/pendulum-dict-hdf5-v0": "minari",
    "generated/minari/pendulum-dict-arrow-v0": "minari",
    "generated/d3rlpy/cartpole_v1.h5": "d3rlpy",
    "generated/d3rlpy/cartpole_v2.h5": "d3rlpy",
    "generated/d3rlpy/pendulum_tuple_v2.h5": "d3rlpy",
    "generated/d4rl/pendulum.hdf5": "d4rl",
    "generated/robomimic/pendulum.hdf5": "robomimic",
    "generated/imitation_arrow/cartpole": "imitation_arrow",
    "generated/imitation_arrow/pendulum": "imitation_arrow",
}

# Two episodes: a time limit cuts the first, and the second terminates.
SEEN = [np.array([[0.0], [1], [2], [3]]), np.array([[10.0], [11], [12]])]
ACTIONS = [np.full((3, 1), 25.0), np.full((2, 1), 25.0)]
FLAT = {
    "observations": np.concatenate([seen[:-1] for seen in SEEN]),
    "actions": np.concatenate(ACTIONS),
    "rewards": np.arange(5.0),
    "terminals": np.array([0, 0, 0, 0, 1.0]),
}
TIMEOUTS = np.array([0, 0, 1, 0, 0], bool)
REWARDS = np.split(FLAT["rewards"], [3])


def h5(path, members, **options):
    with h5py.File(path / "demos.h5", "w", **options) as file:
        file.update(members)
    return path / "demos.h5"


def npz(path, **arrays):
    np.savez(path / "demos.npz", **arrays)
    return path / "demos.npz"


def d4rl(path):
    return h5(path, FLAT | {"timeouts": TIMEOUTS[:, None], "infos/qpos": np.zeros(5)})


def d3rlpy_1(path, **changes):
    ends = {"episode_terminals": FLAT["terminals"] + TIMEOUTS, "discrete_action": False}
    return h5(path, FLAT | ends | {"version": "1.0"} | changes)


def d3rlpy_2(path):
    members = {"num_episodes": 2, "version": "2.1"}
    for n in range(2):
        members |= {f"observations_{n}": SEEN[n][:-1], f"actions_{n}": ACTIONS[n]}
        members |= {f"rewards_{n}": REWARDS[n][:, None], f"terminated_{n}": n == 1}
    return h5(path, members)


def robomimic(path, without=(), **changes):
    members = {"mask/valid": np.array([b"demo_10"])}
    for n, demo in enumerate(["data/demo_9", "data/demo_10"]):
        parts = {"obs/x": SEEN[n][:-1], "next_obs/x": SEEN[n][1:], "states": -SEEN[n][:-1]}
        parts |= {"actions": ACTIONS[n], "rewards": REWARDS[n], "dones": [[0, 1, 0], [1, 1]][n]}
        parts |= {key: np.repeat(value, 3 - n, 0) for key, value in changes.items()}
        members |= {f"{demo}/{key}": value for key, value in parts.items() if key not in without}
    return h5(path, members)


def minari(path):
    members = {}
    for n in range(2):
        last = np.arange(3 - n) == 2 - n
        parts = {"observations": SEEN[n], "actions": ACTIONS[n], "rewards": REWARDS[n]}
        parts |= {"terminations": last & (n == 1), "truncations": last}
        members |= {f"episode_{n}/{key}": value for key, value in parts.items()}
    return h5(path, members)


def imitation_npz(path, **changes):
    arrays = {"obs": np.concatenate(SEEN), "acts": FLAT["actions"], "rews": FLAT["rewards"]}
    return npz(path, **arrays | {"indices": [3], "terminal": [False, True]} | changes)


def imitation_arrow(path, infos="{}"):
    names = [f"data-0000{n}-of-00002.arrow" for n in range(2)]
    (folder := path / "final.npz").mkdir()
    for n, name in enumerate(names):
        row = {"obs": SEEN[n].tolist(), "acts": ACTIONS[n].tolist(), "infos": [infos] * (3 - n)}
        table = pa.Table.from_pylist([row | {"terminal": n == 1, "rews": REWARDS[n].tolist()}])
        with pa.ipc.new_stream(str(folder / name), table.schema) as stream:
            stream.write_table(table)
    (folder / "state.json").write_text(
        json.dumps({"_data_files": [{"filename": n} for n in names]})
    )
    (folder / "dataset_info.json").write_text("{}")
    return folder


def stable_baselines(path, **changes):
    arrays = {"obs": FLAT["observations"], "actions": FLAT["actions"], "rewards": FLAT["rewards"]}
    ends = {"episode_starts": np.array([1, 0, 0, 1, 0], bool), "episode_returns": [3, 7]}
    return npz(path, **arrays | ends | changes)


BY_EPISODE = [d3rlpy_2, robomimic, minari]
MAKERS = [d4rl, d3rlpy_1, *BY_EPISODE, imitation_npz, imitation_arrow, stable_baselines]


def seen(dataset):
    return [tree.leaves(episode.observations)[0].ravel().tolist() for episode in dataset]


@pytest.mark.parametrize("name", SAMPLES)
def test_samples_match_their_known_figures(samples, name):
    entries = json.loads((samples / "expected.json").read_text())["files"]
    facts = next(entry["facts"] for entry in entries if entry["file"] == name)
    dataset = read(samples / name)
    actions = np.concatenate([episode.actions for episode in dataset])
    leaves, returns = tree.leaves(dataset[0].observations), dataset.returns
    shapes = tree.apply(lambda leaf: leaf.shape[1:], dataset[0].observations)
    terminated = sum(episode.terminated for episode in dataset)
    found = {
        "episodes": len(dataset),
        "steps": dataset.steps,
        "episode_lengths": [len(episode) for episode in dataset],
        "truncated": sum(episode.truncated for episode in dataset),
        **dict.fromkeys(["terminated", "terminal_true", "finished_episodes"], terminated),
        "obs_shape": json.loads(json.dumps(shapes)),
        "obs_dtype": leaves[0].dtype,
        "action_shape": list(actions.shape[1:]),
        "action_dtype": actions.dtype,
    }
    figures = {
        "action_min": actions.min(),
        "action_max": actions.max(),
        "action_sum": actions.sum(dtype=float),
        "reward_sum": returns.sum(),
        "return_all": {"mean": returns.mean(), "min": returns.min(), "max": returns.max()},
        "first_obs": np.concatenate([leaf[0] for leaf in leaves]).tolist(),
    }
    assert (dataset.format, dataset.warnings) == (SAMPLES[name], ())
    assert found == {key: facts.get(key, value) for key, value in found.items()}
    for key, value in figures.items():
        assert value == pytest.approx(facts[key], rel=1e-4, abs=1e-4), key


@pytest.mark.parametrize("make", MAKERS)
def test_episodes_stay_apart_and_actions_stay_as_stored(tmp_path, make):
    dataset = read(make(tmp_path))
    keeps_final = make in (robomimic, minari, imitation_npz, imitation_arrow)
    first_end = (True, False) if make is stable_baselines else (False, True)
    assert seen(dataset) == ([[0, 1, 2, 3], [10, 11, 12]] if keeps_final else [[0, 1, 2], [10, 11]])
    assert [(e.terminated, e.truncated) for e in dataset] == [first_end, (True, False)]
    assert [e.actions.tolist() for e in dataset] == [[[25]] * 3, [[25]] * 2]
    assert [e.rewards.tolist() for e in dataset] == [[0, 1, 2], [3, 4]]
    assert dataset.action_units != "normalized"
    assert dataset.warnings == ()


@pytest.mark.parametrize("make", MAKERS)
def test_a_cut_off_file_is_refused_by_name(tmp_path, make):
    path = make(tmp_path)
    file = max(path.glob("*.arrow")) if path.is_dir() else path
    file.write_bytes(file.read_bytes()[: file.stat().st_size * 3 // 4])
    with pytest.raises(InputError, match=f"{file.name}.* cut off"):
        read(path)


@pytest.mark.parametrize("make", BY_EPISODE)
def test_a_damaged_episode_is_named_or_left_out_and_counted(tmp_path, make):
    path = make(tmp_path)
    lost = {d3rlpy_2: "actions_0", robomimic: "data/demo_9/actions", minari: "episode_0/actions"}
    with h5py.File(path, "a") as file:
        del file[lost[make]]
    with pytest.raises(InputError, match=r"demos.h5.* has no actions.*data.options.partial=true"):
        read(path)
    dataset = read(path, partial=True)
    assert (len(dataset), seen(dataset)[0][0]) == (1, 10)
    assert dataset.warnings[0].endswith("Left out 1 of the 2 episodes.")


@pytest.mark.parametrize("name", ["d3rlpy/cartpole_v2.h5", "minari/cartpole-hdf5-v0"])
def test_a_cut_off_hdf5_file_is_read_up_to_the_cut_when_asked(samples, tmp_path, name):
    original = samples / "generated" / name
    for file in [original] if original.is_file() else original.glob("data/*"):
        shutil.copyfile(file, tmp_path / file.name)
    file = max(tmp_path.iterdir(), key=os.path.getsize)
    file.write_bytes(file.read_bytes()[:-1500])
    with pytest.raises(InputError, match=r"is cut off after .*partial=true"):
        read(tmp_path)
    dataset = read(tmp_path, partial=True)
    assert 6 < len(dataset) < 12
    assert all(episode in seen(read(original)) for episode in seen(dataset))
    assert f"Left out {12 - len(dataset)} of the 12 episodes" in dataset.warnings[0]


def test_partial_leaves_out_a_damaged_file_of_d3rlpy_1_but_not_one_in_doubt(tmp_path):
    d3rlpy_1(tmp_path).rename(tmp_path / "sound.h5")
    path = d3rlpy_1(tmp_path, rewards=[0, np.nan, 2, 0, 4])
    with pytest.raises(InputError, match=r"demos.h5, row 1.*partial=true"):
        read(tmp_path)
    dataset = read(tmp_path, partial=True)
    assert seen(dataset) == [[0, 1, 2], [10, 11]] and "demos.h5, row 1" in dataset.warnings[0]
    with h5py.File(path, "a") as file:
        file["rewards"][1] = 1
        del file["version"]
    with pytest.raises(InputError, match="late_rewards=true or false"):
        read(tmp_path, partial=True)


def test_pickles_are_never_run(tmp_path):
    class WritesMarker:
        def __reduce__(self):
            return open, (str(tmp_path / "marker"), "w")

    objects = np.array([WritesMarker()] * 5)
    call = {"py/reduce": [{"py/function": "io.open"}, {"py/tuple": [f"{tmp_path}/marker", "w"]}]}
    assert read(imitation_npz(tmp_path, infos=objects)).steps == 5
    assert read(imitation_arrow(tmp_path, infos=json.dumps(call))).steps == 5
    for make in (imitation_npz, stable_baselines):
        with pytest.raises(InputError, match="obs holds Python objects"):
            read(make(tmp_path, obs=objects))
    (tmp_path / "final.pkl").write_bytes(pickle.dumps(["imitation.data.types", WritesMarker()]))
    with pytest.raises(InputError, match="is a pickle, which is never loaded"):
        read(tmp_path / "final.pkl")
    assert not (tmp_path / "marker").exists()


def test_other_files_are_turned_down_without_heavy_imports(tmp_path):
    program = f"""
import pathlib, sys
from tutelage.data.formats import detect
for name in {sorted(set(SAMPLES.values()))}:
    module = detect._module(name)
    assert not module.recognises(pathlib.Path("metadata.json"), b"{{}}")
print(sorted({{"h5py", "pyarrow"}} & sys.modules.keys()))
"""
    done = subprocess.run([sys.executable, "-c", program], cwd=tmp_path, capture_output=True)
    assert done.stdout.strip() == b"[]", done.stderr


class TestHdf5:
    @pytest.mark.parametrize("way", ["link", "link behind a soft one", "virtual", "storage"])
    def test_other_files_are_never_opened(self, tmp_path, way):
        other = str(d4rl(tmp_path).rename(tmp_path / "other.h5"))
        with h5py.File(path := d4rl(tmp_path), "a") as file:
            del file["actions"]
            if way == "link":
                file["actions"] = h5py.ExternalLink(other, "actions")
            elif way == "virtual":
                layout = h5py.VirtualLayout((5, 1), float)
                layout[:] = h5py.VirtualSource(other, "actions", (5, 1))
                file.create_virtual_dataset("actions", layout)
            elif way == "storage":
                file.create_dataset("actions", (5, 1), "u1", external=[(other, 0, 5)])
            else:
                file["infos/out"] = h5py.ExternalLink(other, "/")
                file["actions"] = h5py.SoftLink("/infos/out/actions")
        with pytest.raises(InputError, match=r"demos.h5, .*other file.*never opens"):
            read(path)

    def test_links_within_the_file_are_followed_but_not_in_circles(self, tmp_path):
        linked = FLAT | {"infos/cuts": TIMEOUTS, "timeouts": h5py.SoftLink("infos/cuts")}
        assert len(read(h5(tmp_path, linked))) == 2
        with pytest.raises(InputError, match="circles"):
            read(h5(tmp_path, FLAT | {"timeouts": h5py.SoftLink("/timeouts")}))
        with h5py.File(path := robomimic(tmp_path), "a") as file:
            file["data/demo_9/obs/again"] = file["data/demo_9/obs"]
        with pytest.raises(InputError, match="nested more than 16 deep"):
            read(path)

    @pytest.mark.parametrize("shape", [(2**28, 1), (2**40, 0)])
    def test_a_declared_size_is_checked_before_it_is_allocated(self, tmp_path, shape):
        with h5py.File(path := d4rl(tmp_path), "a") as file:
            file.create_dataset("next_observations", shape, "f4")
        with pytest.raises(InputError, match=r"next_observations needs .* more than a file of"):
            read(path)

    def test_the_limit_is_on_compressed_arrays_alone(self, tmp_path, monkeypatch):
        monkeypatch.setattr(limits, "MAX_UNPACKED_BYTES", 100_000)
        zeros = np.zeros((5, 5000))
        assert read(h5(tmp_path, FLAT | {"observations": zeros})).steps == 5
        with h5py.File(tmp_path / "demos.h5", "w") as file:
            file.create_dataset("observations", data=zeros, compression="gzip")
        with pytest.raises(InputError, match="limit of 100,000 bytes"):
            read(tmp_path)

    def test_a_user_block_big_endian_numbers_and_compression_change_nothing(self, tmp_path):
        with h5py.File(tmp_path / "demos.mat", "w", userblock_size=512, libver="latest") as file:
            for key, values in (FLAT | {"timeouts": TIMEOUTS}).items():
                file.create_dataset(key, data=values.astype(">f4"), compression="lzf", shuffle=True)
        dataset = read(tmp_path)
        assert (seen(dataset), dataset[0].actions.dtype) == ([[0, 1, 2], [10, 11]], np.float32)

    def test_a_damaged_array_is_named(self, tmp_path):
        with h5py.File(path := d4rl(tmp_path), "a") as file:
            array = file.create_dataset("next_observations", (5, 1), "f4", compression="gzip")
            array.id.write_direct_chunk((0, 0), b"not deflate")
        with pytest.raises(InputError, match=r"demos.h5, next_observations is damaged"):
            read(path)

    def test_an_unknown_layout_is_refused_with_its_keys(self, tmp_path):
        with pytest.raises(InputError, match="has the keys action, qpos, but observations and"):
            read(h5(tmp_path, {"action": [1.0], "qpos": [1.0]}))


def test_d4rl_without_timeouts_is_cut_at_the_step_limit_counted_from_each_end(tmp_path):
    path = h5(tmp_path, FLAT | {"terminals": [1, 0, 0, 0, 1]})
    assert "data.options.step_limit" in read(path).warnings[0]
    dataset = read(path, step_limit=2)
    assert (seen(dataset), dataset.warnings) == ([[0], [1, 2], [10, 11]], ())
    assert [(e.terminated, e.truncated) for e in dataset] == [(1, 0), (0, 1), (1, 0)]
    with pytest.raises(InputError, match="step_limit is 0"):
        read(path, step_limit=0)


def test_a_column_of_single_choices_is_discrete(tmp_path):
    column = np.array([[0], [2], [1], [0], [1]])
    floats = d3rlpy_1(tmp_path, actions=column.astype(float), discrete_action=True)
    for path in (stable_baselines(tmp_path, actions=column), floats):
        assert read(path).action_space == spaces.Discrete(3)


class TestRobomimic:
    def test_a_split_and_some_observations_can_be_chosen(self, tmp_path):
        path = robomimic(tmp_path, **{"obs/y": [[5]], "obs/task": [b"lift"]})
        assert not read(path)[0].has_final_observation  # There is no next y.
        assert "left out task" in read(path).warnings[0]
        assert seen(read(path, split="valid", observations="x")) == [[10, 11, 12]]
        with pytest.raises(InputError, match=r"no split 'vaild'. Did you mean 'valid'"):
            read(path, split="vaild")
        with pytest.raises(InputError, match=r"no observation 'z'. Choose from: task, x, y"):
            read(path, observations=["x", "z"])

    def test_a_raw_recording_gives_its_states(self, tmp_path):
        dataset = read(robomimic(tmp_path, without=["obs/x", "next_obs/x", "rewards", "dones"]))
        assert (seen(dataset), dataset.returns) == ([[0, -1, -2], [-10, -11]], None)

    def test_small_actions_do_not_show_their_units(self, samples):
        dataset = read(samples / "generated/robomimic/pendulum.hdf5")
        assert (dataset.action_units, dataset.env_id) == (None, "Pendulum-v1")


class TestImitation:
    def test_a_lone_episode_has_no_indices(self, tmp_path):
        path = npz(tmp_path, obs=SEEN[0], acts=ACTIONS[0], indices=np.cumsum([]), terminal=[True])
        assert (seen(read(path)), read(path).returns) == ([[0, 1, 2, 3]], None)

    @pytest.mark.parametrize(
        ("changes", "message"),
        [
            ({"obs": FLAT["observations"]}, r"obs has the shape \(5, 1\), .* need 7 rows"),
            *(({"indices": [row]}, "indices must be rising") for row in (0, 5, 2.5, np.nan)),
            ({"terminal": [0, 2]}, r"episode 1 has the end flag \[2\]"),
        ],
    )
    def test_arrays_that_disagree_are_refused(self, tmp_path, changes, message):
        with pytest.raises(InputError, match=f"demos.npz.*{message}"):
            read(imitation_npz(tmp_path, **changes))

    def test_the_state_lists_the_streams_that_count(self, tmp_path):
        folder = imitation_arrow(tmp_path)
        first, second = sorted(folder.glob("*.arrow"))
        shutil.copy(first, folder / "cache-1234.arrow")
        assert [len(read(path)) for path in (folder, folder / "state.json", first)] == [2, 2, 1]
        second.unlink()
        with pytest.raises(InputError, match=f"{second.name} is missing.*partial=true"):
            read(folder)
        assert "Left out 1 of the 2 files" in read(folder, partial=True).warnings[0]

    def test_the_state_cannot_name_a_file_elsewhere(self, tmp_path):
        folder = imitation_arrow(tmp_path)
        min(folder.glob("*.arrow")).rename(tmp_path / "outside.arrow")
        (folder / "state.json").write_text('{"_data_files": [{"filename": "../outside.arrow"}]}')
        with pytest.raises(InputError, match="not a file in its own folder"):
            read(folder)


class TestStableBaselines:
    def test_a_last_episode_without_a_return_is_unfinished(self, tmp_path):
        dataset = read(stable_baselines(tmp_path, episode_returns=[3]))
        assert [episode.terminated for episode in dataset] == [True, False]

    def test_the_variant_of_openai_baselines_is_indexed_by_episode(self, tmp_path):
        steps = np.arange(6.0).reshape(2, 3, 1)
        dataset = read(npz(tmp_path, obs=steps, acs=-steps, rews=steps[..., 0], ep_rets=[3, 12]))
        assert (seen(dataset), dataset.returns.tolist()) == ([[0, 1, 2], [3, 4, 5]], [3, 12])

    def test_pictures_come_from_the_folder_beside_the_file_alone(self, tmp_path):
        (folder := tmp_path / "moved" / "recorded_images").mkdir(parents=True)
        for step in range(5):
            pixels = np.full((16, 20, 4), [2, 1, 0, step], np.uint8)  # As OpenCV saves 0, 1, 2.
            Image.fromarray(pixels).save(folder / f"{step}.png")
        stable_baselines(folder.parent, obs=[f"logs\\recorded_images\\{n}.png" for n in range(5)])
        dataset = read(folder.parent)
        assert (dataset[1].observations.shape, dataset.warnings) == ((2, 16, 20, 4), ())
        assert dataset[1].observations[:, 0, 0].tolist() == [[0, 1, 2, 3], [0, 1, 2, 4]]
        shutil.copy(folder / "0.png", tmp_path)
        with pytest.raises(InputError, match=r"row 0: the image ../0.png is not in a folder"):
            read(stable_baselines(folder.parent, obs=["../0.png"] * 5))
