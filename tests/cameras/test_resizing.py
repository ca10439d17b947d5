"""Policies that take a camera's own frames, and see them smaller."""

import json

import filmed
import numpy as np
import onnxruntime
import pytest
import toys

import tutelage
from tutelage import InputError
from tutelage.core.frames import resized
from tutelage.data.resizing import Resizing

pytestmark = pytest.mark.usefixtures("here")

SEEN = {"camera": filmed.picture(0.3), "clock": np.float32([1])}


@pytest.mark.parametrize(("old", "new"), [((20, 30), (4, 6)), ((21, 17), (8, 5)), ((6, 9), (8, 4))])
def test_a_pixel_is_the_mean_of_the_area_that_it_covers(old, new):
    frames = np.random.default_rng(0).integers(256, size=(2, *old, 3), dtype=np.uint8)
    fine = frames.repeat(new[0], axis=1).repeat(new[1], axis=2)
    exact = fine.reshape(2, new[0], old[0], new[1], old[1], 3).mean(axis=(2, 4))
    assert np.array_equal(resized(frames, (*new, 3)), np.floor(exact + 0.5 + 1e-9))
    assert resized(frames.astype("f"), (*new, 3)) == pytest.approx(exact, rel=1e-6)
    first = resized(np.moveaxis(frames, 3, 1), (3, *new))
    assert np.array_equal(np.moveaxis(first, 1, 3), resized(frames, (*new, 3)))


@pytest.mark.parametrize(
    ("shape", "seen"),
    [
        ((480, 640, 3), (96, 128, 3)),
        ((3, 720, 1280), (3, 72, 128)),
        ((256, 256, 1), (128, 128, 1)),
        ((210, 160), (105, 80)),
        ((120, 160, 3), (120, 160, 3)),
        ((256, 256, 12), (256, 256, 12)),
    ],
)
def test_by_default_only_large_cameras_are_resized(shape, seen):
    assert Resizing(longest=128).shape_for(shape, np.uint8) == seen


def test_reading_resizes_only_when_asked():
    filmed.save("log.npz")
    assert tutelage.read("log.npz")[0].observations["camera"].shape[1:] == (150, 250, 3)
    tutelage.convert("log.npz", out="small", settings={"data.options.image_size": [30, 50]})
    assert tutelage.read("small").observation_space["camera"].shape == (30, 50, 3)
    with pytest.raises(InputError, match=r"Give \[HEIGHT, WIDTH\]"):
        tutelage.read("log.npz", image_size=96)


def test_a_clone_learns_and_takes_the_cameras_own_frames_everywhere(cli):
    filmed.save("log.npz", steps=150)
    said = cli("train", "--algo", "bc", "--data", "log.npz", "--steps", 150, "--out", "run",
               "--set", "learner.batch_size=16").err  # fmt: skip
    assert "Resized camera from 150 × 250 to 75 × 125" in said and "cropped and recoloured" in said
    policy = tutelage.load("run")
    assert policy.observation_space["camera"].shape == (150, 250, 3)
    assert tutelage.evaluate("run", env=filmed.Square, episodes=10).return_mean > -0.6
    assert tutelage.compare("run", "log.npz", settings={"estimate.updates": 0})["trained_on"]

    page = tutelage.report("run", out="page.html").read_text()
    assert "What the network sees" in page and "75 × 125 × 3" in page

    tutelage.export("run", out="policy.onnx")
    session = onnxruntime.InferenceSession("policy.onnx")
    noisy = SEEN | {
        "camera": SEEN["camera"]
        ^ np.random.default_rng(0).integers(4, size=(150, 250, 3), dtype="u1")
    }
    (action,) = session.run(None, {key: value[None] for key, value in noisy.items()})
    assert action[0] == pytest.approx(policy.act(noisy), abs=1e-5)
    stated = json.loads(session.get_modelmeta().custom_metadata_map["observation_space"])
    assert stated["spaces"]["camera"]["shape"] == [150, 250, 3]

    for frame, cause in [
        (SEEN["camera"][:100], r"has the shape \(100, 250, 3\).*needs \(150, 250, 3\)"),
        (np.moveaxis(SEEN["camera"], 2, 0), "The channel axis differs"),
        (SEEN["camera"] / 255, "needs whole numbers from 0 to 255"),
    ]:
        with pytest.raises(InputError, match=cause):
            policy.act(SEEN | {"camera": frame})
    with pytest.raises(InputError, match="image_size=null"):
        tutelage.export("run", out="unity.onnx", target="unity")


@pytest.mark.parametrize("stateful", [False, True])
def test_a_window_of_colour_and_depth_exports(stateful, quick_compiling):
    rng = np.random.default_rng(0)
    seen = {
        "colour": rng.integers(256, size=(6, 3, 37, 50), dtype=np.uint8),
        "depth": rng.integers(4000, size=(6, 40, 45, 1), dtype=np.uint16),
        "height": rng.random((6, 33, 33, 1), np.float32),
    }
    log = tutelage.Dataset.from_arrays(seen, rng.random((6, 1)), truncated=np.arange(6) == 5)
    settings = {
        "data.options.image_size": [18, 20],
        "policy.window": 2,
        "augment": ["crop", "colour"],
    }
    run = tutelage.train(toys.small("bc"), data=log, settings=settings)
    found = tutelage.export(run, out="policy.onnx", stateful=stateful)
    assert found["inputs"]["depth"]["shape"][-3:] == [40, 45, 1] and found["difference"] < 1e-4


@pytest.mark.parametrize(
    "more",
    [
        toys.small("sac", demo_share=0.5) | {"augment": ["crop"]},
        toys.small("ppo") | {"rewards": {"gail": {}}, "augment": ["crop", "colour"]},
    ],
    ids=["replay", "gail"],
)
def test_an_environments_frames_are_resized_like_the_datas(more, quick_compiling):
    settings = {"data.options.image_size": [30, 50]}
    run = tutelage.train(more, data=filmed.save("log.npz"), env="filmed:Square", settings=settings)
    policy = tutelage.load(run)
    assert policy._blueprint.inputs.space["camera"].shape == (30, 50, 3)
    assert policy.action_space.contains(policy.act(SEEN))


def test_a_run_goes_on_at_the_size_that_it_began_with(quick_compiling):
    config = toys.small("bc") | {"data": filmed.save("log.npz")}
    whole = tutelage.train(config, steps=4, out="whole")
    tutelage.train(config, steps=2, out="half")
    assert toys.same_arrays(tutelage.resume("half", steps=4), whole)

    own_size = tutelage.train(config, out="own", settings={"data.options.image_size": None})
    later = tutelage.load(tutelage.train(config, init=own_size, out="later"))
    assert later._blueprint.inputs.space["camera"].shape == (150, 250, 3)


def test_a_real_robots_policy_keeps_its_joints_its_camera_and_its_rate(samples, quick_compiling):
    (episode,) = (samples / "human/g1_camera").glob("data/*/*0.parquet")
    tutelage.export(tutelage.train(toys.small("bc"), data=episode), out="g1.onnx")
    session = onnxruntime.InferenceSession("g1.onnx")
    stated = {k: json.loads(v) for k, v in session.get_modelmeta().custom_metadata_map.items()}
    assert (stated["frame_rate"], stated["columns"]["actions"][3]) == (30, "kLeftElbow")
    assert [(each.name, each.shape[1:]) for each in session.get_inputs()] == [
        ("images.cam_high", [480, 640, 3]),
        ("state", [26]),
    ]


def test_runs_of_different_sizes_are_ranked_together(quick_compiling):
    config = toys.small("bc") | {"data": filmed.save("log.npz")}
    runs = [
        tutelage.train(config),
        tutelage.train(config, settings={"data.options.image_size": [30, 50]}),
    ]
    assert len(tutelage.rank(runs, "log.npz", settings={"estimate.updates": 2})) == 2


def source(_):
    return tutelage.read("log.npz")


@pytest.mark.parametrize(("other", "height"), [(lambda: source(None), 75), (lambda: source, 150)])
def test_a_file_is_resized_like_the_data_beside_it(other, height, quick_compiling):
    run = tutelage.train(toys.small("bc"), data=[filmed.save("log.npz"), other()])
    assert tutelage.load(run)._blueprint.inputs.space["camera"].shape[0] == height


@pytest.mark.parametrize(
    ("stored", "drawn"),
    [
        (lambda frames: frames.astype("f"), (150, 250, 3)),
        (lambda frames: frames[..., :1], (150, 250)),
        (lambda frames: frames, (75, 125, 3)),
    ],
    ids=["floats", "an axis of size 1", "drawn small"],
)
def test_resized_data_fits_the_environment_and_resumes(stored, drawn, quick_compiling):
    arrays = dict(np.load(filmed.save("log.npz")))
    np.savez("log.npz", **arrays | {"obs/camera": stored(arrays["obs/camera"])})
    env = {"id": "filmed:Square", "kwargs": {"shape": drawn}}
    run = tutelage.resume(tutelage.train(toys.small("bc"), data="log.npz", env=env), steps=4)
    assert tutelage.load(run).observation_space["camera"].shape == drawn


def test_codes_are_not_averaged_unasked():
    grids = np.random.default_rng(0).integers(4, size=(2, 200, 200), dtype=np.uint8)
    log = tutelage.Dataset.from_arrays(grids, np.zeros((2, 1)))
    assert Resizing(longest=128)(log) is log and Resizing((20, 20))(log).recorded_shapes
