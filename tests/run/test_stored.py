"""Runs of every format version must go on opening, acting the same, and resuming."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import toys

import tutelage

VERSION_1 = Path(__file__).parent.parent / "stored" / "run-v1"
EXPECTED = json.loads((VERSION_1 / "expected.json").read_text())


@pytest.mark.parametrize("name", EXPECTED)
def test_a_stored_run_acts_as_it_did_and_resumes(name, here):
    expected, policy = EXPECTED[name], tutelage.load(VERSION_1 / name)
    action = policy.act(expected["observation"])
    assert action.tolist() == pytest.approx(expected["action"], abs=1e-5)
    if "q_values" in expected:
        values = policy.q_values(expected["observation"], action)
        assert values == pytest.approx(expected["q_values"], abs=1e-4)
    run = tutelage.resume(shutil.copytree(VERSION_1 / name, here / name), steps=32)
    assert max(run.env_steps, run.updates) == 32


def test_a_stored_camera_sees_as_it_did():
    images = np.zeros((2, 16, 16), np.uint8)
    images[0, 3, 4] = images[1, 9, 9] = 255
    actions = [tutelage.load(VERSION_1 / "camera").act(image).item() for image in images]
    assert actions == pytest.approx([-0.020441, -0.014711], abs=1e-5)


def test_a_stored_trunk_that_critics_shared_resumes_with_one_owner(here):
    run, seen = shutil.copytree(VERSION_1 / "shared", here / "shared"), [0.5, -0.25]
    assert tutelage.load(run, trunk=toys.Trunk).act(seen) == pytest.approx(0.421261, abs=1e-5)
    assert any(".valuing.critics.trunk." in name for name in toys.arrays(run))
    assert tutelage.resume(run, steps=17, trust=True).updates == 17
    assert not any("valuing.critics.trunk." in name for name in toys.arrays(run))
    assert tutelage.load(run, trunk=toys.Trunk).act(seen) == pytest.approx(0.421261, abs=0.05)


def test_a_stored_shuffle_buffer_of_whole_windows_resumes_as_linked_steps(here):
    run = shutil.copytree(VERSION_1 / "streamed", here / "streamed")
    policy, before = tutelage.load(run), toys.arrays(run)
    actions = [policy.act(seen).item() for seen in ([0.5, -0.25], [0, 0], [0.25, 1])]
    assert actions == pytest.approx([0.906050, 0.039533, -0.705130], abs=1e-5)
    assert tutelage.resume(run, steps=510, trust=True).updates == 510
    after, place = toys.arrays(run), "demonstrations.data.places.0"
    assert "demonstrations.data.links.previous" in after.keys() - before.keys()
    assert np.ravel(after[place])[0] > np.ravel(before[place])[0] > 2


VERSION_2 = VERSION_1.with_name("run-v2")
EXPECTED_2 = json.loads((VERSION_2 / "expected.json").read_text())


@pytest.mark.parametrize("name", EXPECTED_2)
def test_a_stored_run_of_format_2_keeps_its_units_and_resumes(name, here):
    """Between them they have named columns, measured pixels, and scaled and shifted rewards."""
    expected, policy = EXPECTED_2[name], tutelage.load(VERSION_2 / name)
    seen = np.resize(expected["observation"], policy.observation_space.shape)
    assert (action := policy.act(seen)).tolist() == pytest.approx(expected["action"], abs=1e-5)
    if "q_values" in expected:
        assert policy.q_values(seen, action) == pytest.approx(expected["q_values"], rel=1e-5)
    if name != "camera":  # Only its policy is kept, since its training state is large.
        run = tutelage.resume(shutil.copytree(VERSION_2 / name, here / name), steps=32)
        assert max(run.env_steps, run.updates) == 32


def test_a_stored_recurrent_policy_remembers_as_it_did_and_resumes(here):
    policy = tutelage.load(VERSION_2 / "recurrent")
    actions = [policy.act([1, 0, speed]).item() for speed in (0, 1, -2)]
    assert actions == pytest.approx([-0.037950, -0.007159, -0.044289], abs=1e-5)
    run = shutil.copytree(VERSION_2 / "recurrent", here / "recurrent")
    assert tutelage.resume(run, steps=32).env_steps == 32


def test_a_stored_flow_with_critics_picks_as_it_did_and_resumes(here):
    policy = tutelage.load(VERSION_2 / "qc")
    actions = [policy.act([1, 0, speed]).item() for speed in (0, 1, -2)]
    assert actions == pytest.approx([0.977346, 0.263747, 1.207766], abs=1e-5)
    run = tutelage.resume(shutil.copytree(VERSION_2 / "qc", here / "qc"), steps=64)
    assert run.env_steps == 64 and run.improvement.episodes == 2
