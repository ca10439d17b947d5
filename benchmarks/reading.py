"""How fast recordings load, beside the plainest way to read the same files.

python benchmarks/reading.py

The steps have Hopper's sizes, in episodes of 1000 and of 20. Each time is the least of three.
"""

import json
import os
import tempfile
import time
from pathlib import Path

import minari
import numpy as np
import pyarrow.csv
import pyarrow.parquet

import tutelage


def dataset(steps, length):
    rng = np.random.default_rng(0)
    shapes = [(length + 1, 11), (length, 3), length]

    def episode():
        seen, done, rewards = (rng.normal(size=shape).astype("f") for shape in shapes)
        return tutelage.Episode(seen, np.tanh(done), rewards, truncated=True)

    return tutelage.Dataset(episode() for _ in range(steps // length))


def with_minari(path):
    os.environ["MINARI_DATASETS_PATH"] = str(path.parent)
    return list(minari.load_dataset(path.name).iterate_episodes())


def with_json(path):
    with path.open() as lines:
        return [json.loads(line) for line in lines]


OTHERS = {
    "tutelage": ("PyArrow", pyarrow.parquet.read_table),
    "csv": ("PyArrow", pyarrow.csv.read_csv),
    "minari": ("Minari", with_minari),
    "rllib_json": ("json.loads", with_json),
}

CASES = [*((name, 1000) for name in OTHERS), ("tutelage", 20), ("csv", 20)]


def seconds(read, path):
    def once():
        began = time.perf_counter()
        read(path)
        return time.perf_counter() - began

    return min(once() for _ in range(3))


print("| Format | Episode | 100,000 steps | 1,000,000 | Growth | Other | Its time | Ours over it |")
for name, length in CASES:
    other, plainly = OTHERS[name]
    with tempfile.TemporaryDirectory() as folder:
        small, large = Path(folder, "small-v0"), Path(folder, "large-v0")
        for path, steps in ((small, 100_000), (large, 1_000_000)):
            tutelage.convert(dataset(steps, length), out=path, format=name)
        few, many = seconds(tutelage.read, small), seconds(tutelage.read, large)
        theirs = seconds(plainly, large)
    print(
        f"| `{name}` | {length} | {few:.3f} s | {many:.2f} s | {many / few:.1f} | {other} "
        f"| {theirs:.2f} s | {many / theirs:.2f} |",
        flush=True,
    )
