"""Cloning from 8 GB of images, streamed, beside the same work on a part that is held whole (Linux).

python benchmarks/streaming.py

The frames are 84 × 84 × 3: a drifting textured background, with noise so that they do not compress
to nothing. The run that is held whole has a twentieth of them, since an update's cost does not
depend on the table's length.
"""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from gymnasium.spaces import Box, Discrete

import tutelage
from tutelage.data.formats.own import parquet_writer

SHAPE, LENGTH, UPDATES = (84, 84, 3), 200, 1000
EPISODES = round(8e9 / np.prod(SHAPE) / LENGTH)


def episodes(count):
    rng = np.random.default_rng(0)
    for _ in range(count):
        scene = rng.integers(250, size=(12, 42, 3), dtype=np.uint8).repeat(7, 0).repeat(7, 1)
        frames = np.stack([scene[:, t : t + 84] for t in range(LENGTH + 1)])
        frames[:, :8] += rng.integers(4, size=frames[:, :8].shape, dtype=np.uint8)
        yield tutelage.Episode(frames, (frames[:-1, 40, 40, 0] > 125).astype(int), truncated=True)


def measure(count):
    """Updates a second after the first quarter, the peak of memory in GB, and the GB on disk."""
    with tempfile.TemporaryDirectory() as folder:
        data, run = Path(folder, "data"), Path(folder, "run")
        spaces = {"observation_space": Box(0, 255, SHAPE, np.uint8), "action_space": Discrete(2)}
        parquet_writer.write(episodes(count), data, **spaces)
        command = [sys.executable, "-m", "tutelage", "train", "--algo", "bc", "--data", data]
        command += ["--steps", UPDATES, "--out", run, "--set", f"log_every={UPDATES // 4}"]
        command += ["--set", "data.held_out=0"]
        _, status, usage = os.wait4(subprocess.Popen(list(map(str, command))).pid, 0)
        if status:
            raise SystemExit("Training failed.")
        first, *_, last = map(json.loads, (run / "metrics.jsonl").read_text().splitlines())
        stored = sum(file.stat().st_size for file in data.iterdir())
    rate = (last["updates"] - first["updates"]) / (last["seconds"] - first["seconds"])
    return rate, usage.ru_maxrss * 1024 / 1e9, stored / 1e9


for name, count in {"Streamed": EPISODES, "Held whole": EPISODES // 20}.items():
    print("| {} | {:.1f} updates a second | {:.2f} GB | {:.2f} GB |".format(name, *measure(count)))
