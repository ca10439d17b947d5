"""Tutelage and its peers on the same work, one after the other. Run it on an idle machine.

    python benchmarks/speed.py [WORK...] [--repeats N]

Each contestant runs in a new process and prints its rate, with start-up and compiling left out.
PyTorch peers are tried with one thread and with all, and the faster choice counts.
"""

import argparse
import os
import statistics
import subprocess
import tempfile

from contestants.online import ONLINE
from peers import HERE, SAMPLES, python_of

WORKS = {
    "cloning": ("updates", ["imitation", "d3rlpy"]),
    "cql": ("updates", ["exact", "d3rlpy"]),
    "iql": ("updates", ["d3rlpy"]),
    **dict.fromkeys(ONLINE, ("steps", ["sb3", "sbx"])),
}


def measure(library, work, threads):
    if library == "exact":  # Ours, with CQL's exact gradient.
        library, work = "tutelage", "cql-exact"
    script = HERE.resolve() / "contestants" / f"run_{library}.py"
    variables = os.environ | ({"OMP_NUM_THREADS": str(threads)} if threads else {})
    command = [python_of(library).absolute(), script, work, SAMPLES]
    with tempfile.TemporaryDirectory() as scratch:
        done = subprocess.run(command, cwd=scratch, env=variables, capture_output=True, text=True)
    if done.returncode:
        raise SystemExit(f"{library} failed on {work}:\n{done.stderr}")
    return float(done.stdout.split()[-1])


def race(work, repeats):
    unit, peers = WORKS[work]
    rates = {}
    for _ in range(repeats):
        for library in ["tutelage", *peers]:
            on_torch = library not in ("tutelage", "exact", "sbx")
            for threads in (1, os.cpu_count()) if on_torch else (None,):
                runs = rates.setdefault(library, {}).setdefault(threads, [])
                runs.append(measure(library, work, threads))
    best = {library: max(runs.values(), key=statistics.median) for library, runs in rates.items()}
    ours = statistics.median(best["tutelage"])
    print(f"{work}: {unit} a second, median (lowest to highest) of {repeats}")
    for library, runs in best.items():
        median, spread = statistics.median(runs), f"({min(runs):,.0f} to {max(runs):,.0f})"
        print(
            f"  {library:<12}{median:>9,.0f} {spread:<22}ours / this = {ours / median:.1f}",
            flush=True,
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("works", nargs="*", default=list(WORKS), help=", ".join(WORKS))
    parser.add_argument("--repeats", type=int, default=3)
    arguments = parser.parse_args()
    for name in arguments.works:
        race(name, arguments.repeats)
