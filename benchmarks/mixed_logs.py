"""IQL and ReBRAC on locomotion logs of mixed quality: beside the log, cloning, and d3rlpy.

    python benchmarks/mixed_logs.py time|train [TASK...]

d3rlpy gets as many updates as it makes, once started, in the time that Tutelage's whole run takes,
reading and compiling included. `time` works those out, on an idle machine, and `train` uses them.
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


def train(algo, task, seed, folder):
    log, never = logs.locomotion(task), {"evaluation.every": 0}
    return tutelage.train(
        algo=algo, data=log, env=f"{task}-v4", seed=seed, out=folder, settings=never, quiet=True
    )


def ours(algo, task, seed):
    with tempfile.TemporaryDirectory() as folder:
        run = train(algo, task, seed, folder)
        return tutelage.evaluate(run, episodes=10, seed=1000 + seed).return_mean


def theirs(algo, task, updates, seed):
    script = HERE.resolve() / "contestants" / "timed_d3rlpy.py"
    arguments = map(str, (script, algo, logs.locomotion(task), f"{task}-v4", updates, seed))
    threads = {"OMP_NUM_THREADS": str(len(os.sched_getaffinity(0)))}
    with tempfile.TemporaryDirectory() as scratch:
        printed = subprocess.check_output(
            [python_of("d3rlpy").absolute(), *arguments], cwd=scratch, env=os.environ | threads
        )
    return float(printed.split()[-1])


def budget(task, algo):
    return HERE / ".logs" / f"{task}-{algo}-updates.txt"


def time_both(task):
    logs.locomotion(task)
    for algo in ("iql", "rebrac"):
        with tempfile.TemporaryDirectory() as folder:
            began = time.perf_counter()
            train(algo, task, 0, folder)
            seconds = time.perf_counter() - began
        updates = round(seconds * theirs(algo, task, 0, 0))
        budget(task, algo).write_text(str(updates))
        print(f"| {task} | {algo} | {seconds:.0f} s | {updates} of d3rlpy's updates |", flush=True)


def train_both(task):
    print(f"| {task} | the log | {tutelage.read(logs.locomotion(task)).returns.mean():.0f} |")
    for algo in ("bc", "iql", "rebrac"):
        columns = [[ours(algo, task, seed) for seed in SEEDS]]
        if algo != "bc":
            updates = budget(task, algo).read_text()
            columns.append([theirs(algo, task, updates, seed) for seed in SEEDS])
        cells = " | ".join(cell(returns, statistics.mean) for returns in columns)
        print(f"| {task} | {algo} | {cells} |", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("stage", choices=["time", "train"])
    parser.add_argument("tasks", nargs="*", default=["Hopper", "HalfCheetah", "Walker2d"])
    arguments = parser.parse_args()
    for name in arguments.tasks:
        (time_both if arguments.stage == "time" else train_both)(name)
