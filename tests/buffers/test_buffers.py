"""What replay and the shuffle buffer hold, hand out and cost."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import toys

import tutelage
from tutelage import InputError

pytestmark = pytest.mark.usefixtures("here")


def test_every_sample_has_its_own_next_observation_before_and_after_replay_is_full():
    def watch(given):
        return 0.0, {"gap": abs(given.batch.next_obs - given.batch.obs - 1).max()}

    learner = {"buffer_size": 5, "batch_size": 1000, "n_steps": 1, "updates_per_step": 1}
    config = toys.brisk("dqn", warmup_steps=1, **learner) | {"statistics": "none", "log_every": 1}
    run = tutelage.train(config | {"envs": 1}, env=toys.Counter, losses={"watch": watch}, steps=9)
    gaps = {line["env_steps"]: line["watch/gap"] for line in toys.log(run) if "watch/gap" in line}
    assert gaps == dict.fromkeys(range(2, 10), 0)


def test_a_resume_without_its_replay_says_so():
    run = tutelage.train(toys.brisk("sac"), env="Pendulum-v1", steps=4)
    next(run.path.glob("checkpoints/*/state.safetensors")).unlink()
    with pytest.raises(InputError, match=r"state\.safetensors"):
        tutelage.resume(run, steps=8)


def test_the_shuffle_buffer_keeps_images_as_bytes(quick_compiling):
    def camera(context):
        while True:
            yield tutelage.Episode({"eye": np.zeros((4, 16, 16, 3), np.uint8)}, [0, 1] * 2)

    settings = {"data.shuffle_buffer": 8, "learner.batch_size": 2}
    state = toys.arrays(tutelage.train(algo="bc", data=camera, steps=1, settings=settings))
    images = [rows for name, rows in state.items() if ".buffer." in name and rows.ndim == 4]
    assert [rows.dtype for rows in images] == [np.uint8]


MEASURED = """
import json, pathlib, toys, tutelage

pages = {}

def measure(line):
    pages[line["updates"]] = int(pathlib.Path("/proc/self/statm").read_text().split()[1])

config = toys.brisk("dqn", buffer_size=500, updates_per_step=1) | {"log_every": 2000}
tutelage.train(config, env="CartPole-v1", steps=22_000, callback=measure, quiet=True)
print(json.dumps([size for updates, size in pages.items() if updates >= 1900]))
"""


@pytest.mark.skipif(not Path("/proc/self/statm").exists(), reason="It reads Linux's /proc.")
def test_memory_stays_level_once_replay_is_full():
    """In a process of its own, where other tests' memory hides nothing."""
    first, *later = json.loads(subprocess.check_output([sys.executable, "-c", MEASURED]))
    assert len(later) >= 9 and max(later) < 1.05 * first
