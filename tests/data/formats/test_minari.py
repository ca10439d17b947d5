"""Reading what Minari itself writes."""

import json
import shutil

import h5py
import numpy as np
import pytest
from gymnasium import spaces
from minari.data_collector import EpisodeBuffer
from minari.dataset.minari_storage import MinariStorage

from tutelage import read
from tutelage.core import tree
from tutelage.core.errors import InputError

STORAGES = ["hdf5", "arrow", "parquet"]
PLAIN = spaces.Box(-1, 1, (2,))
MIXED = spaces.Dict(
    grid=spaces.Box(-np.inf, np.inf, (2, 3), np.float64),
    pair=spaces.Tuple([spaces.Discrete(3, start=-1), spaces.MultiBinary([2, 2])]),
    dials=spaces.MultiDiscrete([2, 5], start=[1, 0]),
)


def rows(space, count):
    return tree.stack([space.sample() for _ in range(count)])


def save(path, storage="hdf5", space=PLAIN, observe=rows, episodes=2, flags=(0, 0, 1), **options):
    """Episodes of three steps, of which the even ones terminate at their time limit."""
    actions = spaces.Box(10, 30, (1,), seed=0)
    space.seed(0)
    stored = MinariStorage.new(path / "data", space, actions, data_format=storage, **options)
    stored.update_episodes(
        EpisodeBuffer(
            observations=observe(space, 4),
            actions=rows(actions, 3),
            rewards=[float(n)] * 3,
            terminations=[bool(flag) and n % 2 == 0 for flag in flags],
            truncations=[False, False, True],
        )
        for n in range(episodes)
    )
    return stored


def assert_same(dataset, stored):
    theirs = list(stored.get_episodes(range(stored.total_episodes)))
    for episode, their in zip(dataset, theirs, strict=True):
        for key in ("observations", "actions", "rewards"):
            np.testing.assert_equal(getattr(episode, key), their[key])


def edit_metadata(path, **changes):
    file = path / "data" / "metadata.json"
    file.write_text(json.dumps(json.loads(file.read_text()) | changes))


@pytest.mark.parametrize("storage", STORAGES)
def test_every_kind_of_space_is_read_as_minari_reads_it(tmp_path, storage):
    stored = save(tmp_path, storage, MIXED, episodes=11)
    dataset = read(tmp_path)
    assert_same(dataset, stored)
    assert (dataset.observation_space, dataset.action_space) == (MIXED, stored.action_space)
    assert [(e.terminated, e.truncated) for e in dataset[:2]] == [(True, False), (False, True)]
    assert (dataset.format, dataset.action_units, dataset.warnings) == ("minari", "env", ())


@pytest.mark.parametrize("storage", ["hdf5", "arrow"])
@pytest.mark.parametrize("shape", [(32, 40, 3), (32, 40)])
@pytest.mark.parametrize("kind", ["jpeg", "equally long jpeg", "raw"])
def test_images_are_read_as_minari_reads_them(tmp_path, storage, shape, kind):
    def observe(space, count):
        return np.full((count, *shape), 9, np.uint8) if "long" in kind else rows(space, count)

    space = spaces.Box(0, 255, shape, np.uint8)
    stored = save(tmp_path, storage, space, observe, jpeg_encoding=kind != "raw")
    edit_metadata(tmp_path, jpeg_encoding=True)  # As in older datasets, it does not tell.
    assert_same(read(tmp_path), stored)


def test_a_damaged_jpeg_is_named_by_its_step(tmp_path):
    save(tmp_path, space=spaces.Box(0, 255, (32, 32, 3), np.uint8))
    with h5py.File(tmp_path / "data/main_data.hdf5", "a") as file:
        pictures = file["episode_1/observations"]
        pictures[2] = pictures[2][:700]
    with pytest.raises(InputError, match="episode_1/observations, step 2: the image cannot"):
        read(tmp_path)


@pytest.mark.parametrize("storage", ["hdf5", "arrow"])
def test_text_is_left_out_with_a_warning(tmp_path, storage):
    def observe(space, count):
        return {"mission": ["go"] * count, "place": rows(PLAIN, count)}

    save(tmp_path, storage, spaces.Dict(mission=spaces.Text(5), place=PLAIN), observe)
    dataset = read(tmp_path)
    assert dataset.observation_space == spaces.Dict(place=PLAIN)
    assert "left out observations['mission'], which is text" in dataset.warnings[0]


@pytest.mark.parametrize("with_spaces", [True, False], ids=["0.4", "0.3"])
def test_early_versions_keep_their_metadata_in_the_hdf5_file(tmp_path, with_spaces):
    stored = save(tmp_path, space=MIXED)
    metadata = json.loads((tmp_path / "data/metadata.json").read_text())
    (old := tmp_path / "old").mkdir()
    with h5py.File(shutil.copy(tmp_path / "data/main_data.hdf5", old), "a") as file:
        file.attrs.update({k: v for k, v in metadata.items() if with_spaces or "space" not in k})
        file.attrs["env_spec"] = json.dumps({"id": "Old-v0", "entry_point": "no.such:Module"})
    dataset = read(old)
    assert_same(dataset, stored)
    assert (dataset.env_id, dataset.observation_space == MIXED) == ("Old-v0", with_spaces)


@pytest.mark.parametrize("storage", ["hdf5", "arrow"])
def test_a_dataset_is_named_by_a_folder_or_its_main_file(tmp_path, storage, monkeypatch):
    for name in ("a-v0", "b-v0"):
        (tmp_path / name).mkdir()
        save(tmp_path / name, storage)
    (tmp_path / "namespace_metadata.json").write_text("{}")
    assert (len(read(tmp_path)), read(tmp_path).warnings) == (4, ())
    monkeypatch.chdir(tmp_path / "a-v0/data")
    assert len(read(".")) == len(read("metadata.json")) == 2
    file, returns = ("main_data.hdf5", [0, 3]) if storage == "hdf5" else ("1/part-0.arrow", [3])
    assert read(file).returns.tolist() == returns


def test_an_episode_that_lacks_an_observation_is_named(tmp_path):
    save(tmp_path, observe=lambda space, count: rows(space, count - 1))
    with pytest.raises(InputError, match=r"main_data.hdf5, episode_0 has 3 observations for 3"):
        read(tmp_path)


@pytest.mark.parametrize("storage", ["arrow", "parquet"])
@pytest.mark.parametrize(
    ("damage", "message"), [("cut", r"part-0.\w+ is damaged"), ("lost", "holds 2 of its 3")]
)
def test_a_damaged_or_lost_file_is_refused_or_counted(tmp_path, storage, damage, message):
    save(tmp_path, storage, episodes=3)
    file = tmp_path / f"data/1/part-0.{storage}"
    file.unlink() if damage == "lost" else file.write_bytes(file.read_bytes()[:300])
    with pytest.raises(InputError, match=f"{message}.*--set data.options.partial=true"):
        read(tmp_path)
    dataset = read(tmp_path, partial=True)
    assert dataset.returns.tolist() == [0, 6]
    assert "Left out 1 of the 3 episodes" in dataset.warnings[0]


@pytest.mark.parametrize(
    "space",
    [
        '{"type": "Box", "dtype": "float32", "shape": [100000, 100000], "low": 0, "high": 1}',
        '{"type": "Tuple", "subspaces": [' * 5000,
        '{"type": "Graph"}',
    ],
    ids=["huge", "deep", "unknown"],
)
def test_bad_metadata_is_refused_by_name(tmp_path, space):
    save(tmp_path)
    edit_metadata(tmp_path, observation_space=space)
    with pytest.raises(InputError, match=r"metadata.json is damaged"):
        read(tmp_path)


def test_what_disagrees_with_the_format_gives_a_warning(tmp_path):
    save(tmp_path, observe=lambda _, count: np.zeros((count, 5)), flags=(0, 1, 1))
    dataset = read(tmp_path)
    assert (dataset.steps, dataset.observation_space.shape) == (6, (5,))
    assert "1 episode(s) go on after a termination flag" in dataset.warnings[0]
    assert "has the shape (5,), but the metadata says (2,)" in dataset.warnings[1]


def test_actions_behind_a_wrapper_have_no_known_units(tmp_path):
    save(tmp_path)
    spec = {"id": "Pendulum-v1", "additional_wrappers": [{"name": "RescaleAction"}]}
    edit_metadata(tmp_path, env_spec=json.dumps(spec))
    assert read(tmp_path).action_units is None
