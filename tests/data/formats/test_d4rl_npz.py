import io
import json
import zipfile

import numpy as np
import pytest
from pickles import WritesMarker

from tutelage.core.errors import InputError
from tutelage.data import limits
from tutelage.data.formats import detect
from tutelage.data.formats.arrays import d4rl_npz
from tutelage.data.formats.rllib import json_reader as rllib_json

STEPS = {
    "observations": np.array([[0.0], [1.0], [2.0], [10.0], [11.0]]),
    "actions": np.array([0, 1, 0, 1, 1]),
}
TIMEOUT, TERMINAL = np.array([0, 0, 1, 0, 0], bool), np.array([0, 0, 0, 0, 1], bool)


def read(path):
    return detect.Files(detect.find_files(path), {}).read()


@pytest.fixture
def save(tmp_path):
    def save(name="demos.npz", **arrays):
        np.savez_compressed(tmp_path / name, **STEPS | arrays)
        return tmp_path / name

    return save


@pytest.mark.parametrize("task", ["hopper", "halfcheetah", "walker2d"])
def test_real_demonstrations_match_their_known_figures(samples, task):
    name = f"mujoco/{task}_demos.npz"
    entries = json.loads((samples / "expected.json").read_text())["files"]
    facts = next(entry["facts"] for entry in entries if entry["file"] == name)
    dataset = read(samples / name)
    observations = np.concatenate([episode.observations[:-1] for episode in dataset])
    actions = np.concatenate([episode.actions for episode in dataset])

    assert (dataset.format, dataset.warnings) == ("d4rl_npz", ())
    assert len(dataset) == facts["episodes"]
    assert observations.shape == (facts["steps"], *facts["obs_shape"])
    assert actions.shape == (facts["steps"], *facts["action_shape"])
    assert observations.dtype == actions.dtype == np.float32
    assert all(episode.truncated and not episode.terminated for episode in dataset)
    assert observations.sum(dtype=float) == pytest.approx(facts["obs_sum"], rel=1e-4)
    assert actions.sum(dtype=float) == pytest.approx(facts["action_sum"], rel=1e-4)
    returns = dataset.returns
    assert returns.sum() == pytest.approx(facts["reward_sum"], rel=1e-4)
    figures = {"mean": returns.mean(), "min": returns.min(), "max": returns.max()}
    assert figures == pytest.approx(facts["return_all"], rel=1e-4)


def test_other_kinds_of_npz_are_refused_with_their_keys(samples):
    with pytest.raises(InputError, match=r"has the keys .*obs_mean.* observations and actions are"):
        read(samples / "mujoco/hopper_expert.npz")


@pytest.mark.parametrize(
    "flags",
    [
        {"terminals": TERMINAL, "timeouts": TIMEOUT},
        {"terminations": TERMINAL, "truncations": TIMEOUT},
        {"terminated": TERMINAL[:, None], "truncated": TIMEOUT.astype(np.float32)[:, None]},
        {"dones": TERMINAL | TIMEOUT, "timeouts": TIMEOUT},
        {"dones": TERMINAL | TIMEOUT, "terminals": TERMINAL},
    ],
    ids="+".join,
)
def test_episodes_are_not_joined_across_a_timeout(save, flags):
    dataset = read(save(**flags))
    assert [e.observations.ravel().tolist() for e in dataset] == [[0, 1, 2], [10, 11]]
    assert [(e.terminated, e.truncated) for e in dataset] == [(False, True), (True, False)]
    assert (dataset.steps, dataset.warnings) == (5, ())


def test_next_observations_show_the_ends_and_the_final_observations(save):
    dataset = read(save(next_observations=STEPS["observations"] + 1))
    assert [e.observations.ravel().tolist() for e in dataset] == [[0, 1, 2, 3], [10, 11, 12]]


@pytest.mark.parametrize("shape", [(5,), (5, 1)])
def test_rewards_may_be_a_row_or_a_column(save, shape):
    dataset = read(save(rewards=np.arange(5.0).reshape(shape), timeouts=TIMEOUT))
    assert [episode.rewards.tolist() for episode in dataset] == [[0, 1, 2], [3, 4]]


def test_observations_and_actions_alone_are_one_episode_with_a_warning(save):
    dataset = read(save(observations=STEPS["observations"].astype(">f8")))
    assert (len(dataset), dataset.returns) == (1, None)
    assert dataset[0].observations.dtype == np.float64
    assert "its 5 steps are taken for one episode" in dataset.warnings[0]


def test_a_misspelt_key_is_named(save):
    dataset = read(save(terminals=TERMINAL, rewrd=np.ones(5), **{"infos/qpos": np.ones(5)}))
    assert [w.split(": ")[-1] for w in dataset.warnings] == ["left out the unknown keys rewrd."]


def test_each_file_of_a_folder_has_its_own_episodes(save, tmp_path):
    save("a.npz", timeouts=TIMEOUT)
    save("b.npz", timeouts=TIMEOUT)
    assert [len(episode) for episode in read(tmp_path)] == [3, 2, 3, 2]


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        *(
            ({"observations": [[0, 0]] * 3 + [[0, value], [0, 0]]}, "row 3: observations, column 1")
            for value in (np.nan, np.inf, 1e39)
        ),
        ({"rewards": [0, np.nan, 0, 0, 0]}, "row 1: rewards is nan"),
        ({"terminals": [0, 0, 0.5, 0, 0]}, "row 2: terminals is 0.5"),
        ({"terminals": TERMINAL, "terminated": TIMEOUT}, "terminals and terminated name one flag"),
        ({"observations": np.zeros((7, 1))}, r"observations has the shape \(7, 1\), but \(5, 1\)"),
        ({"next_observations": np.zeros((5, 2))}, r"next_observations has the shape \(5, 2\)"),
        ({"rewards": np.zeros((5, 5))}, r"rewards has the shape \(5, 5\)"),
        ({"actions": np.zeros(0)}, "holds no steps"),
        ({"observations": ["a.png"] * 5}, "observations holds <U5 values"),
    ],
)
def test_bad_arrays_are_refused_by_file_and_place(save, arrays, message):
    with pytest.raises(InputError, match=f"demos.npz.*{message}"):
        read(save(**arrays))


def test_pickled_members_are_refused_or_skipped_but_never_run(save, tmp_path):
    marker = tmp_path / "marker"
    objects = np.array([WritesMarker(marker)] * 5)
    assert read(save(infos=objects)).steps == 5
    with pytest.raises(InputError, match="observations holds Python objects"):
        read(save(observations=objects))
    assert not marker.exists()


def test_a_declared_shape_is_checked_before_it_is_allocated(tmp_path):
    header = io.BytesIO()
    fields = {"descr": "<f8", "fortran_order": False, "shape": (2**40, 4)}
    np.lib.format.write_array_header_1_0(header, fields)
    with zipfile.ZipFile(tmp_path / "demos.npz", "w") as archive:
        for key in STEPS:
            archive.writestr(f"{key}.npy", header.getvalue() + bytes(8))
    with pytest.raises(InputError, match="needs 35,184,372,088,832 bytes, but it has 8"):
        read(tmp_path)


def test_only_the_members_in_use_count_towards_the_limit(save, monkeypatch):
    monkeypatch.setattr(limits, "MAX_UNPACKED_BYTES", 1000)
    assert read(save(infos=np.zeros(1000))).steps == 5
    with pytest.raises(InputError, match="limit of 1,000 bytes"):
        read(save(observations=np.zeros((5, 200))))


@pytest.mark.parametrize("name", ["demos.npz", "demos.zip"])
def test_a_cut_off_npz_is_still_known_for_one(save, tmp_path, name):
    head = save().read_bytes()[:200]
    (tmp_path / name).write_bytes(head)
    assert d4rl_npz.recognises(tmp_path / name, head)
    with pytest.raises(InputError, match=f"{name} is damaged or cut off"):
        read(tmp_path / name)


def test_a_zip_of_json_is_not_taken_for_an_npz_whatever_its_name(tmp_path):
    file = tmp_path / "steps.npz"
    with zipfile.ZipFile(file, "w") as archive:
        archive.writestr("steps.json", '{"obs": [0.5], "actions": 1}')
    assert not d4rl_npz.recognises(file, file.read_bytes())
    assert rllib_json.recognises(file, file.read_bytes())
