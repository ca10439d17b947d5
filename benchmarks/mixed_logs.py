"""IQL and ReBRAC on locomotion logs of mixed quality: beside the log, cloning, and d3rlpy.

    python benchmarks/mixed_logs.py [TASK...]

d3rlpy trains for as long as Tutelage's whole run took, reading and compiling included.
"""

import argparse
import os
import statistics
import subprocess
import tempfile
import time

import logs
from learning import cell
from peers import HERE, python_of

import tutelage

SEEDS = range(3)


def ours(algo, log, env, seed):
    with tempfile.TemporaryDirectory() as folder:
        began, never = time.perf_counter(), {"evaluation.every": 0}
        run = tutelage.train(
            algo=algo, data=log, env=env, seed=seed, out=folder, settings=never, quiet=True
        )
        seconds = time.perf_counter() - began
        return tutelage.evaluate(run, episodes=10, seed=1000 + seed).return_mean, seconds


def theirs(algo, width, log, env, seconds, seed):
    script = HERE.resolve() / "contestants" / "timed_d3rlpy.py"
    arguments = map(str, (script, algo, width, log, env, seconds, seed))
    threads = {"OMP_NUM_THREADS": str(len(os.sched_getaffinity(0)))}
    with tempfile.TemporaryDirectory() as scratch:
        printed = subprocess.check_output(
            [python_of("d3rlpy").absolute(), *arguments], cwd=scratch, env=os.environ | threads
        )
    return float(printed.split()[-1])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tasks", nargs="*", default=["Hopper", "HalfCheetah", "Walker2d"])
    parser.add_argument("--peer-width", type=int, default=256, help="d3rlpy's own is 256.")
    arguments = parser.parse_args()
    for task in arguments.tasks:
        log, env = logs.locomotion(task), f"{task}-v4"
        print(f"| {task} | the log | {tutelage.read(log).returns.mean():.0f} |")
        for algo in ("bc", "iql", "rebrac"):
            returns, times = zip(*(ours(algo, log, env, seed) for seed in SEEDS), strict=True)
            row = [task, algo, cell(returns, statistics.mean), f"{statistics.mean(times):.0f} s"]
            if algo != "bc":
                width = arguments.peer_width
                peer = [theirs(algo, width, log, env, times[seed], seed) for seed in SEEDS]
                row.append(cell(peer, statistics.mean))
            print(f"| {' | '.join(row)} |", flush=True)
