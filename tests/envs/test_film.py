import sys
import weakref

import av
import gymnasium
import lz4.block
import numpy as np
import pytest
import toys
from PIL import Image, ImageSequence

import tutelage
from tutelage.envs.video import writer

STEPS = 6


def scene(step, shape=(33, 47)):
    """Odd sizes, and a square that moves by an odd number of pixels."""
    frame = np.full((*shape, 3), (240, 240, 240), np.uint8)
    frame[9:21, 3 + 5 * step : 15 + 5 * step] = (200, 32, 32)
    return frame


class Slider(gymnasium.Env):
    observation_space = gymnasium.spaces.Box(0, 9, (1,))
    action_space = gymnasium.spaces.Discrete(2)

    def __init__(self, render_mode=None, fps=30, draw=scene):
        self.metadata = {"render_modes": ["rgb_array"], "render_fps": fps}
        self.render_mode, self.draw = render_mode, draw

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.steps = 0
        return np.zeros(1), {}

    def step(self, action):
        self.steps += 1
        return np.zeros(1), self.np_random.uniform() + action, self.steps == STEPS, False, {}

    def render(self):
        return self.draw(self.steps)


def film(name, force=False, **kwargs):
    keywords = {"env": Slider, "episodes": 2, "settings": {"env.kwargs": kwargs}}
    return tutelage.evaluate("random", video=name, force=force, **keywords)


def watch(path):
    """The frames, and how many seconds they last."""
    if path.suffix in (".mp4", ".webm"):
        with av.open(path) as container:
            frames = [frame.to_ndarray(format="rgb24") for frame in container.decode(video=0)]
            return frames, container.duration / av.time_base
    with Image.open(path) as image:
        shots = [
            (np.array(f.convert("RGB")), f.info["duration"]) for f in ImageSequence.Iterator(image)
        ]
        assert image.info["loop"] == 0
    return [frame for frame, _ in shots], sum(length for _, length in shots) / 1000


@pytest.mark.parametrize("suffix", [".mp4", ".webm", ".gif", ".webp"])
def test_a_film_shows_every_step_at_its_speed_and_changes_no_result(suffix, here):
    assert film(f"films/a{suffix}") == film(None)
    frames, seconds = watch(here / "films" / f"a{suffix}")
    assert len(frames) == 2 * STEPS
    assert seconds == pytest.approx(2 * STEPS / 30, abs=0.01)
    for number, frame in enumerate(frames):
        error = np.abs(frame[:33, :47].astype(int) - scene(number % STEPS))
        assert error.max() == 0 if suffix in (".gif", ".webp") else error.mean() < 6


def test_a_photograph_survives_in_webp(here):
    rows, columns = np.mgrid[:120, :120]

    def smooth(step):
        return np.stack([2 * rows, 2 * columns, 0 * rows + 30 * step], 2).astype(np.uint8)

    film("a.webp", draw=smooth)
    assert np.abs(watch(here / "a.webp")[0][3].astype(int) - smooth(3)).mean() < 3


@pytest.mark.parametrize(
    ("fps", "count", "seconds"), [(125, 4, 0.1), (None, 12, 0.4), (0, 12, 0.4)]
)
def test_a_fast_environment_skips_steps_and_keeps_its_speed(fps, count, seconds, here):
    film("a.gif", fps=fps)
    frames, length = watch(here / "a.gif")
    assert (len(frames), length) == (count, seconds)


def test_frames_of_changing_size_get_that_of_the_first(here):
    film("a.webp", draw=lambda step: scene(step, (33 + step, 47)))
    assert {frame.shape for frame in watch(here / "a.webp")[0]} == {(33, 47, 3)}


@pytest.mark.parametrize("kind", ["gif", "webp", "mp4"])
def test_frames_are_not_held(kind, here):
    with (here / "a").open("wb") as file:
        video, held = writer.open_writer(kind, file, (47, 33), 30), []
        for step in range(STEPS):
            video.add(picture := Image.fromarray(scene(step)))
            held.append(weakref.ref(picture))
        assert sum(each() is not None for each in held) == 1
        video.close()


@pytest.mark.parametrize("kind", ["gif", "webp"])
def test_a_film_past_the_limit_on_memory_skips_frames_and_keeps_its_time(kind, here, monkeypatch):
    frame = len(lz4.block.compress(scene(1).tobytes())) + (33 * 47 if kind == "gif" else 0)
    monkeypatch.setattr(writer, "MAX_HELD_BYTES", 4.5 * frame)
    film(f"a.{kind}")
    frames, seconds = watch(here / f"a.{kind}")
    assert (len(frames), seconds) == (3, 0.4)
    np.testing.assert_equal(frames, [scene(0), scene(4), scene(2)])


def test_an_animation_is_cut_to_a_size(here):
    noise = np.random.default_rng(0).integers(256, size=(10, 64, 64, 3), dtype=np.uint8)
    with (here / "a.webp").open("wb") as file:
        video = writer.open_writer("webp", file, (64, 64), 10)
        for frame in noise:
            video.add(Image.fromarray(frame))
        video.close()
        video.cut_to(most := file.tell() // 2)
    frames, seconds = watch(here / "a.webp")
    assert (here / "a.webp").stat().st_size <= most
    assert (video.length, len(frames), seconds) == (4, 4, 0.4)


def test_nothing_is_replaced_unless_forced_nor_by_a_film_that_fails(here):
    (here / "a.mp4").write_text("mine")
    with pytest.raises(tutelage.InputError, match=r"already exists.*--force"):
        film("a.mp4")
    with pytest.raises(tutelage.RunError, match="cannot draw"):
        film("a.mp4", force=True, draw=lambda step: scene(step + 0 // (3 - step)))
    assert [(path.name, path.read_text()) for path in here.iterdir()] == [("a.mp4", "mine")]
    film("a.mp4", force=True)
    assert len(watch(here / "a.mp4")[0]) == 2 * STEPS


def test_what_cannot_be_filmed_is_refused(here, monkeypatch):
    (here / "folder.gif").mkdir()
    monkeypatch.setitem(sys.modules, "av", None)
    for name, message in {
        "a.avi": r"end in \.mp4, \.webm, \.gif or \.webp",
        "folder.gif": "is not a file",
        "a.mp4": r"needs PyAV.*\[video\]",
        "a" * 300 + ".gif": "Cannot write",
    }.items():
        with pytest.raises(tutelage.InputError, match=message):
            film(name, force=True)
    with pytest.raises(tutelage.InputError, match="draws no frames"):
        tutelage.evaluate("random", env=toys.Counter, video="a.gif")
    with pytest.raises(tutelage.InputError, match="gave no image"):
        film("a.gif", draw=lambda step: None)
    assert [path.name for path in here.iterdir()] == ["folder.gif"]


def test_mujoco_is_not_asked_again_where_it_has_found_no_opengl(here, monkeypatch):
    """It would abort the process."""
    asked = []

    def fail(step):
        asked.append(step)
        raise RuntimeError("an OpenGL platform library has not been loaded into this process")

    monkeypatch.setattr("tutelage.envs.rendering._opengl_failed", False)
    monkeypatch.setattr(Slider, "mujoco_renderer", None, raising=False)
    for _ in range(2):
        with pytest.raises(tutelage.InputError, match="MUJOCO_GL"):
            film("a.gif", draw=fail)
    assert asked == [0]
