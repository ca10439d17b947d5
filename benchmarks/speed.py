"""Tutelage and its peers on the same work, one after the other. Run it on an idle machine.

Each row is saved once it is measured, so a row can be measured again alone. When this machine has
measured every row, the tables of speed in docs/benchmarks.md are replaced. The method is described
there by hand, so keep it in step with these scripts. Targets are shown only in the terminal.
"""

import argparse
import functools
import json
import math
import os
import platform
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import logs
from comparison import speed_page
from comparison.speed_rows import EXTRA, LEAD, MAIN, QUICK_CAP, ROWS
from contestants.stopwatch import cores
from peers import HERE, SAMPLES, Failed, contest, versions_of

SAVED, PAGE = HERE / ".speed.json", HERE.parent / "docs" / "benchmarks.md"

PATIENCE = 900
"""The seconds after which any contestant is stopped."""

PACKAGES = {
    "tutelage": ["tutelage", "jax", "numpy", "gymnasium", "mujoco", "envpool"],
    "imitation": ["imitation", "stable-baselines3", "torch", "gymnasium", "mujoco"],
    "d3rlpy": ["d3rlpy", "torch", "gymnasium"],
    "rllib": ["ray", "torch"],
    "sb3": ["stable-baselines3", "torch", "gymnasium", "mujoco"],
    "sbx": ["sbx-rl", "jax", "gymnasium", "mujoco"],
    "rejax": ["rejax", "jax", "gymnax"],
    "purejaxrl": ["jax", "flax", "optax", "gymnax"],
}

failures = []


def attempt(entry, *arguments, **options):
    """What a contestant prints. One that fails gives None, and does not stop the others."""
    options |= {"isolated": entry.library == "rllib", "RAY_USAGE_STATS_ENABLED": "0"}
    try:
        return contest(
            entry.library, entry.script, entry.work, *arguments, JAX_PLATFORMS="cpu", **options
        )
    except (Failed, OSError) as error:
        return fail(entry, error)


def fail(entry, error):
    failures.append(f"{entry.script} {entry.work}")
    print(error, file=sys.stderr, flush=True)


@functools.cache
def figure(entry, repeat):
    """A run that gives its own figure."""
    try:
        printed = attempt(entry, SAMPLES, timeout=PATIENCE)
    except subprocess.TimeoutExpired as error:
        return fail(entry, error)
    return printed and {"value": float(printed)}


def race(entry, seed, cap):
    """A run of a whole process, with no compiled program kept from an earlier one."""
    data = logs.medium_pendulum() if entry.library == "d3rlpy" else SAMPLES
    threads = 1 if entry.library == "imitation" else None  # Its networks are too small for more.
    with tempfile.TemporaryDirectory() as cache:
        began = time.perf_counter()
        try:
            printed = attempt(entry, data, seed, threads=threads, timeout=cap, XDG_CACHE_HOME=cache)
        except subprocess.TimeoutExpired:
            return {"value": cap, "stopped": True}
        seconds = time.perf_counter() - began
    return printed and {"value": seconds if printed == "reached" else math.inf}


def measure(row, repeats, cap):
    """The runs of each of a row's entries, by its label."""
    runs = {entry.label: [] for entry in (*row.ours, *row.others)}

    def in_turn(entries, run_once):
        for repeat in range(repeats):
            for entry in entries:
                runs[entry.label] += filter(None, [run_once(entry, repeat)])

    if row.table != "races":
        in_turn([*row.ours, *row.others], figure)
        return runs
    in_turn(row.ours, functools.partial(race, cap=PATIENCE))
    medians = [statistics.median(run["value"] for run in each) for each in runs.values() if each]
    if medians:
        in_turn(row.others, functools.partial(race, cap=min(cap, LEAD * min(medians))))
    return runs


def hardware():
    info = Path("/proc/cpuinfo")
    lines = info.read_text().splitlines() if info.exists() else []
    names = [line.partition(":")[2].strip() for line in lines if line.startswith("model name")]
    memory = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES") / 2**30
    return (
        f"{cores()} cores of {names[0] if names else platform.processor()}, {memory:.0f} GiB of "
        f"memory, {platform.system()} on {platform.machine()}, Python {platform.python_version()}"
    )


def load():
    """What is saved, unless it is another machine's."""
    empty = {"hardware": hardware(), "versions": {}, "rows": {}}
    saved = json.loads(SAVED.read_text()) if SAVED.exists() else empty
    return saved if saved["hardware"] == empty["hardware"] else empty


def save(results):
    draft = SAVED.with_suffix(".part")
    draft.write_text(json.dumps(results, indent=1))
    draft.replace(SAVED)


def write_page(results):
    """Only with every row, so that the page neither loses figures nor mixes two machines."""
    if lacking := [name for name in ROWS if name not in results["rows"]]:
        print(f"{PAGE.name} stays as it is until this machine has measured: {' '.join(lacking)}")
        return
    PAGE.write_text(speed_page.updated(PAGE.read_text(encoding="utf-8"), results), encoding="utf-8")


def parse():
    parser = argparse.ArgumentParser(description=__doc__)
    option = parser.add_argument
    option("rows", nargs="*", help=f"{' '.join(MAIN)}; and, unless --quick, {' '.join(EXTRA)}")
    option("--quick", action="store_true", help=f"one run, and {QUICK_CAP} s for a peer's race")
    option("--repeats", type=int, help="the runs of each contestant (3)")
    option("--trial", action="store_true", help="only check that the contestants run; save nothing")
    option("--page", action="store_true", help="only write the tables from what is saved")
    arguments = parser.parse_args()
    if unknown := [name for name in arguments.rows if name not in ROWS]:
        parser.error(f"There is no row {unknown[0]}. The rows are: {' '.join(ROWS)}")
    if arguments.repeats is not None and arguments.repeats < 1:
        parser.error("--repeats must be at least 1.")
    if not (arguments.page or (SAMPLES / "mujoco").is_dir()):
        parser.error(
            f"{SAMPLES} lacks the sample recordings. Set TUTELAGE_SAMPLES to their folder."
        )
    return arguments


def main():
    arguments, results = parse(), load()
    if arguments.page:
        return write_page(results)
    if arguments.trial:
        os.environ["SPEED_TRIAL"] = "1"
    repeats = arguments.repeats or (1 if arguments.quick or arguments.trial else 3)
    rows = {name: ROWS[name] for name in arguments.rows or (MAIN if arguments.quick else ROWS)}
    for library in {entry.library for row in rows.values() for entry in (*row.ours, *row.others)}:
        # This builds a peer's environment too, before any clock starts.
        results["versions"][library] = versions_of(library, PACKAGES[library])
    for name, row in rows.items():
        began = time.perf_counter()
        results["rows"][name] = measure(row, repeats, QUICK_CAP if arguments.quick else PATIENCE)
        if not arguments.trial:
            save(results)
        line = speed_page.line(name, results["rows"][name], targets=True)
        print(f"{line}  (took {time.perf_counter() - began:.0f} s)", flush=True)
    if not arguments.trial:
        write_page(results)
    return f"These failed: {', '.join(failures)}" if failures else None


if __name__ == "__main__":
    sys.exit(main())
