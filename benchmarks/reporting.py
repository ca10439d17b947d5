"""The report of a log of a million lines, from the start of the process (Linux).

python benchmarks/reporting.py

Each line has the metrics of an adversarial run and an evaluation, all as noise, which thins worst.
The lines are those of one run, and then shared among four seeds.
"""

import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

STORED = Path(__file__).parent.parent / "tests" / "stored" / "run-v1" / "td3"
LINES, BLOCK = 1_000_000, 10_000


def write_run(run, seed, lines):
    shutil.copytree(STORED, run)
    config = run / "config.yaml"
    config.write_text(config.read_text().replace("\nseed: 0\n", f"\nseed: {seed}\n"))
    names = [*json.loads((run / "metrics.jsonl").read_text()), "train/return_mean"]
    names += ["eval/return_mean"]
    noise = np.random.default_rng(seed).normal(size=(BLOCK, len(names) - 3)).tolist()
    tails = [json.dumps(dict(zip(names[3:], row, strict=True)))[1:] for row in noise]
    with (run / "metrics.jsonl").open("w") as file:
        for n in range(1, lines + 1):
            clock = f'"seconds": {n / 100}, "updates": {n}, "env_steps": {2 * n}'
            file.write(f"{{{clock}, {tails[n % BLOCK]}\n")


def measure(seeds):
    with tempfile.TemporaryDirectory() as folder:
        runs, out = [Path(folder, f"run-{seed}") for seed in range(seeds)], Path(folder, "a.html")
        for seed, run in enumerate(runs):
            write_run(run, seed, LINES // seeds)
        logged = sum((run / "metrics.jsonl").stat().st_size for run in runs)
        began = time.perf_counter()
        command = [sys.executable, "-m", "tutelage", "report", *runs, "--out", out]
        _, status, usage = os.wait4(subprocess.Popen(command, stdout=subprocess.DEVNULL).pid, 0)
        seconds = time.perf_counter() - began
        if status or out.stat().st_size >= 10e6:
            raise SystemExit("The report failed, or is not under 10 MB.")
        busy, memory = usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024 / 1e9
        return logged / 1e6, seconds, busy, memory, out.stat().st_size / 1e6


print("| Lines | Log | Time | Processor time | Memory | Page |\n|---|---|---|---|---|---|")
for seeds in (1, 4):
    figures = "{:.0f} MB | {:.1f} s | {:.1f} s | {:.2f} GB | {:.2f} MB".format(*measure(seeds))
    print(f"| {seeds} × {LINES // seeds:,} | {figures} |")
