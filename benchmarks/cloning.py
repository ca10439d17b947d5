"""What cloning reaches with default settings, through the command line, on seeds 0 to 2.

    python benchmarks/cloning.py

Returns are of the last checkpoint, on episodes that neither the data nor the run has seen.
Time and memory are those of the whole `tutelage train` process.
"""

import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
import timeit
from pathlib import Path

from peers import SAMPLES

TASKS = [
    ("mujoco/hopper_demos.npz", "--env Hopper-v4", 20),
    ("mujoco/halfcheetah_demos.npz", "--env HalfCheetah-v4", 20),
    ("mujoco/walker2d_demos.npz", "--env Walker2d-v4", 20),
    ("rllib_json/cartpole_large.json", "--env CartPole-v0", 100),
    ("rllib_json/enormous.zip", "--env Pendulum-v1 --action-units normalized", 100),
    ("unity_demo/ExpertPushBlock.demo", "", 0),
    ("unity_demo/ExpertPyramid.demo", "", 0),
]


def tutelage(*arguments):
    """The command's answer, its seconds, and its peak memory in MB (on Linux)."""
    command, began = [sys.executable, "-m", "tutelage", *map(str, arguments), "--json"], time.time()
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as process:
        answer = json.load(process.stdout)
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(answer["error"])
    return answer, time.time() - began, usage.ru_maxrss / 1000


def trial(file, flags, episodes, seed):
    with tempfile.TemporaryDirectory() as run:
        data = ["--data", SAMPLES / file, *flags.split()]
        trained, *costs = tutelage("train", "--algo", "bc", *data, "--seed", seed, "--out", run)
        if not episodes:
            held_out = (trained["metrics"][f"held_out/{n}accuracy"] for n in ("", "commonest_"))
            with Path(run, "metrics.jsonl").open() as log:
                losses = [json.loads(line)["held_out/loss"] for line in log]
            print(f"  seed {seed}: held-out loss {losses[-1]:.2f}, lowest {min(losses):.2f}")
            return *(100 * share for share in held_out), *costs
        evaluated, *_ = tutelage("evaluate", run, "--episodes", episodes, "--seed", 1000 + seed)
        return evaluated["return_mean"], trained["demonstration_return"], *costs


def show_help():
    subprocess.run([sys.executable, "-m", "tutelage", "--help"], check=True, capture_output=True)


print("| Data | Clone: mean (each seed) | Reference | Seconds | Peak MB |")
for task in TASKS:
    scores, references, seconds, memory = zip(*(trial(*task, s) for s in range(3)), strict=True)
    each = ", ".join(f"{score:.0f}" for score in scores)
    print(
        f"| {task[0]} | {statistics.mean(scores):.0f} ({each}) | {statistics.mean(references):.0f} "
        f"| {statistics.median(seconds):.1f} | {max(memory):.0f} |",
        flush=True,
    )
print(f"tutelage --help: {statistics.median(timeit.repeat(show_help, number=1, repeat=9)):.2f} s")
