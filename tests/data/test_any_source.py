"""What holds for every format: DataFrames, stray files, streaming, conversion and odd paths."""

import io
import json

import h5py
import numpy as np
import pandas as pd
import pytest
from gymnasium.spaces import Box, Discrete
from PIL import Image

import tutelage
from tutelage import Dataset, Episode, InputError
from tutelage.data import shards, sources
from tutelage.data.formats import detect
from tutelage.data.formats.common import episode_wise, pictures

TARGETS = {
    "tutelage": "own",
    "minari": "log-v0",
    "rllib_json": "log.json",
    "unity_demo": "log.demo",
    "d4rl_npz": "log.npz",
    "csv": "log.csv",
}


def log(numbers=range(12)):
    """Episode n begins with the observation n."""
    ramp = np.linspace(0, 0.5, 6, dtype="f")[:, None] * [1, -1]
    return Dataset(Episode(n + ramp, ramp[1:, :1], np.ones(5), True) for n in numbers)


def streamed(path, **options):
    return sources.open_files(path, tutelage.Context(options), True)


def one_pass(stream):
    return sorted(int(next(stream).observations[0, 0]) for _ in range(12))


def test_a_dataframe_is_a_source_and_its_labels_reach_the_policy(here, quick_compiling):
    x = np.linspace(-1, 1, 40)
    frame = pd.DataFrame({"lap": np.arange(40) // 8, "x": x, "move": np.where(x > 0, "up", "down")})
    options = {"observations": "x", "actions": "move", "episode": "lap", "labels": ["up", "down"]}
    settings = {"data.options": options}

    assert tutelage.read(frame, **options)[0].actions.tolist() == [1] * 8
    assert tutelage.inspect(frame, settings=settings)["action_labels"] == ["up", "down"]
    assert tutelage.convert(frame, out="copy", settings=settings)["episodes"] == 5
    tutelage.train(data=frame, steps=2, out="run", settings=settings)
    assert tutelage.resume("run", steps=4).updates == 4
    assert tutelage.load("run").action_labels == ("up", "down")
    with pytest.raises(InputError, match="no option 'sheet'"):
        tutelage.read(frame, sheet="one")


@pytest.mark.parametrize("format", TARGETS)
def test_a_column_of_choices_goes_to_any_format_in_a_long_odd_path(here, format):
    episode = Episode(np.eye(4), [[0], [2], [1]], [1, 2, 3], True)
    out = here / ("x" * 140) / "my runs é [1]" / TARGETS[format]
    tutelage.convert(Dataset([episode], action_space=Discrete(3)), out=out, format=format)

    for path in (out, out.parent, out.parent / "*"):
        assert tutelage.read(path)[0].actions.ravel().tolist() == [0, 2, 1]
    assert not any(file.is_symlink() or ":" in file.name for file in out.parent.rglob("*"))


def test_a_windows_path_is_no_url(here):
    with pytest.raises(InputError, match="No file matches"):
        tutelage.read(r"C:\d\a.csv")


@pytest.mark.parametrize("format", ["tutelage", "rllib_json", "d4rl_npz", "csv"])
def test_stray_files_give_a_warning_whole_or_streamed(here, monkeypatch, format):
    monkeypatch.setattr(shards, "ROUND_BYTES", 1)
    for start in (0, 6):
        out = here / str(start) / TARGETS[format]
        tutelage.convert(log(range(start, start + 6)), out=out, format=format)
    (here / "progress.csv").write_text("episode_reward_mean,timesteps_total\n1,10\n2,20,9\n")
    (here / "monitor.csv").write_text('#{"env_id": "A-v0"}\nr,l,t\n1,5,0.1\n')
    (here / "metrics.jsonl").write_text('{"step": 1, "loss": 2}\n{"step": 2, "lo')
    pd.DataFrame({"loss": [1.0]}).to_parquet("losses.parquet")
    np.savez("evaluations.npz", timesteps=[1], results=[[2]])
    (here / "events.out").write_bytes(bytes(9))
    whole, stream = tutelage.read(here), streamed(here)

    assert len(whole) == 12
    assert one_pass(stream) == list(range(12))
    for warnings in (whole.warnings, stream.gather(5).warnings):
        told = " ".join(warnings)
        assert all(name in told for name in ("progress.csv", "evaluations.npz", "events.out"))


def test_a_table_of_steps_beside_another_format_is_not_taken_for_a_stray(here):
    tutelage.convert(log(), out="log.npz")
    (here / "more.csv").write_text("obs_0,obs_1,action_0\n0,0,0.5\n1,oops,0.5\n")
    with pytest.raises(InputError, match=r"more\.csv, line 3"):
        tutelage.read(here)


def test_a_summary_among_tables_is_left_out_of_a_stream(here, monkeypatch):
    monkeypatch.setattr(shards, "ROUND_BYTES", 1)
    (here / "0.csv").write_text("run,score\na,1\n")
    for start in (0, 6):
        tutelage.convert(log(range(start, start + 6)), out=f"steps{start}.csv")
    assert one_pass(streamed(here)) == list(range(12))


def robomimic(file, scale_of_last=1):
    with h5py.File(file, "w") as root:
        for number, episode in enumerate(log()):
            root[f"data/demo_{number}/states"] = episode.observations[:-1]
            root[f"data/demo_{number}/actions"] = episode.actions * (
                scale_of_last if number == 11 else 1
            )
        root["data"].attrs["env_args"] = '{"type": 1}'  # robosuite
    return file


@pytest.mark.parametrize("format", ["minari", "robomimic"])
def test_one_file_streams_in_ranges_of_episodes(here, monkeypatch, format):
    monkeypatch.setattr(episode_wise, "PIECE_BYTES", 300)
    monkeypatch.setattr(shards, "ROUND_BYTES", 300)
    if format == "minari":
        tutelage.convert(log(), out="log", format="minari")
    else:
        robomimic("log")
    stream = streamed("log")

    assert stream.steps == 60
    assert one_pass(stream) == one_pass(stream) == list(range(12))


@pytest.mark.parametrize(("scale", "units"), [(1, "normalized"), (9, None)])
def test_robomimic_units_are_judged_over_the_whole_file(here, monkeypatch, scale, units):
    monkeypatch.setattr(episode_wise, "PIECE_BYTES", 1)
    monkeypatch.setattr(shards, "ROUND_BYTES", 1)
    assert streamed(robomimic("log.hdf5", scale)).gather(5).action_units == units


def test_minari_episodes_that_are_missing_are_noticed_before_streaming(here):
    tutelage.convert(log(), out="log", format="minari")
    file = here / "log" / "data" / "metadata.json"
    file.write_text(json.dumps(json.loads(file.read_text()) | {"total_episodes": 13}))
    with pytest.raises(InputError, match=r"holds 12 of its 13 episodes.*partial=true"):
        streamed("log")


@pytest.mark.parametrize(
    "name", ["generated/imitation_arrow/cartpole", "rllib_parquet/cartpole-v1_large"]
)
def test_the_pieces_of_a_folder_hold_each_step_once_and_cut_few_episodes(samples, name):
    files = detect.Files(detect.find_files(samples / name), {})
    whole, parts = files.read(), [piece.read() for piece in files.pieces()]

    assert sum(part.steps for part in parts) == whole.steps
    assert sum(map(len, parts)) <= len(whole) + 2


def test_a_lone_piece_is_said_to_be_held_whole(here):
    tutelage.convert(log(), out="log.npz")
    assert "held whole" in streamed("log.npz").warnings[0]
    assert not sources.open_files("log.npz", tutelage.Context(), None).warnings


def test_a_table_without_end_flags_is_said_to_lack_them():
    steps = np.arange(60)
    frame = pd.DataFrame({"episode": steps // 20, "obs_0": steps / 7, "action": steps % 2})
    assert tutelage.inspect(frame)["warnings"] == []
    assert "Ends are missing" in tutelage.inspect(frame.assign(reward=1))["warnings"][0]
    flagged = frame.assign(reward=1, truncated=steps % 20 == 19)
    assert tutelage.inspect(flagged)["warnings"] == []


def decoded(image):
    image.save(file := io.BytesIO(), "PNG")
    return pictures.decode(1, lambda _: file.getvalue(), "camera", lambda _: None)[0]


def test_pictures_are_brightnesses_or_are_refused():
    colours = np.array([[[255, 0, 0], [0, 0, 255]]], np.uint8)
    assert decoded(Image.fromarray(colours).quantize(2)).tolist() == colours.tolist()
    assert decoded(Image.fromarray(np.array([[True, False]]))).ravel().tolist() == [255, 0]
    with pytest.raises(InputError, match="camera, step 0: the image has 16 bits"):
        decoded(Image.fromarray(np.array([[256, 1000]], np.uint16)))


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("values", [[-(2**63), 2**63 - 1], [2**64 - 2, 2**64 - 1], [2**40] * 2])
def test_huge_integers_are_quantities(values):
    dataset = Dataset([Episode(np.array(values), np.array(values))])
    assert dataset.action_space == dataset.observation_space == Box(-np.inf, np.inf, ())


@pytest.mark.parametrize(
    ("odd", "message"),
    [
        (Episode([[0, 0], [0, np.nan]], [[0.0]], [0]), "episode 70, step 1: observations"),
        (Episode([[0, 0], [0, 0]], [[0.0]], [1e39]), "episode 70, step 0: rewards"),
        (Episode([[0], [0]], [[0.0]], [0]), r"episode 70 has observations of shape \[1\]"),
        (Episode([[0, 0], [0, 0]], None, [0]), "Only one of the data, episode 70"),
    ],
)
def test_one_odd_episode_among_many_is_named(odd, message):
    with pytest.raises(InputError, match=message):
        Dataset([*log(range(70)), odd, *log()])
