"""Runs of every format version must go on opening, acting the same, and resuming."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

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
