"""Diffusion Policy's replay buffers."""

import json
import pickle
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
import zarr

import tutelage
from tutelage import InputError
from tutelage.data import limits
from tutelage.data.formats.detect import Files, find_files

pytestmark = pytest.mark.usefixtures("here")

STATE = np.arange(30, dtype=np.float32).reshape(10, 3)
FRAMES = np.random.default_rng(0).integers(256, size=(10, 16, 16, 3)).astype(np.float32)
ARRAYS = {"img": FRAMES, "state": STATE, "action": STATE[:, :2] + 0.5}


def write(version=2, ends=(3, 7, 10), path="log.zarr", **changes):
    root = zarr.open_group(path, mode="w", zarr_format=version)
    for key, values in (ARRAYS | changes).items():
        if values is not None:
            chunks = (4, *(max(size // 2, 1) for size in values.shape[1:]))
            root.create_array(f"data/{key}", data=values, chunks=chunks)
    root.create_array("meta/episode_ends", data=np.array(ends))
    return Path(path)


def joined(log, key):
    return np.concatenate([each.observations[key] for each in log])


def edit(file, **changes):
    Path(file).write_text(json.dumps(json.loads(Path(file).read_text()) | changes))


@pytest.mark.parametrize("version", [2, 3])
@pytest.mark.parametrize("form", ["folder", "above", "inside", "zip", "zip of a folder"])
def test_a_buffer_is_read_as_it_was_written(version, form, monkeypatch):
    source = write(version, path="all/log.zarr", reward=np.arange(10.0), timestamp=STATE[:, 0])
    if form == "inside":
        monkeypatch.chdir(source)
    source = {"above": "all", "inside": "."}.get(form, source)
    if form.startswith("zip"):
        source = shutil.make_archive("log", "zip", source if form == "zip" else "all")
    log = tutelage.read(source)
    assert (log.format, list(map(len, log)), log.action_units) == ("zarr", [3, 4, 3], "env")
    assert list(log[0].observations) == ["img", "state"] and log.returns.tolist() == [3, 18, 24]
    assert joined(log, "img").dtype == np.uint8 and np.array_equal(joined(log, "img"), FRAMES)
    assert np.array_equal(joined(log, "state"), STATE) and log[1].actions[0, 0] == 9.5
    assert all(each.truncated for each in log) and "left out timestamp" in log.warnings[0]
    parts = [each for piece in Files(find_files(source), {}).pieces() for each in piece.read()]
    assert np.array_equal(joined(parts, "img"), FRAMES)


def test_only_whole_pixels_become_bytes():
    assert tutelage.read(write(img=FRAMES / 255), observations="img")[0].observations.max() <= 1
    late = FRAMES + (np.arange(10) == 9)[:, None, None, None] / 2
    with pytest.raises(InputError, match="has other values later"):
        tutelage.read(write(img=late))


@pytest.mark.parametrize("damage", [Path.unlink, lambda chunk: chunk.write_bytes(b"torn")])
def test_a_lost_or_damaged_chunk_costs_only_its_episodes(damage):
    damage(write() / "data/img/2.1.0.2")
    with pytest.raises(InputError, match=r"data/img.*(lacks its chunk 2.1.0.2|row 8, is damaged)"):
        tutelage.read("log.zarr")
    log = tutelage.read("log.zarr", partial=True)
    assert list(map(len, log)) == [3, 4] and "1 of the 3 episodes" in log.warnings[0]
    assert tutelage.read("log.zarr", observations="state").steps == 10


def test_rewards_of_zero_need_no_chunks():
    log = tutelage.read(write(3, reward=1.0 * (np.arange(10) == 9)))
    assert log.returns.tolist() == [0, 0, 1] and "lacks chunks of reward" in log.warnings[0]


class Payload:
    def __reduce__(self):
        return open, ("ran", "w")


@pytest.mark.parametrize(
    "codec", [{"compressor": {"id": "pickle"}}, {"filters": [{"id": "pickle"}]}]
)
def test_nothing_is_unpickled(codec):
    edit(write() / "data/state/.zarray", **{"compressor": None} | codec)
    Path("log.zarr/data/state/0.0").write_bytes(pickle.dumps(Payload()))
    with pytest.raises(InputError, match="the codec 'pickle'"):
        tutelage.read("log.zarr")
    assert not Path("ran").exists() and tutelage.read("log.zarr", observations="img").steps == 10


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: write(ends=(3, 9)), "has 10 rows, but meta/episode_ends ends at 9"),
        (lambda: write(ends=(7, 3, 10)), "no list of rising whole numbers"),
        (lambda: write(action=None), r"arrays img, state under data.*actions=\[\]"),
        (lambda: shutil.rmtree(write() / "meta"), "has no array meta/episode_ends"),
        (lambda: [each.unlink() for each in list(write().rglob(".z*"))], "its hidden files"),
        (lambda: (write() / "data/img/.zarray").write_text("{"), "zarray is damaged"),
        (lambda: edit(write() / "data/img/.zarray", chunks=[10**9, 16, 16, 3]), "smaller chunks"),
    ],
)
def test_a_faulty_buffer_is_refused_with_its_cause(make, cause):
    make()
    with pytest.raises(InputError, match=cause):
        tutelage.read("log.zarr")


def test_size_and_a_missing_extra_are_named(monkeypatch):
    write()
    monkeypatch.setattr(limits, "MAX_UNPACKED_BYTES", 5000)
    with pytest.raises(InputError, match="limit of 5,000 bytes"):
        tutelage.read("log.zarr")
    monkeypatch.setitem(sys.modules, "zarr.storage", None)
    with pytest.raises(InputError, match=r'pip install "\.\[zarr\]"'):
        tutelage.read("log.zarr")


def test_the_published_pusht_fits_its_simulator(samples):
    keys = {"pixels": "img", "agent_pos": "state[0:2]"}
    pieces = Files(find_files(samples / "human/pusht.zarr"), {"observations": keys}).pieces()
    first = pieces[0].read()[0].observations
    assert (first["pixels"].shape[1:], first["pixels"].dtype) == ((96, 96, 3), np.uint8)
    log = tutelage.read(samples / "human/pusht.zarr", observations={"agent_pos": "state[0:2]"})
    assert (len(log), log.steps) == (206, 25_650)
    assert sum(each.actions.sum(dtype=float) for each in log) == 13_395_167
    same = tutelage.read(samples / "human/pusht_keypoints.npz")[0].observations[:, :2]
    assert np.array_equal(first["agent_pos"], same[: len(first["agent_pos"])])
