"""From process start to a return, beside a peer. Run it on an idle machine.

    python benchmarks/race.py [RACE...] [--seeds N] [--peer-seeds N]

Each contestant evaluates every few seconds of its own training, and stops at the target. All of
its time counts: imports, compiling and evaluations too.
"""

import argparse
import os
import statistics
import subprocess
import tempfile
import time

import logs
from peers import HERE, SAMPLES, python_of

RACES = {"gail": "imitation", "offline": "d3rlpy"}


def measure(library, race, seed):
    """The seconds, the steps, and the last return."""
    script = HERE.resolve() / "contestants" / f"race_{library}.py"
    data = logs.medium_pendulum() if library == "d3rlpy" else SAMPLES
    command = [python_of(library).absolute(), script, race, data, str(seed)]
    with tempfile.TemporaryDirectory() as scratch:
        # No compiled program is kept from an earlier run. PyTorch's small networks want one thread.
        threads = {"OMP_NUM_THREADS": "1"} if library == "imitation" else {}
        variables = os.environ | {"XDG_CACHE_HOME": scratch} | threads
        began = time.perf_counter()
        done = subprocess.run(command, cwd=scratch, env=variables, capture_output=True, text=True)
        seconds = time.perf_counter() - began
    if done.returncode:
        raise SystemExit(f"{library} failed on {race}:\n{done.stderr}")
    return seconds, *map(float, done.stdout.split()[-2:])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("races", nargs="*", default=list(RACES), help=", ".join(RACES))
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--peer-seeds", type=int, default=3)
    arguments = parser.parse_args()
    for race in arguments.races:
        for library, seeds in (("tutelage", arguments.seeds), (RACES[race], arguments.peer_seeds)):
            runs = [measure(library, race, seed) for seed in range(seeds)]
            for name, values in zip(
                ("seconds", "steps", "return"), zip(*runs, strict=True), strict=False
            ):
                each = ", ".join(f"{value:,.0f}" for value in values)
                print(
                    f"{race}, {library}, {name}: {statistics.median(values):,.0f} ({each})",
                    flush=True,
                )
