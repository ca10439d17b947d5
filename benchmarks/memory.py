"""Resident memory as a run goes on after replay has filled (Linux).

python benchmarks/memory.py
"""

import json
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

MARKS = (2000, 20_000)

with tempfile.TemporaryDirectory() as folder:
    command = [sys.executable, "-m", "tutelage", "train", "--algo", "dqn", "--env", "CartPole-v1"]
    command += ["--steps", "1000000", "--out", folder, "--set", "evaluation.every=0"]
    command += ["--set", "learner.buffer_size=2000", "--set", "learner.updates_per_step=1"]
    command += ["--set", "log_every=200"]
    log = Path(folder, "metrics.jsonl")

    def updates():
        lines = log.read_text().split("\n")[:-1] if log.exists() else []
        return json.loads(lines[-1])["updates"] if lines else 0

    with subprocess.Popen(command, stderr=subprocess.DEVNULL) as run:
        for mark in MARKS:
            while updates() < mark and run.poll() is None:
                time.sleep(0.2)
            resident = re.search(r"VmRSS:\s*([0-9]+)", Path(f"/proc/{run.pid}/status").read_text())
            print(f"After {mark:,} updates: {int(resident[1]) / 1000:.0f} MB")
        run.terminate()
