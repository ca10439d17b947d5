"""npz and HDF5 files as people save them."""

import io

import h5py
import numpy as np
import pytest
from PIL import Image

from tutelage import InputError, read
from tutelage.data.formats import detect

pytestmark = pytest.mark.usefixtures("here")

SEEN, DONE = np.array([[0.0], [1], [2], [10], [11]]), np.array([0, 1, 0, 1, 1])
ENDS = np.array([0, 0, 1, 0, 1])


def npz(arrays):
    np.savez("log.npz", **arrays)
    return "log.npz"


def hdf5(arrays, name="log.hdf5"):
    with h5py.File(name, "w") as file:
        file.update(arrays)
    return name


def paths(dataset):
    return [episode.observations.ravel().tolist() for episode in dataset]


@pytest.mark.parametrize("save", [npz, hdf5])
class TestNames:
    @pytest.mark.parametrize(
        "names",
        ["obs acts rews done", "states action reward is_terminal", "expert_obs Acs rewards dones"],
    )
    def test_usual_ones_need_no_option(self, save, names):
        dataset = read(save(dict(zip(names.split(), [SEEN, DONE, DONE, ENDS], strict=True))))
        assert (paths(dataset), dataset.returns.tolist()) == ([[0, 1, 2], [10, 11]], [1, 2])

    def test_any_others_are_given_as_options(self, save):
        file = save(
            {"data/x": SEEN, "data/y": -SEEN, "u": DONE, "run": np.array(list("aaabb"), "S")}
        )
        with pytest.raises(InputError, match=r"data.options.observations=KEY"):
            read(file)
        dataset = read(file, observations="data/*", actions="u", episode="run")
        assert (dataset[1].observations["y"].tolist(), dataset.warnings) == ([[-10], [-11]], ())
        with pytest.raises(InputError, match="no key 'data/z'"):
            read(file, observations="data/z")

    def test_two_candidates_are_asked_about(self, save):
        file = save({"obs": SEEN, "state": -SEEN, "next_state": -SEEN - 1, "action": DONE})
        with pytest.raises(InputError, match=r"--set data.options.observations=obs"):
            read(file)
        assert paths(read(file, observations="obs")) == [[0, 1, 2, 10, 11]]
        assert paths(read(file, observations="state")) == [[0, -1, -2, -3], [-10, -11, -12]]


@pytest.mark.parametrize(
    "ends",
    [
        {"episode_id": [7, 7, 7, 3, 3]},
        {"step": [0, 1, 2, 0, 1]},
        {"is_first": [1, 0, 0, 1, 0]},
        {"episode_starts": [0, 3]},
        {"episode_ends": [3, 5]},
        {"episode_lengths": [3, 2]},
    ],
    ids="".join,
)
def test_episodes_may_be_marked_in_other_ways(ends):
    dataset = read(npz({"states": SEEN, "actions": DONE} | ends))
    assert (paths(dataset), dataset.warnings) == ([[0, 1, 2], [10, 11]], ())


def test_the_one_episode_of_imitations_dagger_keeps_its_final_observation():
    (episode,) = read(npz({"obs": SEEN, "acts": DONE[:4], "rews": np.ones(4), "terminal": True}))
    assert (len(episode), len(episode.observations), episode.terminated) == (4, 5, True)


def test_arrays_may_start_with_an_axis_of_episodes():
    arrays = {"states": np.arange(1.0, 13).reshape(2, 3, 2), "actions": np.ones((2, 3, 1))}
    with pytest.raises(InputError, match=r"2 episodes of 3 steps.*by_episode=true or false"):
        read(npz(arrays))
    assert [len(e) for e in read("log.npz", by_episode=True)] == [3, 3]
    assert [len(e) for e in read("log.npz", by_episode=False)] == [2]
    arrays["rewards"] = np.ones((2, 3))
    for values in arrays.values():
        values[0, 2] = 0
    assert read(npz(arrays)).returns.tolist() == [2, 3]


def test_each_numbered_group_is_an_episode():
    episode = {"obs": SEEN, "actions": DONE[:4], "terminated": [0, 1, 0, 1]}
    dataset = read(hdf5({f"traj_{n}/{key}": v for n in (0, 1) for key, v in episode.items()}))
    assert [(len(e), len(e.observations), e.terminated) for e in dataset] == [(4, 5, True)] * 2


def test_rewards_that_may_be_a_row_late_are_asked_about():
    flags = {"terminals": ENDS, "episode_terminals": ENDS}
    file = hdf5({"observations": SEEN, "actions": DONE, "rewards": [0.0, 1, 2, 0, 3]} | flags)
    with pytest.raises(InputError, match="late_rewards=true or false"):
        read(file)
    assert [e.rewards.tolist() for e in read(file, late_rewards=True)] == [[1, 2], [3]]
    assert [e.rewards.tolist() for e in read(file, late_rewards=False)] == [[0, 1, 2], [0, 3]]


@pytest.mark.parametrize(
    ("env_args", "units"),
    [('{"type": 1}', "normalized"), ('{"type": 2}', "env"), ('{"type": 3}', None), ("", None)],
)
def test_robomimic_states_units_only_where_the_file_tells(env_args, units):
    file = hdf5({"data/demo_0/states": SEEN, "data/demo_0/actions": SEEN / 20})
    with h5py.File(file, "a") as opened:
        opened["data"].attrs["env_args"] = env_args
    assert read(file).action_units == units


class TestAloha:
    PIXELS = np.full((5, 16, 16, 3), [200, 100, 0], np.uint8)

    def save(self, camera, name="episode_0.hdf5", **more):
        joints = {"observations/qpos": SEEN, "observations/qvel": -SEEN, "action": SEEN + 1}
        return hdf5(joints | {"observations/images/top": camera} | more, name)

    def test_a_compressed_camera_gives_the_array_that_a_raw_one_holds(self):
        Image.fromarray(self.PIXELS[0, ..., ::-1]).save(jpeg := io.BytesIO(), "JPEG")
        padded = np.frombuffer(jpeg.getvalue() + bytes(9), np.uint8)
        self.save(self.PIXELS)
        self.save(np.tile(padded, (5, 1)), "episode_1.hdf5", compress_len=np.ones((1, 5)))
        dataset = read("*.hdf5")
        assert (dataset.format, len(dataset), dataset.warnings) == ("aloha", 2, ())
        for episode in dataset:
            assert set(episode.observations) == {"qpos", "qvel", "images.top"}
            assert np.abs(episode.observations["images.top"] - self.PIXELS.astype(int)).max() < 4
        pieces = detect.Files(detect.find_files("*.hdf5"), {}).pieces()
        assert [piece.read().steps for piece in pieces] == [5, 5]

    def test_parts_can_be_picked_and_the_base_is_part_of_the_action(self):
        (episode,) = read(
            self.save(self.PIXELS, base_action=-SEEN), observations="qpos", cameras=[]
        )
        assert (list(episode.observations), episode.actions[1].tolist()) == (["qpos"], [2, -1])
