import json
import math
import shutil
import subprocess
import sys
import weakref
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete, Tuple
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as hnp

from tutelage.core import spaces, tree
from tutelage.core.episode import Episode
from tutelage.core.errors import InputError, RunError
from tutelage.data import limits
from tutelage.data.formats import detect
from tutelage.data.formats.own import parquet_writer
from tutelage.data.formats.own import shard as parquet_shard

STORED = Path(__file__).parents[2] / "stored" / "dataset-v1"
SPACES = {"observation_space": Box(-9, 9, (2,)), "action_space": Discrete(3, start=5)}
ARRAYS = ("observations", "actions", "rewards", "log_probs", "action_masks")


def read(path):
    return detect.Files(detect.find_files(path), {}).read()


def episode(value=0, steps=2, dtype=np.float32, **fields):
    fields = {"rewards": np.full(steps, 0.5), "terminated": True} | fields
    return Episode(np.full((steps + 1, 2), value, dtype), np.full(steps, 6), **fields)


def write(folder, episodes=None, **options):
    episodes = [episode(0), episode(1), episode(2)] if episodes is None else episodes
    parquet_writer.write(episodes, folder, **SPACES | options)
    return folder


def first_values(dataset):
    return [e.observations[0, 0] for e in dataset]


def names(folder):
    return sorted(file.name for file in folder.iterdir())


def exactly(episode):
    """All that an episode holds, in a form that == compares bit for bit."""

    def bits(leaf):
        return None if leaf is None else [leaf.dtype, leaf.shape, leaf.tobytes()]

    arrays = {name: tree.apply(bits, getattr(episode, name)) for name in ARRAYS}
    return arrays, episode.terminated, episode.truncated


def rewrite(shard, change=lambda table: table, /, **header):
    table = pq.ParquetFile(shard).read()
    stored = json.loads(table.schema.metadata[b"tutelage"]) | header
    pq.write_table(change(table).replace_schema_metadata({"tutelage": json.dumps(stored)}), shard)


def with_column(name, values):
    return lambda table: table.set_column(table.column_names.index(name), name, values)


def untouched():
    pytest.fail("An episode was asked for.")
    yield


@pytest.fixture
def small_shards(monkeypatch):
    """Each episode gets a shard of its own."""
    monkeypatch.setattr(parquet_writer, "SHARD_BYTES", 1)


# Round trips


def test_the_stored_sample_of_version_1_keeps_its_values():
    dataset = read(STORED)
    first, second = dataset

    assert dataset.observation_space == Dict(
        {"camera": Box(0, 255, (2, 2, 3), np.uint8), "a/b": Tuple([Box(-1, 1, (2,)), Discrete(4)])}
    )
    assert dataset.action_space == Discrete(3, start=5)
    assert (dataset.format, dataset.action_units, dataset.env_id) == ("tutelage", "env", "Tiny-v0")
    assert dataset.warnings == ()

    camera, (position, room) = first.observations["camera"], first.observations["a/b"]
    assert (camera.dtype, camera.shape) == (np.uint8, (3, 2, 2, 3))
    assert camera.ravel().tolist() == list(range(220, 256))
    assert (position.dtype, position.tolist()) == (np.float32, [[0, 1], [0.5, -1], [0.25, -0.5]])
    assert (room.dtype, room.tolist()) == (np.int64, [0, 3, 1])
    assert (first.actions.dtype, first.actions.tolist()) == (np.int32, [5, 7])
    assert (first.rewards.dtype, first.rewards.tolist()) == (np.float32, [1.5, -2])
    assert (first.log_probs.dtype, first.log_probs.tolist()) == (np.float64, [-0.1, -0.2])
    assert first.action_masks.tolist() == [[1, 1, 0], [0, 1, 1], [1, 0, 0]]
    assert (first.terminated, first.truncated) == (True, False)

    assert second.observations["camera"].ravel().tolist() == list(range(12))
    assert second.observations["a/b"][0].tolist() == [[-0.75, 0.75]]
    assert second.actions.tolist() == [6]
    assert (second.rewards, second.log_probs, second.action_masks) == (None, None, None)
    assert (second.terminated, second.truncated) == (False, True)


DTYPES = st.sampled_from(["?", "u1", "u1", "i1", "u2", "i4", "u4", "i8", "u8", "f2", "f4", "f8"])
SHAPES = hnp.array_shapes(min_dims=0, max_dims=3, min_side=0, max_side=3)
SIMPLE_SPACES = SHAPES.map(lambda shape: Box(-np.inf, 1, shape)) | st.sampled_from(
    [Discrete(3, start=-1), MultiDiscrete([2, 3]), MultiBinary(2), Box(0, 255, (2, 3), np.uint8)]
)
ANY_SPACES = st.recursive(
    SIMPLE_SPACES,
    lambda parts: (
        st.lists(parts, min_size=1, max_size=3).map(Tuple)
        | st.dictionaries(st.text(max_size=3), parts, min_size=1, max_size=3).map(Dict)
    ),
    max_leaves=4,
)


def arrays(dtype, shape):
    dtype = np.dtype(dtype)
    largest = 60_000 if dtype.itemsize == 2 else 2.0**100
    bounds = {"min_value": -largest, "max_value": largest} if dtype.kind == "f" else None
    return hnp.arrays(dtype, shape, elements=bounds)


@st.composite
def recordings(draw):
    seen, done = draw(ANY_SPACES), draw(ANY_SPACES)
    usual, episodes = draw(DTYPES), []

    def values(space, rows):
        def leaf(part):
            dtype = usual if draw(st.integers(0, 9)) else draw(DTYPES)
            return draw(arrays(dtype, (rows, *part.shape)))

        return tree.apply(leaf, spaces.unfold(space))

    for steps in draw(st.lists(st.integers(1, 3), min_size=1, max_size=4)):
        rows = steps + draw(st.booleans())
        numbers = st.none() | arrays(draw(st.sampled_from(["f4", "f4", "f8", "f2"])), steps)
        episodes.append(
            Episode(
                values(seen, rows),
                values(done, steps),
                rewards=draw(numbers),
                terminated=draw(st.booleans()),
                truncated=draw(st.booleans()),
                action_masks=draw(st.none() | arrays(bool, (rows, 3))),
                log_probs=draw(numbers),
            )
        )
    return episodes, seen, done


@settings(max_examples=100)
@given(recordings())
def test_episodes_come_back_exactly(recording):
    episodes, seen, done = recording
    with TemporaryDirectory() as folder:
        dataset = read(write(Path(folder), episodes, observation_space=seen, action_space=done))

    assert list(map(exactly, dataset)) == list(map(exactly, episodes))
    assert (dataset.observation_space, dataset.action_space) == (seen, done)


def test_any_text_can_be_a_key(tmp_path):
    keys = ["", "a", "A", "a/b", "a%2Fb", "a.list", "a.list.element", "0", "é 🎮", "\0\n"]
    observations = {key: np.full((2, 1), number) for number, key in enumerate(keys)}
    space = Dict({key: Box(0, 20, (1,)) for key in keys} | {"nothing": Dict()})
    written = Episode(observations | {"nothing": {}}, [5])

    assert exactly(read(write(tmp_path, [written], observation_space=space))[0]) == exactly(written)


def test_arrays_in_any_memory_layout_keep_their_values(tmp_path):
    observations = np.arange(6, dtype=">f4").reshape(2, 3).T
    (back,) = read(write(tmp_path, [Episode(observations, np.array([5, 0, 7, 0])[::2])]))

    assert back.observations.tolist() == [[0, 3], [1, 4], [2, 5]]
    assert back.actions.tolist() == [5, 7]
    assert back.observations.flags.writeable and back.actions.flags.writeable


def test_an_impossible_action_keeps_its_log_probability(tmp_path):
    (back,) = read(write(tmp_path, [episode(log_probs=[-np.inf, -1.0])]))
    assert back.log_probs.tolist() == [-math.inf, -1]


def test_a_long_episode_of_images_spans_row_groups(tmp_path, monkeypatch):
    monkeypatch.setattr(parquet_shard, "ROW_GROUP_BYTES", 30_000)
    frames = np.random.default_rng(0).integers(0, 256, (11, 36, 48, 3), np.uint8)
    written = Episode(frames, np.full(10, 5), action_masks=np.eye(11, 3))
    write(tmp_path, [written], observation_space=Box(0, 255, (36, 48, 3), np.uint8))

    assert pq.read_metadata(tmp_path / "part-00000.parquet").num_row_groups > 2
    assert exactly(read(tmp_path)[0]) == exactly(written)


@pytest.mark.parametrize("units", ["env", "normalized", None])
def test_units_and_environment_are_kept(tmp_path, units):
    dataset = read(write(tmp_path, action_units=units, env_id="my.module:Maze-v1"))
    assert (dataset.action_units, dataset.env_id) == (units, "my.module:Maze-v1")


def test_other_programs_see_one_step_a_row(tmp_path, small_shards):
    episodes = [episode(1, steps=1, rewards=None), episode(2, action_masks=np.eye(3))]
    table = pq.read_table(write(tmp_path / "data", episodes))

    assert names(tmp_path / "data") == ["part-00000.parquet", "part-00001.parquet"]
    assert table.to_pydict() == {
        "episode": [0, 1, 1],
        "step": [0, 0, 1],
        "observation": [[1, 1], [2, 2], [2, 2]],
        "action": [6, 6, 6],
        "reward": [None, 0.5, 0.5],
        "terminated": [True, False, True],
        "truncated": [False, False, False],
        "log_prob": [None, None, None],
        "action_mask": [None, [True, False, False], [False, True, False]],
        "final_observation": [[1, 1], None, [2, 2]],
        "final_action_mask": [None, None, [False, False, True]],
    }


def test_a_long_path_with_spaces_accents_and_brackets_works(tmp_path):
    folder = tmp_path / ("x" * 120) / "key=value" / "my runs é [1]"
    assert first_values(read(write(folder))) == [0, 1, 2]


def test_passing_over_a_file_does_not_import_pyarrow():
    program = (
        "import sys; from pathlib import Path; from tutelage.data.formats.own import reader; "
        "print(reader.recognises(Path('a'), b'{'), 'pyarrow' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", program]).split() == [b"False", b"False"]


# Shards


def test_shards_fill_up_with_whole_episodes(tmp_path, monkeypatch):
    monkeypatch.setattr(parquet_writer, "SHARD_BYTES", 12_000)  # 100 steps take 5,608 bytes.
    write(tmp_path, [episode(steps=steps) for steps in (100, 100, 100, 500, 100)])

    rows = [pq.read_metadata(tmp_path / name).num_rows for name in names(tmp_path)]
    assert rows == [200, 100, 500, 100]


def test_written_episodes_are_let_go(tmp_path, small_shards):
    alive, counts = weakref.WeakSet(), []

    def stream():
        for value in range(8):
            counts.append(len(alive))
            alive.add(new := episode(value))
            yield new

    write(tmp_path, stream())
    assert max(counts) == 1


@pytest.mark.parametrize("lost", ["part-00000.parquet", "part-00001.parquet", "part-00002.parquet"])
def test_a_missing_shard_is_named(tmp_path, small_shards, lost):
    (write(tmp_path) / lost).unlink()
    with pytest.raises(InputError, match=f"lacks its shard {lost}"):
        read(tmp_path)


def test_a_shard_reads_alone_with_a_warning(tmp_path, small_shards):
    shutil.copy(write(tmp_path / "data") / "part-00001.parquet", tmp_path / "copy")
    dataset = read(tmp_path / "copy")

    assert first_values(dataset) == [1]
    assert "only part of the dataset" in dataset.warnings[0]


def test_a_glob_may_choose_some_shards(tmp_path, small_shards):
    dataset = read(write(tmp_path) / "part-0000[02].parquet")

    assert first_values(dataset) == [0, 2]
    assert "part-00001.parquet is not among the files" in dataset.warnings[0]


def test_a_shard_from_another_dataset_does_not_fill_a_gap(tmp_path, small_shards):
    shutil.copy(write(tmp_path / "other") / "part-00001.parquet", write(tmp_path / "data"))
    with pytest.raises(InputError, match=r"lacks its shard part-00001\.parquet"):
        read(tmp_path / "data")


def test_a_copied_shard_is_not_read_twice(tmp_path):
    shutil.copy(write(tmp_path) / "part-00000.parquet", tmp_path / "copy.parquet")
    with pytest.raises(InputError, match="same shard under two names"):
        read(tmp_path)


def test_a_folder_of_datasets_reads_as_one(tmp_path, small_shards):
    write(tmp_path / "monday")
    write(tmp_path / "tuesday", [episode(7)])
    dataset = read(tmp_path)

    assert first_values(dataset) == [0, 1, 2, 7]
    assert dataset.action_space == Discrete(3, start=5)


# The destination


def test_a_folder_in_use_is_refused_before_any_episode_is_played(tmp_path):
    with pytest.raises(InputError, match="--force"):
        write(write(tmp_path), untouched())


def test_a_folder_that_cannot_be_made_is_refused_before_any_episode_is_played(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(InputError, match="Cannot make the folder"):
        write(tmp_path / "file" / "data", untouched())


def test_force_replaces_our_shards_and_keeps_other_files(tmp_path, small_shards):
    (write(tmp_path) / "notes.txt").write_text("mine")
    write(tmp_path, [episode(7)], force=True)

    assert names(tmp_path) == ["notes.txt", "part-00000.parquet"]
    assert first_values(read(tmp_path)) == [7]


def test_force_spares_another_programs_shards(tmp_path):
    pq.write_table(pa.table({"x": [1]}), tmp_path / "part-00000.parquet")
    with pytest.raises(InputError, match="another program's"):
        write(tmp_path, untouched(), force=True)
    assert pq.read_table(tmp_path).to_pydict() == {"x": [1]}


def test_an_interruption_leaves_what_was_there(tmp_path, small_shards):
    def interrupted():
        yield from (episode(7), episode(8))
        raise KeyboardInterrupt

    write(tmp_path / "old")
    for folder in ("old", "new"):
        with pytest.raises(KeyboardInterrupt):
            write(tmp_path / folder, interrupted(), force=True)

    assert names(tmp_path) == ["old"]
    assert len(names(tmp_path / "old")) == 3
    assert first_values(read(tmp_path / "old")) == [0, 1, 2]


def test_the_working_folder_can_be_the_destination(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert first_values(read(write(Path()))) == [0, 1, 2]


def test_a_full_disk_is_a_failed_run(tmp_path, monkeypatch):
    def full(*args, **options):
        raise OSError("No space left on device")

    monkeypatch.setattr(pq, "write_table", full)
    with pytest.raises(RunError, match="No space left"):
        write(tmp_path / "data")
    assert names(tmp_path) == []


@pytest.mark.parametrize(
    ("episodes", "options", "message"),
    [
        ([], {}, "no episodes"),
        ([episode(), "text"], {}, "Episode 1 is a str"),
        ([episode(np.nan)], {}, "Episode 0, step 0: observations, column 0 is nan"),
        ([episode()], {"observation_space": Box(0, 1, (3,))}, r"shape \[2\], but .* \[3\]"),
        ([episode()], {"observation_space": Dict({1: Discrete(2)})}, "key that is not text"),
        ([episode()], {"action_units": "metres"}, "'env', 'normalized' or None"),
    ],
)
def test_what_could_not_be_read_back_is_not_written(tmp_path, episodes, options, message):
    with pytest.raises(InputError, match=message):
        write(tmp_path / "data", episodes, **options)
    assert names(tmp_path) == []


# Files that are not sound


def test_another_programs_parquet_is_refused(tmp_path):
    pq.write_table(pa.table({"obs": [1.0]}), tmp_path / "log.parquet")
    with pytest.raises(InputError, match=r"log\.parquet .* did not write it"):
        detect.Files([tmp_path / "log.parquet"], {"format": "tutelage"}).read()


def test_a_newer_version_asks_for_an_upgrade(tmp_path):
    rewrite(write(tmp_path) / "part-00000.parquet", version=2, shard="laid out differently")
    with pytest.raises(InputError, match=r"version 2 .* Upgrade"):
        read(tmp_path)


def test_unknown_fields_and_columns_are_passed_over(tmp_path):
    shard = write(tmp_path) / "part-00000.parquet"
    rewrite(shard, lambda table: table.append_column("note", [["x"] * 6]), author="someone")
    assert first_values(read(tmp_path)) == [0, 1, 2]


@pytest.mark.parametrize("kept", [4, 200, -1])
def test_a_cut_shard_is_named(tmp_path, kept):
    shard = write(tmp_path) / "part-00000.parquet"
    shard.write_bytes(shard.read_bytes()[:kept])
    with pytest.raises(InputError, match=r"part-00000\.parquet is damaged or cut off"):
        read(tmp_path)


def test_one_changed_bit_in_the_values_is_noticed(tmp_path):
    noise = np.random.default_rng(0).random((500, 2), np.float32)
    shard = write(tmp_path, [Episode(noise, np.full(500, 5))]) / "part-00000.parquet"
    observations = pq.read_metadata(shard).row_group(0).column(2)
    content = bytearray(shard.read_bytes())
    content[observations.data_page_offset + 2000] ^= 1
    shard.write_bytes(content)

    with pytest.raises(InputError, match="checksum"):
        read(tmp_path)


def test_damage_anywhere_in_the_footer_reads_or_is_refused(tmp_path):
    content = (STORED / "part-00000.parquet").read_bytes()
    footer = len(content) - 8 - int.from_bytes(content[-8:-4], "little")
    refused = 0
    for place in range(footer, content.index(b"tutelage"), 3):
        damaged = bytearray(content)
        damaged[place] ^= 0x10
        (tmp_path / "shard").write_bytes(damaged)
        try:
            assert read(tmp_path / "shard").steps == 3
        except InputError:
            refused += 1
    assert refused > 100


LISTS = pa.large_list(pa.float32())


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda table: table.slice(0, 5), "5 of its 6 rows"),
        (lambda table: table.take([1, 0, 2, 3, 4, 5]), "out of order"),
        (lambda table: table.drop_columns("action"), "'action' is missing"),
        (with_column("action", [["left"] * 6]), "'action' is missing or of the wrong type"),
        (with_column("action", [[5, None, 5, 5, 5, 5]]), "'action' has gaps"),
        (with_column("reward", [[1.0, None, 1, 1, 1, 1]]), "'reward' has gaps"),
        (with_column("reward", [[1, 1, 1, np.inf, 1, 1]]), "episode 1, step 1: rewards is inf"),
        (with_column("observation", pa.array([[1], [1, 2, 3]] * 3, LISTS)), "differ in length"),
        (with_column("final_observation", pa.array([[1, 2]] * 6, LISTS)), "inside an episode"),
    ],
)
def test_edited_rows_are_refused(tmp_path, change, message):
    rewrite(write(tmp_path) / "part-00000.parquet", change)
    with pytest.raises(InputError, match=rf"part-00000\.parquet.*{message}"):
        read(tmp_path)


@pytest.mark.parametrize("header", [{"action_space": {"type": "Graph"}}, {"shard": -1}])
def test_damaged_metadata_is_refused(tmp_path, header):
    rewrite(write(tmp_path) / "part-00000.parquet", **header)
    with pytest.raises(InputError, match=r"part-00000\.parquet is damaged"):
        read(tmp_path)


def test_the_size_limit_applies_before_unpacking(tmp_path, monkeypatch):
    shard = write(tmp_path, [episode(steps=20_000)]) / "part-00000.parquet"
    monkeypatch.setattr(limits, "MAX_UNPACKED_BYTES", 500_000)
    monkeypatch.delattr(pq.ParquetFile, "read")

    assert shard.stat().st_size < 100_000
    with pytest.raises(InputError, match="limit for one file is 500,000"):
        read(tmp_path)
    with pytest.raises(InputError, match="Episode 0 is too large to be read back"):
        write(tmp_path / "again", [episode(steps=20_000)])
