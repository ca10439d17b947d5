import errno
import io
import json
import os

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from PIL import Image

import tutelage
from tutelage import read
from tutelage.core.errors import InputError
from tutelage.data import frame_cache, limits
from tutelage.data.formats import detect
from tutelage.data.formats.lerobot import video

TOP = "observation.images.top"
V2_VIDEO = "videos/chunk-{episode_chunk:03d}/{video_key}/episode_{episode_index:06d}.mp4"
V3_VIDEO = "videos/{video_key}/chunk-{chunk_index:03d}/file-{file_index:03d}.mp4"


def save(file, columns):
    file.parent.mkdir(parents=True, exist_ok=True)
    pq.write_table(pa.table(columns), file)


def frames(episode, *seen, **columns):
    return {
        "observation.state": [[float(x)] for x in seen],
        "action": [float(x) for x in seen],
        "episode_index": [episode] * len(seen),
        "frame_index": list(range(len(seen))),
        "timestamp": np.arange(len(seen), dtype=np.float32) / 10,
    } | columns


def grey(x):
    return np.full((16, 32, 3), 20 * x, np.uint8)


def encode(file, seen):
    av = pytest.importorskip("av")
    file.parent.mkdir(parents=True, exist_ok=True)
    with av.open(file, "w") as container:
        stream = container.add_stream("libx264", 10, {"g": "3", "crf": "10"}, width=32, height=16)
        for x in seen:
            container.mux(stream.encode(av.VideoFrame.from_ndarray(grey(x), format="rgb24")))
        container.mux(stream.encode())


def png(x):
    Image.fromarray(grey(x)).save(saved := io.BytesIO(), "PNG")
    return saved.getvalue()


def shown(dataset, key="images.top"):
    return [(e.observations[key].mean(axis=(1, 2, 3)) / 20).round().tolist() for e in dataset]


@pytest.fixture
def make(tmp_path):
    def make(*tables, meta="meta", **info):
        root = tmp_path / "my runs é [1]"
        (root / meta).mkdir(parents=True, exist_ok=True)
        (root / meta / "info.json").write_text(json.dumps({"fps": 10} | info))
        (root / "README.md").write_text("A robot.")
        for number, table in enumerate(tables):
            save(root / "data" / "chunk-000" / f"file-{number:03d}.parquet", table)
        return root

    return make


@pytest.fixture
def filmed(make):
    """Two episodes, whose camera is as bright as their state is large."""

    def filmed(version="v2.1", template=V2_VIDEO):
        seen = [0, 1, 2, 3], [4, 5, 6, 7, 8]
        tables = [frames(number, *steps) for number, steps in enumerate(seen)]
        if version == "v1":
            for table in tables:
                times = [x / 10 for x in table["action"]]
                table[TOP] = [{"path": "videos/all.mp4", "timestamp": time} for time in times]
            root = make(*tables, meta="meta_data")
            encode(root / "videos/all.mp4", range(9))
            return root
        info = {"features": {TOP: {"dtype": "video"}}, "codebase_version": version}
        root = make(*tables, **info, video_path=V3_VIDEO if version == "v3.0" else template)
        if version == "v3.0":
            encode(root / f"videos/{TOP}/chunk-000/file-002.mp4", range(9))
            places = {"chunk_index": [0, 0], "file_index": [2, 2], "from_timestamp": [0.0, 0.4]}
            listed = {f"videos/{TOP}/{key}": values for key, values in places.items()}
            save(root / "meta/episodes/chunk-000/f.parquet", listed | {"episode_index": [0, 1]})
        else:
            for number, steps in enumerate(seen):
                encode(root / f"videos/chunk-000/{TOP}/episode_{number:06d}.mp4", steps)
        return root

    return filmed


@pytest.mark.parametrize("name", ["lerobot/v1_pusht", "lerobot/v2_g1_first3"])
def test_each_sample_matches_its_known_figures(samples, name):
    entries = json.loads((samples / "expected.json").read_text())["files"]
    facts = next(entry["facts"] for entry in entries if entry["file"] == name)
    dataset = read(samples / name)
    assert dataset.format == "lerobot"
    assert [len(episode) for episode in dataset] == facts["episode_lengths"]
    assert dataset[0].observations[0].tolist() == facts["first_obs"]
    for field, key in ("observations", "obs"), ("actions", "action"):
        values = np.concatenate([getattr(episode, field) for episode in dataset])
        assert values.shape == (facts["steps"], *facts[f"{key}_shape"])
        assert values.dtype == facts[f"{key}_dtype"]
        assert values.sum(dtype=float) == pytest.approx(facts[f"{key}_sum"], rel=1e-4)
    total = None if dataset.returns is None else pytest.approx(dataset.returns.sum(), rel=1e-4)
    assert facts.get("reward_sum") == total
    assert "their videos are not there" in dataset.warnings[0]


def test_episodes_come_from_their_index_in_the_order_of_their_frames(make):
    order = {"episode_index": [1, 0, 0, 1, 0], "frame_index": [1, 2, 0, 0, 1]}
    outcome = {"next.done": [True, False, False, True, False], "next.reward": [5.0, 3, 1, 4, 2]}
    dataset = read(make(frames(0, 11, 2, 0, 10, 1, **order, **outcome)))
    assert [e.observations.tolist() for e in dataset] == [[[0], [1], [2]], [[10], [11]]]
    assert [e.rewards.tolist() for e in dataset] == [[1, 2, 3], [4, 5]]
    assert [(e.terminated, e.truncated) for e in dataset] == [(False, True), (True, False)]
    assert (dataset[1].actions.tolist(), dataset.warnings) == ([[10], [11]], ())


def test_missing_frames_and_episodes_are_reported(make):
    dataset = read(make(frames(0, 0, 1, 5, frame_index=[0, 1, 5]), total_episodes=4))
    assert [len(episode) for episode in dataset] == [2, 1]
    assert "row 1: the following frame is missing" in dataset.warnings[0]
    assert "lists 4 episodes, but the files that were read hold 1" in dataset.warnings[1]


def test_some_files_may_be_named_alone(make, monkeypatch):
    monkeypatch.chdir(make(frames(0, 0, 1), frames(1, 5)) / "data" / "chunk-000")
    assert [episode.observations.tolist() for episode in read("file-001.parquet")] == [[[5]]]


@pytest.mark.parametrize(
    ("second", "info", "message"),
    [
        (frames(0, 5), {}, "file-001.parquet, row 0 repeats frame 0 of episode 0"),
        (frames(1, 5, np.nan), {}, "file-001.parquet, row 1: observation.state, column 0 is nan"),
        (frames(1, 5, action=[[1.0, 2.0]]), {}, r"row 0: action has the shape \[2\]"),
        ({"episode_index": [1]}, {}, "file-001.parquet has no column"),
        (frames(1, 5), {"codebase_version": "v4.0"}, "version 'v4.0'"),
        (frames(1, 5), {"fps": 0}, "info.json is damaged"),
    ],
)
def test_faults_are_located(make, second, info, message):
    with pytest.raises(InputError, match=message):
        read(make(frames(0, 0, 1), second, **info))


@pytest.mark.parametrize(
    ("content", "cause"), [(b"PAR1 and", "is damaged"), (b"version https://git-lfs", "LFS pointer")]
)
def test_a_damaged_file_is_refused_or_left_out(make, content, cause):
    root = make(frames(0, 0), frames(1, 5, 6))
    (root / "data/chunk-000/file-000.parquet").write_bytes(content)
    with pytest.raises(InputError, match=f"file-000.parquet .*{cause}.*partial=true"):
        read(root)
    dataset = read(root, partial=True)
    assert (dataset.steps, dataset.warnings[0].endswith("that file, of 2.")) == (2, True)


def test_pictures_lie_in_the_table_or_beside_it(make):
    cells = [{"bytes": png(3), "path": "frame.png"}, {"bytes": None, "path": "images/4.png"}]
    root = make(frames(0, 3, 4, **{TOP: cells}))
    (root / "images").mkdir()
    (root / "images/4.png").write_bytes(png(4))
    dataset = read(root)
    assert (shown(dataset), dataset.warnings) == ([[3, 4]], ())
    assert dataset.observation_space["images.top"].shape == (16, 32, 3)


@pytest.mark.parametrize("version", ["v1", "v2.1", "v3.0"])
def test_each_step_gets_its_frame_of_the_video(filmed, version):
    dataset = read(filmed(version))
    assert (shown(dataset), dataset.warnings) == ([[0, 1, 2, 3], [4, 5, 6, 7, 8]], ())


def test_for_streaming_each_episode_is_decoded_on_its_own(filmed, monkeypatch):
    files = detect.Files(detect.find_files(filmed("v3.0")), {})
    monkeypatch.setattr(limits, "MAX_UNPACKED_BYTES", 10_000)
    first, second = files.pieces()
    assert shown(second.read()) + shown(first.read()) == [[4, 5, 6, 7, 8], [0, 1, 2, 3]]
    assert second.size == pytest.approx(5 * grey(0).nbytes, rel=0.05)


def test_a_resized_video_is_decoded_once_and_never_taken_stale_or_torn(filmed, monkeypatch, here):
    monkeypatch.setenv("XDG_CACHE_HOME", str(here / "cache"))
    root, decoded, fill = filmed(), [], video.fill
    monkeypatch.setattr(video, "fill", lambda *a, **k: decoded.append(fill(*a, **k)))

    def seen():
        decoded.clear()
        log = tutelage.read(root, image_size=[16, 16])
        assert log[0].observations["images.top"].shape == (4, 16, 16, 3) and log.frame_rate == 10
        return shown(log), len(decoded)

    whole = [[0, 1, 2, 3], [4, 5, 6, 7, 8]]
    assert [seen(), seen()] == [(whole, 2), (whole, 0)]
    entries = sorted((here / "cache/tutelage/frames").iterdir())
    entries[0].write_bytes(entries[0].read_bytes()[:-9])
    entries[1].write_bytes(b"\xff" + entries[1].read_bytes()[1:])
    assert [seen(), seen()] == [(whole, 2), (whole, 0)]
    first = min(root.rglob("*.mp4"))
    before = first.stat()
    encode(first, [9, 9, 9, 9])
    os.utime(first, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert seen() == ([[9] * 4, whole[1]], 1)


def test_the_cache_keeps_to_its_limit_and_a_full_disk_is_named(filmed, monkeypatch, here):
    monkeypatch.setenv("XDG_CACHE_HOME", str(here / "cache"))
    monkeypatch.setenv(frame_cache.VARIABLE, str(5000 / 2**30))
    root, folder = filmed(), here / "cache/tutelage/frames"
    tutelage.read(root, image_size=[16, 16])
    (kept,) = folder.iterdir()
    assert kept.stat().st_size == 5 * 768 + 4

    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(frame_cache, "_checksum", full)
    with pytest.raises(InputError, match=f"No space left.*{frame_cache.VARIABLE}=0"):
        tutelage.read(root, image_size=[16, 17])
    assert not list(folder.iterdir())
    monkeypatch.setenv(frame_cache.VARIABLE, "0")
    assert tutelage.read(root, image_size=[16, 17]).steps == 9


def test_a_mapping_decodes_only_the_cameras_that_it_names(filmed, monkeypatch):
    root = filmed()
    assert shown(tutelage.read(root, observations={"eye": "images.top"}), "eye")[0] == [0, 1, 2, 3]
    monkeypatch.delattr(video, "fill")
    assert list(tutelage.read(root, observations={"arm": "state"})[0].observations) == ["arm"]
    with pytest.raises(InputError, match="has no observation 'wrist'"):
        tutelage.read(root, observations={"eye": "wrist"})


def test_cameras_can_be_picked_or_left_out(filmed):
    root = filmed()
    assert shown(read(root, cameras="top"))[0] == [0, 1, 2, 3]
    dataset = read(root, cameras=[])
    assert dataset[0].observations.shape == (4, 1)
    assert f"left out the cameras {TOP}" in dataset.warnings[0]
    with pytest.raises(InputError, match=f"Did you mean '{TOP}'"):
        read(root, cameras=["observation.image.top"])


def test_without_the_extra_the_cameras_must_be_left_out_by_name(filmed, monkeypatch):
    root = filmed()
    monkeypatch.setattr(video, "available", lambda: False)
    with pytest.raises(InputError, match=r"cameras=\[\].*pip install"):
        read(root)
    assert read(root, cameras=[]).steps == 9
    with pytest.raises(InputError, match="needs PyAV"):
        read(root, cameras="top")


def test_the_size_is_checked_before_decoding(filmed, monkeypatch):
    root = filmed()
    monkeypatch.setattr(limits, "MAX_UNPACKED_BYTES", 10_000)
    monkeypatch.delattr(video, "fill")
    with pytest.raises(InputError, match=r"would unpack to 13,824 bytes.*cameras=\[NAME\]"):
        read(root, partial=True)


@pytest.mark.parametrize(
    "spoil",
    [
        lambda file: file.unlink(),
        lambda file: file.write_bytes(file.read_bytes()[:500]),
        lambda file: file.write_text("ffconcat version 1.0\nfile episode_000001.mp4\n"),
        lambda file: encode(file, [0, 1]),
    ],
    ids=["missing", "cut", "playlist", "short"],
)
def test_a_damaged_video_is_refused_or_costs_its_episode(filmed, spoil):
    root = filmed()
    spoil(root / f"videos/chunk-000/{TOP}/episode_000000.mp4")
    with pytest.raises(InputError, match=r"episode_000000.mp4 is (missing|damaged).*partial=true"):
        read(root)
    dataset = read(root, partial=True)
    assert shown(dataset) == [[4, 5, 6, 7, 8]]
    assert dataset.warnings[0].endswith("Left out episode 0 (4 steps).")


@pytest.mark.parametrize("template", ["../other.mp4", "/other.mp4", "C:\\other.mp4"])
def test_no_file_outside_the_folder_is_opened(filmed, template):
    with pytest.raises(InputError, match="not within that folder"):
        read(filmed(template=template))


def test_a_folder_may_be_named_by_any_relative_path(filmed, monkeypatch):
    root = filmed("v3.0")
    for folder, path in [(root.parent, root.name), (root, "."), (root / "meta", "..")]:
        monkeypatch.chdir(folder)
        assert shown(read(path)) == [[0, 1, 2, 3], [4, 5, 6, 7, 8]]


def test_videos_may_lie_behind_a_link(filmed, tmp_path):
    root = filmed()
    (root / "videos/chunk-000").symlink_to((root / "videos/chunk-000").rename(tmp_path / "disk"))
    assert shown(read(root))[0] == [0, 1, 2, 3]


def test_no_episode_gets_the_pictures_of_the_next(filmed):
    file = (root := filmed("v3.0")) / "meta/episodes/chunk-000/f.parquet"
    save(file, pq.read_table(file).to_pydict() | {f"videos/{TOP}/to_timestamp": [0.3, 0.9]})
    with pytest.raises(InputError, match=r"episode 0.* lasts only 0.300 s.*partial=true"):
        read(root)
    assert shown(read(root, partial=True)) == [[4, 5, 6, 7, 8]]


def test_depths_keep_all_their_bits(make):
    av = pytest.importorskip("av")
    root = make(frames(0, 0, 1), features={TOP: {"dtype": "video"}}, video_path="videos/d.mp4")
    (root / "videos").mkdir()
    with av.open(root / "videos/d.mp4", "w") as container:
        options = {"x265-params": "lossless=1:log-level=none:pools=none:bframes=0"}
        stream = container.add_stream("libx265", 10, options, width=72, height=64)
        stream.pix_fmt = "gray12le"
        for depth in (1000, 1001):
            plane = (frame := av.VideoFrame(72, 64, "gray12le")).planes[0]
            plane.update(np.full(plane.buffer_size // 2, depth, "<u2").tobytes())
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    depths = read(root)[0].observations["images.top"]
    assert (depths.shape, depths[:, -1, -1, 0].tolist()) == ((2, 64, 72, 1), [1000, 1001])


@pytest.mark.parametrize(
    ("flag", "values", "terminated"),
    [
        ("next.success", [0, 0, 1, 0, 0], [True, True, False]),
        ("next.truncated", [0, 0, 1, 0, 0], [True, False, True]),
        ("next.terminated", [0, 0, 1, 0, 0], [False, True, False]),
    ],
)
def test_other_flags_tell_which_ends_are_time_limits(make, flag, values, terminated):
    order = {"episode_index": [0, 1, 1, 2, 2], "frame_index": [0, 0, 1, 0, 1]}
    dataset = read(
        make(frames(0, *range(5), **order, **{"next.done": [1, 0, 1, 0, 1], flag: values}))
    )
    assert [episode.terminated for episode in dataset] == terminated


@pytest.mark.parametrize("form", [list, lambda names: [names], lambda names: {"motors": names}])
def test_the_columns_of_two_datasets_are_matched_by_name(make, tmp_path, form):
    for names, values in (["hip", "knee"], [1.0, 2.0]), (["knee", "hip"], [2.0, 1.0]):
        table = frames(0, 0, action=[values], **{"observation.effort": [values]})
        features = {key: {"names": form(names)} for key in ("action", "observation.effort")}
        make(table, features=features).rename(tmp_path / names[0])
    dataset = read(tmp_path)
    assert dataset.columns == dict.fromkeys(["observations['effort']", "actions"], ("hip", "knee"))
    assert [episode.actions.tolist() for episode in dataset] == [[[1, 2]]] * 2
