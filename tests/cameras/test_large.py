"""Recordings whose cameras are too large to hold."""

import io

import h5py
import numpy as np
import pytest
from gymnasium import spaces
from PIL import Image

import tutelage
from tutelage import Dataset, Episode, InputError
from tutelage.buffers.demonstrations import Demonstrations
from tutelage.core.frames import resized
from tutelage.data import limits, outline
from tutelage.data.formats.arrays import aloha

pytestmark = pytest.mark.usefixtures("here")

WHOLE, STREAMED = {"data.stream": False}, {"data.stream": True}


def save(dtype=np.uint8, lengths=(12, 12, 9, 12, 7), low=3, high=200):
    """One file for each episode. The second repeats the first, and the fourth differs from it in
    one pixel that no thumbnail samples."""
    rng, episodes = np.random.default_rng(0), []
    for length in lengths:
        frames = rng.integers(low, high + 1, (length, 50, 64, 3)).astype(dtype)
        episodes.append([frames, rng.random((length, 2), "f")])
    episodes[1], episodes[3] = episodes[0], [episodes[0][0].copy(), episodes[0][1]]
    episodes[3][0][5, 1, 1, 0] = low + high - episodes[3][0][5, 1, 1, 0]
    for n, (frames, actions) in enumerate(episodes):
        ends = np.arange(len(frames)) == len(frames) - 1
        np.savez(f"log-{n}.npz", obs=frames, actions=actions, rewards=ends * 1.0, timeouts=ends)


@pytest.fixture
def outlined(monkeypatch):
    calls, read = [], outline.Outline.read
    monkeypatch.setattr(outline.Outline, "read", lambda self: calls.append(1) or read(self))
    return calls


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16, np.float32])
def test_inspecting_piece_by_piece_finds_the_same(dtype, outlined):
    save(dtype, lengths=(60, 60, 9, 60, 7))
    whole = tutelage.inspect("log-*.npz", settings=WHOLE)
    assert not outlined and any("Duplicate episodes, 1 of 5" in each for each in whole["warnings"])
    assert tutelage.inspect("log-*.npz", settings=STREAMED) == whole
    assert outlined and whole["ranges"]["observation"] == [3, 200]


@pytest.mark.parametrize("format", ["tutelage", "minari", "d4rl_npz"])
@pytest.mark.parametrize("choice", [{"repair": True, "drop": [2]}, {"thin": 4}])
@pytest.mark.parametrize("high", [200, 4])
def test_converting_piece_by_piece_writes_the_same(format, choice, high, outlined):
    save(lengths=(60, 60, 9, 60, 7), high=high)
    suffix = ".npz" * (format == "d4rl_npz")
    whole, streamed = (
        tutelage.convert("log-*.npz", out=out + suffix, format=format, settings=how, **choice)
        for out, how in (("whole", WHOLE), ("streamed", STREAMED))
    )
    assert outlined and streamed | {"out": ""} == whole | {"out": ""}
    whole, streamed = (tutelage.read(out + suffix) for out in ("whole", "streamed"))
    assert whole.observation_space == streamed.observation_space
    for one, other in zip(whole, streamed, strict=True):
        assert np.array_equal(one.observations, other.observations)
        assert np.array_equal(one.actions, other.actions)


def test_a_format_that_is_written_from_memory_refuses_too_much(monkeypatch):
    save()
    monkeypatch.setattr(limits, "MAX_UNPACKED_BYTES", 300_000)
    with pytest.raises(InputError, match="Choose tutelage or minari, or resize"):
        tutelage.convert("log-*.npz", out="all.npz", settings=STREAMED)


def test_a_stream_holds_episodes_out_for_good_and_is_judged_piece_by_piece(monkeypatch):
    save()
    seen, tabulate = [], Demonstrations._tabulate
    monkeypatch.setattr(
        Demonstrations, "_tabulate", lambda self, them: seen.append(them) or tabulate(self, them)
    )
    settings = STREAMED | {"learner.batch_size": 2, "policy.chunk": 2}
    run = tutelage.train(algo="bc", data="log-*.npz", steps=510, settings=settings)
    held, *learned = ({each.observations.tobytes() for each in them} for them in seen)
    assert len(held) == 1 and len(learned) == 3 and not any(held & each for each in learned)
    assert "holding still" in str(run)

    whole, streamed = (tutelage.compare(run, "log-*.npz", settings=s) for s in (WHOLE, STREAMED))
    assert streamed["trained_on"] and streamed["steps"] == whole["steps"] == 52
    assert streamed["held_out"] == pytest.approx(whole["held_out"], rel=1e-4)
    assert streamed["held_out"]["loss"] == pytest.approx(run.metrics["held_out/loss"], rel=1e-4)
    for name in ("loss", "still_error", "action_variance"):
        assert streamed[name] == pytest.approx(whole[name], rel=1e-4)
    assert tutelage.resume(run, steps=512).updates == 512


def test_one_of_a_few_episodes_is_held_out_unless_the_user_objects():
    save()
    options = {"algo": "bc", "data": "log-*.npz", "steps": 1}
    assert "Held-out error" in str(tutelage.train(**options))
    assert "Nothing" in str(tutelage.train(**options, settings={"data.held_out": 0}))
    with pytest.raises(InputError, match="leaves none to learn from"):
        tutelage.train(**options, settings={"data.held_episodes": 5})


def test_the_baselines_of_a_chunk_worked_out_on_paper():
    """Chunks of two of -1, 0, 1: (-1, 0) after -1, (0, 1) after -1, (1, 1) after 0."""
    episode = Episode(np.zeros((3, 1), "f"), np.float32([[-1], [0], [1]]))
    log = Dataset([episode], action_space=spaces.Box(-1, 1, (1,)), action_units="env")
    run = tutelage.train(algo="bc", data=log, steps=1, settings={"policy.chunk": 2})
    found = tutelage.compare(run, log)
    assert found["still_error"] == pytest.approx((0 + 1 + 1 + 4 + 1 + 1) / 6)
    assert found["action_variance"] == pytest.approx(2 / 3)


@pytest.mark.parametrize("compressed", [False, True])
def test_alohas_cameras_are_resized_once_until_their_file_changes(compressed, monkeypatch):
    def record(seed):
        frames = np.random.default_rng(seed).integers(256, size=(3, 40, 60, 3), dtype=np.uint8)
        files = [io.BytesIO() for _ in frames]
        for frame, file in zip(frames, files, strict=True):
            Image.fromarray(frame).save(file, "JPEG")
        padded = [list(file.getvalue().ljust(8000, b"\0")) for file in files]
        with h5py.File("episode_0.hdf5", "w") as root:
            root["action"] = root["observations/qpos"] = np.eye(3, dtype="f")
            root["observations/images/top"] = np.uint8(padded) if compressed else frames
        return resized(tutelage.read("episode_0.hdf5")[0].observations["images.top"], (20, 30, 3))

    calls = []
    monkeypatch.setattr(aloha, "resized", lambda *given: calls.append(1) or resized(*given))
    for seed in (1, 2):
        expected = record(seed)
        for _ in range(2):
            small = tutelage.read("episode_0.hdf5", image_size=[20, 30])
            assert np.array_equal(small[0].observations["images.top"], expected)
        assert len(calls) == seed and small.recorded_shapes == {("images.top",): (40, 60, 3)}
